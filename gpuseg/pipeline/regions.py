"""`gpuseg.segment_regions`."""

import os
from collections.abc import Iterable, Iterator, Sized
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

from gpuseg.checks import check_integer, check_mask
from gpuseg.errors import InputError
from gpuseg.frame import Frame
from gpuseg.inputs import choose_backend, read_frame
from gpuseg.io import SourceFrame, read_mask
from gpuseg.io.files import PathLike
from gpuseg.pipeline.frame_source import FrameSource, check_mask_is_not_frame, open_frame_source
from gpuseg.regions import RegionResult, RegionSegmenter, RegionSettings


def segment_regions(
    frames: PathLike | Iterable[Any],
    mask: Any = None,
    method: str = "sokm",
    *,
    frame: int = 0,
    device: str = "auto",
    **settings: Any,
) -> Iterator[RegionResult]:
    """Yield the color clusters of every frame, in order from 0.

    frames, device: as for `track`.
    mask: an (H, W) array or an image file that marks the object on `frame`. After frame 0, that
        needs a path or a sequence of frames.
    method, settings: the fields of `RegionSettings`.

    Memory use does not depend on the clip's length. Bad input raises InputError from this call;
    later damage raises it after the valid frames.

    >>> for result in segment_regions("clip.mp4", "mask.png", seeds=8):  # doctest: +SKIP
    ...     mean_colors = result.centers[result.labels]
    """
    results = _generate_results(frames, mask, frame, RegionSettings(method, **settings), device)
    return chain([next(results)], results)


def _generate_results(
    frames: Any, mask: Any, index: int, settings: RegionSettings, device: str
) -> Iterator[RegionResult]:
    is_path = isinstance(frames, str | os.PathLike)
    if index and not (is_path or isinstance(frames, Sized)):
        raise InputError(
            f"a mask after frame 0 needs two passes, which a {type(frames).__name__} of frames does"
            " not allow: pass a path or a list, or use RegionSegmenter"
        )
    with closing(open_frame_source(frames, reversible=False)) as frame_source:
        for _, result in RegionJob(frames, frame_source, mask, index, settings, device):
            yield result


class RegionJob:
    """One pass over `frame_source`, opened from `frames`. Construction checks the prompt."""

    def __init__(
        self,
        frames: Any,
        frame_source: FrameSource,
        mask: Any,
        index: int,
        settings: RegionSettings,
        device: str,
    ) -> None:
        check_integer(index, "frame", 0)
        first = next(frame_source, None)
        if first is None:
            raise InputError("there are no frames to segment")
        self._items = chain([first], frame_source)
        prompt_frame = _read_frame_at(frames, index) if index else first.frame
        self.prompt_frame = read_frame(choose_backend(device, prompt_frame), prompt_frame)
        if isinstance(mask, str | os.PathLike):
            check_mask_is_not_frame(frame_source, Path(mask))
            name, mask = f"the mask {mask}", read_mask(mask)
            check_mask(mask, self.prompt_frame.shape, name)
        self.mask = mask
        self.segmenter = RegionSegmenter(prompt_frame, mask, settings, device, index)

    def __iter__(self) -> Iterator[tuple[SourceFrame, RegionResult]]:
        return ((item, self.segmenter.step(item.frame)) for item in self._items)


def _read_frame_at(frames: Any, index: int) -> Frame:
    with closing(open_frame_source(frames, reversible=False)) as frame_source:
        for item in islice(frame_source, index + 1):
            last = item
    if last.index < index:
        raise InputError(f"frame {index} is past the end of the clip, whose last is {last.index}")
    return last.frame
