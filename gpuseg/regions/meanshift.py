"""The paper's baseline: OpenCV's mean-shift filter and a grouping of its modes, on the CPU."""

from bisect import bisect_left

import cv2
import numpy as np
from numpy.typing import NDArray

from gpuseg.algorithms.clustering import Clusters, run_lloyd
from gpuseg.algorithms.palette import PEAK_BINS, find_most_frequent_means
from gpuseg.algorithms.peaks import select_separated
from gpuseg.backend import select_backend
from gpuseg.backend.protocol.clustering import MAX_CLUSTERS

# The filter's window, in pixels and in RGB levels. The paper gives neither.
SPATIAL_RADIUS = 10
COLOR_RADIUS = 20
# Modes whose color windows overlap are one group.
_GROUP_DISTANCE = 2 * COLOR_RADIUS
_CUBE_DIAGONAL = 442


def find_modes(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return the (H, W, 3) `image` with each pixel replaced by the mode that it converges to."""
    return np.asarray(cv2.pyrMeanShiftFiltering(image, SPATIAL_RADIUS, COLOR_RADIUS), np.uint8)


def group_modes(modes: NDArray[np.uint8], count: int | None) -> Clusters:
    """Assign each pixel to the nearest of the most frequent, well-separated modes.

    With a `count`, the separation is the largest that leaves that many.
    """
    backend = select_backend("cpu")
    pixels = backend.clustering.gather_pixels(image=modes[None])
    sums = np.zeros((1, PEAK_BINS, PEAK_BINS, PEAK_BINS, 4), np.int64)
    pixels.sum_colors(sums)
    colors = find_most_frequent_means(sums)
    distance = _GROUP_DISTANCE if count is None else _find_max_spacing(colors, count)
    centers = colors[select_separated(colors, distance, count or MAX_CLUSTERS)]
    return run_lloyd(backend, pixels, (modes.shape[0], modes.shape[1]), centers, max_iter=0)


def _find_max_spacing(colors: NDArray[np.float32], count: int) -> int:
    def has_too_few(distance: int) -> bool:
        return len(select_separated(colors, distance, count)) < count

    return bisect_left(range(1, _CUBE_DIAGONAL), True, key=has_too_few)
