"""Scores: J and F of DAVIS (Perazzi et al. 2016) for masks, and Borsotti, OBC and #N for regions.

Arguments are NumPy arrays, CuPy arrays or DLPack tensors. In a mask every non-zero value is the
object, so pass `labels == id` to score one of several. In labels, zero is a label like any other.
"""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from gpuseg.algorithms.arrays import open_array, to_bool
from gpuseg.algorithms.connectivity import connected_regions
from gpuseg.backend import Array
from gpuseg.checks import check_image, check_mask
from gpuseg.errors import InputError

# DAVIS matches boundary pixels that lie within this fraction of the image's diagonal.
BOUNDARY_TOLERANCE = 0.008
# Da Rugna and Konik's t: a region with this fraction of its pixels outside the object is mixed.
MIXED_FRACTION = 0.05
_BORSOTTI_SCALE = 10_000
_MAX_UINT8 = 255


class RegionScores(NamedTuple):
    """The paper's criteria on an object. It leaves open whether a region must be connected."""

    obc: float
    borsotti: float
    clusters: float
    connected_borsotti: float
    connected_regions: float


def jaccard(predicted: Array, truth: Array) -> float:
    """Return J, the IoU of two (H, W) bool or integer masks. It is 1 if both are empty.

    >>> jaccard(np.array([[1, 1, 0]]), np.array([[0, 1, 0]]))
    0.5
    """
    predicted, truth = _read_masks(predicted, truth)
    union = np.count_nonzero(predicted | truth)
    return float(np.count_nonzero(predicted & truth) / union) if union else 1.0


def boundary_f(predicted: Array, truth: Array) -> float:
    """Return F, the F-measure of the boundaries of two (H, W) bool or integer masks.

    It is 1 if neither mask has a boundary. The edge of the image is not a boundary.

    >>> boundary_f(np.array([[1, 0, 0, 0]]), np.array([[1, 1, 0, 0]]))
    1.0
    """
    predicted, truth = _read_masks(predicted, truth)
    radius = math.ceil(BOUNDARY_TOLERANCE * math.hypot(*truth.shape))
    x, y, width, height = cv2.boundingRect((predicted | truth).view(np.uint8))
    window = np.s_[max(y - 1, 0) : y + height + 1, max(x - 1, 0) : x + width + 1]
    predicted_edge, true_edge = _find_boundary(predicted[window]), _find_boundary(truth[window])
    if not (predicted_edge.any() and true_edge.any()):
        return float(predicted_edge.any() == true_edge.any())
    precision = _compute_matched_fraction(predicted_edge, true_edge, radius)
    recall = _compute_matched_fraction(true_edge, predicted_edge, radius)
    return 2 * precision * recall / (precision + recall) if precision else 0.0


def obc(labels: Array, mask: Array, threshold: float = MIXED_FRACTION) -> float:
    """Return the object-background confusion: the fraction of the object in mixed regions.

    labels, mask: (H, W) bool or integer. A region is an 8-connected area of one label.
    threshold: a region with at least this fraction outside `mask` is mixed.
    0 is best, and a higher region count alone lowers it.

    >>> obc(np.array([[0, 0, 1, 1, 0]]), np.array([[0, 1, 1, 1, 1]]))
    0.25
    """
    if not 0 < threshold <= 1:
        raise InputError(f"threshold must be above 0 and at most 1, not {threshold!r}")
    return _compute_confusion(*_read_regions(labels, mask, connected=True), threshold)


def _compute_confusion(regions: NDArray[Any], inside: NDArray[np.bool_], threshold: float) -> float:
    areas = np.bincount(regions.ravel())
    overlaps = np.bincount(regions[inside], minlength=len(areas))
    return float(overlaps[(areas - overlaps) / areas >= threshold].sum() / overlaps.sum())


def borsotti(
    image: Array,
    labels: Array,
    mask: Array | None = None,
    *,
    connected: bool = False,
    literal: bool = False,
) -> float:
    """Return Borsotti's penalty for non-uniform color and for small regions. 0 is best.

    image: (H, W, 3) uint8 RGB.
    labels, mask: (H, W) bool or integer. Only the pixels of `mask`, by default all, are scored.
    connected: a region is an 8-connected area of one label, instead of all pixels of the label.
    literal: a region's error e is the sum of RGB distances to its mean color, which grows with the
        image size. By default e squared is the sum of squared distances. Logarithms are base 10.

    >>> image = np.array([[[0, 0, 0]] * 5 + [[20, 0, 0]] * 5], np.uint8)
    >>> round(1e5 * borsotti(image, np.zeros((1, 10), int)), 2)  # 1000 / (1 + 1) + (1 / 10) ** 2
    500.01
    """
    image = _to_host(image)
    check_image(image)
    regions, inside = _read_regions(labels, mask, connected, image.shape)
    # With a small mask, most of the image is skipped.
    pixels = slice(None) if inside.all() else np.flatnonzero(inside)
    indices, colors = _to_indices(regions.ravel()[pixels]), image.reshape(-1, 3)[pixels]
    areas = np.bincount(indices)
    errors = (_sum_distances if literal else _sum_squares)(colors, indices, areas)
    errors, areas = errors[areas > 0], areas[areas > 0]
    penalties = errors / (1 + np.log10(areas)) + np.square(np.bincount(areas)[areas] / areas)
    return float(math.sqrt(len(areas)) * penalties.sum() / (_BORSOTTI_SCALE * len(indices)))


def _sum_squares(colors: NDArray[Any], indices: NDArray[Any], areas: NDArray[Any]) -> Any:
    """Return each region's sum of squared distances to its mean."""
    errors = np.bincount(indices, np.einsum("ij,ij->i", colors, colors, dtype=np.int32))
    for levels in colors.T:
        totals = np.bincount(indices, levels)
        errors -= totals * (totals / np.maximum(areas, 1))
    return np.maximum(errors, 0)


def _sum_distances(colors: NDArray[Any], indices: NDArray[Any], areas: NDArray[Any]) -> Any:
    """Return the square of each region's sum of distances to its mean."""
    squares = np.zeros(len(indices))
    for levels in colors.T:
        squares += np.square(levels - np.bincount(indices, levels)[indices] / areas[indices])
    return np.bincount(indices, np.sqrt(squares)) ** 2


def _to_indices(labels: NDArray[Any]) -> NDArray[Any]:
    """Map `labels` to array indices. Small labels are returned unchanged, since sorting is slow."""
    if labels.min() >= 0 and labels.max() <= max(labels.size, _MAX_UINT8):
        return labels.astype(np.intp)
    return np.unique(labels, return_inverse=True)[1]


def region_count(labels: Array, mask: Array | None = None, *, connected: bool = False) -> int:
    """Return #N: the number of regions that overlap `mask`. Parameters are as for `borsotti`.

    >>> labels = np.array([[4, 7, 4, 9]])
    >>> region_count(labels, np.array([[1, 1, 1, 0]])), region_count(labels, connected=True)
    (2, 4)
    """
    regions, inside = _read_regions(labels, mask, connected)
    indices = regions[inside]
    run_starts = indices[np.append(True, indices[1:] != indices[:-1])]
    return int(np.count_nonzero(np.bincount(_to_indices(run_starts))))


def region_scores(image: Array, labels: Array, mask: Array) -> RegionScores:
    """Return `obc`, and `borsotti` and `region_count` in both modes, with the same parameters."""
    regions, inside = _read_regions(labels, mask, connected=True)
    return RegionScores(
        _compute_confusion(regions, inside, MIXED_FRACTION),
        borsotti(image, labels, inside),
        region_count(labels, inside),
        borsotti(image, regions, inside),
        region_count(regions, inside),
    )


def _read_regions(
    labels: Array, mask: Array | None, connected: bool, shape: tuple[int, ...] | None = None
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    labels = _to_host(labels)
    check_mask(labels, shape or labels.shape, "labels", allow_empty=True)
    mask = np.ones(labels.shape, bool) if mask is None else _to_host(mask)
    check_mask(mask, labels.shape)
    return connected_regions(labels) if connected else labels, to_bool(mask)


def _read_masks(predicted: Array, truth: Array) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    predicted, truth = _to_host(predicted), _to_host(truth)
    check_mask(truth, truth.shape, "truth", allow_empty=True)
    check_mask(predicted, truth.shape, "predicted", allow_empty=True)
    return to_bool(predicted), to_bool(truth)


def _to_host(array: Array) -> NDArray[Any]:
    with open_array(array) as (backend, array):
        return backend.device.to_host(array)


def _find_boundary(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the pixels that differ from their right, lower or lower right neighbor."""
    edge = np.zeros(mask.shape, bool)
    edge[:, :-1] = mask[:, :-1] != mask[:, 1:]
    edge[:-1] |= mask[:-1] != mask[1:]
    edge[:-1, :-1] |= mask[:-1, :-1] != mask[1:, 1:]
    return edge


def _compute_matched_fraction(
    edge: NDArray[np.bool_], other: NDArray[np.bool_], radius: int
) -> float:
    distance = cv2.distanceTransform((~other).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return float(np.mean(np.rint(distance[edge] ** 2) <= radius**2))
