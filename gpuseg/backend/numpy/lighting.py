"""Lighting compensation in NumPy. The contracts are in `protocol/lighting.py`."""

import math

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpuseg.backend.numpy.planes import compute_motion_map, sample_image
from gpuseg.backend.protocol import lighting as constants
from gpuseg.backend.protocol.device import Array

_GRID = constants.LIGHT_CELLS, constants.LIGHT_CELLS
_BRIGHTNESS = np.array([0.25, 0.5, 0.25, 0], np.float32)


def estimate_lighting(
    *,
    image: Array,
    previous: Array,
    motions: Array,
    is_searching: Array,
    exposure: Array,
    shade: Array,
) -> None:
    scale = image.shape[1] // constants.LIGHT_CELLS
    for slot in np.flatnonzero(is_searching == 0):
        cells = shade[slot]
        foreground_origin, background_origin = (
            compute_motion_map(motion, *_GRID, scale) for motion in motions[slot]
        )
        if cells.any():
            cells[:] = constants.SHADE_DECAY * sample_image(cells, background_origin)
            cells *= np.abs(cells) >= constants.MIN_SHADE
        previous_means = _compute_cell_means(previous[slot])
        foreground, background = (
            sample_image(previous_means, foreground_origin),
            sample_image(previous_means, background_origin),
        )
        expected = np.where(foreground[..., 3] > 0.5, foreground[..., 0], background[..., 0])
        current = (
            _compute_cell_means(cv2.cvtColor(image[slot], cv2.COLOR_RGB2RGBA).astype(np.float32))
            @ _BRIGHTNESS
        )
        log_gain, level_offset = exposure[slot].tolist()
        current = np.maximum(current * np.exp(log_gain + cells) + level_offset, 0)
        if tone := _fit_tone_change(current, expected):
            slope, offset = tone
            exposure[slot] = (
                _clip_log_gain(log_gain + math.log(slope)),
                slope * level_offset + offset,
            )
            continue
        ratios = np.log((expected + constants.BLACK_OFFSET) / (current + constants.BLACK_OFFSET))

        step = np.partition(ratios.ravel(), ratios.size // 2)[ratios.size // 2]
        if abs(step) > constants.MIN_GAIN_STEP and _is_global_step(ratios, step):
            exposure[slot] = _clip_log_gain(log_gain + step), math.exp(step) * level_offset
            ratios -= step
        local = cv2.medianBlur(ratios, 5)
        shaded = np.abs(local) > constants.STRONG_SHADE
        if np.count_nonzero(shaded) >= constants.MIN_SHADED_CELLS:
            neighborhoods = sliding_window_view(np.pad(ratios, 2, "edge"), (5, 5))
            shaded &= (
                _is_inlier(neighborhoods, local[..., None, None]).sum(axis=(2, 3))
                >= constants.MIN_SHADE_INLIERS
            )
        if np.count_nonzero(shaded) >= constants.MIN_SHADED_CELLS:
            cells += local * (np.abs(local) > constants.WEAK_SHADE)


def _fit_tone_change(current: Array, expected: Array) -> tuple[float, float] | None:
    """Return the slope and offset that restore mean and contrast, or None if a gain suffices."""
    current_mean, expected_mean = cv2.mean(current)[0], cv2.mean(expected)[0]
    if abs(current_mean - expected_mean) < constants.MIN_TONE_STEP:
        return None
    x, y = current.ravel() - current_mean, expected.ravel() - expected_mean
    xx, xy, yy = float(x @ x) + current.size, float(x @ y), float(y @ y) + current.size
    slope = math.sqrt(yy / xx)
    offset = expected_mean - slope * current_mean
    is_same_scene = xy > constants.MIN_CORRELATION * math.sqrt(xx * yy)
    return (slope, offset) if is_same_scene and abs(offset) > constants.MIN_TONE_STEP else None


def _clip_log_gain(log_gain: float) -> float:
    return min(max(log_gain, -constants.MAX_EXPOSURE), constants.MAX_EXPOSURE)


def _compute_cell_means(image: Array) -> Array:
    # OpenCV halves several times faster than it shrinks by any other factor.
    while image.shape[0] % (2 * constants.LIGHT_CELLS) == 0:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, _GRID, interpolation=cv2.INTER_AREA)


def _is_global_step(ratios: Array, step: float) -> bool:
    inliers = _is_inlier(ratios, step)
    unchanged = ~inliers & (np.abs(ratios) < constants.MIN_GAIN_STEP)
    has_enough_inliers = float(inliers.mean()) >= constants.MIN_INLIER_FRACTION
    return has_enough_inliers and float(unchanged.mean()) < constants.MAX_UNCHANGED_FRACTION


def _is_inlier(ratios: Array, step: Array | float) -> Array:
    return np.abs(ratios - step) < 0.05 + np.abs(step) / 5


def relight(*, image: Array, exposure: Array, shade: Array, relit: Array) -> None:
    for pixels, (log_gain, level_offset), cells, result in zip(
        image, exposure, shade, relit, strict=True
    ):
        if cells.any():
            gains = np.exp(log_gain + cv2.resize(cells, pixels.shape[1::-1]))
            result[:] = np.rint(pixels * cv2.merge([gains] * 3) + level_offset).clip(0, 255)
        else:
            levels = np.rint(np.arange(256) * math.exp(log_gain) + level_offset).clip(0, 255)
            cv2.LUT(pixels, levels.astype(np.uint8), result)
