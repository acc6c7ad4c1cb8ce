"""Track status and template search in NumPy. The contracts are in `protocol/presence.py`."""

import math

import cv2
import numpy as np

from gpuseg.backend.numpy.planes import compute_color_distance
from gpuseg.backend.protocol.device import Array
from gpuseg.backend.protocol.presence import (
    COLOR_UNIT,
    LOW_CONFIDENCE_RATIO,
    MAX_MISMATCH,
    TEMPLATE_CELLS,
    StatusThresholds,
)
from gpuseg.backend.protocol.state import MaskMeasurements, TrackStatus, WindowState


def measure_change(
    *,
    flow: Array,
    foreground: Array,
    flow_confidence: Array,
    windows: Array,
    last_windows: Array,
    change: Array,
) -> None:
    height, width = flow.shape[1:3]
    for slot, (window, last_window) in enumerate(
        zip(windows.tolist(), last_windows.tolist(), strict=True)
    ):
        coverage, confidence = (
            foreground[slot, ::2, ::2].copy(),
            flow_confidence[slot, ::2, ::2].copy(),
        )
        x, y = cv2.split(flow[slot])
        x = 2 * (x - _compute_window_flow(width, window[0::2], last_window[0::2]))
        y = 2 * (y - _compute_window_flow(height, window[1::2], last_window[1::2])[:, None])
        mean_confidence, area = confidence.mean(), coverage.sum() + 1e-3
        shift = math.hypot((coverage * x).sum(), (coverage * y).sum()) / area
        changed = (x * x + y * y > 1) | (confidence < LOW_CONFIDENCE_RATIO * mean_confidence)
        change[slot] = mean_confidence, shift, (coverage * changed).sum() / area


def _compute_window_flow(count: int, window: list[int], last_window: list[int]) -> Array:
    """Return a static scene's flow along one axis. Both windows are (start, length)."""
    centers = np.arange(0.5, count, dtype=np.float32)
    return (
        centers * (window[1] / last_window[1] - 1)
        + (window[0] - last_window[0]) * count / last_window[1]
    )


def measure_color_similarity(*, observed: Array, learned: Array, color_similarity: Array) -> None:
    color_similarity[:] = np.sqrt(observed[:, 0] * learned[:, 0]).mean(axis=(1, 2, 3))


def update_track_status(
    *,
    measurements: MaskMeasurements,
    window_state: WindowState,
    thresholds: StatusThresholds,
    foreground: Array,
    phi: Array,
    status: TrackStatus,
) -> None:
    limits, mean_scores = thresholds, status.mean_track_score
    for slot, (flow_confidence, shift, changed) in enumerate(measurements.change.tolist()):
        iou, similarity = measurements.expected_iou[slot], measurements.color_similarity[slot]
        score = iou * math.sqrt(similarity)
        pixel_area = math.prod(window_state.windows[slot, 2:].tolist()) / phi[slot].size
        area = measurements.extents[slot, 0] * pixel_area / window_state.mean_area[slot]
        ratio = score / mean_scores[slot]
        is_valid = (
            score >= limits.min_score and area >= limits.min_area and not status.is_rejected[slot]
        )
        if status.is_searching[slot]:
            is_whole = area >= limits.find_area and similarity >= limits.find_color_similarity
            is_still, has_moved = False, is_valid and is_whole and ratio >= limits.find_score
        else:
            is_cut = flow_confidence < limits.cut_flow_confidence
            is_still = not is_cut and shift < limits.still_shift and changed < limits.still_change
            is_valid = is_valid and not (is_cut or is_still)
            has_moved = is_valid and ratio >= limits.keep_score
        if has_moved:
            rate = limits.rise_rate if ratio > 1 else limits.fall_rate
            mean_scores[slot] += rate * (score - mean_scores[slot])
        if is_still:
            phi[slot] = 2 * foreground[slot] - 1
        status.confidence[slot] = iou**1.5 if is_still or has_moved else 0
        status.visible_ids[slot] = status.ids[slot] if is_still or has_moved else 0
        status.is_following[slot], status.is_learning[slot] = is_valid, has_moved
        status.is_clear[slot] = (
            has_moved and ratio >= limits.clear_score and area >= limits.clear_area
        )


def copy_slots(*, is_selected: Array, source: Array, target: Array) -> None:
    for slot in np.flatnonzero(is_selected):
        target[slot] = source[slot]


def match_template(
    *, color: Array, fit: Array, template_image: Array, span: tuple[float, float], score: Array
) -> None:
    height, width = score.shape[1:]
    cell_centers = (np.arange(TEMPLATE_CELLS, dtype=np.float32) + 0.5) / TEMPLATE_CELLS
    rows, columns = ((cell_centers * side).astype(int) for side in template_image.shape[1:3])
    x, y = (np.rint((cell_centers - 0.5) * np.float32(side)).astype(int) for side in span)
    border = -y[0], y[-1], -x[0], x[-1], cv2.BORDER_REPLICATE
    for slot, total in enumerate(score):
        colors, fits = (cv2.copyMakeBorder(image[slot], *border) for image in (color, fit))
        positive_fits = np.maximum(fits, 0)
        samples = template_image[slot][np.ix_(rows, columns)]
        is_foreground = samples[..., 3] > 0.5
        gains, losses = np.zeros((2, height, width), np.float32)
        for row, column in np.ndindex(is_foreground.shape):
            top, left = y[row] - y[0], x[column] - x[0]
            area_slice = np.s_[top : top + height, left : left + width]
            if is_foreground[row, column]:
                expected = cv2.repeat(samples[row, column].reshape(1, 1, 4), height, width)
                mismatch = compute_color_distance(colors[area_slice], expected) / COLOR_UNIT
                gains += fits[area_slice] - np.minimum(mismatch, MAX_MISMATCH)
            else:
                losses += positive_fits[area_slice]
        total[:] = gains / max(is_foreground.sum(), 1) - losses / max((~is_foreground).sum(), 1)
