"""An image's pixels as its distinct colors, for K-means. See `protocol/clustering.py`."""

from typing import Any

import cv2
import numpy as np

from gpuseg.backend.numpy.nearest import (
    CHUNK,
    compute_score_weights,
    find_candidate_centers,
    find_nearest,
    to_homogeneous,
)
from gpuseg.backend.protocol.device import Array

# Pixels processed at a time, so that the temporaries stay in the cache.
_PIXEL_CHUNK = 1 << 15
_COLOR_COUNT = 1 << 24
# Each box costs a comparison of every pair of centers.
_MAX_BOXES = 128


class DistinctColors:
    """Each distinct color with its count: a real HD frame has about 30 pixels per color.

    Similar colors are stored together, so that few centers can be the nearest within one box.
    """

    def __init__(self, image: Array, metric: Array | None) -> None:
        self._pixels, self._metric = image.reshape(1, -1, 3), metric
        codes, counts = _count_codes(_encode_pixels(self._pixels))
        # The codes are sorted by blue. This also partitions them by green and red.
        order = (codes >> 12 & 12 | codes >> 6 & 3).astype(np.uint8).argsort(kind="stable")
        self._codes, self._counts = codes.take(order) & _COLOR_COUNT - 1, counts.take(order)
        self._colors = to_homogeneous(self._codes.view(np.uint8).reshape(-1, 4)[:, :3])

        size = CHUNK * -(-len(codes) // (CHUNK * _MAX_BOXES))
        starts = range(0, len(codes), size)
        self._boxes = [slice(start, start + size) for start in starts]
        low, high = (end.reduceat(self._colors, starts, axis=1) for end in (np.minimum, np.maximum))
        self._box_centers, self._extents = (low + high) / 2, (high - low)[:3] / 2
        self._last_labels: Any = None
        self._last_sums: Any = None

    def accumulate(self, centers: Array, sums: Array) -> None:
        labels = self._find_labels(centers)
        if self._last_sums is None or self._last_sums.shape != sums.shape:
            self._last_sums = self._sum_by_label(labels, sums.shape[1])[None]
        else:
            # Few colors change cluster, and integer sums can be corrected exactly.
            changed = np.flatnonzero(labels != self._last_labels)
            for start in range(0, len(changed), CHUNK):
                self._update_sums(changed[start : start + CHUNK], labels)
        self._last_labels = labels
        sums += self._last_sums

    def label(self, centers: Array, labels: Array) -> None:
        label_of_code = np.empty(_COLOR_COUNT, np.uint8)
        label_of_code[self._codes] = self._find_labels(centers)
        flat = labels.reshape(-1)
        for start in range(0, flat.size, _PIXEL_CHUNK):
            chunk = slice(start, start + _PIXEL_CHUNK)
            codes = _encode_pixels(self._pixels[:, chunk])
            codes &= _COLOR_COUNT - 1
            label_of_code.take(codes, out=flat[chunk], mode="wrap")

    def sum_colors(self, sums: Array) -> None:
        bins = sums.shape[1]
        red, green, blue = self._colors[:3].astype(np.int32) * bins >> 8
        sums += self._sum_by_label((red * bins + green) * bins + blue, bins**3).reshape(sums.shape)

    def _find_labels(self, centers: Array) -> Array:
        weights = compute_score_weights(centers, self._metric)[0]
        ids, labels = np.arange(len(weights), dtype=np.uint8), np.empty(len(self._codes), np.uint8)
        candidates = find_candidate_centers(weights, self._box_centers, self._extents)
        for box, is_candidate in zip(self._boxes, candidates, strict=True):
            find_nearest(
                self._colors[:, box], weights[is_candidate], ids[is_candidate], labels[box]
            )
        return labels

    def _sum_by_label(self, labels: Array, count: int) -> Array:
        """Return the (count, 4) sums of the colors by `labels`, which come in runs."""
        starts = _find_run_starts(labels)
        rows, sums = labels[starts].astype(np.intp), np.empty((count, 4), np.int64)
        # float64 holds these integers exactly.
        for channel, totals in zip(self._colors, sums.T, strict=True):
            totals[:] = np.bincount(rows, np.add.reduceat(channel * self._counts, starts), count)
        return sums

    def _update_sums(self, indices: Array, labels: Array) -> None:
        count = self._last_sums.shape[1]
        new, old = (rows.take(indices).astype(np.intp) for rows in (labels, self._last_labels))
        counts = self._counts.take(indices)
        for channel, totals in zip(self._colors, self._last_sums[0].T, strict=True):
            amounts = channel.take(indices) * counts
            deltas = np.bincount(new, amounts, count) - np.bincount(old, amounts, count)
            totals += deltas.astype(np.int64)


def _encode_pixels(pixels: Array) -> Array:
    """Return a new uint32 for each pixel: red, green, blue and 255 from the lowest byte up."""
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA).view("<u4").ravel()


def _count_codes(codes: Array) -> tuple[Array, Array]:
    """Return `np.unique` of `codes` with float64 counts. Sorts `codes` in place."""
    codes.sort()
    starts = _find_run_starts(codes)
    return codes[starts], np.diff(starts, append=len(codes)).astype(np.float64)


def _find_run_starts(values: Array) -> Array:
    is_start = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return np.flatnonzero(is_start)
