"""Color histograms in NumPy. The contracts are in `protocol/palette.py`."""

from collections.abc import Iterator

import cv2
import numpy as np

from gpuseg.backend.numpy.color_sums import add_colors
from gpuseg.backend.protocol.device import Array

# `calcHist` returns float32, which counts exactly up to here.
_EXACT_COUNT = 1 << 24
# OpenCV's 15-bit pixel format is the bin number of a histogram with this many bins a side.
_PACKED_BINS = 32
# With fewer pixels than this, packing costs more than it saves.
_MIN_PACKED_PIXELS = 1 << 17
# Neighboring pixels often share a bin, and each increment then depends on the previous one.
# Interleaving this many distant segments is up to three times as fast.
_INTERLEAVE_FACTOR = 16
# Pixels summed at a time, so that their bin numbers never leave the cache.
_SUM_CHUNK = 1 << 19


def count_colors(*, image: Array, mask: Array | None, counts: Array) -> None:
    bins = counts.shape[1]
    for slot, colors, is_selected in _iterate_chunks(image, mask, _EXACT_COUNT):
        if _PACKED_BINS % bins == 0 and colors.shape[1] >= _MIN_PACKED_PIXELS:
            histogram = _count_packed(colors, is_selected, bins)
        else:
            histogram = cv2.calcHist([colors], [0, 1, 2], is_selected, [bins] * 3, [0, 256] * 3)
        counts[slot] += histogram.astype(np.int64).reshape(counts.shape[1:])


def sum_colors(*, image: Array, mask: Array | None, sums: Array) -> None:
    bins = sums.shape[1]
    bin_of_level = (np.arange(256) * bins >> 8).astype(np.uint8)
    for slot, colors, is_selected in _iterate_chunks(image, mask, _SUM_CHUNK):
        selected = (
            colors if is_selected is None else colors.compress(is_selected[0].view(bool), axis=1)
        )
        if selected.size:
            red, green, blue = (plane[0] for plane in cv2.split(cv2.LUT(selected, bin_of_level)))
            index = (red.astype(np.int32) * bins + green) * bins + blue
            add_colors(selected[0], index, sums[slot].reshape(-1, 4))


def cut_out(*, image: Array, mask: Array, fill: Array, canvas: Array) -> None:
    for pixels, is_selected, color, enlarged in zip(image, mask, fill, canvas, strict=True):
        cut = np.tile(color, (*is_selected.shape, 1))
        cv2.copyTo(pixels, is_selected.view(np.uint8), cut)
        cv2.resize(cut, enlarged.shape[1::-1], enlarged, interpolation=cv2.INTER_NEAREST)


def _iterate_chunks(
    image: Array, mask: Array | None, size: int
) -> Iterator[tuple[int, Array, Array | None]]:
    """Yield a slot's index, up to `size` of its pixels as a one-row image, and their byte mask."""
    for slot, pixels in enumerate(image):
        is_selected = None
        if mask is not None:
            x, y, width, height = cv2.boundingRect(mask[slot].view(np.uint8))
            box = np.s_[y : y + height, x : x + width]
            pixels, is_selected = pixels[box], mask[slot][box].reshape(1, -1).view(np.uint8)
        row = pixels.reshape(1, -1, 3)
        for start in range(0, row.shape[1], size):
            chunk = np.s_[:, start : start + size]
            yield slot, row[chunk], None if is_selected is None else is_selected[chunk]


def _count_packed(colors: Array, is_selected: Array | None, bins: int) -> Array:
    """Count one packed value per pixel, which is about twice as fast as three channels."""
    packed = cv2.cvtColor(colors, cv2.COLOR_RGB2BGR555).view(np.uint16)
    size = _PACKED_BINS**3
    is_selected = None if is_selected is None else _interleave_row(is_selected)
    counts = cv2.calcHist(
        [_interleave_row(packed.reshape(1, -1))], [0], is_selected, [size], [0, size]
    )
    if bins == _PACKED_BINS:
        return counts
    return counts.reshape((bins, _PACKED_BINS // bins) * 3).sum(axis=1).sum(axis=2).sum(axis=3)


def _interleave_row(row: Array) -> Array:
    length = row.size - row.size % _INTERLEAVE_FACTOR
    interleaved = np.empty_like(row)
    interleaved[0, length:] = row[0, length:]
    cv2.transpose(
        row[0, :length].reshape(_INTERLEAVE_FACTOR, -1),
        interleaved[0, :length].reshape(-1, _INTERLEAVE_FACTOR),
    )
    return interleaved
