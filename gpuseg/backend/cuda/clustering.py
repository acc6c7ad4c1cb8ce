"""Launches of kernels/clustering.cu. The contracts are in `protocol/clustering.py`."""

from typing import Any

from gpuseg.backend.cuda.device import open_device
from gpuseg.backend.cuda.launch import Kernel, get_constant
from gpuseg.backend.cuda.operations import create_operation, get_quad_grid, per_quad, per_slot
from gpuseg.backend.cuda.palette import sum_colors
from gpuseg.backend.protocol.clustering import ClusteringOps, PixelSet
from gpuseg.backend.protocol.device import Array

_ITERATE = Kernel("clustering", "iterate_clusters")


def _count_clusters(a: Any) -> dict[str, int]:
    return {"cluster_count": a.centers.shape[1]}


assign_clusters = create_operation(
    ClusteringOps.assign_clusters, per_quad("clustering", "ASSIGN_THREADS"), _count_clusters
)
update_centers = create_operation(
    ClusteringOps.update_centers, per_slot("centers", "clustering", "MAX_CLUSTERS"), _count_clusters
)


def gather_pixels(*, image: Array, metric: Array | None = None) -> PixelSet:
    return _AllPixels(image, metric)


class _AllPixels:
    """The image as it is: finding its distinct colors would need a sort and a synchronization."""

    def __init__(self, image: Array, metric: Array | None) -> None:
        self._inputs: dict[str, Any] = {"image": image, "metric": metric}
        xp = open_device(None).xp
        self._finished = xp.zeros(1, dtype=xp.int32)

    def iterate(self, centers: Array, sums: Array, moving: Array, tolerance: float) -> None:
        image = self._inputs["image"]
        grid = get_quad_grid(image, get_constant("clustering", "ASSIGN_THREADS"))
        state = {"centers": centers, "sums": sums, "moving": moving, "finished": self._finished}
        counts = {"pixel_count": image.size // 3, "cluster_count": centers.shape[1]}
        _ITERATE(*grid, **self._inputs, **state, **counts, tolerance=tolerance)

    def label(self, centers: Array, labels: Array) -> None:
        assign_clusters(**self._inputs, centers=centers, labels=labels, sums=None)

    def sum_colors(self, sums: Array) -> None:
        sum_colors(image=self._inputs["image"], mask=None, sums=sums)
