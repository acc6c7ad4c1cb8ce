"""Stages on square canvases, which the tracker and the still-image methods share.

Each takes its buffers from `allocate(*shape, dtype=...)`, which adds the batch axis and zeroes
them. Nothing else allocates, so the methods can be captured in a graph.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.protocol.evidence import AS_ODDS, RatioRule

type Allocator = Callable[..., Array]

_POOLING_RULE = RatioRule((0, 0.25, 0.25), prior=1.0, normalize=False)


class ColorCanvas:
    """Windows resampled to `side` x `side`, with the outputs of `convert_colors`."""

    def __init__(
        self, backend: Backend, allocate: Allocator, side: int, color: Array | None = None
    ) -> None:
        self._backend = backend
        self.sampled = allocate(side, side, 3, dtype=np.uint8)
        self.color = allocate(side, side, 4) if color is None else color
        self.bins = allocate(side, side, dtype=np.uint16)
        self.edges = allocate(side, side)

    def sample(self, frames: Any, videos: Array, windows: Array) -> None:
        """Write `sampled`. The arguments are those of `sample_windows`."""
        ops = self._backend.frames
        ops.sample_windows(frames=frames, videos=videos, windows=windows, canvas=self.sampled)

    def convert(self, image: Array) -> None:
        """Write `color`, `bins` and `edges` from `image`, which is `sampled` or a relit copy."""
        ops = self._backend.features
        ops.convert_colors(image=image, color=self.color, bins=self.bins, edges=self.edges)


class LocalClusters:
    """K-means clusters of a canvas, each divided by a grid of `cells` x `cells`."""

    def __init__(
        self, backend: Backend, allocate: Allocator, side: int, clusters: int, cells: int
    ) -> None:
        self._backend, self._cells = backend, cells
        self.centers = allocate(clusters, 3)
        self.labels = allocate(side, side, dtype=np.uint8)
        self.bins = allocate(side, side, dtype=np.uint16)
        self._sums = allocate(clusters, 4, dtype=np.int64)
        self._pooled_ratios = allocate(clusters, cells, cells)

    def iterate(self, image: Array, iteration_count: int) -> None:
        """Update `centers` on a (B, side, side, 3) uint8 image, and write `labels` and `bins`."""
        ops, sums, centers = self._backend.clustering, self._sums, self.centers
        for _ in range(iteration_count):
            ops.assign_clusters(image=image, centers=centers, labels=self.labels, sums=sums)
            ops.update_centers(sums=sums, centers=centers)
        self._backend.evidence.index_cells(labels=self.labels, cells=self._cells, bins=self.bins)

    def add_pooled_evidence(
        self, score: Array, weights: Array | None, gain: float, evidence: Array
    ) -> None:
        """Add `gain` times the log odds `score`, pooled over nearby pixels of the same cluster."""
        ops, ratios, rule = self._backend.evidence, self._pooled_ratios, _POOLING_RULE
        ops.learn_ratios(
            bins=self.bins, score=score, softness=AS_ODDS, weights=weights, rule=rule, ratios=ratios
        )
        ops.add_cell_evidence(
            labels=self.labels, ratios=ratios, motions=None, gain=gain, evidence=evidence
        )
