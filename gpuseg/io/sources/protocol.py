"""The interface that video files, frame directories and multi-page images implement."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol

from gpuseg.frame import Frame

SOFTWARE = "software"


@dataclass(frozen=True)
class FrameInfo:
    """A frame's `index` in display order, its `time` in seconds, and the `stem` of its mask.

    `file` is the name of its image file, if each frame is a separate file.
    """

    index: int
    time: float
    stem: str
    file: str | None = None


@dataclass(frozen=True)
class SourceFrame:
    """A frame, with the fields of its `FrameInfo`."""

    frame: Frame
    index: int
    time: float
    stem: str
    file: str | None = None

    @property
    def info(self) -> FrameInfo:
        return FrameInfo(self.index, self.time, self.stem, self.file)


class Source(Protocol):
    count_hint: int | None
    time_base: Fraction
    decoder: str

    def frames(self) -> Iterator[SourceFrame]:
        """Yield every frame, and raise InputError at the first that cannot be read."""

    def backward(self, stop: int) -> Generator[Frame]:
        """Yield frames `stop - 1` down to 0, which `frames` must have yielded."""

    def read_from(self, start: int) -> Generator[Frame]:
        """Yield the frames from `start` on, at least as far as `frames` has yielded them."""

    def count_up_to(self, limit: int) -> int:
        """Return min(frame count, `limit`). Override this if `count_hint` can be wrong."""
        return min(self.count_hint or 0, limit)

    def close(self) -> None:
        """Close any file that stays open between frames."""
        return  # Without a body, mypy treats a protocol method as abstract.
