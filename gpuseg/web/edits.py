"""The edit requests that the page can send."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from gpuseg.errors import InputError
from gpuseg.geometry import Box
from gpuseg.io.prompts_file import ObjectLabel
from gpuseg.prompts import MAX_ID, Prompt
from gpuseg.web.annotations import Annotations, Click
from gpuseg.web.editor import Editor

# A stroke may extend outside the frame, but only within OpenCV's coordinate range.
_Coordinate = Annotated[int, Field(ge=-(1 << 15), lt=1 << 15)]


class _ObjectEdit(BaseModel):
    object: int = Field(ge=1, le=MAX_ID)


class FrameEdit(_ObjectEdit):
    frame: int = Field(ge=0)


class BoxEdit(FrameEdit):
    kind: Literal["box"]
    box: Box

    def apply(self, editor: Editor) -> Annotations:
        return editor.set_prompt(Prompt(frame=self.frame, id=self.object, box=self.box))


class ClickEdit(FrameEdit):
    kind: Literal["click"]
    click: Click

    def apply(self, editor: Editor) -> Annotations:
        return editor.add_click(self.frame, self.click)


class StrokeEdit(FrameEdit):
    kind: Literal["brush", "eraser"]
    points: list[tuple[_Coordinate, _Coordinate]] = Field(min_length=1)
    size: int = Field(ge=1, le=4096)

    def apply(self, editor: Editor) -> Annotations:
        return editor.draw_stroke(self.frame, self.points, self.size, erase=self.kind == "eraser")


class AbsentEdit(FrameEdit):
    kind: Literal["absent"]

    def apply(self, editor: Editor) -> Annotations:
        return editor.set_prompt(Prompt(frame=self.frame, id=self.object, absent=True))


class ClearEdit(FrameEdit):
    kind: Literal["clear"]

    def apply(self, editor: Editor) -> Annotations:
        return editor.clear_mark(self.frame)


class LabelEdit(_ObjectEdit):
    """Adds the object if it is new. An omitted field keeps its value."""

    kind: Literal["label"]
    name: str | None = None
    link: str | None = None

    def apply(self, editor: Editor) -> Annotations:
        old = editor.annotations.objects[self.object]
        name = old.name if self.name is None else self.name.strip() or None
        link = old.link if self.link is None else self.link.strip() or None
        if link != old.link and link and (link.endswith("://") or len(link.split()) > 1):
            raise InputError(f"link is {link!r}, expected a URL with a host and no spaces")
        return editor.annotations.with_label(ObjectLabel(self.object, name, link))


class RemoveEdit(_ObjectEdit):
    kind: Literal["remove"]

    def apply(self, editor: Editor) -> Annotations:
        return editor.annotations.without_object(self.object)


Edit = BoxEdit | ClickEdit | StrokeEdit | AbsentEdit | ClearEdit | LabelEdit | RemoveEdit
