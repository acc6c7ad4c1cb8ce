"""The foreground and background models: warping them to the next canvas, and updating them.

color: (B, H, W, 4) float32.
previous: (B, H, W, 4) float32, the previous color with the soft mask in its last channel.
flow: (B, H / 2, W / 2, 2) float32, and motions: (B, 2, 2, 3) float32, as in `flow.py`.
phi, mean_shape, warped_shape: (B, H, W) float32. The soft mask is phi + 0.5 clipped to [0, 1].
background_model, warped_background: (B, H, W, 4) float32, the mean background color premultiplied
    by its weight, and that weight, which is 0 outside the canvas.
is_following: (B,) int32. A slot that holds 0 is skipped.
"""

from typing import Protocol

from gpuseg.backend.protocol.device import Array

# The color distance at which flow confidence is 0.5.
HALF_CONFIDENCE_DISTANCE = 15.0
# The factor on an occluded background pixel's weight, per frame.
BACKGROUND_DECAY = 0.95


class LayerOps(Protocol):
    def warp_foreground(
        self,
        *,
        color: Array,
        previous: Array,
        flow: Array,
        foreground: Array,
        flow_confidence: Array,
    ) -> None:
        """Warp `previous` by `flow`, and measure how well it matches `color`.

        foreground: (B, H, W) float32 in [0, 1], written: the warped soft mask.
        flow_confidence: (B, H, W) float32, written: 1 / (1 + (d / HALF_CONFIDENCE_DISTANCE)^2),
            with d the 3 x 3 mean color distance.
        """

    def warp_shape(self, *, motions: Array, mean_shape: Array, warped_shape: Array) -> None:
        """Warp `mean_shape` by the foreground's motion into `warped_shape`."""

    def warp_background(
        self,
        *,
        color: Array,
        motions: Array,
        background_model: Array,
        warped_background: Array,
        change_bins: Array,
        background_weight: Array,
    ) -> None:
        """Warp `background_model` into `warped_background`, and compare `color` with it.

        change_bins: (B, H, W) uint16, written: 1.5 sqrt(d), at most 15, with d the 3 x 3 mean color
            distance from the model.
        background_weight: (B, H, W) float32, written: the warped weight.
        """

    def update_foreground(
        self,
        *,
        color: Array,
        phi: Array,
        warped_shape: Array,
        is_following: Array,
        shape_rates: Array,
        previous: Array,
        mean_shape: Array,
    ) -> None:
        """Write `color` and the soft mask to `previous`, and the mask's average to `mean_shape`.

        shape_rates: (B,) float32, how far `mean_shape` moves from `warped_shape` to the soft mask.
        """

    def update_background(
        self,
        *,
        color: Array,
        phi: Array,
        warped_background: Array,
        is_following: Array,
        rate: float,
        background_model: Array,
    ) -> None:
        """Write to `background_model` `warped_background` moved toward `color` by `rate`.

        Where a 3 x 3 neighborhood holds foreground, the weight decays by BACKGROUND_DECAY instead.
        """
