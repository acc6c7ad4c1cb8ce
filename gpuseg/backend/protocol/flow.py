"""Dense optical flow, and the affine motions of foreground and background.

Filter windows are 9 x 9 binomial, and image borders are replicated.

color, previous: (B, H, W, 4) float32, one pyramid level of this canvas and of the previous one.
flow: (B, H, W, 2) float32, backward: the pixel at p came from p + flow[p] in `previous`.
motions: (B, 2, 2, 3) float32, foreground first. Each matrix maps (x, y, 1) on the canvas to its
    position on the previous canvas.
"""

from typing import Protocol

from gpuseg.backend.protocol.device import Array

WINDOW_RADIUS = 4
CANDIDATE_SHIFT = 4
SEARCH_RADIUS = 2
MAX_COST = 60.0
FIRST_CANDIDATE_BIAS = 0.5
# A squared gradient below this is too weak to change the flow.
FLAT_GRADIENT = 30.0
FIT_ROUNDS = 4
MIN_FIT_WEIGHT = 0.05
# A small foreground barely constrains its zoom and shear, so those are regularized more.
FOREGROUND_RIDGE = 0.05
BACKGROUND_RIDGE = 0.001
MIN_RIDGE = 0.01


class FlowOps(Protocol):
    def halve_colors(self, *, color: Array, result: Array) -> None:
        """Write the 2 x 2 means of `color` to `result`, (B, H / 2, W / 2, 4) float32."""

    def match_flow(
        self,
        *,
        color: Array,
        previous: Array,
        motions: Array,
        scale: int,
        coarse: Array | None,
        flow: Array,
    ) -> None:
        """Write to `flow` each pixel's best candidate field, which keeps motion edges sharp.

        The candidates are `coarse` enlarged, the same shifted left, right, up and down by
        CANDIDATE_SHIFT, and the two `motions`. Without `coarse` they are the two motions, and the
        foreground's offset by up to SEARCH_RADIUS on each axis. The cost is the window's mean color
        distance, with each pixel's capped at MAX_COST. The first candidate's cost is lowered by
        FIRST_CANDIDATE_BIAS, and it wins ties.

        scale: the size of this level's pixel in canvas pixels.
        coarse: (B, H / 2, W / 2, 2) float32, the flow of the next coarser level, or None.
        """

    def refine_flow(self, *, color: Array, previous: Array, flow: Array, refined: Array) -> None:
        """Take one Lucas-Kanade step on brightness, regularized toward the window's mean `flow`.

        refined: (B, H, W, 2) float32, written.
        """

    def fit_motions(
        self,
        *,
        flow: Array,
        foreground: Array,
        flow_confidence: Array,
        motions: Array,
        relative_speed: Array,
    ) -> None:
        """Update `motions` with a robust fit to every second row and column of `flow`, at scale 2.

        The fit is FIT_ROUNDS rounds of reweighted least squares, regularized toward the given
        `motions`, which a layer with no pixels keeps.

        foreground, flow_confidence: (B, 2H, 2W) float32 in [0, 1], the weights.
        relative_speed: (B,) float32, written: the mean distance, over the foreground, between the
            flow and the background's motion, in canvas pixels.
        """
