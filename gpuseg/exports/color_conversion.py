"""Conversion of frames of any pixel format to limited-range BT.709, for encoding.

FFmpeg's matrix conversion goes through RGB, darkens by three levels, and corrupts odd sizes.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter
from numpy.typing import NDArray

from gpuseg.exports.frames import ExportFrame
from gpuseg.frame import Frame
from gpuseg.io.video.frames import DisplayTransform, as_frame
from gpuseg.io.video.writer import get_bt709_matrix

type Plane = NDArray[Any]


def pad_to_even_size(frame: Frame) -> Frame:
    """Return `frame` with contiguous rows and an even width and height, as 4:2:0 requires."""
    height, width = (side + side % 2 for side in frame.shape)
    row_shift, column_shift = frame.chroma_shift
    shapes = [(height, width), *2 * [(height >> row_shift, width >> column_shift)]]
    return replace(frame, planes=tuple(map(_pad_plane, frame.planes, shapes)))


def create_h264_frame(frame: ExportFrame) -> av.VideoFrame:
    """Return a writable 8-bit 4:2:0 copy of `frame.source`."""
    assert frame.source is not None
    return _create_yuv420_frame(_convert_to_bt709(frame.source, np.uint8, 1))


def create_prores_frame(frame: ExportFrame) -> av.VideoFrame:
    """Return a 10-bit 4:4:4 copy of `frame.source` of the labels' size, with zero alpha."""
    assert frame.source is not None
    height, width = frame.labels.shape
    video_frame = av.VideoFrame(width, height, "yuva444p10le")
    *colors, alpha = get_plane_views(video_frame)
    for plane, target in zip(_convert_to_bt709(frame.source, np.uint16, 4), colors, strict=True):
        target[:] = _resize_plane(plane, frame.source.shape)[:height, :width]
    alpha[:] = 0
    return video_frame


def get_plane_views(video_frame: av.VideoFrame) -> list[Plane]:
    """Return a writable (H, W) uint8 or uint16 view of each plane of `video_frame`."""
    dtype = np.uint8 if video_frame.format.components[0].bits == 8 else np.uint16
    return [
        np.frombuffer(memoryview(plane), dtype).reshape(plane.height, -1)[:, : plane.width]
        for plane in video_frame.planes
    ]


class ToneMapper:
    """Maps HDR frames to SDR. FFmpeg takes seconds on the first, to build its lookup tables."""

    def __init__(self, transfer: int) -> None:
        self._transfer, self._reformatter = transfer, VideoReformatter()

    def __call__(self, frame: Frame) -> Frame:
        if not frame.is_yuv:
            return frame
        video_frame = _create_yuv420_frame(frame.planes)
        video_frame.color_trc, video_frame.color_primaries = self._transfer, ColorPrimaries.BT2020
        sdr_frame = self._reformatter.reformat(
            video_frame,
            src_colorspace=Colorspace.BT2020,
            src_color_range=ColorRange.JPEG if frame.full_range else ColorRange.MPEG,
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            dst_color_trc=ColorTrc.BT709,
            dst_color_primaries=ColorPrimaries.BT709,
        )
        return as_frame(sdr_frame, DisplayTransform())


def _pad_plane(plane: Plane, shape: tuple[int, int]) -> Plane:
    if plane.strides[1] not in (1, 3):  # A rotated view, which NumPy copies slowly.
        plane = _copy_row_major(plane)
    bottom, right = shape[0] - plane.shape[0], shape[1] - plane.shape[1]
    if bottom or right:
        return cv2.copyMakeBorder(plane, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
    return plane


def _copy_row_major(plane: Plane) -> Plane:
    if abs(plane.strides[0]) < abs(plane.strides[1]):
        return cv2.transpose(_copy_row_major(plane.swapaxes(0, 1)))
    if plane.strides[1] < 0:
        return cv2.flip(plane[:, ::-1], 1)
    return plane


def _convert_to_bt709(frame: Frame, dtype: type[np.integer], scale: int) -> Sequence[Plane]:
    planes = [plane.astype(dtype, copy=False) for plane in frame.planes]
    if frame.is_yuv and frame.matrix == "bt709" and not frame.full_range:
        return planes if scale == 1 else [np.multiply(plane, scale, out=plane) for plane in planes]
    matrix = scale * get_bt709_matrix(frame)
    if not frame.is_yuv:
        return cv2.split(cv2.transform(planes[0], matrix))
    # Gray maps to gray, so the output chroma depends only on the input chroma.
    chroma = cv2.merge(planes[1:]).astype(np.float32)
    luma_offset, u, v = cv2.split(cv2.transform(chroma, matrix[:, 1:]))
    depth = cv2.CV_8U if dtype is np.uint8 else cv2.CV_16U
    luma_offset = _resize_plane(luma_offset, frame.shape)
    luma = cv2.addWeighted(planes[0], matrix[0, 0], luma_offset, 1, 0, dtype=depth)
    return [luma, *(cv2.add(plane, np.zeros(1), dtype=depth) for plane in (u, v))]


def _create_yuv420_frame(planes: Sequence[Plane]) -> av.VideoFrame:
    height, width = planes[0].shape
    video_frame = av.VideoFrame(width, height, "yuv420p")
    for plane, target in zip(planes, get_plane_views(video_frame), strict=True):
        target[:] = _resize_plane(plane, target.shape)
    return video_frame


def _resize_plane(plane: Plane, shape: Sequence[int]) -> Plane:
    """Scale by 2 or 1/2, where bilinear interpolation equals the mean of the pixels."""
    return plane if plane.shape == tuple(shape) else cv2.resize(plane, (shape[1], shape[0]))
