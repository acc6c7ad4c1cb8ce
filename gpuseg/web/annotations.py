"""The user's prompts and object labels, as immutable values that the undo history can retain."""

from dataclasses import dataclass, replace
from typing import Self

from gpuseg.io.prompts_file import ObjectLabel
from gpuseg.prompts import Prompt

type Click = tuple[int, int, bool]


@dataclass(frozen=True, eq=False)
class Mark:
    """A prompts file entry, its object ids, and the `clicks` that produced its mask."""

    prompt: Prompt
    ids: tuple[int, ...]
    clicks: tuple[Click, ...] = ()

    @classmethod
    def from_prompt(cls, prompt: Prompt, clicks: tuple[Click, ...] = ()) -> Self:
        return cls(prompt, (prompt.object_id,), (*clicks, *prompt.clicks))

    @property
    def kind(self) -> str:
        for kind in ("mask", "model", "box"):
            if getattr(self.prompt, kind) is not None:
                return kind
        return "absent" if self.prompt.absent else "clicks"


@dataclass(frozen=True)
class Annotations:
    """`marks` are in file order: where two masks overlap, the later one takes precedence."""

    marks: tuple[Mark, ...] = ()
    labels: tuple[ObjectLabel, ...] = ()

    @property
    def objects(self) -> dict[int, ObjectLabel]:
        """Labels by object id, with an empty label for a marked object that has none."""
        defaults = (ObjectLabel(object_id) for mark in self.marks for object_id in mark.ids)
        return dict(sorted({label.id: label for label in (*defaults, *self.labels)}.items()))

    @property
    def nonempty_labels(self) -> set[ObjectLabel]:
        return {label for label in self.labels if label.name or label.link}

    def get_marks(self, frame: int) -> list[Mark]:
        return [mark for mark in self.marks if mark.prompt.frame == frame]

    def find_mark(self, object_id: int, frame: int) -> Mark | None:
        return next((mark for mark in self.get_marks(frame) if object_id in mark.ids), None)

    def has_forward_track(self, object_id: int, frame: int) -> bool:
        """Return whether the object's last prompt before `frame` starts a track."""
        earlier = [m.prompt for m in self.marks if object_id in m.ids and m.prompt.frame < frame]
        return bool(earlier) and not max(earlier, key=lambda prompt: prompt.frame).absent

    def is_correction(self, mark: Mark) -> bool:
        """Return whether `mark` is clicks on a tracked mask, which only tracking can evaluate."""
        return mark.kind == "clicks" and self.has_forward_track(mark.ids[0], mark.prompt.frame)

    def with_mark(self, mark: Mark) -> Self:
        remaining = self.without_object(mark.prompt.object_id, mark.prompt.frame)
        return replace(remaining, marks=(*remaining.marks, mark))

    def with_label(self, label: ObjectLabel) -> Self:
        labels_by_id = {item.id: item for item in (*self.labels, label)}
        return replace(self, labels=tuple(labels_by_id.values()))

    def without_object(self, object_id: int, frame: int | None = None) -> Self:
        """Drop the object's mark on `frame` or, if `frame` is None, all its marks and its label."""
        marks = []
        for mark in self.marks:
            if object_id in mark.ids and frame in (None, mark.prompt.frame):
                # A mask file with several objects is split into one prompt per remaining id.
                other_ids = (other for other in mark.ids if other != object_id)
                marks += [Mark.from_prompt(replace(mark.prompt, id=other)) for other in other_ids]
            else:
                marks.append(mark)
        labels = (label for label in self.labels if frame is not None or label.id != object_id)
        return replace(self, marks=tuple(marks), labels=tuple(labels))
