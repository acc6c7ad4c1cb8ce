"""Which class each K-means cluster had nearby. Salient colors seed it (Da Rugna and Konik)."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from gpuseg.algorithms.canvas import LocalClusters
from gpuseg.algorithms.palette import color_histogram, salient_colors
from gpuseg.backend import select_backend
from gpuseg.backend.protocol.evidence import AS_LEVEL_SET, RatioRule
from gpuseg.tracking.cues.base import Cue, PromptMasks, get_single_frame_rule

_RULE = RatioRule((0, 0.25, 0.25), prior=1.0, normalize=False, rates=(0.12, 0.12))
_SEED_BINS = 16
_PROMPT_ITERATIONS = 3


class ClusterCue(Cue):
    def allocate(self) -> None:
        buffers, side = self.buffers, self.config.canvas
        count, cells = self.config.clusters, self.config.cells
        self._image = buffers.allocate(side, side, 3, dtype=np.uint8)
        self.clusters = LocalClusters(self.backend, buffers.allocate, side, count, cells)
        buffers.state["centers"] = self.clusters.centers
        self._clear_centers = buffers.allocate_state("clear_centers", count, 3)
        self._ratios = buffers.allocate_state("cell_ratios", count, cells, cells)
        self._learn = partial(
            self.backend.evidence.learn_ratios,
            bins=self.clusters.bins,
            score=buffers.phi,
            softness=AS_LEVEL_SET,
            densities=buffers.allocate_state("cell_densities", 2, count, cells, cells),
            ratios=self._ratios,
        )

    def reset(self, masks: PromptMasks) -> None:
        self.backend.features.stretch_colors(color=self.buffers.canvas.color, stretched=self._image)
        seeds = [self._select_seeds(slot, mask > 0.5) for slot, mask in enumerate(masks)]
        self.buffers.fill(self.clusters.centers, seeds)
        self.clusters.iterate(self._image, _PROMPT_ITERATIONS)
        self._learn(rule=get_single_frame_rule(_RULE))
        self._clear_centers[...] = self.clusters.centers

    def add_evidence(self, pass_index: int) -> None:
        buffers = self.buffers
        if pass_index == 0:  # One iteration a frame, so that the clusters keep their meaning.
            self.backend.features.stretch_colors(color=buffers.canvas.color, stretched=self._image)
            self.clusters.iterate(self._image, 1)
        self.backend.evidence.add_cell_evidence(
            labels=self.clusters.labels,
            ratios=self._ratios,
            motions=buffers.motions,
            gain=self.config.cluster_weight,
            evidence=buffers.evidence,
        )

    def update(self) -> None:
        status, centers = self.buffers.status, self.clusters.centers
        self._learn(rule=_RULE, active=status.is_learning)
        self.backend.presence.copy_slots(
            is_selected=status.is_clear, source=centers, target=self._clear_centers
        )

    def restart(self, slots: slice) -> None:
        self.clusters.centers[slots] = self._clear_centers[slots]

    def _select_seeds(self, slot: int, mask: NDArray[np.bool_]) -> NDArray[np.float64]:
        """The object's salient colors, for up to half the clusters, and then the canvas's colors.

        Each of those is the color with the largest total squared error under the seeds so far.
        """
        to_host, count, image = (
            self.backend.device.to_host,
            self.config.clusters,
            self.buffers.relit[slot],
        )
        if self.config.salient_seeds:
            object_colors = to_host(salient_colors(image, mask))[: count // 2]
        else:
            object_colors = to_host(image)[mask].mean(axis=0, keepdims=True)
        seeds = list(_stretch_colors(object_colors))
        histogram = to_host(color_histogram(self._image[slot], _SEED_BINS))
        colors = (np.argwhere(histogram) + 0.5) * (256 / _SEED_BINS)
        pixel_counts = histogram[histogram > 0]
        errors = np.square(colors[:, None] - seeds).sum(axis=2).min(axis=1)
        while len(seeds) < count:
            seeds.append(colors[np.argmax(pixel_counts * errors)])
            errors = np.minimum(errors, np.square(colors - seeds[-1]).sum(axis=1))
        return np.array(seeds)


def _stretch_colors(colors: NDArray[np.float32]) -> NDArray[np.float64]:
    """Convert (N, 3) RGB colors to the space in which the canvas is clustered."""
    ops, shape = select_backend("cpu").features, (1, 1, len(colors))
    pixels, color = np.rint(colors).astype(np.uint8)[None, None], np.empty((*shape, 4), np.float32)
    bins, edges = np.empty(shape, np.uint16), np.empty(shape, np.float32)
    ops.convert_colors(image=pixels, color=color, bins=bins, edges=edges)
    ops.stretch_colors(color=color, stretched=pixels)
    return pixels[0, 0].astype(np.float64)
