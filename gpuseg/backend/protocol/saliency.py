"""The steps of Itti, Koch and Niebur's saliency model.

Level n of a pyramid has the image's size divided by 2^n, rounded up, and its pixel i lies over the
image's pixel i * 2^n. Filters reflect the image about its outermost pixels.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

from gpuseg.backend.protocol.device import Array

FINEST_LEVEL = 2
COARSEST_LEVEL = 8
# The level at which maps are normalized and summed.
MAP_LEVEL = 4
# Center and surround levels.
LEVEL_PAIRS = ((2, 5), (2, 6), (3, 6), (3, 7), (4, 7), (4, 8))

# Intensity, red-green and blue-yellow, and then Gabor energy at 0, 45, 90 and 135 degrees.
COLOR_FEATURES = 3
ORIENTATIONS = 4
FEATURES = COLOR_FEATURES + ORIENTATIONS
MAP_COUNT = FEATURES * len(LEVEL_PAIRS)
LEVEL_PAIR_COUNT = len(LEVEL_PAIRS)
GABOR_RADIUS = 4
DARK_RATIO = 10
PEAK_STEPS = 1024
MIN_PEAK_HEIGHT = PEAK_STEPS // 10


def get_level_shape(height: int, width: int, halvings: int) -> tuple[int, int]:
    return -(-height >> halvings), -(-width >> halvings)


@lru_cache
def get_pyramid_size(height: int, width: int, end: int = COARSEST_LEVEL + 1) -> int:
    """Return the pixel count of an image's levels from the finest up to `end`, exclusive."""
    shapes = (get_level_shape(height, width, level) for level in range(FINEST_LEVEL, end))
    return sum(rows * columns for rows, columns in shapes)


@dataclass(frozen=True, eq=False)
class Pyramid:
    """Every feature at every level in one array, so that one launch can work on them all.

    `planes` is (B, FEATURES, get_pyramid_size) float32, finest level first. `height` and `width`
    are the image's.
    """

    planes: Array
    height: int
    width: int

    def shape(self, level: int) -> tuple[int, int]:
        return get_level_shape(self.height, self.width, level)

    def level(self, level: int) -> Array:
        """Return a (B, FEATURES, rows, columns) view."""
        rows, columns = self.shape(level)
        start = get_pyramid_size(self.height, self.width, level)
        return self.planes[..., start : start + rows * columns].reshape(-1, FEATURES, rows, columns)


class SaliencyOps(Protocol):
    def halve_image(self, *, image: Array, result: Array) -> None:
        """Blur by [1 4 6 4 1] / 16 each way, keep the even rows and columns, and round half up.

        image: (B, H, W, C) uint8, C being 1 or 3.
        result: (B, ceil(H / 2), ceil(W / 2), C) uint8, written.
        """

    def halve_plane(self, *, plane: Array, result: Array) -> None:
        """As `halve_image`, for (B, H, W) float32 and without rounding."""

    def shrink_centered(self, *, image: Array, result: Array) -> None:
        """Pad `image` to four times the size of `result`, then twice average 2 x 2 blocks.

        The padding reflects the image about its edges. Half of it, rounded down, is at the top and
        at the left. Each average rounds half up.

        image: (B, H, W, 3) uint8.
        result: (B, rows, columns, 3) uint8, written; 4 * rows >= H and 4 * columns >= W.
        """

    def find_brightest(self, *, image: Array, brightest: Array) -> None:
        """Raise `brightest`, (B,) int32, to the highest value in `image`, (B, H, W, 3) uint8."""

    def split_features(self, *, image: Array, brightest: Array, pyramid: Pyramid) -> None:
        """Write intensity, in [0, 1], and the two opponencies, in [-1, 1], to `pyramid`.

        With m = max(r, g, b), these are (r + g + b) / 765, (r - g) / m and (b - min(r, g)) / m.
        Hue is noisy in dark pixels, so opponency is 0 unless m > `brightest` // DARK_RATIO.

        image: (B, rows, columns, 3) uint8, already halved to the finest level.
        brightest: (B,) int32.
        """

    def build_pyramid(self, *, pyramid: Pyramid) -> None:
        """Write the coarser levels of those three features in `pyramid`, as `halve_plane` does."""

    def filter_orientations(self, *, pyramid: Pyramid) -> None:
        """Write the Gabor energy of intensity, at four orientations and every level, to `pyramid`.

        Filters are 9 by 9 with period 7 and sigma 2.33; the envelope sums to 1, and a multiple of
        it is taken from the even filter to give it zero mean. Energy is hypot(even, odd). The angle
        is that of the wave's direction, from the x axis toward the y axis.
        """

    def compute_contrast_maps(self, *, pyramid: Pyramid, noise_floor: float, maps: Array) -> None:
        """Write max(|center - surround| - noise_floor, 0), halved down to MAP_LEVEL.

        The surround is interpolated as by `enlarge_map`.

        maps: (B, MAP_COUNT, rows, columns) float32, written, by feature and then by level pair.
        """

    def merge_maps(
        self,
        *,
        maps: Array,
        group_sizes: tuple[int, ...],
        squared: bool,
        weighted: bool,
        merged: Array,
    ) -> None:
        """Sum each group of consecutive maps and scale the sum to a maximum of 1, unless all zero.

        If `squared`, square it then, which favors its highest peak. If `weighted`, scale that by
        (1 - m)^2, which favors a map with one clear peak: m is the sum of the other peaks over the
        number of all peaks. A peak is above 0.1, above those of its 8 neighbors that come
        before it in memory, and not below the rest. Heights are first rounded to multiples of
        1 / PEAK_STEPS, so that rounding errors do not split a plateau.

        maps: (B, N, rows, columns) float32, not negative; N is sum(group_sizes), under 64.
        merged: (B, len(group_sizes), rows, columns) float32, written.
        """

    def enlarge_map(
        self, *, small: Array, factor: int, large: Array, top: int = 0, left: int = 0
    ) -> None:
        """Sample `small` bilinearly at (x - left, y - top) / factor, replicating its borders.

        small: (B, rows, columns) float32.
        factor: a power of two.
        large: (B, H, W) float32, written; 0 < H - top <= rows * factor, and W likewise.
        """
