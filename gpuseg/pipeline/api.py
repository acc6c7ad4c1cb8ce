"""`gpuseg.track`."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from gpuseg.io.files import PathLike
from gpuseg.pipeline.frame_source import open_frame_source
from gpuseg.pipeline.passes import Passes
from gpuseg.pipeline.schedule import Schedule
from gpuseg.tracking import FrameResult
from gpuseg.tracking.config import TrackerConfig, resolve_config


def track(
    frames: PathLike | Iterable[Any],
    mask: Any,
    device: str = "auto",
    quality: str = "standard",
    *,
    frame: int = 0,
    config: TrackerConfig | None = None,
) -> Iterator[FrameResult]:
    """Yield a result for every frame, in order from 0, each listing every object.

    frames: a video file, a directory of frames, or an iterable of what `Tracker.step` takes.
    mask: an (H, W) array of bool or ids, an image file or a learned model, which marks the objects
        on `frame`; or a `Prompt`, a list of them or a prompts file (.json), with their own frames.
    device: `auto`, `cpu`, `cuda` or `cuda:N`.
    quality, config: the name of a preset of `TrackerConfig`, or a config instead.

    A prompt after frame 0 is tracked both ways. That needs a path or a sequence of frames, and
    this call returns only after tracking to the last prompt and back, with the results spooled
    to disk. Bad input raises InputError from this call; damage after the last prompt raises it
    after the valid frames.

    >>> for result in track("clip.mp4", "mask.png", frame=40):  # doctest: +SKIP
    ...     print(result.index, result.objects[0].box)
    """
    results = _generate_results(
        frames, Schedule(mask, frame), device, resolve_config(quality, config)
    )
    return _prepend_result(next(results), results)


def _generate_results(
    frames: Any, schedule: Schedule, device: str, config: TrackerConfig
) -> Iterator[FrameResult]:
    with (
        closing(open_frame_source(frames, reversible=schedule.last_frame > 0)) as frame_source,
        Passes(frame_source, schedule, device, config) as passes,
    ):
        for _, result in passes.run():
            yield result


def _prepend_result(first: FrameResult, rest: Iterator[FrameResult]) -> Iterator[FrameResult]:
    yield first
    yield from rest
