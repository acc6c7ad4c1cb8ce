"""Mask measurements and window placement in NumPy. The contracts are in `protocol/windows.py`."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from gpuseg.backend.numpy.planes import clip_to_unit
from gpuseg.backend.protocol.device import Array
from gpuseg.backend.protocol.state import WindowState
from gpuseg.backend.protocol.windows import (
    MAX_ASPECT,
    MAX_LINEAR_CHANGE,
    WINDOW_PADDING,
    WindowRule,
)

NO_EXTENT = 0, 2**31 - 1, 2**31 - 1, 0, 0


def measure_extent(mask: Array, left: int = 0, top: int = 0) -> tuple[int, int, int, int, int]:
    """Return one row of `measure_masks`, for a bool `mask` whose first pixel is at (left, top)."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not width:
        return NO_EXTENT
    return int(np.count_nonzero(mask)), left + x, top + y, left + x + width, top + y + height


def measure_masks(*, plane: Array, level: float, extents: Array) -> None:
    extents[:] = [measure_extent(mask) for mask in plane > level]


def estimate_iou(*, phi: Array, evidence: Array, expected_iou: Array) -> None:
    for slot, mask in enumerate(phi > 0):
        chance = clip_to_unit(evidence[slot] * 0.125 + 0.5)
        shared = (chance * mask).sum()
        expected_iou[slot] = shared / max(np.count_nonzero(mask) + chance.sum() - shared, 1)


def advance_windows(
    *,
    extents: Array,
    shape_extents: Array,
    relative_speed: Array,
    is_following: Array,
    canvas_shape: tuple[int, int],
    frame_shapes: Array,
    rule: WindowRule,
    state: WindowState,
) -> None:
    windows, last_windows, motions = state.windows, state.last_windows, state.motions
    for slot, window in enumerate(windows.tolist()):
        if not is_following[slot]:
            windows[slot], motions[slot] = last_windows[slot], np.eye(2, 3)
            continue
        limits = frame_shapes[slot, ::-1].tolist()
        to_frame = _Affine.to_frame(window, canvas_shape)
        to_canvas = to_frame.inverse()
        last_to_frame = _Affine.to_frame(last_windows[slot].tolist(), canvas_shape)
        foreground, background = (
            (last_to_frame @ _Affine(*motion) @ to_canvas).reject_outlier(max(limits))
            for motion in motions[slot].reshape(2, 6).tolist()
        )
        last_windows[slot] = window
        (area, *mask), (_, *shape) = extents[slot].tolist(), shape_extents[slot].tolist()
        expected = float(state.mean_area[slot]) / (
            foreground.xx * foreground.yy - foreground.xy * foreground.yx
        )
        expected = min(max(expected, 1), math.prod(limits))
        excess = math.log((area * to_frame.xx * to_frame.yy + 1) / expected)
        state.area_deficit[slot] = min(max(-excess, 0), 1)

        state.mean_area[slot] = expected * math.exp(rule.area_rate * excess)
        state.mean_speed[slot] += rule.speed_rate * (relative_speed[slot] - state.mean_speed[slot])
        left, top = min(mask[0], shape[0]) * to_frame.xx, min(mask[1], shape[1]) * to_frame.yy
        width = max(mask[2], shape[2]) * to_frame.xx - left
        height = max(mask[3], shape[3]) * to_frame.yy - top
        x, y = window[0] + left + width / 2, window[1] + top + height / 2
        origin = foreground @ _Affine(x=x, y=y)
        translation = _Affine(x=origin.x - x, y=origin.y - y)

        padding = 2 * rule.margin * math.sqrt(width * height) + WINDOW_PADDING
        min_length = max((max(width, height) + padding) / MAX_ASPECT, rule.min_side)
        window[0::2], window[1::2] = (
            _place_interval(
                center - rule.lead * lag, max(extent + padding, min_length), side, limit, rule
            )
            for center, lag, extent, side, limit in (
                (x, translation.x, width, window[2], limits[0]),
                (y, translation.y, height, window[3], limits[1]),
            )
        )
        windows[slot] = window
        next_to_frame = _Affine.to_frame(window, canvas_shape)
        motions[slot].reshape(2, 6)[:] = [
            to_canvas @ m @ next_to_frame for m in (translation, background)
        ]


def _place_interval(
    center: float, target_length: float, side: int, limit: int, rule: WindowRule
) -> tuple[int, int]:
    """Return a window's start and length along one axis."""
    smoothed = side * (target_length / side) ** (
        rule.growth if target_length > side else rule.shrinkage
    )
    side = min(round(smoothed), limit)
    return min(max(round(center - side / 2), 0), limit - side), side


class _Affine(NamedTuple):
    """A 2-D affine map in Python floats, which are ten times faster than small arrays."""

    xx: float = 1
    xy: float = 0
    x: float = 0
    yx: float = 0
    yy: float = 1
    y: float = 0

    @staticmethod
    def to_frame(window: list[int], canvas_shape: tuple[int, int]) -> "_Affine":
        """Return the map from a canvas pixel's index to its center's position in the frame."""
        width, height = window[2] / canvas_shape[1], window[3] / canvas_shape[0]
        return _Affine(width, 0, window[0] + width / 2, 0, height, window[1] + height / 2)

    def inverse(self) -> "_Affine":
        """Return the inverse of a map that has no rotation or shear."""
        return _Affine(1 / self.xx, 0, -self.x / self.xx, 0, 1 / self.yy, -self.y / self.yy)

    def __matmul__(self, first: "_Affine") -> "_Affine":
        (a, b, c, d, e, f), (xx, xy, x, yx, yy, y) = self, first
        top = a * xx + b * yx, a * xy + b * yy, a * x + b * y + c
        return _Affine(*top, d * xx + e * yx, d * xy + e * yy, d * x + e * y + f)

    def reject_outlier(self, longest_side: int) -> "_Affine":
        changes = self.xx - 1, self.xy, self.yx, self.yy - 1
        is_small_change = all(abs(change) <= MAX_LINEAR_CHANGE for change in changes)
        is_near = abs(self.x) <= longest_side and abs(self.y) <= longest_side
        return self if is_small_change and is_near else _Affine()
