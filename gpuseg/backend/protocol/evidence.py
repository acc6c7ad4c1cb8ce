"""Log likelihood ratios of foreground to background: learning and accumulating them.

evidence: (B, H, W) float32, positive for foreground.
bins: (B, H, W) uint16, flat indices into (P, Q, R), which has at most MAX_BINS entries.
labels: (B, H, W) uint8, each pixel's cluster.
flow: (B, H / 2, W / 2, 2) float32, and motions: (B, 2, 2, 3) float32, as in `flow.py`.
"""

from dataclasses import dataclass
from typing import Protocol

from gpuseg.backend.protocol.device import Array

# A histogram of both classes must fit in a block's shared memory.
MAX_BINS = 4096
# The cap on one cue's log ratio, since none of the models is exact.
RATIO_LIMIT = 4.0

# Values of `softness` for a plane that holds a foreground fraction, a level set, and log odds.
AS_FRACTION = (1.0, 0.0)
AS_LEVEL_SET = (1.0, 0.5)
AS_ODDS = (0.25, 0.5)
# Fixed-point scale of the counts, which are integers so that their order does not matter.
COUNT_STEPS = 256
BLUR_RADIUS = 4
# The error of good flow, in canvas pixels.
FLOW_NOISE = 0.5


@dataclass(frozen=True)
class RatioRule:
    """How two 3-D histograms are learned. Pairs of values are for foreground and background."""

    # For each axis, the fraction of a bin's count that goes to each neighboring bin.
    spread: tuple[float, float, float]
    # Added to each bin of both classes before they are divided.
    prior: float
    # Whether each class is scaled to a mean of 1 per bin, which cancels its area.
    normalize: bool
    # The rate at which the densities move toward the new counts.
    rates: tuple[float, float] = (1.0, 1.0)
    # The fraction of the new counts that is replaced by the anchor.
    anchoring: tuple[float, float] = (0.0, 0.0)


@dataclass(frozen=True)
class PositionWeights:
    bias: float
    warped_mask_weight: float
    inside_weight: float
    outside_weight: float
    shape_weight: float
    area_deficit_weight: float


class EvidenceOps(Protocol):
    def learn_ratios(
        self,
        *,
        bins: Array,
        score: Array,
        softness: tuple[float, float],
        weights: Array | None = None,
        rule: RatioRule,
        active: Array | None = None,
        anchor: Array | None = None,
        densities: Array | None = None,
        ratios: Array,
    ) -> None:
        """Count `bins` for both classes, blend the counts into `densities`, and write `ratios`.

        H * W is under 2^23, so that a count fits in 32 bits.

        score: (B, H, W) float32. With `softness` (a, b), a pixel's foreground fraction is a * score
            + b, clipped to [0, 1]. Both fractions are counted in steps of 1 / COUNT_STEPS.
        weights: (B, H, W) float32 in [0, 1], each pixel's weight; None for 1.
        active: (B,) int32. A slot that holds 0 is skipped.
        anchor: (B, 2, P, Q, R) float32, the densities that `rule.anchoring` mixes in, or None.
        densities: (B, 2, P, Q, R) float32, updated; None to use the new counts alone.
        ratios: (B, P, Q, R) float32, written; within RATIO_LIMIT of 0.
        """

    def index_cells(self, *, labels: Array, cells: int, bins: Array) -> None:
        """Write `bins`: each pixel's label and grid cell, as an index into (K, cells, cells)."""

    def initialize_evidence(
        self,
        *,
        foreground: Array,
        flow_confidence: Array,
        distance: Array,
        shape: Array,
        area_deficit: Array,
        weights: PositionWeights,
        evidence: Array,
        phi: Array,
    ) -> None:
        """Write the position prior to `evidence`, and `foreground` - 0.5 to `phi`.

        With depth = sqrt(|distance| + 0.5) - 1 and s = `area_deficit`, the prior is the sum of
            bias + area_deficit_weight * s + shape_weight * (2 shape - 1),
            warped_mask_weight * flow_confidence * (2 foreground - 1),
            inside_weight * depth if distance > 0, else -outside_weight * (1 - s / 2) * depth.
        So a mask that has shrunk, as under partial occlusion, can grow farther.

        foreground, flow_confidence, distance, shape, phi: (B, H, W) float32.
        area_deficit: (B,) float32 in [0, 1].
        """

    def add_motion_evidence(
        self,
        *,
        flow: Array,
        motions: Array,
        mean_speed: Array,
        motion_weight: float,
        lag_weight: float,
        evidence: Array,
    ) -> None:
        """Add to `evidence` how much better `flow` fits the foreground's motion, enlarged 2x.

        With f and g the flow's distances from the foreground and background motions, each plus
        FLOW_NOISE, the term below is enlarged bilinearly.
            motion_weight * log(g / f) + lag_weight * min(0, log(g / (mean_speed / 2 + FLOW_NOISE)))

        mean_speed: (B,) float32, the foreground's mean speed relative to the background.
        """

    def add_bin_evidence(
        self,
        *,
        bins: Array,
        ratios: Array,
        weights: Array | None,
        pixel_weight: float,
        patch_weight: float,
        evidence: Array,
    ) -> None:
        """Add `pixel_weight` * weighted ratio + `patch_weight` * its 9 x 9 mean to `evidence`.

        ratios, weights: shaped as for `learn_ratios`.
        """

    def add_cell_evidence(
        self, *, labels: Array, ratios: Array, motions: Array | None, gain: float, evidence: Array
    ) -> None:
        """Add to `evidence` `gain` times the ratio of each pixel's label, interpolated over cells.

        ratios: (B, K, cells, cells) float32.
        motions: given if `ratios` was learned on the previous canvas, to which the foreground's
            motion maps; otherwise None.
        """
