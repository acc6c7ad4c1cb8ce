"""Distinguishes object ids from the gray levels of one soft-edged object, in files and arrays."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from gpuseg.errors import InputError

# Beside other ids, this label marks pixels that VOC and DAVIS leave unannotated.
VOID_LABEL = 255
# An image with more bright gray levels than this may be a gradient.
_MAX_GRAY_LEVELS = 32
# With more colors than this, every thin one is treated as antialiasing of another.
MAX_UNBLENDED_COLORS = 8
# At least this fraction of an object's pixels is interior. Antialiasing has almost none.
MIN_FLAT_FRACTION = 0.25

type Ids = NDArray[np.uint8]


def clear_void(labels: Ids) -> Ids:
    """Return a copy of the (H, W) `labels` with 0 in place of `VOID_LABEL`."""
    return labels * (labels != VOID_LABEL)


def is_limited_range(levels: NDArray[Any], values: Sequence[int], white: int) -> bool:
    """Whether `levels` is black and white as video stores them, near 16 and 235.

    Here and below, `values` are the distinct non-zero levels in ascending order.
    """
    is_two_level = len(values) == 2 and values[0] < white / 8 and values[1] > white * 7 / 8
    return is_two_level and bool(levels.all())


def has_soft_edges(levels: NDArray[Any], values: Sequence[int], white: int) -> bool:
    """Whether the levels below the brightest are a gradient rather than separate objects."""
    is_bright, has_many = values[-1] > white // 2, len(values) > _MAX_GRAY_LEVELS
    if len(values) < 2 or not (is_bright or has_many):
        return False
    if values[-1] == VOID_LABEL and values[-2] <= _MAX_GRAY_LEVELS:
        return False  # Small ids beside void. An edge would also have brighter levels.
    is_intermediate, gradient = (levels != 0) & (levels != values[-1]), _compute_gradient(levels)
    if np.mean(gradient[is_intermediate] == 0) < MIN_FLAT_FRACTION:
        # A small or thin region far from the brightest region is not part of its edge.
        is_adjacent = dilate_area(levels == values[-1])[is_intermediate].any()
        return len(values) > MAX_UNBLENDED_COLORS or bool(is_adjacent)
    if not is_bright or len(values) <= MAX_UNBLENDED_COLORS:
        return False
    # A wide gradient also has flat bands, but adjacent bands differ little.
    is_gradual = has_many and np.quantile(gradient[gradient > 0], 0.75) <= white / _MAX_GRAY_LEVELS
    return bool(is_gradual or count_flat_values(levels) < len(values) / 2)


def threshold_at_half(levels: NDArray[Any]) -> Ids:
    peak = float(levels.max())
    if np.mean((levels > 0.15 * peak) & (levels < 0.7 * peak)) > 0.5:
        raise InputError("most of it is neither black nor white")
    return (levels > peak / 2).astype(np.uint8)


def _compute_gradient(values: NDArray[Any]) -> NDArray[Any]:
    """Return the 3x3 morphological gradient. Values below 2**24 are exact in float32."""
    kernel = np.ones((3, 3), np.uint8)
    return cv2.morphologyEx(values.astype(np.float32), cv2.MORPH_GRADIENT, kernel)


def is_flat(values: NDArray[Any]) -> NDArray[np.bool_]:
    return _compute_gradient(values) == 0


def count_flat_values(values: NDArray[Any]) -> int:
    """Count the values that fill a region, as opposed to antialiasing along an edge."""
    _, ranks, areas = np.unique(values, return_inverse=True, return_counts=True)
    flat_areas = np.bincount(ranks[is_flat(values)], minlength=len(areas))
    return int(np.count_nonzero(flat_areas >= MIN_FLAT_FRACTION * areas))


def dilate_area(area: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return cv2.dilate(area.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
