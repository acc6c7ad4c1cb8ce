"""Finding the nearest of a few centers to many colors."""

import numpy as np

from gpuseg.backend.protocol.device import Array

# Colors scored at a time: their scores stay in the cache, and rows are too long for NumPy to
# buffer.
CHUNK = 1 << 13
# Rows a power of two apart would compete for the same cache sets, at half the speed.
_ROW_PADDING = 16
# OpenBLAS uses its threads for a product with more results than this. That gains nothing here, and
# on a busy machine it stalls for milliseconds.
_SINGLE_THREAD_SCORES = 1 << 16
# Far more than the rounding error of a float32 score, relative to its largest term.
_SCORE_TOLERANCE = 1e-5


def to_homogeneous(colors: Array) -> Array:
    """Return (N, 3) `colors` as the (4, N) float32 rows red, green, blue and one."""
    rows = np.empty((4, len(colors) + _ROW_PADDING), np.float32)[:, : len(colors)]
    rows[:3] = colors.T
    rows[3] = 1
    return rows


def compute_score_weights(centers: Array, metric: Array | None) -> Array:
    """Return (B, K, 4) weights whose product with (p, 1) is |p - c|^2 - |p|^2 for center c."""
    projected = centers if metric is None else centers @ metric
    return np.concatenate(
        [-2 * projected, (centers * projected).sum(axis=-1, keepdims=True)], axis=-1
    )


def find_candidate_centers(weights: Array, box_centers: Array, extents: Array) -> Array:
    """Return (boxes, K) bool: the centers that no other center beats over a whole color box.

    `box_centers` is (4, boxes), homogeneous, and `extents` is (3, boxes): half the sides.
    """
    scores = (weights @ box_centers).T
    tolerance = _SCORE_TOLERANCE * (np.abs(weights) @ np.array([255, 255, 255, 1], np.float32))
    upper_bounds = np.moveaxis(np.abs(weights[:, None, :3] - weights[:, :3]) @ extents, -1, 0)
    upper_bounds += (scores + tolerance)[:, None]
    return scores - tolerance <= upper_bounds.min(axis=2)


def find_nearest(colors: Array, weights: Array, ids: Array, nearest: Array) -> None:
    """For (4, N) `colors`, write to `nearest` the lowest of the uint8 `ids` that score best."""
    count, ranks = colors.shape[1], ~ids[:, None]
    stride = _SINGLE_THREAD_SCORES // len(weights)
    buffer = np.empty((len(weights), min(count, CHUNK) + _ROW_PADDING), np.float32)
    for start in range(0, count, CHUNK):
        chunk = colors[:, start : start + CHUNK]
        scores = buffer[:, : chunk.shape[1]]
        for offset in range(0, chunk.shape[1], stride):
            np.matmul(
                weights, chunk[:, offset : offset + stride], out=scores[:, offset : offset + stride]
            )
        # Several times faster than argmin, which works through one short row at a time.
        is_minimum = (scores == np.minimum.reduce(scores)).view(np.uint8)
        is_minimum *= ranks
        np.maximum.reduce(is_minimum, out=nearest[start : start + CHUNK])
    np.invert(nearest, out=nearest)
