"""Measuring each object's mask, and placing its window in the next frame."""

from dataclasses import dataclass
from typing import Protocol

from gpuseg.backend.protocol.device import Array
from gpuseg.backend.protocol.state import WindowState

# Pixels added to a window, so that the smallest object still has some background.
WINDOW_PADDING = 8.0
MAX_ASPECT = 2.0
# No real zoom or rotation changes a linear term of a frame's motion by more than this.
MAX_LINEAR_CHANGE = 0.25


@dataclass(frozen=True)
class WindowRule:
    """How a window follows its object."""

    # The margin on every side, as a fraction of the geometric mean of the object's width and
    # height.
    margin: float
    # No side is shorter than this many pixels, or than half the other side, unless the frame's is.
    min_side: float
    # The exponent applied to the ratio of target to current size, when growing and shrinking.
    growth: float
    shrinkage: float
    # The fraction of the object's last movement that it is predicted to repeat.
    lead: float
    # The rates of the moving averages of area and speed.
    area_rate: float
    speed_rate: float


class WindowOps(Protocol):
    def measure_masks(self, *, plane: Array, level: float, extents: Array) -> None:
        """Write the area and bounds of `plane > level`.

        plane: (B, H, W) float32.
        extents: (B, 5) int32, written: area, left, top, right and bottom, the last two exclusive.
            With no area, left and top are 2^31 - 1, and right and bottom 0.
        """

    def estimate_iou(self, *, phi: Array, evidence: Array, expected_iou: Array) -> None:
        """Write the expected IoU of `phi > 0`, with foreground probability 0.5 + `evidence` / 8.

        phi, evidence: (B, H, W) float32.
        expected_iou: (B,) float32 in [0, 1], written; 0 for an empty mask.
        """

    def advance_windows(
        self,
        *,
        extents: Array,
        shape_extents: Array,
        relative_speed: Array,
        is_following: Array,
        canvas_shape: tuple[int, int],
        frame_shapes: Array,
        rule: WindowRule,
        state: WindowState,
    ) -> None:
        """Place the next window around the mask and the mean shape, and predict the motions.

        The foreground is predicted to keep its velocity and the background its whole motion, unless
        that exceeds MAX_LINEAR_CHANGE or the frame's size.

        extents, shape_extents: (B, 5) int32, on a canvas of `canvas_shape` (height, width).
        relative_speed: (B,) float32, from `fit_motions`.
        is_following: (B,) int32. A slot that holds 0 returns to its last window, with no motion.
        frame_shapes: (B, 2) int32, height and width.
        state: updated. Both windows advance one frame, the fitted motions are replaced by the
            predicted ones, and `mean_area` also follows the foreground's zoom.
        """
