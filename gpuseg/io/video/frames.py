"""Converting a PyAV frame to a `Frame`, without a copy where its pixel format allows."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import av
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange
from av.video.stream import VideoStream
from numpy.typing import NDArray

from gpuseg.frame import Frame, Matrix
from gpuseg.io.sample_range import SampleRange

_PLANAR_8_BIT = {f"yuv{j}{ratio}p" for j in ("", "j", "a") for ratio in (420, 422, 440, 444)}

# By ITU-T H.273 code. FCC (4) and SMPTE 240M (7) are approximated by the closest matrix.
_MATRICES: dict[int, Matrix] = {
    1: "bt709",
    4: "bt601",
    5: "bt601",
    6: "bt601",
    7: "bt709",
    9: "bt2020",
    10: "bt2020",
}
# The largest standard-definition frame: widescreen PAL with square pixels.
_SD_LONG_SIDE, _SD_SHORT_SIDE = 1024, 576


@dataclass(frozen=True)
class Orientation:
    """A rotation by a multiple of 90 degrees, optionally mirrored: a transpose, then axis flips."""

    transposed: bool = False
    row_step: int = 1
    column_step: int = 1

    @classmethod
    def from_frame(cls, av_frame: av.VideoFrame) -> Self:
        # `av_frame.rotation` reports a mirror image as a rotation by 180 degrees.
        matrix = av_frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        # FFmpeg's display.h: the pixel at (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        transposed = abs(b) > abs(a)
        vertical, horizontal = (b, c) if transposed else (d, a)
        return cls(transposed, -1 if vertical < 0 else 1, -1 if horizontal < 0 else 1)

    def apply(self, plane: Any) -> Any:
        upright = plane.transpose(1, 0, *range(2, plane.ndim)) if self.transposed else plane
        return upright[:: self.row_step, :: self.column_step]


class Cropping(NamedTuple):
    """The rows and columns that a container removes from a decoded frame, before any rotation."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0

    @classmethod
    def from_stream(cls, stream: VideoStream) -> Self:
        """Read a MOV or MP4 clean aperture, or Matroska's PixelCrop elements."""
        codec = stream.codec_context
        side_data = codec.coded_side_data.get("frame_cropping", bytes(16))
        cropping = cls(*struct.unpack_from("<4I", side_data))
        top, bottom, left, right = cropping
        return cropping if top + bottom < codec.height and left + right < codec.width else cls()

    @property
    def is_odd(self) -> bool:
        return any(margin % 2 for margin in self)

    def apply(self, plane: Any, shape: tuple[int, int]) -> Any:
        """Return a view of a `plane` of a frame of `shape`. If it is subsampled, not `is_odd`."""
        if not any(self):
            return plane
        height, width = plane.shape[:2]
        top, bottom = (margin >> (height < shape[0]) for margin in self[:2])
        left, right = (margin >> (width < shape[1]) for margin in self[2:])
        return plane[top : max(height - bottom, 0), left : max(width - right, 0)]


@dataclass(frozen=True)
class DisplayTransform:
    """What a clip's decoded frames undergo, in order. No `sample_range` means the nominal one."""

    sample_range: SampleRange | None = None
    cropping: Cropping = field(default_factory=Cropping)
    orientation: Orientation = field(default_factory=Orientation)

    def transform_planes(self, planes: Sequence[Any]) -> tuple[Any, ...]:
        """Return cropped and rotated views of a frame's `planes`, on the host or on a GPU."""
        shape = planes[0].shape[:2]
        return tuple(self.orientation.apply(self.cropping.apply(plane, shape)) for plane in planes)


def as_frame(av_frame: av.VideoFrame, transform: DisplayTransform) -> Frame:
    pixel_format, sample_range = av_frame.format, transform.sample_range
    if not _is_yuv(av_frame):
        if sample_range:
            samples = sample_range.scale_to_uint8(get_deep_samples(av_frame))
            rgb = samples if samples.ndim == 3 else np.dstack(3 * [samples])
        else:
            rgb = np.asarray(av_frame.to_ndarray(format="rgb24"), np.uint8)
        return Frame(transform.transform_planes([rgb]))

    matrix, full_range = get_color_tags(av_frame, (av_frame.height, av_frame.width))
    if sample_range:
        planes, full_range = _scale_yuv_planes(av_frame, sample_range), True
    else:
        if pixel_format.name not in _PLANAR_8_BIT:
            is_subsampled = pixel_format.chroma_height(av_frame.height) < av_frame.height
            av_frame = av_frame.reformat(format="yuv420p" if is_subsampled else "yuv444p")
        planes = [_view_plane(plane) for plane in av_frame.planes[:3]]
    is_odd = av_frame.width % 2 or av_frame.height % 2
    if transform.cropping.is_odd or (is_odd and transform.orientation != Orientation()):
        # An odd margin, or reversing an odd axis, would shift subsampled chroma by one pixel.
        planes = [_upsample_plane(plane, av_frame.height, av_frame.width) for plane in planes]
    return Frame(transform.transform_planes(planes), matrix, full_range)


def get_white_level(pixel_format: av.VideoFormat | None) -> int | None:
    """Return the maximum of `get_deep_samples`, or None if the format holds no sensor data.

    Color formats of 10 or 12 bits are delivery formats, which use their nominal range.
    """
    if pixel_format is None or not pixel_format.components:
        return None
    bits = pixel_format.components[0].bits
    if pixel_format.name.rstrip("bel") == f"gray{bits}":
        return (1 << bits) - 1
    return 65535 if bits == 16 and "f16" not in pixel_format.name else None


def get_deep_samples(av_frame: av.VideoFrame) -> NDArray[np.uint16]:
    """Return (H, W, 3) RGB or (H, W) luma of a frame whose format has a `get_white_level`."""
    name = av_frame.format.name
    if _is_yuv(av_frame):
        return _get_yuv16_planes(av_frame)[0]
    if not name.startswith("gray"):
        av_frame = av_frame.reformat(format="rgb48le")
    return np.asarray(av_frame.to_ndarray(), np.uint16)


def _is_yuv(av_frame: av.VideoFrame) -> bool:
    pixel_format = av_frame.format
    return not (pixel_format.is_rgb or pixel_format.has_palette or len(pixel_format.components) < 3)


def _get_yuv16_planes(av_frame: av.VideoFrame) -> list[NDArray[np.uint16]]:
    return [
        np.frombuffer(memoryview(plane), "<u2").reshape(plane.height, -1)[:, : plane.width]
        for plane in av_frame.reformat(format="yuv444p16le").planes
    ]


def _scale_yuv_planes(av_frame: av.VideoFrame, luma_range: SampleRange) -> list[NDArray[np.uint8]]:
    luma, u, v = _get_yuv16_planes(av_frame)
    # Neutral chroma is half of the data's full scale, which gives its even bit depth.
    neutral = max((u.mean() + v.mean()) / 2, 128)
    chroma_range = SampleRange(0, 4 ** round(math.log(2 * neutral, 4)) * 255 / 256)
    return [luma_range.scale_to_uint8(luma), *map(chroma_range.scale_to_uint8, (u, v))]


def get_color_tags(av_frame: av.VideoFrame, shape: tuple[int, int]) -> tuple[Matrix, bool]:
    """Return the color matrix of a frame cropped to `shape`, and whether it is full range."""
    full_range = av_frame.color_range == ColorRange.JPEG or av_frame.format.name.startswith("yuvj")
    return _MATRICES.get(av_frame.colorspace) or _get_default_matrix(shape), full_range


def _upsample_plane(plane: NDArray[np.uint8], height: int, width: int) -> NDArray[np.uint8]:
    vertical, horizontal = 1 + (plane.shape[0] < height), 1 + (plane.shape[1] < width)
    return plane.repeat(vertical, axis=0).repeat(horizontal, axis=1)[:height, :width]


def _get_default_matrix(shape: tuple[int, int]) -> Matrix:
    short_side, long_side = sorted(shape)
    return "bt709" if long_side > _SD_LONG_SIDE or short_side > _SD_SHORT_SIDE else "bt601"


def _view_plane(plane: VideoPlane) -> NDArray[np.uint8]:
    """Return a view that references the frame. Read-only, as the decoder predicts from it."""
    shape, strides = (plane.height, plane.width), (abs(plane.line_size), 1)
    rows = np.ndarray(shape, np.uint8, memoryview(plane).toreadonly(), strides=strides)
    return rows[:: 1 if plane.line_size > 0 else -1]
