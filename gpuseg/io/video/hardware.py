"""Decoding with NVDEC, into frames that stay in GPU memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.video.stream import VideoStream

from gpuseg.backend.cuda.context import use_device, use_stream
from gpuseg.errors import DeviceError, InputError
from gpuseg.frame import Frame
from gpuseg.geometry import format_size
from gpuseg.io.files import get_error_reason
from gpuseg.io.video.frames import Cropping, DisplayTransform, get_color_tags
from gpuseg.io.video.streams import open_local_file

# These codecs are bit-exact, so a backward pass in software decodes the same frames.
_EXACT_CODECS = ("h264", "hevc", "vp8", "vp9", "av1")
# FFmpeg refuses to share a primary context that CuPy has started, as its flags are not FFmpeg's.
# It does accept that same context as the calling thread's current one.
_CURRENT_CONTEXT_OPTIONS: dict[str, object] = {"primary_ctx": "0", "current_ctx": "1"}

# By GPU index and codec: how the first frame differed from the software decoder's, or None.
first_frame_differences: dict[tuple[int, str], str | None] = {}


class NoHardwareError(Exception):
    """The reason that a video has to be decoded in software."""


class GpuDecoder:
    """Raises NoHardwareError if GPU `index` is known not to decode `stream` correctly."""

    def __init__(self, index: int, stream: VideoStream) -> None:
        codec = stream.codec_context
        self._index, self.codec_name = index, codec.codec.canonical_name
        if self.codec_name not in _EXACT_CODECS:
            raise NoHardwareError(f"{self.codec_name} is not one of {', '.join(_EXACT_CODECS)}")
        if codec.pix_fmt not in ("yuv420p", "yuvj420p"):
            raise NoHardwareError(f"{codec.pix_fmt} is not 8-bit 4:2:0")
        if codec.width % 2 or codec.height % 2:  # FFmpeg copies half the height of chroma rows.
            raise NoHardwareError(f"the size {codec.width}x{codec.height} is odd")
        if (cropping := Cropping.from_stream(stream)).is_odd:
            raise NoHardwareError(f"the container crops an odd margin: {tuple(cropping)}")
        self._raise_if_different()
        try:
            self._cupy = import_module("cupy")
        except ImportError as error:
            raise NoHardwareError("CuPy is not installed") from error

    def open(self, path: Path) -> InputContainer:
        hwaccel = HWAccel(
            "cuda",
            str(self._index),
            allow_software_fallback=False,
            options=_CURRENT_CONTEXT_OPTIONS,
            is_hw_owned=True,
        )
        with self.translate_errors("start its decoder"), self._use_default_stream():
            return open_local_file(path, hwaccel)

    @contextmanager
    def translate_errors(self, task: str) -> Iterator[None]:
        """Convert errors from CuPy, PyAV and the driver to NoHardwareError."""
        try:
            yield
        except (av.FFmpegError, InputError, RuntimeError, MemoryError) as error:
            cause = error.__cause__ if isinstance(error.__cause__, av.FFmpegError) else error
            raise NoHardwareError(
                f"cuda:{self._index} cannot {task} ({get_error_reason(cause)})"
            ) from error

    def verify_first_frame(self, frame: Frame, decode_in_software: Callable[[], Frame]) -> None:
        """Raise NoHardwareError unless `frame` equals the software decoder's.

        The result holds for the rest of the process, for this GPU and codec.
        """
        key = self._index, self.codec_name
        if key not in first_frame_differences:
            with self._use_default_stream():
                first_frame_differences[key] = describe_difference(frame, decode_in_software())
        self._raise_if_different()

    def as_frame(self, av_frame: av.VideoFrame, transform: DisplayTransform) -> Frame:
        """Return a copy on the GPU, so that a retained frame holds no decoder surface."""
        if av_frame.format.name != "cuda":
            raise InputError(f"the frame has format {av_frame.format.name}, expected cuda")
        # FFmpeg applies only the right and bottom cropping to a hardware frame.
        top, left = av_frame.crop_top, av_frame.crop_left
        try:
            with self._use_default_stream() as stream:
                # PyAV's planes reject the stream argument that CuPy passes, so pass their capsules.
                luma, chroma = (self._cupy.from_dlpack(p.__dlpack__()) for p in av_frame.planes)
                luma, chroma = luma[top:, left:].copy(), chroma[top // 2 :, left // 2 :].copy()
                stream.synchronize()
        except (RuntimeError, MemoryError) as error:
            raise DeviceError(
                f"cuda:{self._index} failed to decode: {get_error_reason(error)}"
            ) from error
        planes = luma, chroma[..., 0], chroma[..., 1]
        return Frame(transform.transform_planes(planes), *get_color_tags(av_frame, luma.shape))

    def _raise_if_different(self) -> None:
        if difference := first_frame_differences.get((self._index, self.codec_name)):
            raise NoHardwareError(
                f"cuda:{self._index} decodes {self.codec_name} incorrectly ({difference})"
            )

    @contextmanager
    def _use_default_stream(self) -> Iterator[Any]:
        """FFmpeg queues its work on the default stream, so ours is ordered after it."""
        cupy = self._cupy
        with use_device(cupy, self._index), use_stream(cupy, cupy.cuda.Stream.null) as stream:
            yield stream


def describe_difference(hardware_frame: Frame, software_frame: Frame) -> str | None:
    """How a YUV frame on the current GPU differs from one on the host, or None if it does not."""
    if hardware_frame.shape != software_frame.shape:
        size, expected_size = format_size(hardware_frame.shape), format_size(software_frame.shape)
        return f"a frame has size {size}, expected {expected_size}"
    if not np.array_equal(
        hardware_frame.get_conversion_matrix(), software_frame.get_conversion_matrix()
    ):
        return "a frame has another color matrix or range than in software"
    planes = zip("YUV", hardware_frame.planes, software_frame.planes, strict=True)
    for name, plane, expected in planes:
        if count := np.count_nonzero(plane.get() != expected):
            return f"{count} samples of plane {name} differ from the software decoder's"
    return None
