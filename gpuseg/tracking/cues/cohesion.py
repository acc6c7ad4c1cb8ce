"""Keeps a rigid object within its mean shape, and penalizes components with divergent flow."""

import cv2
import numpy as np
from numpy.typing import NDArray

from gpuseg.backend.protocol.cohesion import COMPONENT_CELLS, RigidityRule
from gpuseg.tracking.cues.base import Cue, PromptMasks

_RULE = RigidityRule(rate=0.15, half_deformation=0.35, deformable_rate=0.11, rigid_rate=0.015)
# Until flow has been measured, an object is assumed to be fairly deformable.
_INITIAL_DEFORMATION = 0.6
# The share of a mask that its largest component must hold, for the rest to count as specks.
_MIN_LARGEST_SHARE = 0.9
_GRID = COMPONENT_CELLS, COMPONENT_CELLS


class CohesionCue(Cue):
    def allocate(self) -> None:
        buffers = self.buffers
        self._deformation, self._rigidity = (
            buffers.allocate_state("deformation"),
            buffers.allocate(),
        )
        self._scores = buffers.allocate_state("outlier_scores", *_GRID)
        self._costs, self._weights = (
            buffers.allocate_state("outlier_costs"),
            buffers.allocate(*_GRID),
        )

    def reset(self, masks: PromptMasks) -> None:
        self.buffers.fill(self._deformation, _INITIAL_DEFORMATION)
        # The components of a prompt that has several are free to move apart.
        costs = [self.config.outlier_weight * _is_connected(mask) for mask in masks]
        self.buffers.fill(self._costs, costs)

    def add_evidence(self, pass_index: int) -> None:
        buffers, ops = self.buffers, self.backend.cohesion
        if pass_index == 0:
            ops.measure_rigidity(
                flow=buffers.flow,
                foreground=buffers.foreground,
                motions=buffers.motions,
                rule=_RULE,
                deformation=self._deformation,
                rigidity=self._rigidity,
                shape_rates=buffers.shape_rates,
            )
            ops.score_outliers(
                flow=buffers.flow,
                foreground=buffers.foreground,
                outlier_scores=self._scores,
                outlier_weights=self._weights,
            )
        ops.add_cohesion_evidence(
            shape=buffers.warped_shape,
            rigidity=self._rigidity,
            outlier_weights=self._weights,
            outlier_costs=self._costs,
            inside_weight=self.config.rigid_inside_weight,
            outside_weight=self.config.rigid_outside_weight,
            evidence=buffers.evidence,
        )

    def restart(self, slots: slice) -> None:
        self._scores[slots] = 0


def _is_connected(mask: NDArray[np.float32]) -> bool:
    cells = cv2.resize(mask, _GRID, interpolation=cv2.INTER_AREA)
    _, components = cv2.connectedComponents((cells > 0).view(np.uint8))
    areas = np.bincount(np.asarray(components, np.intp).ravel(), cells.ravel())
    return bool(areas.max() >= _MIN_LARGEST_SHARE * areas.sum())
