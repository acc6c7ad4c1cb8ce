"""Applying prompts, clicks and strokes to the annotations.

Tracking must start from exactly the displayed mask. Clicks without a box would instead correct the
mask of any track that reaches their frame, so on such frames they are converted to a mask prompt.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from gpuseg import preview
from gpuseg.errors import InputError
from gpuseg.prompts import Prompt
from gpuseg.web.annotations import Annotations, Click, Mark
from gpuseg.web.renderer import LabelRenderer
from gpuseg.web.result import TrackingResult
from gpuseg.web.store import AnnotationStore


@dataclass(frozen=True)
class Editor:
    """Edits object `object_id`. Each method returns new annotations or raises InputError."""

    annotations: Annotations
    object_id: int
    renderer: LabelRenderer
    result: TrackingResult | None
    store: AnnotationStore

    def set_prompt(self, prompt: Prompt) -> Annotations:
        self.renderer.render_mask(prompt, self.object_id)  # Validates the prompt before saving.
        return self._preserve_clicks(self.annotations.with_mark(Mark.from_prompt(prompt)))

    def add_click(self, frame: int, click: Click) -> Annotations:
        mark, mask = self.annotations.find_mark(self.object_id, frame), self._render_mask(frame)
        clicks = (*(old for old in (mark.clicks if mark else ()) if old[:2] != click[:2]), click)
        if mark and mark.kind in ("box", "clicks") and not self.annotations.is_correction(mark):
            return self.set_prompt(replace(mark.prompt, clicks=clicks))
        if not (mask.any() or any(inside for _, _, inside in clicks)):
            raise InputError(f"frame {frame} has no mask to reduce: drag a box or click the object")
        prompt = Prompt(frame=frame, id=self.object_id, clicks=[click] if mask.any() else clicks)
        if not (mask.any() or self.annotations.has_forward_track(self.object_id, frame)):
            return self.set_prompt(prompt)
        labels = preview(
            self.renderer.clip.get_frame(frame), prompt, mask * np.uint8(self.object_id)
        )
        return self._set_mask(frame, labels > 0, clicks)

    def draw_stroke(
        self, frame: int, points: Sequence[Sequence[int]], size: int, erase: bool
    ) -> Annotations:
        previous = self._render_mask(frame)
        mask = previous.astype(np.uint8)
        # The first point is repeated, so that a single point is drawn too.
        cv2.polylines(mask, [np.array([points[0], *points], np.int32)], False, int(not erase), size)
        if np.array_equal(mask, previous):
            return self.annotations
        return self._set_mask(frame, mask > 0)

    def clear_mark(self, frame: int) -> Annotations:
        labeled = self.annotations.with_label(self.annotations.objects[self.object_id])
        return self._preserve_clicks(labeled.without_object(self.object_id, frame))

    def _render_mask(self, frame: int) -> NDArray[np.bool_]:
        return self.renderer.render_labels(self.annotations, self.result, frame) == self.object_id

    def _set_mask(
        self, frame: int, mask: NDArray[np.bool_], clicks: tuple[Click, ...] = ()
    ) -> Annotations:
        mark = self._save_mask(frame, mask, clicks)
        return self._preserve_clicks(self.annotations.with_mark(mark))

    def _save_mask(self, frame: int, mask: NDArray[np.bool_], clicks: tuple[Click, ...]) -> Mark:
        if not mask.any():
            return Mark.from_prompt(Prompt(frame=frame, id=self.object_id, absent=True))
        path = self.store.save_mask(mask, self.object_id, frame)
        return Mark.from_prompt(Prompt(frame=frame, id=self.object_id, mask=path), clicks)

    def _preserve_clicks(self, edited: Annotations) -> Annotations:
        """Convert to masks the clicks that would become, or cease to be, corrections."""
        for mark in edited.marks:
            if self.annotations.is_correction(mark) == edited.is_correction(mark):
                continue
            frame = mark.prompt.frame
            if not (mask := self._render_mask(frame)).any():
                raise InputError(
                    f"the clicks on frame {frame} correct this track: clear them first"
                )
            edited = edited.with_mark(self._save_mask(frame, mask, mark.clicks))
        return edited
