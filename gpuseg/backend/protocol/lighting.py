"""Compensating for sudden lighting changes, so that the color models stay valid.

image: (B, H, H, 3) uint8, the canvas as sampled, with H a multiple of LIGHT_CELLS.
exposure: (B, 2) float32: the log of a gain, and the offset in levels to add after it.
shade: (B, LIGHT_CELLS, LIGHT_CELLS) float32, the log of a further gain for each cell.
"""

from typing import Protocol

from gpuseg.backend.protocol.device import Array

LIGHT_CELLS = 16
# Levels added to both sides of a ratio, since the ratio of two near-black values is noise.
BLACK_OFFSET = 2.0
MIN_GAIN_STEP = 0.05
MIN_INLIER_FRACTION = 0.4
MAX_UNCHANGED_FRACTION = 0.15
MAX_EXPOSURE = 2.0
MIN_TONE_STEP = 15.0
MIN_CORRELATION = 0.88
SHADE_DECAY = 0.9
MIN_SHADE = 0.01
STRONG_SHADE = 0.2
WEAK_SHADE = 0.1
MIN_SHADE_INLIERS = 12
MIN_SHADED_CELLS = LIGHT_CELLS**2 // 8


class LightingOps(Protocol):
    def estimate_lighting(
        self,
        *,
        image: Array,
        previous: Array,
        motions: Array,
        is_searching: Array,
        exposure: Array,
        shade: Array,
    ) -> None:
        """Update `exposure` and `shade` from each cell's relit and previous mean brightness.

        Tone: if the two correlate by over MIN_CORRELATION, and both the difference of their means
        and the offset of the line that matches mean and deviation exceed MIN_TONE_STEP, that line
        is applied to `exposure` and the other two stages are skipped. 1 is added to each variance.

        Gain: the cells' median log ratio m is applied to `exposure` if |m| > MIN_GAIN_STEP,
        MIN_INLIER_FRACTION of the cells are inliers (within 0.05 + |m| / 5 of m), and under
        MAX_UNCHANGED_FRACTION are outliers within MIN_GAIN_STEP of 0. The log gain stays within
        MAX_EXPOSURE of 0.

        Shade: if the residual's 5 x 5 median exceeds STRONG_SHADE with MIN_SHADE_INLIERS inliers in
        MIN_SHADED_CELLS cells, it is added to `shade` wherever it exceeds WEAK_SHADE. Each frame,
        `shade` is first warped with the background, multiplied by SHADE_DECAY and zeroed below
        MIN_SHADE, so that the models can adapt to it.

        previous: (B, H, H, 4) float32, relit color with the soft mask in its last channel.
        motions: (B, 2, 2, 3) float32, as predicted.
        is_searching: (B,) int32. A slot that holds 1 is skipped: relighting gives false matches.
        """

    def relight(self, *, image: Array, exposure: Array, shade: Array, relit: Array) -> None:
        """Apply `exposure` and the interpolated `shade` to `image`; round and clip.

        relit: (B, H, H, 3) uint8, written.
        """
