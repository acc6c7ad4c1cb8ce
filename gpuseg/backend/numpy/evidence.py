"""Likelihood ratios in NumPy. The contracts are in `protocol/evidence.py`."""

from functools import cache

import cv2
import numpy as np

from gpuseg.backend.numpy.planes import (
    blur_image,
    clip_to_unit,
    compute_lengths,
    compute_motion_map,
    get_pixel_grid,
    sample_image,
    upsample_image,
)
from gpuseg.backend.protocol.device import Array
from gpuseg.backend.protocol.evidence import (
    BLUR_RADIUS,
    COUNT_STEPS,
    FLOW_NOISE,
    RATIO_LIMIT,
    PositionWeights,
    RatioRule,
)


def learn_ratios(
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
    rates, anchoring = np.array([rule.rates, rule.anchoring], np.float32).reshape(2, 2, 1, 1, 1)
    for slot in range(len(bins)) if active is None else np.flatnonzero(active):
        counts = _count_classes(
            bins[slot],
            score[slot],
            softness,
            None if weights is None else weights[slot],
            ratios[0].size,
        )
        if rule.normalize:
            counts *= counts.shape[1] / (counts.sum(axis=1, keepdims=True) + 1)
        density = _smooth_counts(counts.reshape(2, *ratios.shape[1:]), rule.spread)
        if anchor is not None:
            density += anchoring * (anchor[slot] - density)
        if densities is not None:
            densities[slot] += rates * (density - densities[slot])
            density = densities[slot]
        foreground, background = density + rule.prior
        cv2.log((foreground / background).reshape(1, -1)).reshape(foreground.shape).clip(
            -RATIO_LIMIT, RATIO_LIMIT, out=ratios[slot]
        )


def _count_classes(
    bins: Array, score: Array, softness: tuple[float, float], weights: Array | None, size: int
) -> Array:
    """Return the foreground and background counts of each bin, as (2, size) float32."""
    fraction = score.ravel() * softness[0]
    fraction += softness[1]
    full_count = COUNT_STEPS if weights is None else COUNT_STEPS * weights.ravel()
    foreground = np.rint(
        np.multiply(clip_to_unit(fraction), full_count, out=fraction), out=fraction
    )
    # Neither sum reaches 2^31, so both are packed into one int64.
    steps = cv2.merge(
        [foreground[None], (np.rint(full_count, dtype=np.float32) - foreground)[None]]
    ).astype(np.int32)
    sums = np.zeros(size, np.int64)
    np.add.at(sums, bins.ravel().astype(np.intp), steps.view(np.int64).ravel())
    counts = sums.view(np.int32).reshape(-1, 2).T.astype(np.float32, order="C")
    return np.multiply(counts, 1 / COUNT_STEPS, out=counts)


def _smooth_counts(counts: Array, fractions: tuple[float, float, float]) -> Array:
    _, p, q, r = counts.shape
    if fractions[1] or fractions[2]:
        along_rows = counts.reshape(-1, r) @ _get_smoothing_matrix(r, fractions[2])
        counts = _get_smoothing_matrix(q, fractions[1]) @ along_rows.reshape(counts.shape)
    if fractions[0]:
        counts = (_get_smoothing_matrix(p, fractions[0]) @ counts.reshape(2, p, -1)).reshape(
            counts.shape
        )
    return counts


@cache
def _get_smoothing_matrix(size: int, fraction: float) -> Array:
    """Return the symmetric matrix that moves `fraction` of a bin to each of its neighbors."""
    matrix = fraction * (np.eye(size, k=1) + np.eye(size, k=-1))
    return (matrix + np.diag(1 - matrix.sum(axis=0))).astype(np.float32)


def index_cells(*, labels: Array, cells: int, bins: Array) -> None:
    np.multiply(labels, np.uint16(cells * cells), out=bins)
    bins += _get_cell_indices(*labels.shape[1:], cells)


@cache
def _get_cell_indices(height: int, width: int, cells: int) -> Array:
    rows, columns = (np.arange(side) * cells // side for side in (height, width))
    return (rows[:, None] * cells + columns).astype(np.uint16)


def initialize_evidence(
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
    np.subtract(foreground, 0.5, out=phi)
    for slot, deficit in enumerate(area_deficit.tolist()):
        outside = weights.outside_weight * (1 - deficit / 2)
        slope = (distance[slot] > 0) * np.float32(weights.inside_weight + outside) - outside
        total = evidence[slot]
        np.multiply(np.sqrt(np.abs(distance[slot]) + 0.5) - 1, slope, out=total)
        total += 2 * weights.warped_mask_weight * flow_confidence[slot] * phi[slot]
        total += 2 * weights.shape_weight * shape[slot]
        total += weights.bias - weights.shape_weight + weights.area_deficit_weight * deficit


def add_motion_evidence(
    *,
    flow: Array,
    motions: Array,
    mean_speed: Array,
    motion_weight: float,
    lag_weight: float,
    evidence: Array,
) -> None:
    height, width = flow.shape[1:3]
    for slot, total in enumerate(evidence):
        origins = get_pixel_grid(height, width) + flow[slot]
        foreground_error, background_error = (
            cv2.log(
                2 * compute_lengths(origins - compute_motion_map(motion, height, width, 2))
                + FLOW_NOISE
            )
            for motion in motions[slot]
        )
        lag = np.minimum(background_error - np.log(mean_speed[slot] / 2 + FLOW_NOISE), 0)
        total += upsample_image(
            motion_weight * (background_error - foreground_error) + lag_weight * lag
        )


def add_bin_evidence(
    *,
    bins: Array,
    ratios: Array,
    weights: Array | None,
    pixel_weight: float,
    patch_weight: float,
    evidence: Array,
) -> None:
    for slot, total in enumerate(evidence):
        ratio = ratios[slot].take(bins[slot])
        if weights is not None:
            ratio *= weights[slot]
        total += pixel_weight * ratio
        if patch_weight:
            total += patch_weight * blur_image(ratio, BLUR_RADIUS)


def add_cell_evidence(
    *, labels: Array, ratios: Array, motions: Array | None, gain: float, evidence: Array
) -> None:
    height, width = labels.shape[1:]
    cells = ratios.shape[-1]
    step_x, step_y = cells / width, cells / height
    to_cells = np.array([[step_x, 0, step_x / 2 - 0.5], [0, step_y, step_y / 2 - 0.5]])
    for slot, total in enumerate(evidence):
        motion = to_cells if motions is None else to_cells @ [*motions[slot, 0], (0, 0, 1)]
        positions = compute_motion_map(motion, height, width)
        positions.clip(0, cells - 1, out=positions)
        # The clusters' grids are stacked vertically into one image.
        rows = cv2.extractChannel(positions, 1) + labels[slot] * np.float32(cells)
        cv2.insertChannel(rows, positions, 1)
        total += sample_image(gain * ratios[slot].reshape(-1, cells), positions)
