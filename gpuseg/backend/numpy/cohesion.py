"""Shape, component and overlap cues in NumPy. The contracts are in `protocol/cohesion.py`."""

import cv2
import numpy as np

from gpuseg.backend.numpy.planes import (
    clip_to_unit,
    compute_lengths,
    compute_motion_map,
    get_pixel_grid,
    sample_image,
)
from gpuseg.backend.protocol import cohesion as constants
from gpuseg.backend.protocol.cohesion import RigidityRule
from gpuseg.backend.protocol.device import Array

_GRID = constants.COMPONENT_CELLS, constants.COMPONENT_CELLS
_NEIGHBORHOOD = np.ones((3, 3), np.uint8)


def measure_rigidity(
    *,
    flow: Array,
    foreground: Array,
    motions: Array,
    rule: RigidityRule,
    deformation: Array,
    rigidity: Array,
    shape_rates: Array,
) -> None:
    height, width = flow.shape[1:3]
    for slot, coverage in enumerate(foreground[:, ::2, ::2]):
        fitted = compute_motion_map(motions[slot, 0], height, width, 2)
        errors = 2 * compute_lengths(get_pixel_grid(height, width) + flow[slot] - fitted)
        measured = (errors.clip(0, constants.MAX_DEFORMATION) * coverage).sum() / (
            coverage.sum() + 1
        )
        deformation[slot] += rule.rate * (measured - deformation[slot])
    rigidity[:] = 1 / (1 + (deformation / rule.half_deformation) ** 4)
    shape_rates[:] = rule.deformable_rate + rigidity * (rule.rigid_rate - rule.deformable_rate)


def score_outliers(
    *, flow: Array, foreground: Array, outlier_scores: Array, outlier_weights: Array
) -> None:
    for slot, scores in enumerate(outlier_scores):
        coverage, cell_flow = (
            cv2.resize(plane[slot], _GRID, interpolation=cv2.INTER_AREA)
            for plane in (foreground, flow)
        )
        divergence = _measure_divergence(coverage, 2 * cell_flow)
        warped = sample_image(
            scores, get_pixel_grid(*_GRID) + cell_flow * (constants.COMPONENT_CELLS / flow.shape[1])
        )
        scores[:] = warped + constants.OUTLIER_RATE * (divergence - warped)
        outlier_weights[slot] = clip_to_unit(scores / constants.OUTLIER_THRESHOLD - 1) * (
            divergence > 0
        )


def _measure_divergence(coverage: Array, cell_flow: Array) -> Array:
    count, labels = cv2.connectedComponents((coverage > constants.MIN_CELL_COVERAGE).view(np.uint8))
    if count <= 2:
        return np.zeros_like(coverage)
    components: Array = labels
    weights = coverage * (components > 0)
    area, sum_x, sum_y = (
        np.bincount(components.ravel(), (weights * values).ravel(), count)
        for values in (1, cell_flow[..., 0], cell_flow[..., 1])
    )
    mean = (sum_x + 1j * sum_y) / np.maximum(area, constants.MIN_CELL_COVERAGE)
    divergence = clip_to_unit(
        (np.abs(mean - mean[area.argmax()]) - constants.MIN_DIVERGENCE)
        / (constants.MAX_DIVERGENCE - constants.MIN_DIVERGENCE)
    )
    divergence[0] = 0
    return cv2.dilate(divergence.astype(np.float32)[components], _NEIGHBORHOOD)


def add_cohesion_evidence(
    *,
    shape: Array,
    rigidity: Array,
    outlier_weights: Array,
    outlier_costs: Array,
    inside_weight: float,
    outside_weight: float,
    evidence: Array,
) -> None:
    for slot, total in enumerate(evidence):
        total += rigidity[slot] * (
            inside_weight * shape[slot] - outside_weight * clip_to_unit(1 - 4 * shape[slot])
        )
        if outlier_weights[slot].any():
            rows, columns = (
                np.arange(side) * constants.COMPONENT_CELLS // side for side in total.shape
            )
            total -= (outlier_costs[slot] * outlier_weights[slot])[rows].take(columns, axis=1)


def add_other_object_evidence(
    *,
    foreground: Array,
    videos: Array,
    windows: Array,
    is_searching: Array,
    cost: float,
    evidence: Array,
) -> None:
    height, width = foreground.shape[1:]
    corners, sizes = windows[:, :2], windows[:, 2:]
    for slot, total in enumerate(evidence):
        overlaps = (
            (corners < corners[slot] + sizes[slot]) & (corners[slot] < corners + sizes)
        ).all(1)
        overlaps[slot] = False
        highest = foreground[slot]
        for other in np.flatnonzero(overlaps & (is_searching == 0) & (videos == videos[slot])):
            scale = sizes[slot] / sizes[other]
            shift = (corners[slot] - corners[other]) / sizes[other] * (width, height)
            motion = np.column_stack([np.diag(scale), shift + (scale - 1) / 2])
            positions = compute_motion_map(motion, height, width)
            highest = np.maximum(
                highest, sample_image(foreground[other], positions, cv2.BORDER_CONSTANT)
            )
        total -= cost * (highest - foreground[slot])
