"""Operations that only still-image segmentation uses."""

from typing import Protocol

from gpuseg.backend.protocol.device import Array

# The cap on a geodesic distance. Sums of color distances up to it are exact in float32.
MAX_GEODESIC_DISTANCE = 4096.0
# The cap on samples per pixel and axis. More would read all of a large plane for little gain.
MAX_SAMPLES = 4


def count_samples(source: int, target: int) -> int:
    """Return the samples per pixel along an axis resized from `source` to `target` pixels."""
    return min(-(-source // target), MAX_SAMPLES)


class StillOps(Protocol):
    def resample_planes(self, *, planes: Array, resampled: Array) -> None:
        """Resize `planes`, (N, h, w) finite float32, into `resampled`, (N, H, W) float32.

        Outer edges are aligned. A pixel is the mean of a grid of `count_samples` bilinear samples.
        """

    def mix_planes(self, *, planes: Array, matrix: Array, mixed: Array) -> None:
        """Multiply each pixel's vector of values by `matrix`.

        planes: (N, H, W) float32.
        matrix: (M, N) float32.
        mixed: (M, H, W) float32, written; not `planes` itself.
        """

    def quantize_planes(self, *, planes: Array, ranges: Array, levels: Array) -> None:
        """Map each plane's range onto 0 to 255, then clip, and round ties to even.

        planes: (N, H, W) float32, finite.
        ranges: (N, 2) float32: the values of level 0 and of level 255, in increasing order.
        levels: (N, H, W) uint8, written.
        """

    def sweep_distances(
        self, *, color: Array, floor: float, step_cost: float, rounds: int, distance: Array
    ) -> None:
        """Lower each pixel's `distance` to the cost of the cheapest path from another pixel.

        A step to one of four neighbors costs `step_cost` + max(color distance - `floor`, 0). Each
        of `rounds` sweeps right, left, down and up, so it allows a path two more turns.

        color: (B, H, W, 4) float32.
        distance: (B, H, W) float32, updated. Initialize it to 0 on the seeds and FAR elsewhere.
        """
