"""Peaks of a small color histogram, on the host: Algorithm 1 of Da Rugna and Konik (2008)."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

# The paper's alpha: a peak below this fraction of the highest is discarded.
MIN_PEAK_FRACTION = 0.05
# The paper's beta: of two colors within this RGB distance, only the first is kept.
MIN_DISTANCE = 15
# Noise has hundreds of peaks, and real objects far fewer than this.
MAX_PEAKS = 64

# The minimum distance, in bins, between two local maxima.
_PEAK_RADIUS = 2


def find_peaks(sums: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return the significant peaks, highest first: (n, 3) mean colors and (n,) pixel counts.

    `sums` is (bins, bins, bins, 4): each bin's total red, green and blue, and its count.
    """
    counts = np.ascontiguousarray(sums[..., 3]).ravel()
    # Only a higher bin suppresses a bin, so thresholding first gives the same result faster.
    candidates = np.flatnonzero(counts >= max(MIN_PEAK_FRACTION * counts.max(), 1))
    ranked = candidates[np.argsort(-counts[candidates], kind="stable")]
    bins = np.column_stack(np.unravel_index(ranked, sums.shape[:3]))
    bins = _find_local_maxima(bins, len(sums), radius=1)
    bins = _find_local_maxima(bins, len(sums), radius=_PEAK_RADIUS)
    peaks = sums[tuple(bins.T)]
    colors = peaks[:, :3] / peaks[:, 3:]
    selected = select_separated(colors)
    return colors[selected], peaks[selected, 3]


def select_separated(
    colors: NDArray[np.floating], distance: float = MIN_DISTANCE, limit: int = MAX_PEAKS
) -> list[int]:
    """Greedily select up to `limit` indices of `colors` that are more than `distance` apart."""
    selected: list[int] = []
    is_candidate = np.ones(len(colors), bool)
    while is_candidate.any() and len(selected) < limit:
        selected.append(int(is_candidate.argmax()))
        is_candidate &= np.square(colors - colors[selected[-1]]).sum(axis=1) > distance**2
    return selected


def _find_local_maxima(bins: NDArray[np.intp], side: int, radius: int) -> NDArray[np.intp]:
    """Of (n, 3) `bins`, highest first, return those with no higher bin within `radius`."""
    padded_side = side + 2 * radius
    strides = np.array([padded_side**2, padded_side, 1])
    indices, order = (bins + radius) @ strides, np.arange(len(bins))
    ranks = np.full(padded_side**3, len(bins), np.int32)
    ranks[indices] = order
    offsets = np.array(list(product(range(-radius, radius + 1), repeat=3))) @ strides
    return bins[ranks[offsets[:, None] + indices].min(axis=0) == order]
