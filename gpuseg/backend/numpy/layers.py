"""Warping and updating the layers in NumPy. The contracts are in `protocol/layers.py`."""

import cv2
import numpy as np

from gpuseg.backend.numpy.planes import (
    blur_image,
    clip_to_unit,
    compute_color_distance,
    compute_motion_map,
    get_pixel_grid,
    sample_image,
    sum_color_channels,
    upsample_image,
)
from gpuseg.backend.protocol.device import Array
from gpuseg.backend.protocol.layers import BACKGROUND_DECAY, HALF_CONFIDENCE_DISTANCE

_NEIGHBORHOOD = np.ones((3, 3), np.uint8)


def warp_foreground(
    *, color: Array, previous: Array, flow: Array, foreground: Array, flow_confidence: Array
) -> None:
    grid = get_pixel_grid(*foreground.shape[1:])
    for slot, mask in enumerate(foreground):
        warped = sample_image(previous[slot], grid + upsample_image(2 * flow[slot]))
        cv2.extractChannel(warped, 3, mask)
        mismatch = blur_image(compute_color_distance(color[slot], warped), 1) * (
            1 / HALF_CONFIDENCE_DISTANCE
        )
        np.divide(1, 1 + mismatch * mismatch, out=flow_confidence[slot])


def warp_shape(*, motions: Array, mean_shape: Array, warped_shape: Array) -> None:
    for slot, shape in enumerate(mean_shape):
        sample_image(
            shape, compute_motion_map(motions[slot, 0], *shape.shape), out=warped_shape[slot]
        )


def warp_background(
    *,
    color: Array,
    motions: Array,
    background_model: Array,
    warped_background: Array,
    change_bins: Array,
    background_weight: Array,
) -> None:
    for slot, weight in enumerate(background_weight):
        origins = compute_motion_map(motions[slot, 1], *weight.shape)
        sample_image(background_model[slot], origins, cv2.BORDER_CONSTANT, warped_background[slot])
        cv2.extractChannel(warped_background[slot], 3, weight)
        change = cv2.merge([weight] * 4)
        change *= color[slot]
        change = sum_color_channels(cv2.absdiff(change, warped_background[slot], change))
        change_bins[slot] = (1.5 * np.sqrt(blur_image(change / (weight + 0.01), 1))).clip(0, 15)


def update_foreground(
    *,
    color: Array,
    phi: Array,
    warped_shape: Array,
    is_following: Array,
    shape_rates: Array,
    previous: Array,
    mean_shape: Array,
) -> None:
    for slot in np.flatnonzero(is_following):
        warped, soft_mask = warped_shape[slot], clip_to_unit(phi[slot] + 0.5)
        mean_shape[slot] = warped + shape_rates[slot] * (soft_mask - warped)
        previous[slot] = color[slot]
        previous[slot, ..., 3] = soft_mask


def update_background(
    *,
    color: Array,
    phi: Array,
    warped_background: Array,
    is_following: Array,
    rate: float,
    background_model: Array,
) -> None:
    for slot in np.flatnonzero(is_following):
        visibility = 1 - cv2.dilate(clip_to_unit(phi[slot] + 0.5), _NEIGHBORHOOD)
        rates = rate * visibility
        updated = cv2.merge([rates] * 4, background_model[slot])
        updated *= color[slot]
        updated[..., 3] = rates
        decay = (1 - rates) * (BACKGROUND_DECAY + (1 - BACKGROUND_DECAY) * visibility)
        cv2.accumulateProduct(warped_background[slot], cv2.merge([decay] * 4), updated)
