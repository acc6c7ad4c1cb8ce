"""K-means passes in NumPy. The contracts are in `protocol/clustering.py`."""

import numpy as np

from gpuseg.backend.numpy.color_sums import add_colors
from gpuseg.backend.numpy.distinct_colors import DistinctColors
from gpuseg.backend.numpy.nearest import compute_score_weights, find_nearest, to_homogeneous
from gpuseg.backend.protocol.clustering import PixelSet
from gpuseg.backend.protocol.device import Array


def assign_clusters(
    *,
    image: Array,
    centers: Array,
    labels: Array,
    sums: Array,
    active: Array | None = None,
    metric: Array | None = None,
) -> None:
    weights, ids = (
        compute_score_weights(centers, metric),
        np.arange(centers.shape[1], dtype=np.uint8),
    )
    for slot in range(len(image)) if active is None else np.flatnonzero(active):
        colors, nearest = image[slot].reshape(-1, 3), labels[slot].reshape(-1)
        find_nearest(to_homogeneous(colors), weights[slot], ids, nearest)
        add_colors(colors, nearest, sums[slot])


def update_centers(
    *, sums: Array, centers: Array, moved: Array | None = None, tolerance: float = 0.0
) -> None:
    counts = sums[..., 3:]
    means = centers.copy()
    np.divide(sums[..., :3], counts, out=means, where=counts > 0)
    if moved is not None:
        moved[:] = (np.square(means - centers).sum(axis=-1) > tolerance**2).any(axis=-1)
    centers[:] = means
    sums[:] = 0


def gather_pixels(*, image: Array, metric: Array | None = None) -> PixelSet:
    return _GatheredPixels(image[0], metric)


class _GatheredPixels(DistinctColors):
    def iterate(self, centers: Array, sums: Array, moving: Array, tolerance: float) -> None:
        if moving[0]:
            self.accumulate(centers, sums)
            update_centers(sums=sums, centers=centers, moved=moving, tolerance=tolerance)
