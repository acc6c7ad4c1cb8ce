"""Groups of per-slot arrays that operations take together. B is the number of slots."""

from dataclasses import dataclass

from gpuseg.backend.protocol.device import Array


@dataclass(frozen=True, eq=False)
class WindowState:
    """Each object's window, motion and size."""

    windows: Array  # (B, 4) int32: x, y, width and height in this frame
    last_windows: Array  # (B, 4) int32, in the previous frame
    motions: Array  # (B, 2, 2, 3) float32, as in `flow.py`
    mean_area: Array  # (B,) float32, in frame pixels
    area_deficit: Array  # (B,) float32: log(mean_area / area), clipped to [0, 1]
    mean_speed: Array  # (B,) float32: the moving average of `relative_speed`


@dataclass(frozen=True, eq=False)
class MaskMeasurements:
    """The measurements of each new mask."""

    extents: Array  # (B, 5) int32, from `measure_masks`
    expected_iou: Array  # (B,) float32, from `estimate_iou`
    color_similarity: Array  # (B,) float32, from `measure_color_similarity`
    change: Array  # (B, 3) float32, from `measure_change`


@dataclass(frozen=True, eq=False)
class TrackStatus:
    """Each array is (B,), and each flag is an int32 that is 0 or 1."""

    ids: Array  # uint8
    is_searching: Array  # The object is lost, and the slot holds a candidate for it.
    is_rejected: Array  # The candidate duplicates another object, and must fail this step.
    mean_track_score: Array  # float32, updated if the object moved
    confidence: Array  # float32, written: expected_iou^1.5, which is about the IoU; 0 if lost
    visible_ids: Array  # uint8, written: the id, or 0 if lost
    is_following: Array  # Written: it moved, or is lost but its mask is valid.
    is_learning: Array  # Written: it moved.
    is_clear: Array  # Written: it moved, and is unoccluded.
