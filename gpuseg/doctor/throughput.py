"""Stepping many trackers through one clip, for timing."""

from collections.abc import Sequence
from itertools import chain, cycle, islice
from time import perf_counter
from typing import Any

from gpuseg.backend import Backend
from gpuseg.demo.scene import render_clip
from gpuseg.doctor.frames import convert_to_nv12
from gpuseg.frame import Frame
from gpuseg.tracking import FrameResult, Tracker, TrackerBatch

FRAME_SHAPE = (1080, 1920)
VIDEO_COUNTS = (1, 64)
_FRAME_COUNT = 16
STEP_COUNT = 100


class LoopingBatch:
    """`video_count` trackers that play `frames` forward and backward without end.

    Each starts one frame after the previous one, since a shared frame would stay in the caches.
    """

    def __init__(
        self, frames: Sequence[Frame], mask: Any, video_count: int, device: str, quality: str
    ) -> None:
        period = [*frames, *frames[-2:0:-1]]
        self._batch = TrackerBatch()
        self._sources = {}
        for video in range(video_count):
            tracker, source = (
                Tracker(frames[0], mask, device, quality),
                islice(cycle(period), 1, None),
            )
            self._sources[tracker] = chain([frames[0]] * (video % len(period)), source)
        self._upcoming = self._take_frames()
        # Long enough for the last tracker to leave the first frame. This also captures the graph.
        for _ in range(min(video_count, len(period))):
            self.step()

    def step(self) -> dict[Tracker, FrameResult]:
        frames, self._upcoming = self._upcoming, self._take_frames()
        return self._batch.step(frames, upcoming=self._upcoming)

    def _take_frames(self) -> dict[Tracker, Frame]:
        return {tracker: next(source) for tracker, source in self._sources.items()}


def measure_frame_rates(gpu: Backend) -> dict[int, float]:
    """Frames a second in all, by the number of videos, for rendered NV12 frames on `gpu`."""
    images, masks = zip(*render_clip(FRAME_SHAPE, _FRAME_COUNT), strict=True)
    frames = [convert_to_nv12(image, gpu.device.adopt) for image in images]
    rates = {}
    for video_count in VIDEO_COUNTS:
        batch = LoopingBatch(frames, masks[0], video_count, gpu.device.name, "standard")
        start = perf_counter()
        for _ in range(STEP_COUNT):
            batch.step()
        rates[video_count] = video_count * STEP_COUNT / (perf_counter() - start)
    return rates
