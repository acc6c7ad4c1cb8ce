"""The colors of an image or an object, as seeds for K-means: Da Rugna and Konik (2008)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseg.algorithms.arrays import adopt_mask, open_image
from gpuseg.algorithms.peaks import find_peaks, select_separated
from gpuseg.algorithms.saliency import compute_canvas_saliency
from gpuseg.backend import Array, Backend
from gpuseg.backend.protocol.saliency import MAP_LEVEL
from gpuseg.checks import check_integer

# Bins 8 levels wide: about half the distance at which two peaks count as one.
PEAK_BINS = 32
# The paper's thresholds on saliency.
_HIGH_FOCUS = 0.3
_LOW_FOCUS = 0.05
# The side at which the coarsest level of the saliency pyramid is one whole pixel.
_PYRAMID_SIDE = 256
# Image seeds closer than this in RGB are merged.
_MIN_SEED_DISTANCE = 25
# So are seeds with under this fraction of the mean cell's pixels: 6% of the image for octants.
_MIN_SEED_FRACTION = 0.48
# The finest division whose cells, 216 of them, can all be clusters.
_MAX_DIVISION = 6
OCTANT_DIVISION = 2


class FocusZones(NamedTuple):
    """An object cropped to its box, its saliency, and its low-focus and high-focus pixels."""

    image: Array
    mask: Array
    saliency: Array
    low: Array
    high: Array


def color_histogram(image: Any, bins: int = 32, mask: Any = None) -> Array:
    """Count the colors of an (H, W, 3) uint8 `image`: (bins, bins, bins) int64, as [r, g, b].

    bins: from 1 to 256. Level v falls in bin `v * bins // 256`.
    mask: (H, W) bool or integer. If given, only its non-zero pixels are counted.

    >>> image = np.array([[[255, 0, 0], [200, 100, 0], [0, 0, 255]]], np.uint8)
    >>> int(color_histogram(image, bins=2)[1, 0, 0])
    2
    """
    check_integer(bins, "bins", 1, 256)
    with open_image(image) as (backend, image):
        if mask is not None:
            mask = adopt_mask(backend, mask, image.shape, allow_empty=True)[None]
        counts = backend.xp.zeros((1, bins, bins, bins), dtype=backend.xp.int64)
        backend.palette.count_colors(image=image[None], mask=mask, counts=counts)
        return counts[0]


def dominant_colors(image: Any, mask: Any) -> Array:
    """Return the peaks of an object's color histogram, highest first: (n, 3) float32, n <= 64.

    `image` is (H, W, 3) uint8 RGB. The object is the non-zero pixels of the bool or integer (H, W)
    `mask`.

    >>> image = np.array([[[200, 0, 0], [0, 0, 90], [0, 0, 90], [9, 9, 9]]], np.uint8)
    >>> dominant_colors(image, np.array([[1, 1, 1, 0]])).tolist()
    [[0.0, 0.0, 90.0], [200.0, 0.0, 0.0]]
    """
    with open_image(image) as (backend, image):
        mask = adopt_mask(backend, mask, image.shape)
        colors, _ = find_peaks(_sum_colors(backend, image, mask, PEAK_BINS))
        return backend.device.adopt(colors.astype(np.float32))


def salient_colors(image: Any, mask: Any) -> Array:
    """Return the colors of an object's most and least salient zones: (n, 3) float32, n <= 64.

    `image` and `mask` are as for `dominant_colors`, which misses small salient parts. Colors are
    sorted by descending fraction of their zone, so a prefix holds the most significant ones.

    >>> image = np.full((100, 100, 3), 120, np.uint8)
    >>> image[40:50, 40:50] = (250, 0, 0)
    >>> salient_colors(image, np.ones((100, 100), bool)).tolist()
    [[120.0, 120.0, 120.0], [250.0, 0.0, 0.0]]
    """
    with open_image(image) as (backend, image):
        focus = find_focus_zones(backend, image, mask)
        peaks, fractions = [], []
        for zone in (focus.low, focus.high):
            sums = _sum_colors(backend, focus.image, zone, PEAK_BINS)
            colors, counts = find_peaks(sums)
            peaks.append(colors)
            fractions.append(counts / sums[..., 3].sum())
        colors = np.concatenate(peaks)[np.argsort(-np.concatenate(fractions), kind="stable")]
        return backend.device.adopt(colors[select_separated(colors)].astype(np.float32))


def image_seeds(image: Any, division: int = OCTANT_DIVISION) -> Array:
    """Return K-means seeds for an (H, W, 3) uint8 `image`, most frequent first: (n, 3) float32.

    They are the mean colors of the cells of the RGB cube, with close and rare ones merged.
    `division`, from 1 to 6, is the number of cells along each axis; a higher one gives more seeds.

    >>> image = np.array([[[0, 0, 0], [20, 0, 0], [250, 250, 0]]], np.uint8)
    >>> image_seeds(image).tolist()
    [[10.0, 0.0, 0.0], [250.0, 250.0, 0.0]]
    """
    check_integer(division, "division", 1, _MAX_DIVISION)
    with open_image(image) as (backend, image):
        return backend.device.adopt(merge_seeds(_sum_colors(backend, image, None, division)))


def merge_seeds(sums: NDArray[np.int64]) -> NDArray[np.float32]:
    """Return `image_seeds` from (..., 4) `sums`: each cell's red, green, blue and pixel count."""
    min_count, cells = _MIN_SEED_FRACTION * sums[..., 3].mean(), sums[sums[..., 3] > 0]
    while len(cells) > 1:
        means = cells[:, :3] / cells[:, 3:]
        distances = np.square(means[:, None] - means).sum(axis=2)
        np.fill_diagonal(distances, np.inf)
        if distances.min() < _MIN_SEED_DISTANCE**2:
            merged = distances.min(axis=1).argmin()
        elif cells[:, 3].min() < min_count:
            merged = cells[:, 3].argmin()
        else:
            break
        cells[distances[merged].argmin()] += cells[merged]
        cells = np.delete(cells, merged, axis=0)
    return find_most_frequent_means(cells)


def select_seeds(sums: NDArray[np.int64], count: int) -> NDArray[np.float32]:
    """Return the means of the `count` largest cells, in the coarsest division that has as many.

    There are fewer only if `sums` has fewer non-empty bins.
    """
    bins = np.nonzero(sums[..., 3])
    used = sums[bins]
    for division in range(OCTANT_DIVISION, len(sums) + 1):
        indices = [axis * division // len(sums) for axis in bins]
        cell_of_bin = np.ravel_multi_index(indices, (division,) * 3)
        if np.count_nonzero(np.bincount(cell_of_bin)) >= count:
            break
    cells = np.zeros((division**3, 4), np.int64)
    np.add.at(cells, cell_of_bin, used)
    return find_most_frequent_means(cells)[:count]


def find_most_frequent_means(sums: NDArray[np.int64]) -> NDArray[np.float32]:
    """Return the (n, 3) mean colors of the non-empty cells, by descending pixel count."""
    cells = sums[sums[..., 3] > 0]
    cells = cells[np.argsort(-cells[:, 3], kind="stable")]
    return (cells[:, :3] / cells[:, 3:]).astype(np.float32)


def find_focus_zones(backend: Backend, image: Any, mask: Any) -> FocusZones:
    """Return the zones of `salient_colors` for an image on the device. `low` is never empty."""
    xp, device, mask = backend.xp, backend.device, adopt_mask(backend, mask, image.shape)
    rows, columns = (np.flatnonzero(device.to_host(xp.any(mask, axis=axis))) for axis in (1, 0))
    box = np.s_[int(rows[0]) : int(rows[-1]) + 1, int(columns[0]) : int(columns[-1]) + 1]
    image, mask = device.adopt(image[box]), device.adopt(mask[box])
    saliency = _compute_object_saliency(backend, image, mask)
    # The thresholds apply to the range that saliency has on the object itself.
    minimum = xp.min(xp.where(mask, saliency, 1.0))
    span = xp.max(xp.where(mask, saliency, 0.0)) - minimum
    low = mask & (saliency <= minimum + _LOW_FOCUS * span)
    return FocusZones(image, mask, saliency, low, mask & (saliency > minimum + _HIGH_FOCUS * span))


def _sum_colors(backend: Backend, image: Array, mask: Array | None, bins: int) -> NDArray[np.int64]:
    """Return, on the host, each bin's sums of red, green and blue, and its pixel count."""
    sums = backend.xp.zeros((1, bins, bins, bins, 4), dtype=backend.xp.int64)
    mask = None if mask is None else mask[None]
    backend.palette.sum_colors(image=image[None], mask=mask, sums=sums)
    return backend.device.to_host(sums)[0]


def _compute_object_saliency(backend: Backend, image: Array, mask: Array) -> Array:
    """Compute saliency with the background set to the object's mean color, to weaken its edge."""
    height, width = mask.shape
    doublings = min(((_PYRAMID_SIDE - 1) // max(height, width)).bit_length(), MAP_LEVEL)
    total = _sum_colors(backend, image, mask, 1).reshape(1, 4)
    fill = backend.device.adopt(np.rint(total[:, :3] / total[:, 3:]).astype(np.uint8))
    xp = backend.xp
    canvas = xp.empty((1, height << doublings, width << doublings, 3), dtype=xp.uint8)
    backend.palette.cut_out(image=image[None], mask=mask[None], fill=fill, canvas=canvas)
    return compute_canvas_saliency(backend, canvas, doublings)[0]
