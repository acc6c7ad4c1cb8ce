"""One image file as a frame source: a still, a TIFF stack, or an animated PNG, WebP or AVIF."""

from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from fractions import Fraction
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from PIL import Image, ImageOps

from gpuseg.checks import check_size
from gpuseg.errors import InputError
from gpuseg.frame import Frame
from gpuseg.io.file_stack import FileStack
from gpuseg.io.images import (
    convert_to_rgb,
    count_pages,
    get_gray_samples,
    is_deep_gray,
    open_undecoded,
    scale_to_rgb,
)
from gpuseg.io.sample_range import SampleRange, measure_sample_range
from gpuseg.io.sources.frame_directory import FrameDirectory
from gpuseg.io.sources.protocol import Source, SourceFrame


class ImagePages(Source):
    time_base = Fraction(1, 1000)

    def __init__(self, path: Path, decoder: str) -> None:
        self._path, self.decoder = path, decoder
        with open_undecoded(path) as image:
            self.count_hint = count_pages(image)

    def frames(self) -> Generator[SourceFrame]:
        time = Fraction(0)
        with closing(self._read_pages()) as pages:
            for index, page in enumerate(pages):
                if is_deep_gray(page):
                    rgb = scale_to_rgb(get_gray_samples(page), self._sample_range)
                else:
                    rgb = convert_to_rgb(page)
                yield SourceFrame(Frame((rgb,)), index, float(time), f"{index:05}")
                milliseconds = round(page.info.get("duration") or 0)
                time += milliseconds * self.time_base or FrameDirectory.time_base

    def backward(self, stop: int) -> Generator[Frame]:
        # A frame of an animation is composited over the previous frames.
        with FileStack[Frame]() as stack, closing(self.read_from(0)) as frames:
            for frame in islice(frames, stop):
                stack.push(frame)
            yield from stack

    def read_from(self, start: int) -> Generator[Frame]:
        with closing(self.frames()) as items:
            yield from (item.frame for item in islice(items, start, None))

    def _read_pages(self) -> Generator[Image.Image]:
        with open_undecoded(self._path) as image:
            for index in range(self.count_hint or 0):
                image.seek(index)
                check_size(image.height, image.width, "it")
                yield ImageOps.exif_transpose(image)

    @cached_property
    def _sample_range(self) -> SampleRange | None:
        return measure_sample_range(self._read_deep_pages())

    def _read_deep_pages(self) -> Iterator[NDArray[Any]]:
        with suppress(InputError):  # It is reported when that frame is read.
            yield from map(get_gray_samples, filter(is_deep_gray, self._read_pages()))
