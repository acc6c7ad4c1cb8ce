"""Selecting the frames of a run that the user should review, in constant memory."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from gpuseg.pipeline.schedule import Schedule
from gpuseg.tracking import FrameResult

MAX_ITEMS = 5
# Two items are at least this many frames apart, and at least this fraction of the clip.
_MIN_GAP, _MIN_GAP_FRACTION = 10, 0.05


@dataclass(frozen=True)
class ReviewItem:
    """An object that is lost or found on a frame, or tracked there with the least confidence."""

    frame: int
    object: int
    reason: Literal["lost", "found", "confidence"]
    confidence: float

    def get_sort_key(self) -> tuple[bool, float]:
        return self.reason == "confidence", self.confidence


class Review:
    """Takes results in frame order. An object is never listed on a frame that prompts it."""

    def __init__(self, schedule: Schedule, count_hint: int | None) -> None:
        self.frames_lost: Counter[int] = Counter()
        self._schedule = schedule
        self._gap = max(_MIN_GAP, _MIN_GAP_FRACTION * (count_hint or 0))
        self._states: dict[int, str] = {}
        self._worst: list[ReviewItem] = []
        # The worst item of the latest frames, which a neighboring frame can still replace.
        self._latest: list[ReviewItem] = []

    def add(self, result: FrameResult) -> None:
        for item in self._find_items(result):
            if self._latest and item.frame - self._latest[0].frame >= self._gap:
                self._worst, self._latest = self.list_items(), []
            self._latest = [min([*self._latest, item], key=ReviewItem.get_sort_key)]
        self._states = {tracked.id: tracked.state for tracked in result.objects}
        self.frames_lost.update(tracked.id for tracked in result.objects if tracked.state == "lost")

    def list_items(self) -> list[ReviewItem]:
        """Return the selected items in frame order."""
        worst = sorted(self._worst + self._latest, key=ReviewItem.get_sort_key)[:MAX_ITEMS]
        return sorted(worst, key=lambda item: item.frame)

    def _find_items(self, result: FrameResult) -> Iterator[ReviewItem]:
        for tracked in result.objects:
            if self._schedule.is_prompted(tracked.id, result.index):
                continue
            has_changed = self._states.get(tracked.id, tracked.state) != tracked.state
            if tracked.state == "tracked":
                yield ReviewItem(
                    result.index,
                    tracked.id,
                    "found" if has_changed else "confidence",
                    tracked.confidence,
                )
            elif has_changed:
                yield ReviewItem(result.index, tracked.id, "lost", tracked.confidence)
