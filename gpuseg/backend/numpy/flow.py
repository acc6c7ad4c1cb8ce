"""Optical flow and motion fits in NumPy. The contracts are in `protocol/flow.py`."""

from functools import cache

import cv2
import numpy as np

from gpuseg.backend.numpy.planes import (
    blur_stack,
    compute_differences,
    compute_motion_map,
    extract_channels,
    get_pixel_grid,
    sample_image,
    sum_color_channels,
    upsample_image,
)
from gpuseg.backend.protocol import flow as constants
from gpuseg.backend.protocol.device import Array

_SHIFTS = (
    constants.CANDIDATE_SHIFT * np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])
).tolist()
_SEARCH_RANGE = range(-constants.SEARCH_RADIUS, constants.SEARCH_RADIUS + 1)
_SEARCH_OFFSETS = [(x, y) for y in _SEARCH_RANGE for x in _SEARCH_RANGE if x or y]
# For each later round, the error in canvas pixels at which a vector's weight falls to a quarter.
_OUTLIER_SCALES = [2.0**power for power in reversed(range(constants.FIT_ROUNDS - 1))]
_RIDGES = constants.FOREGROUND_RIDGE, constants.BACKGROUND_RIDGE


def halve_colors(*, color: Array, result: Array) -> None:
    for source, halved in zip(color, result, strict=True):
        cv2.resize(source, halved.shape[1::-1], halved, interpolation=cv2.INTER_AREA)


def match_flow(
    *, color: Array, previous: Array, motions: Array, scale: int, coarse: Array | None, flow: Array
) -> None:
    height, width = flow.shape[1:3]
    grid = get_pixel_grid(height, width)
    for slot, result in enumerate(flow):
        foreground, background = (
            compute_motion_map(motion, height, width, scale) for motion in motions[slot]
        )
        if coarse is None:
            candidates = np.concatenate(
                [(foreground, background), foreground + _get_search_offsets(width)]
            )
        else:
            candidates = np.array([*_shift_coarse_flow(coarse[slot]), foreground, background])
            candidates[: len(_SHIFTS)] += grid
        errors = sample_image(previous[slot], candidates.reshape(-1, width, 2))
        stacked = errors.reshape(-1, height, width, 4)
        stacked -= color[slot]
        costs = sum_color_channels(np.abs(errors, out=errors)).clip(0, constants.MAX_COST)
        costs = blur_stack(costs.reshape(-1, height, width), constants.WINDOW_RADIUS)
        costs[0] -= constants.FIRST_CANDIDATE_BIAS
        best_indices = _find_argmin(costs)
        # Viewed as one int64, both coordinates are gathered in one lookup.
        positions = candidates.view(np.int64).take(best_indices).view(np.float32)
        np.subtract(positions.reshape(grid.shape), grid, out=result)


@cache
def _get_search_offsets(width: int) -> Array:
    return np.tile(np.array(_SEARCH_OFFSETS, np.float32)[:, None, None], (1, 1, width, 1))


def _shift_coarse_flow(coarse: Array) -> list[Array]:
    fine = upsample_image(2 * coarse)
    height, width, _ = fine.shape
    margin = constants.CANDIDATE_SHIFT
    padded = cv2.copyMakeBorder(fine, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
    return [padded[margin + y :, margin + x :][:height, :width] for x, y in _SHIFTS]


def _find_argmin(costs: Array) -> Array:
    """Return the flat index of each pixel's minimum along axis 0, faster than `argmin`."""
    ranks, last = _get_ranks(*costs.shape)
    is_minimum = (costs == np.minimum.reduce(costs)).view(np.uint8)
    is_minimum *= ranks
    return last - np.maximum.reduce(is_minimum).ravel() * np.intp(last.size)


@cache
def _get_ranks(count: int, height: int, width: int) -> tuple[Array, Array]:
    """Return `count` planes that count down to 0, and the flat indices of the last."""
    ranks = np.arange(count, dtype=np.uint8)[::-1].repeat(height * width)
    return ranks.reshape(count, height, width), np.arange(ranks.size)[-height * width :]


def refine_flow(*, color: Array, previous: Array, flow: Array, refined: Array) -> None:
    grid = get_pixel_grid(*flow.shape[1:3])
    for slot, result in enumerate(refined):
        brightness = cv2.extractChannel(color[slot], 0)
        x, y = compute_differences(0.5 * brightness)
        u, v = extract_channels(flow[slot], 2)
        # Each pixel's constraint is on the whole flow, so neighbors may start from different ones.
        target = brightness - sample_image(cv2.extractChannel(previous[slot], 0), grid + flow[slot])
        target += x * u + y * v
        terms = [x * x, x * y, y * y, x * target, y * target]
        terms[3] += constants.FLAT_GRADIENT * u
        terms[4] += constants.FLAT_GRADIENT * v
        xx, xy, yy, along_x, along_y = blur_stack(np.array(terms), constants.WINDOW_RADIUS)
        xx += constants.FLAT_GRADIENT
        yy += constants.FLAT_GRADIENT
        determinant = xx * yy - xy * xy
        np.divide(yy * along_x - xy * along_y, determinant, out=result[..., 0])
        np.divide(xx * along_y - xy * along_x, determinant, out=result[..., 1])


def fit_motions(
    *, flow: Array, foreground: Array, flow_confidence: Array, motions: Array, relative_speed: Array
) -> None:
    points, basis, products, to_basis = _get_design_matrices(*flow.shape[1:3])
    for slot, fitted in enumerate(motions):
        vectors = np.array([flow[slot, ::2, ::2, axis].ravel() for axis in range(2)])
        coverage = foreground[slot, ::4, ::4].ravel()
        priors = np.array([coverage, 1 - coverage]) * (
            flow_confidence[slot, ::4, ::4].ravel() + constants.MIN_FIT_WEIGHT
        )
        # The unknown is the change to each motion, which keeps float32 sums small.
        targets = points[:2] + 2 * vectors - fitted @ points
        change = _fit_weighted(basis, products, targets, priors)
        for outlier_scale in _OUTLIER_SCALES:
            penalty = _compute_squared_errors(targets, change, basis) + outlier_scale**2
            change = _fit_weighted(
                basis, products, targets, priors * outlier_scale**4 / (penalty * penalty)
            )
        fitted += change @ to_basis
        background_error = np.sqrt(_compute_squared_errors(targets, change, basis)[1])
        relative_speed[slot] = background_error @ coverage / (coverage.sum() + 1)


def _compute_squared_errors(targets: Array, change: Array, basis: Array) -> Array:
    errors = np.square(targets - change @ basis)
    return errors[:, 0] + errors[:, 1]


@cache
def _get_design_matrices(height: int, width: int) -> tuple[Array, Array, Array, Array]:
    """Return the points as (x, y, 1), the same scaled to [-1, 1], its products, and that map."""
    centers = 2 * get_pixel_grid(height, width)[::2, ::2].reshape(-1, 2).T + 0.5
    points = np.array([*centers, np.ones_like(centers[0])])
    to_basis = np.array([[1 / width, 0, -1], [0, 1 / height, -1], [0, 0, 1]], np.float32)
    basis = to_basis @ points
    return points, basis, (basis[:, None] * basis).reshape(9, -1).T, to_basis


def _fit_weighted(basis: Array, products: Array, targets: Array, weights: Array) -> Array:
    """Return the ridge regression of both layers' (2, N) `targets` on `basis`."""
    normals = (weights @ products).tolist()
    inverses = [_invert_with_ridge(*pair) for pair in zip(normals, _RIDGES, strict=True)]
    return ((targets * weights[:, None]) @ basis.T @ np.array(inverses)).astype(np.float32)


def _invert_with_ridge(normal: list[float], relative_ridge: float) -> Array:
    ridge = relative_ridge * normal[8] + constants.MIN_RIDGE
    normal[0] += ridge
    normal[4] += ridge
    normal[8] += constants.MIN_RIDGE
    return cv2.invert(np.array(normal).reshape(3, 3))[1]
