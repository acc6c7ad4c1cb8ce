"""Cues that keep an object connected, and separate from other objects.

flow: (B, H / 2, W / 2, 2) float32, and motions: (B, 2, 2, 3) float32, as in `flow.py`.
foreground, shape, evidence: (B, H, W) float32.
outlier_scores, outlier_weights: (B, COMPONENT_CELLS, COMPONENT_CELLS) float32.
deformation, rigidity, shape_rates, outlier_costs: (B,) float32.
"""

from dataclasses import dataclass
from typing import Protocol

from gpuseg.backend.protocol.device import Array

# Components are labeled on a grid of this many cells a side, so a small gap does not split one.
COMPONENT_CELLS = 32
# The cap on one flow vector's deformation, in canvas pixels.
MAX_DEFORMATION = 3.0
# A cell belongs to a component if its foreground fraction exceeds this.
MIN_CELL_COVERAGE = 0.2
# Differences in mean flow, in canvas pixels, that give a divergence of 0 and of 1.
MIN_DIVERGENCE = 0.2
MAX_DIVERGENCE = 0.7
# The outlier score's update rate, and the score above which the outlier weight is positive.
OUTLIER_RATE = 0.12
OUTLIER_THRESHOLD = 0.3


@dataclass(frozen=True)
class RigidityRule:
    """How deformation, in canvas pixels per frame, sets the weight of the shape prior."""

    # The rate of the moving average of deformation, and the value at which rigidity is 0.5.
    rate: float
    half_deformation: float
    # The rate of the moving average of the mask, at a rigidity of 0 and of 1.
    deformable_rate: float
    rigid_rate: float


class CohesionOps(Protocol):
    def measure_rigidity(
        self,
        *,
        flow: Array,
        foreground: Array,
        motions: Array,
        rule: RigidityRule,
        deformation: Array,
        rigidity: Array,
        shape_rates: Array,
    ) -> None:
        """Update `deformation`, the average distance of the foreground's flow from its motion.

        Each distance is capped at MAX_DEFORMATION. `foreground` is read at the first pixel under
        each flow vector.

        rigidity: written: 1 / (1 + (deformation / rule.half_deformation)^4).
        shape_rates: written: from rule.deformable_rate to rule.rigid_rate, linear in rigidity.
        """

    def score_outliers(
        self, *, flow: Array, foreground: Array, outlier_scores: Array, outlier_weights: Array
    ) -> None:
        """Find foreground components whose flow keeps diverging from the largest component's.

        A component is 8-connected cells with over MIN_CELL_COVERAGE foreground. Its divergence,
        which adjacent empty cells share, rises from 0 to 1 as its mean flow differs from the
        largest's by MIN_DIVERGENCE to MAX_DIVERGENCE. H equals W and is a multiple of 64.

        outlier_scores: warped by `flow`, then moved toward the divergence by OUTLIER_RATE, so that
            a swinging limb or a briefly occluded part is not removed.
        outlier_weights: written: score / OUTLIER_THRESHOLD - 1, clipped to [0, 1], on diverging
            cells, and 0 elsewhere.
        """

    def add_cohesion_evidence(
        self,
        *,
        shape: Array,
        rigidity: Array,
        outlier_weights: Array,
        outlier_costs: Array,
        inside_weight: float,
        outside_weight: float,
        evidence: Array,
    ) -> None:
        """Add the shape prior and the outlier penalty of each pixel's cell to `evidence`.

        rigidity * (inside_weight * shape - outside_weight * max(1 - 4 shape, 0))
        - outlier_costs * outlier_weights
        """

    def add_other_object_evidence(
        self,
        *,
        foreground: Array,
        videos: Array,
        windows: Array,
        is_searching: Array,
        cost: float,
        evidence: Array,
    ) -> None:
        """Subtract from `evidence` `cost` times the excess of another slot's `foreground`.

        The excess is over the pixel's own foreground, which is 0 outside its canvas.

        videos: (B,) int32. Only slots of the same video are compared.
        windows: (B, 4) int32.
        is_searching: (B,) int32. A slot that holds 1 does not affect the others.
        """
