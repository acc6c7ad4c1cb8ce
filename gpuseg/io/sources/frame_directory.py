"""A directory of images as a frame source."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from gpuseg.errors import InputError
from gpuseg.frame import Frame
from gpuseg.io.background import read_ahead
from gpuseg.io.images import read_deep_samples, read_frame_image
from gpuseg.io.sample_range import SampleRange, measure_sample_range
from gpuseg.io.sources.protocol import Source, SourceFrame


class FrameDirectory(Source):
    # Images have no timestamps. FFmpeg assumes the same frame rate for them.
    time_base = Fraction(1, 25)

    def __init__(self, files: Sequence[Path], decoder: str) -> None:
        self._files, self.decoder = files, decoder
        self.count_hint = len(self._files)

    def frames(self) -> Iterator[SourceFrame]:
        for index, path in enumerate(self._files):
            time = float(index * self.time_base)
            yield SourceFrame(self._read_frame(path), index, time, path.stem, path.name)

    def backward(self, stop: int) -> Generator[Frame]:
        return read_ahead(self._read_frame(path) for path in reversed(self._files[:stop]))

    def read_from(self, start: int) -> Generator[Frame]:
        return (self._read_frame(path) for path in self._files[start:])

    def _read_frame(self, path: Path) -> Frame:
        return Frame((read_frame_image(path, lambda: self._sample_range),))

    @cached_property
    def _sample_range(self) -> SampleRange | None:
        return measure_sample_range(self._read_deep_images())

    def _read_deep_images(self) -> Iterator[NDArray[Any]]:
        for path in self._files:
            with suppress(InputError):  # It is reported when that frame is read.
                if (samples := read_deep_samples(path)) is not None:
                    yield samples
