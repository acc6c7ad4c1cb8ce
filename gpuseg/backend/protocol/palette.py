"""Histograms over the RGB cube. Along each axis, level v falls in bin v * bins // 256.

image: (B, H, W, 3) uint8.
mask: (B, H, W) bool, the pixels to use. None, where it is allowed, selects all.
"""

from typing import Protocol

from gpuseg.backend.protocol.device import Array


class PaletteOps(Protocol):
    def count_colors(self, *, image: Array, mask: Array | None, counts: Array) -> None:
        """Count the pixels of `image` in each bin.

        counts: (B, bins, bins, bins) int64, indexed [r, g, b], added to; bins from 1 to 256.
        """

    def sum_colors(self, *, image: Array, mask: Array | None, sums: Array) -> None:
        """Sum the pixels of `image` in each bin, for its mean color.

        sums: (B, bins, bins, bins, 4) int64, added to: red, green, blue and the pixel count.
        """

    def cut_out(self, *, image: Array, mask: Array, fill: Array, canvas: Array) -> None:
        """Copy the masked pixels onto a uniform background, each enlarged to a Z x Z square.

        fill: (B, 3) uint8, the background color.
        canvas: (B, Z * H, Z * W, 3) uint8, written; Z is a power of two.
        """
