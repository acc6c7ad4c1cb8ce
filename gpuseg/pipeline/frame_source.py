"""Frames from a path or from the caller, behind one interface."""

import os
from collections.abc import Generator, Iterable, Sized
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Self

from gpuseg.errors import InputError
from gpuseg.frame import Frame
from gpuseg.io import Clip, SourceFrame, open_clip
from gpuseg.io.images import list_images
from gpuseg.io.sources.frame_directory import FrameDirectory


class InMemoryFrames:
    """The caller's frames, with the part of the `Clip` interface that tracking uses."""

    def __init__(self, frames: Any) -> None:
        self._frames = frames
        self._remaining = enumerate(frames)
        self.count_hint = len(frames) if isinstance(frames, Sized) else None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> SourceFrame:
        index, frame = next(self._remaining)
        time = float(index * FrameDirectory.time_base)
        return SourceFrame(_convert_to_frame(frame), index, time, f"{index:05}")

    def peek_frame(self) -> None:
        """Never prefetch: the next frame may be live, or reuse the current frame's buffer."""

    def explain_pixel_aspect(self, shape: tuple[int, int]) -> AbstractContextManager[None]:
        """Arrays declare no pixel aspect ratio."""
        return nullcontext()

    def backward(self, stop: int) -> Generator[Frame, None, None]:
        return (_convert_to_frame(self._frames[index]) for index in reversed(range(stop)))

    def count_up_to(self, limit: int) -> int:
        return min(len(self._frames), limit)

    def close(self) -> None:
        """The caller owns the frames, and closes them."""


type FrameSource = Clip | InMemoryFrames


def open_frame_source(frames: Any, reversible: bool) -> FrameSource:
    if isinstance(frames, str | os.PathLike):
        return open_clip(frames, reversible)
    if not isinstance(frames, Iterable):
        raise InputError(f"frames has type {type(frames).__name__}, expected a path or an iterable")
    if reversible and not (isinstance(frames, Sized) and hasattr(frames, "__getitem__")):
        raise InputError(
            f"a prompt after frame 0 is tracked backward too, which a {type(frames).__name__} of"
            " frames does not allow: pass a path or a list, or use Tracker.step to go forward only"
        )
    return InMemoryFrames(frames)


def check_mask_is_not_frame(frame_source: FrameSource, mask: Path) -> None:
    """A mask file in a directory of frames would be tracked as a frame."""
    directory = frame_source.path.resolve() if isinstance(frame_source, Clip) else None
    if mask.parent.resolve() == directory and mask.name in (
        path.name for path in list_images(directory).values()
    ):
        raise InputError(f"the mask {mask} would be read as a frame: move it out of that directory")


def _convert_to_frame(frame: Any) -> Frame:
    return frame if isinstance(frame, Frame) else Frame((frame,))
