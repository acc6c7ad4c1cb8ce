"""The frame reader, for every kind of input."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path

from gpuseg.checks import check_size
from gpuseg.errors import DamagedInputError, InputError
from gpuseg.frame import Frame
from gpuseg.geometry import format_size
from gpuseg.io.background import read_ahead
from gpuseg.io.files import PathLike, as_path, translate_read_errors
from gpuseg.io.images import IMAGE_SUFFIXES, list_images
from gpuseg.io.sources.fingerprint import compute_fingerprint
from gpuseg.io.sources.frame_directory import FrameDirectory
from gpuseg.io.sources.image_pages import ImagePages
from gpuseg.io.sources.protocol import SOFTWARE, Source, SourceFrame

__all__ = ["Clip", "SourceFrame", "open_clip"]


def open_clip(path: PathLike, reversible: bool = False, gpu: int | None = None) -> "Clip":
    """Open the local video, image file or directory of frames at `path`, or raise InputError.

    reversible: enables `Clip.backward`, for which each video frame is checksummed.
    gpu: the CUDA device on which to decode video and keep its frames. `Clip.decoder` reports
        whether it is used.

    >>> with open_clip("clip.mp4") as clip:  # doctest: +SKIP
    ...     for item in clip:
    ...         print(item.index, item.time, item.frame.shape)
    """
    path = as_path(path)
    decoder = SOFTWARE if gpu is None else f"{SOFTWARE}: the frames are image files"
    with translate_read_errors(path):
        path.stat()
        if path.is_dir():
            if not (files := list(list_images(path).values())):
                raise InputError(f"{path} holds no images: expected a directory of frames")
            return Clip(path, FrameDirectory(files, decoder), files)
    # FFmpeg times a GIF as browsers do, but reads only the first page of a TIFF.
    if path.suffix.lower() in IMAGE_SUFFIXES - {".gif"}:
        pages = ImagePages(path, decoder)
        source = FrameDirectory([path], decoder) if pages.count_hint == 1 else pages
        return Clip(path, source, [path])

    from gpuseg.io.video.reader import VideoFile  # Imports PyAV, which images do not need.

    return Clip(path, VideoFile(path, reversible, gpu), [path])


class Clip(Iterator[SourceFrame], AbstractContextManager["Clip"]):
    """One pass over a clip's frames, in display order, prefetched in a thread.

    Damage or a change of size raises DamagedInputError after the valid frames, or InputError if
    there are none. A frame stays valid for as long as it is referenced.

    count_hint: the frame count that the file declares, or None. It may be wrong.
    time_base: the unit of the timestamps in seconds, as a Fraction.
    decoder: `NVDEC on cuda:N` or `software`, with the reason if a GPU was requested.
    """

    def __init__(self, path: Path, source: Source, files: Sequence[Path]) -> None:
        self.path, self._source, self._files = path, source, files
        self.count_hint, self.time_base = source.count_hint, source.time_base
        self.decoder = source.decoder
        self._frames = read_ahead(_validate_frames(path, source))
        self._peeked: SourceFrame | Exception | None = None

    @cached_property
    def fingerprint(self) -> str:
        """A digest of file sizes and sampled content, independent of the input's path."""
        return compute_fingerprint(self._files)

    def backward(self, stop: int) -> Generator[Frame]:
        """Yield frames `stop - 1` down to 0, which must have been read, with identical pixels.

        The forward pass can continue afterwards. Decoded video is buffered in a temporary file.
        """
        return self._source.backward(stop)

    def read_from(self, start: int) -> Generator[Frame]:
        """Yield the frames already read, from `start` on, with identical pixels. Thread-safe."""
        return self._source.read_from(start)

    def count_up_to(self, limit: int) -> int:
        """Return min(exact frame count, `limit`). A video is decoded to count its frames."""
        return self._source.count_up_to(limit)

    @contextmanager
    def explain_pixel_aspect(self, shape: tuple[int, int]) -> Iterator[None]:
        """Add the size that a player shows to an InputError that names the frames' `shape`."""
        try:
            yield
        except InputError as error:
            is_video = not isinstance(self._source, FrameDirectory | ImagePages)
            if not (is_video and format_size(shape) in str(error)):
                raise
            from gpuseg.io.video.pixel_aspect import read_pixel_aspect  # Imports PyAV.

            if (aspect := read_pixel_aspect(self.path)) == 1:
                raise
            raise InputError(
                f"{error}: the video has a pixel aspect ratio of"
                f" {aspect.numerator}:{aspect.denominator}, so a player stretches it to"
                f" {format_size((shape[0], round(shape[1] * aspect)))}, but prompts use the stored"
                f" size {format_size(shape)}"
            ) from error

    def __next__(self) -> SourceFrame:
        peeked, self._peeked = self._peeked, None
        if isinstance(peeked, Exception):
            raise peeked
        return peeked or next(self._frames)

    def peek_frame(self) -> Frame | None:
        """Return the next frame without consuming it, or None if `next` will raise."""
        try:
            self._peeked = next(self)
        except Exception as error:
            self._peeked = error
            return None
        return self._peeked.frame

    def close(self) -> None:
        self._frames.close()
        self._source.close()

    def __exit__(self, *_: object) -> None:
        self.close()


def _validate_frames(path: Path, source: Source) -> Iterator[SourceFrame]:
    count, shape = 0, None
    try:
        for item in source.frames():
            check_size(*item.frame.shape, "it")
            shape = shape or item.frame.shape
            if item.frame.shape != shape:
                size, expected = format_size(item.frame.shape), format_size(shape)
                raise InputError(f"'{item.stem}' has size {size}, expected {expected}")
            yield item
            count += 1
    except InputError as error:
        error_type = DamagedInputError if count else InputError
        raise error_type(f"{path}, frame {count}: {error}") from error
    if count == 0:
        raise InputError(f"{path} has no frames")
