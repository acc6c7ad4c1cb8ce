"""Passes over whole frames for segmenting them into regions."""

from typing import Protocol

from gpuseg.backend.protocol.device import Array

# Pixels this far apart span the blur of an edge in compressed video.
OUTLINE_REACH = 3
# A squared RGB difference below this is mostly noise, and gets a lower weight.
OUTLINE_NOISE = 100
# Fixed-point scale of a pair's weight.
OUTLINE_SCALE = 1 << 24


class RegionOps(Protocol):
    def convert_yuv(
        self, *, luma: Array, u: Array, v: Array, conversion: Array, rgb: Array
    ) -> None:
        """Apply `Frame.get_conversion_matrix` to every pixel exactly, repeating subsampled chroma.

        luma: (B, H, W) uint8.
        u, v: (B, h, w) uint8, where h is H or half of it, rounded up, and w likewise.
        conversion: (B, 3, 4) int32.
        rgb: (B, H, W, 3) uint8, written.
        """

    def number_regions(self, *, labels: Array, regions: Array) -> None:
        """Number the 8-connected areas of one label from 0, in order of their first pixels.

        This allocates, so a graph cannot capture it.

        labels: (B, H, W) uint8. The CPU takes any integer type.
        regions: (B, H, W) int32, written.
        """

    def sum_outline_contrast(self, *, image: Array, mask: Array, moments: Array) -> None:
        """Accumulate the second moments of the RGB differences across the outline of `mask`.

        Take every two pixels OUTLINE_REACH apart in a row or a column, of which one is in the
        mask. Their difference d adds d d' * (OUTLINE_SCALE // (d' d + OUTLINE_NOISE)).

        image: (B, H, W, 3) uint8.
        mask: (B, H, W) bool.
        moments: (B, 3, 3) int64, added to.
        """
