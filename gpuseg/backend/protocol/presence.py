"""Deciding whether an object is still tracked, and searching for a lost one.

foreground, flow_confidence: (B, H, W) float32, from `warp_foreground`.
"""

from dataclasses import dataclass
from typing import Protocol

from gpuseg.backend.protocol.device import Array
from gpuseg.backend.protocol.state import MaskMeasurements, TrackStatus, WindowState

# A template is sampled at the centers of a grid of this many cells a side.
TEMPLATE_CELLS = 16
LOW_CONFIDENCE_RATIO = 0.35
COLOR_UNIT = 15.0
MAX_MISMATCH = 4.0


@dataclass(frozen=True)
class StatusThresholds:
    """Limits for `update_track_status`. A track score is expected_iou * sqrt(color_similarity)."""

    # A lower mean flow confidence over the whole canvas is a scene cut.
    cut_flow_confidence: float
    # An object is still if its shift, in canvas pixels, and its changed fraction are below these.
    still_shift: float
    still_change: float
    # The minimum track score, and fraction of the mean area, at which a mask is followed.
    min_score: float
    min_area: float
    # Fractions of the mean track score: to stay tracked, to be found again, and to be unoccluded.
    keep_score: float
    find_score: float
    clear_score: float
    # The fractions of the mean area, and the color similarity, that the last two also require.
    find_area: float
    clear_area: float
    find_color_similarity: float
    # The rate at which the mean track score follows a higher and a lower score.
    rise_rate: float
    fall_rate: float


class PresenceOps(Protocol):
    def measure_change(
        self,
        *,
        flow: Array,
        foreground: Array,
        flow_confidence: Array,
        windows: Array,
        last_windows: Array,
        change: Array,
    ) -> None:
        """Summarize the change from the previous canvas, at the first pixel under each flow vector.

        flow: (B, H / 2, W / 2, 2) float32.
        windows, last_windows: (B, 4) int32, whose own movement is subtracted from `flow`.
        change: (B, 3) float32, written: the mean flow confidence; the length of the foreground's
            mean flow, in canvas pixels; and the fraction of the foreground that moved over a pixel,
            or has under LOW_CONFIDENCE_RATIO times the mean flow confidence.
        """

    def measure_color_similarity(
        self, *, observed: Array, learned: Array, color_similarity: Array
    ) -> None:
        """Write the Bhattacharyya coefficient of two foreground color densities.

        observed, learned: (B, 2, P, Q, R) float32 with a mean of 1, as `learn_ratios` leaves them.
        color_similarity: (B,) float32 in [0, 1], written.
        """

    def update_track_status(
        self,
        *,
        measurements: MaskMeasurements,
        window_state: WindowState,
        thresholds: StatusThresholds,
        foreground: Array,
        phi: Array,
        status: TrackStatus,
    ) -> None:
        """Update `status`: whether each object has moved, is still, or is lost.

        A still object's evidence repeats the previous frame's and would erode its mask, so it keeps
        the warped mask. A low-scoring mask, or a search's candidate, is followed but not reported,
        since its motion on later frames may confirm it.

        phi: (B, H, W) float32; replaced by 2 * foreground - 1 if the object is still.
        """

    def copy_slots(self, *, is_selected: Array, source: Array, target: Array) -> None:
        """Copy the slots of `source` to `target`, both (B, ...) with 4-byte items.

        is_selected: (B,) int32. A slot that holds 0 is skipped.
        """

    def match_template(
        self,
        *,
        color: Array,
        fit: Array,
        template_image: Array,
        span: tuple[float, float],
        score: Array,
    ) -> None:
        """Score each pixel as the center of the template, scaled to `span` (width, height) pixels.

        Each foreground sample of the template gives `fit` - min(d / COLOR_UNIT, MAX_MISMATCH), with
        d its color distance, and each background sample gives -max(`fit`, 0). The score is the sum
        of those two means. Offsets are rounded, and borders are replicated.

        color: (B, H, W, 4) float32, the area to search.
        fit: (B, H, W) float32, its color log likelihood ratios.
        template_image: (B, h, w, 4) float32, color with the soft mask in its last channel.
        score: (B, H, W) float32, written.
        """
