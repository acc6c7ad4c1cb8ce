"""The assignment and update steps of a K-means iteration in RGB.

image: (B, H, W, 3) uint8.
centers: (B, K, 3) float32, K from 1 to MAX_CLUSTERS.
labels: (B, H, W) uint8.
sums: (B, K, 4) int64: red, green, blue and the pixel count.
metric: (B, 3, 3) float32, symmetric: a difference d has squared length d' M d. None is the
    identity.
"""

from typing import Protocol

from gpuseg.backend.protocol.device import Array

# Labels are bytes.
MAX_CLUSTERS = 256


class PixelSet(Protocol):
    """One image's pixels (B is 1), in the form that is fastest to cluster repeatedly."""

    def iterate(self, centers: Array, sums: Array, moving: Array, tolerance: float) -> None:
        """Run `assign_clusters` and `update_centers`, with `moving` as `active` and `moved`."""

    def label(self, centers: Array, labels: Array) -> None:
        """Write `labels` as `assign_clusters` does, without adding to sums."""

    def sum_colors(self, sums: Array) -> None:
        """Add to `sums` as the palette's `sum_colors` does with no mask."""


class ClusteringOps(Protocol):
    def assign_clusters(
        self,
        *,
        image: Array,
        centers: Array,
        labels: Array,
        sums: Array,
        active: Array | None = None,
        metric: Array | None = None,
    ) -> None:
        """Write the index of each pixel's nearest center to `labels`, and add the pixel to `sums`.

        Ties go to the lowest index. Distances are float32, so backends may differ on a near tie. To
        leave a cluster unused, put its center far outside the color cube, for example at 1e4.

        active: (B,) int32. A slot that holds 0 is skipped.
        """

    def update_centers(
        self, *, sums: Array, centers: Array, moved: Array | None = None, tolerance: float = 0.0
    ) -> None:
        """Set each of `centers` that has pixels to their mean, and clear `sums`.

        moved: (B,) int32, written: 1 if a center moved more than `tolerance` RGB levels, else 0.
            Passed back as `active`, it stops a converged slot without a host synchronization.
        """

    def gather_pixels(self, *, image: Array, metric: Array | None = None) -> PixelSet:
        """Prepare `image` for many iterations. This allocates, so a graph cannot capture it.

        B is 1, and `image` must not change while the result is in use.
        """
