"""Frames to canvases and back in NumPy. The contracts are in `protocol/frames.py`."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from gpuseg.backend.numpy.planes import blur_image, clip_to_unit, extract_channels, sample_image
from gpuseg.backend.numpy.windows import NO_EXTENT, measure_extent
from gpuseg.backend.protocol.device import Array
from gpuseg.backend.protocol.frames import (
    EDGE_RADIUS,
    MAX_EDGE_OFFSET,
    MIN_EDGE_CONTRAST,
    FrameTransfer,
    StepOutput,
    VideoSpec,
    get_slot_layout,
)
from gpuseg.frame import CONVERSION_BITS, Frame

# Viewed as one element, with which NumPy fills several times faster.
_BACKGROUND_EDGE_MODEL = np.array([0, 0, 0, -0.5], np.float32).view(np.complex128)[0]
_BAND_WIDTH = 512
# Up to this many pixels per sample, most of a window is read anyway.
_DENSE_SAMPLING = 16


class _CpuTransfer:
    def __init__(self, specs: Sequence[VideoSpec]) -> None:
        self.specs = specs
        self.videos, self.frame_shapes = get_slot_layout(specs)
        self.frames: list[Frame] = []
        self.labels: list[Array] = []
        self.extents = np.zeros((len(self.videos), 5), np.int32)
        self.confidence = np.zeros(len(self.videos), np.float32)

    def upload(self, frames: Sequence[Frame]) -> None:
        self.frames[:] = frames

    def download(self, ids: Sequence[int], upcoming: Sequence[Frame] = ()) -> StepOutput:
        self.frames.clear()
        labels, self.labels = self.labels, []
        return StepOutput(labels, self.extents.copy(), self.confidence.copy())


def open_transfer(*, specs: Sequence[VideoSpec]) -> FrameTransfer:
    return _CpuTransfer(specs)


def sample_windows(*, frames: Any, videos: Array, windows: Array, canvas: Array) -> None:
    size = canvas.shape[1:3]
    for video, window, rgb in zip(videos.tolist(), windows.tolist(), canvas, strict=True):
        frame = frames[video]
        first = _sample_plane(frame.planes[0], window, size, (0, 0))
        if frame.is_yuv:
            u, v = (_sample_plane(p, window, size, frame.chroma_shift) for p in frame.planes[1:])
            rgb[:] = _to_rgb(frame, first, u, v)
        else:
            rgb[:] = first


def _to_rgb(frame: Frame, *planes: Array) -> Array:
    # Exact in float32, and the cast to bytes is the shift's rounding down.
    matrix = frame.get_conversion_matrix() / (1 << CONVERSION_BITS)
    return cv2.transform(cv2.merge(planes).astype(np.float32), matrix).clip(0, 255).astype(np.uint8)


def _sample_plane(
    plane: Array, window: list[int], size: tuple[int, int], shift: tuple[int, int]
) -> Array:
    x, y, width, height = window
    rows, step_y, start_y = _get_axis_sampling(y, height, size[0], shift[0])
    columns, step_x, start_x = _get_axis_sampling(x, width, size[1], shift[1])
    part = plane[rows, columns]
    if step_x * step_y < _DENSE_SAMPLING:
        part = part.copy()  # Sequential reads are several times faster than sparse ones.
    samples = _sample_grid(part, (step_x, step_y), (start_x, start_y), (2 * size[1], 2 * size[0]))
    return cv2.resize(samples, size[::-1], interpolation=cv2.INTER_AREA)


def _get_axis_sampling(
    start: int, length: int, count: int, shift: int
) -> tuple[slice, float, float]:
    """Return the slice of the plane to read, and the samples' spacing and first position."""
    step = length / (2 * count << shift)
    first = max((start >> shift) - 1, 0)
    part = slice(first, (start + length >> shift) + 2)
    return part, step, start / (1 << shift) + step / 2 - 0.5 - first


def _sample_grid(
    image: Array, step: tuple[float, float], start: tuple[float, float], size: tuple[int, int]
) -> Array:
    """Sample `image` bilinearly on a regular grid. Pairs are (x, y)."""
    return cv2.warpAffine(
        image,
        np.array([[step[0], 0, start[0]], [0, step[1], start[1]]]),
        size,
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


def fit_edges(*, canvas: Array, phi: Array, edge_models: Array) -> None:
    for rgb, level_set, result in zip(canvas, phi, edge_models, strict=True):
        soft_mask = clip_to_unit(level_set + 0.5)
        # Outside the filter's support around the foreground, the model is constant.
        result.view(np.complex128)[:] = _BACKGROUND_EDGE_MODEL
        x, y, width, height = cv2.boundingRect((soft_mask > 0).view(np.uint8))
        halo = 2 * EDGE_RADIUS
        near = np.s_[max(y - halo, 0) : y + height + halo, max(x - halo, 0) : x + width + halo]
        soft_mask, rgb, result = soft_mask[near].copy(), rgb[near], result[near]
        fraction = blur_image(soft_mask, EDGE_RADIUS)
        inverse_variance = 1 / (fraction * (1 - fraction) + 0.01)
        channels = extract_channels(rgb.astype(np.float32), 3)
        means = [blur_image(channel, EDGE_RADIUS) for channel in channels]
        differences = [
            (blur_image(soft_mask * channel, EDGE_RADIUS) - fraction * mean) * inverse_variance
            for channel, mean in zip(channels, means, strict=True)
        ]
        gain = 1 / sum(
            (difference * difference for difference in differences), np.float32(MIN_EDGE_CONTRAST)
        )
        slopes = [gain * difference for difference in differences]
        cv2.merge([*slopes, fraction - 0.5 - sum(map(np.multiply, slopes, means))], result)


def paint_labels(
    *, phi: Array, windows: Array, ids: Array, edge_models: Array | None, transfer: Any
) -> None:
    transfer.labels = [np.zeros(spec.shape, np.uint8) for spec in transfer.specs]
    transfer.extents[:] = NO_EXTENT
    for video, (frame, labels) in enumerate(zip(transfer.frames, transfer.labels, strict=True)):
        visible_slots = np.flatnonzero(ids * (transfer.videos == video))
        # A single object needs no comparison, which saves a float plane of the frame's size.
        highest = np.zeros(labels.shape, np.float32) if len(visible_slots) > 1 else None
        areas = []
        for slot in visible_slots:
            window = windows[slot].tolist()
            if edge_models is None:
                area, enlarged = _enlarge_foreground(phi[slot], 0, window)
            else:
                area, enlarged = _enlarge_foreground(
                    phi[slot].clip(-1, 1), -MAX_EDGE_OFFSET, window
                )
                _refine_outline(enlarged, area, window, frame, edge_models[slot])
            areas.append(area)
            if highest is None:
                np.multiply((enlarged > 0).view(np.uint8), ids[slot], out=labels[area])
            else:
                np.copyto(labels[area], ids[slot], where=enlarged > highest[area])
                np.maximum(highest[area], enlarged, out=highest[area])
        for slot, area in zip(visible_slots, areas, strict=True):
            transfer.extents[slot] = measure_extent(
                labels[area] == ids[slot], area[1].start, area[0].start
            )


def _enlarge_foreground(
    phi: Array, level: float, window: list[int]
) -> tuple[tuple[slice, slice], Array]:
    """Return the area of the frame where `phi` can exceed `level`, and `phi` enlarged to it."""
    x, y, width, height = window
    left, top, across, down = cv2.boundingRect((phi > level).view(np.uint8))
    step_x, step_y = phi.shape[1] / width, phi.shape[0] / height
    x0, x1 = _get_covered_range(left, across, step_x, width)
    y0, y1 = _get_covered_range(top, down, step_y, height)
    start = ((x0 + 0.5) * step_x - 0.5, (y0 + 0.5) * step_y - 0.5)
    area = slice(y + y0, y + y1), slice(x + x0, x + x1)
    return area, _sample_grid(phi, (step_x, step_y), start, (x1 - x0, y1 - y0))


def _refine_outline(
    phi: Array, area: tuple[slice, slice], window: list[int], frame: Frame, edge_models: Array
) -> None:
    """Apply `edge_models` to `phi`, reading only the band in which its sign can change."""
    near = np.flatnonzero(np.abs(phi) < MAX_EDGE_OFFSET)
    if not near.size:
        return
    # OpenCV takes the points as an image of limited width; the last point pads its last row.
    band = np.concatenate([near, near[-1:].repeat(-near.size % _BAND_WIDTH)]).reshape(
        -1, _BAND_WIDTH
    )
    rows = band // phi.shape[1]
    pixels = cv2.merge([(band - rows * phi.shape[1]).astype(np.float32), rows.astype(np.float32)])
    rgb = _gather_pixels(frame.planes[0], area, pixels, (0, 0))
    if frame.is_yuv:
        chroma = (
            _gather_pixels(plane, area, pixels, frame.chroma_shift) for plane in frame.planes[1:]
        )
        rgb = _to_rgb(frame, rgb, *chroma)
    left, top = area[1].start + 0.5 - window[0], area[0].start + 0.5 - window[1]
    step_x, step_y = edge_models.shape[1] / window[2], edge_models.shape[0] / window[3]
    to_canvas = [[step_x, 0, left * step_x - 0.5], [0, step_y, top * step_y - 0.5]]
    model = sample_image(edge_models, cv2.transform(pixels, np.array(to_canvas)))
    # With an alpha of 1, the model's constant is its fourth term.
    model *= cv2.min(cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA), (255, 255, 255, 1))
    fraction = model @ np.ones(4, np.float32)
    phi.ravel()[band] += 2 * MAX_EDGE_OFFSET * fraction.clip(-0.5, 0.5, out=fraction)


def _gather_pixels(
    plane: Array, area: tuple[slice, slice], pixels: Array, shift: tuple[int, int]
) -> Array:
    """Return the values of `plane` at `pixels`, which are (x, y) within `area` of the frame."""
    (top, bottom), (left, right) = ((part.start, part.stop) for part in area)
    down, across = shift
    if down or across:
        # Subtracting 0.25 turns rounding into flooring.
        x, y = (left % 2 / 2 - 0.25) * across, (top % 2 / 2 - 0.25) * down
        pixels = cv2.transform(pixels, np.array([[1 - across / 2, 0, x], [0, 1 - down / 2, y]]))
    # Cropped first, because OpenCV copies the whole of a rotated or interleaved view.
    part = plane[top >> down : (bottom >> down) + 1, left >> across : (right >> across) + 1]
    return cv2.remap(part, pixels, None, cv2.INTER_NEAREST)


def _get_covered_range(start: int, length: int, step: float, limit: int) -> tuple[int, int]:
    """Return the range of window pixels within one canvas pixel of a run of canvas pixels."""
    return max(int((start - 1) / step), 0), min(int((start + length + 1) / step) + 1, limit)
