"""Whole-frame passes for regions in NumPy. The contracts are in `protocol/regions.py`."""

import cv2
import numpy as np

from gpuseg.backend.protocol.device import Array
from gpuseg.backend.protocol.regions import OUTLINE_NOISE, OUTLINE_REACH, OUTLINE_SCALE
from gpuseg.frame import CONVERSION_BITS

# Rows converted at a time, so that their floats stay in the cache. Even, to align with chroma.
_STRIP_ROWS = 32


def convert_yuv(*, luma: Array, u: Array, v: Array, conversion: Array, rgb: Array) -> None:
    height, width = luma.shape[1:]
    down, across = 1 + (u.shape[1] < height), 1 + (u.shape[2] < width)
    scale = 1 << CONVERSION_BITS
    for slot, matrix in enumerate(conversion / scale):
        # OpenCV rounds to the nearest byte. Subtracting just under 0.5 makes that the shift's
        # floor, and every sum is still exact in float32.
        matrix[:, 3] -= 0.5 - 0.5 / scale
        chroma = [_upsample_chroma(plane[slot], down, across)[:height, :width] for plane in (u, v)]
        for top in range(0, height, _STRIP_ROWS):
            rows = slice(top, top + _STRIP_ROWS)
            yuv = cv2.merge([plane[rows] for plane in (luma[slot], *chroma)])
            levels = cv2.transform(yuv.astype(np.float32), matrix).reshape(1, -1)
            target = rgb[slot, rows].reshape(1, -1)
            cv2.addWeighted(levels, 1, levels, 0, 0, target, cv2.CV_8U)


def _upsample_chroma(plane: Array, down: int, across: int) -> Array:
    if across == 2:
        plane = cv2.merge([plane, plane]).reshape(len(plane), -1)
    return plane.repeat(down, axis=0)


def number_regions(*, labels: Array, regions: Array) -> None:
    # Imported here because it is slow to load, and most runs do not need it.
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    for plane, numbers in zip(labels, regions, strict=True):
        is_start = np.ones(plane.shape, bool)
        np.not_equal(plane[:, 1:], plane[:, :-1], out=is_start[:, 1:])
        starts = np.flatnonzero(is_start)
        lengths = np.diff(starts, append=plane.size)
        run_of_pixel = np.arange(len(starts), dtype=np.int32).repeat(lengths)
        neighbors = run_of_pixel.take(_find_adjacent_runs(plane, starts)).ravel()
        row_starts = np.arange(0, len(neighbors) + 1, 2, dtype=np.int32)
        graph = csr_array(
            (np.ones(len(neighbors)), neighbors, row_starts), shape=(len(starts),) * 2
        )
        # SciPy numbers components in order of their first nodes.
        _, region_of_run = connected_components(graph, directed=False)
        numbers[:] = region_of_run.repeat(lengths).reshape(plane.shape)


def _find_adjacent_runs(plane: Array, starts: Array) -> Array:
    """Return (runs, 2) pixels of the same label above and below each start, or else that start.

    Of two runs that touch, the one that starts later has the other above or below the pixel to the
    left of its start. If they start together, the lower has the upper straight above.
    """
    width = plane.shape[1]
    left_above, above, left_below = np.zeros((3, *plane.shape), bool)
    np.equal(plane[1:, 1:], plane[:-1, :-1], out=left_above[1:, 1:])
    np.equal(plane[1:], plane[:-1], out=above[1:])
    np.equal(plane[:-1, 1:], plane[1:, :-1], out=left_below[:-1, 1:])
    leftward = (left_above & ~above).take(starts)
    upward = starts - leftward - width * (leftward | above.take(starts))
    return np.stack([upward, starts + (width - 1) * left_below.take(starts)], axis=1)


def sum_outline_contrast(*, image: Array, mask: Array, moments: Array) -> None:
    near, far = slice(-OUTLINE_REACH), slice(OUTLINE_REACH, None)
    for pixels, inside, total in zip(image, mask, moments, strict=True):
        for first, second in ((near, far), (np.s_[:, near], np.s_[:, far])):
            crossing = inside[first] != inside[second]
            steps = pixels[first][crossing].astype(np.int64) - pixels[second][crossing]
            weights = OUTLINE_SCALE // (np.square(steps).sum(axis=1) + OUTLINE_NOISE)
            total += (steps.T * weights) @ steps
