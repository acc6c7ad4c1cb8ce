"""The saliency model's steps in NumPy and OpenCV. The contracts are in `protocol/saliency.py`."""

from functools import cache

import cv2
import numpy as np

from gpuseg.backend.protocol import saliency as constants
from gpuseg.backend.protocol.device import Array
from gpuseg.backend.protocol.saliency import Pyramid

_GABOR_PERIOD = 7
_GABOR_SIGMA = 2.33


def halve_image(*, image: Array, result: Array) -> None:
    for source, target in zip(image, result, strict=True):
        # OpenCV vectorizes this far better for one channel than for three.
        cv2.merge([cv2.pyrDown(channel) for channel in cv2.split(source)], target)


def halve_plane(*, plane: Array, result: Array) -> None:
    for source, target in zip(plane, result, strict=True):
        cv2.pyrDown(source, target)


def shrink_centered(*, image: Array, result: Array) -> None:
    _, rows, columns, _ = result.shape
    pad_y, pad_x = 4 * rows - image.shape[1], 4 * columns - image.shape[2]
    padding = pad_y // 2, pad_y - pad_y // 2, pad_x // 2, pad_x - pad_x // 2
    for source, target in zip(image, result, strict=True):
        padded = cv2.copyMakeBorder(source, *padding, cv2.BORDER_REFLECT)
        # OpenCV vectorizes a factor of 2, but not a factor of 4.
        half = cv2.resize(padded, (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA)
        cv2.resize(half, (columns, rows), target, interpolation=cv2.INTER_AREA)


def find_brightest(*, image: Array, brightest: Array) -> None:
    np.maximum(brightest, image.max(axis=(1, 2, 3)), out=brightest)


def split_features(*, image: Array, brightest: Array, pyramid: Pyramid) -> None:
    for pixels, limit, planes in zip(
        image, brightest, pyramid.level(constants.FINEST_LEVEL), strict=True
    ):
        red, green, blue = (channel.astype(np.int16) for channel in cv2.split(pixels))
        brightness = np.maximum(np.maximum(red, green), blue)
        is_lit = brightness > int(limit) // constants.DARK_RATIO
        gain = np.divide(is_lit, brightness + ~is_lit, dtype=np.float32)
        np.divide(red + green + blue, np.float32(3 * 255), out=planes[0])
        np.multiply(red - green, gain, out=planes[1])
        np.multiply(blue - np.minimum(red, green), gain, out=planes[2])


def build_pyramid(*, pyramid: Pyramid) -> None:
    for level in range(constants.FINEST_LEVEL, constants.COARSEST_LEVEL):
        fine, coarse = pyramid.level(level), pyramid.level(level + 1)
        for plane in np.ndindex(len(fine), constants.COLOR_FEATURES):
            cv2.pyrDown(fine[plane], coarse[plane])


def filter_orientations(*, pyramid: Pyramid) -> None:
    for level in range(constants.FINEST_LEVEL, constants.COARSEST_LEVEL + 1):
        for planes in pyramid.level(level):
            _compute_gabor_energies(planes[0], planes[constants.COLOR_FEATURES :])


def compute_contrast_maps(*, pyramid: Pyramid, noise_floor: float, maps: Array) -> None:
    by_pair = maps.reshape(
        len(maps), constants.FEATURES, len(constants.LEVEL_PAIRS), *maps.shape[2:]
    )
    for pair, (center_level, surround_level) in enumerate(constants.LEVEL_PAIRS):
        centers = pyramid.level(center_level)
        factor = 1 << (surround_level - center_level)
        surrounds = _interpolate_x(pyramid.level(surround_level), factor)
        # One plane at a time, so that it stays in the cache through all the steps.
        surround = np.empty(centers.shape[2:], np.float32)
        for plane in np.ndindex(centers.shape[:2]):
            _interpolate_y(surrounds[plane], factor, surround)
            contrast: Array = cv2.absdiff(centers[plane], surround, surround)
            contrast -= noise_floor
            cv2.threshold(contrast, 0, 0, cv2.THRESH_TOZERO, contrast)
            for _ in range(center_level, constants.MAP_LEVEL):
                contrast = cv2.pyrDown(contrast)
            by_pair[plane][pair] = contrast


def merge_maps(
    *, maps: Array, group_sizes: tuple[int, ...], squared: bool, weighted: bool, merged: Array
) -> None:
    start = 0
    for group, size in enumerate(group_sizes):
        np.add.reduce(maps[:, start : start + size], axis=1, out=merged[:, group])
        start += size
    highest = merged.max(axis=(2, 3), keepdims=True)
    merged /= np.where(highest > 0, highest, 1)
    if squared:
        merged *= merged
    if weighted:
        merged *= _compute_uniqueness(merged.reshape(-1, *merged.shape[2:])).reshape(highest.shape)


def enlarge_map(*, small: Array, factor: int, large: Array, top: int = 0, left: int = 0) -> None:
    for wide, target in zip(_interpolate_x(small, factor), large, strict=True):
        _interpolate_y(wide, factor, target[top:, left:])
        target[top:, :left] = target[top:, left, None].copy()
        target[:top] = target[top]


@cache
def _get_gabor_taps() -> tuple[Array, Array, Array, Array, Array]:
    """Return the envelope, the even and odd taps along an axis, and both for a diagonal wave."""
    offsets = np.arange(-constants.GABOR_RADIUS, constants.GABOR_RADIUS + 1)
    envelope = np.exp(-0.5 * (offsets / _GABOR_SIGMA) ** 2)
    envelope /= envelope.sum()
    phase = 2 * np.pi * offsets / _GABOR_PERIOD
    wave, diagonal = envelope * np.exp(1j * phase), envelope * np.exp(1j * phase / np.sqrt(2))
    return envelope, wave.real - wave.real.sum() * envelope, wave.imag, diagonal.real, diagonal.imag


def _compute_gabor_energies(intensity: Array, energies: Array) -> None:
    def filter_intensity(along_x: Array, along_y: Array) -> Array:
        return cv2.sepFilter2D(intensity, cv2.CV_32F, along_x, along_y)

    envelope, even, odd, cos, sin = _get_gabor_taps()
    cv2.magnitude(filter_intensity(even, envelope), filter_intensity(odd, envelope), energies[0])
    cv2.magnitude(filter_intensity(envelope, even), filter_intensity(envelope, odd), energies[2])
    # By the angle-sum identities, both diagonals come from the same separable filters.
    cos_cos = filter_intensity(cos, cos)
    cos_cos -= filter_intensity(envelope * cos.sum() ** 2, envelope)
    sin_sin, sin_cos, cos_sin = (
        filter_intensity(sin, sin),
        filter_intensity(sin, cos),
        filter_intensity(cos, sin),
    )
    cv2.magnitude(cos_cos - sin_sin, sin_cos + cos_sin, energies[1])
    cos_cos += sin_sin
    sin_cos -= cos_sin
    cv2.magnitude(cos_cos, sin_cos, energies[3])


def _compute_uniqueness(maps: Array) -> Array:
    """Return the weight (1 - m)^2 of each of (N, rows, columns) `maps` scaled to [0, 1]."""
    count, rows, columns = maps.shape
    # With a border of zeros, the stack is one flat array in which neighbors are fixed steps away.
    bordered = np.zeros((count, rows + 2, columns + 1), np.int16)
    bordered[:, 1:-1, 1:] = np.rint(maps * constants.PEAK_STEPS)
    heights = np.append(bordered, np.int16(0))
    first, end = columns + 2, bordered.size - columns - 1
    inner = heights[first:end]
    is_peak = inner > constants.MIN_PEAK_HEIGHT
    for step in (1, columns, columns + 1, columns + 2):
        is_peak &= inner > heights[first - step : end - step]
        is_peak &= inner >= heights[first + step : end + step]
    peaks = np.flatnonzero(is_peak) + first
    map_indices = peaks // bordered[0].size
    others = np.bincount(map_indices, heights[peaks], count) / constants.PEAK_STEPS - 1
    mean = np.maximum(others, 0) / np.maximum(np.bincount(map_indices, minlength=count), 1)
    return np.square(1 - mean).astype(np.float32)


# `cv2.resize` aligns the edges of pixels, which would shift a coarse level by half its step. Small
# matrix products put the samples where the pyramid took them, and are faster too.
@cache
def _get_blend_weights(factor: int) -> Array:
    """Return the (factor, 2) weights of a sample and the next, at each step between them."""
    fraction = np.arange(factor, dtype=np.float32) / factor
    return np.column_stack([1 - fraction, fraction])


def _interpolate_x(planes: Array, factor: int) -> Array:
    """Interpolate (..., rows, columns) `planes` along x, and pair each row with the next."""
    padded = np.concatenate([planes, planes[..., -1:, :]], axis=-2)
    shifted = np.concatenate([padded[..., 1:], padded[..., -1:]], axis=-1)
    wide = np.stack([padded, shifted], axis=-1) @ _get_blend_weights(factor).T
    wide = wide.reshape(*padded.shape[:-1], -1)
    return np.lib.stride_tricks.sliding_window_view(wide, 2, axis=-2).swapaxes(-1, -2)


def _interpolate_y(row_pairs: Array, factor: int, large: Array) -> None:
    height, width = large.shape
    whole, rest = divmod(height, factor)
    weights = _get_blend_weights(factor)
    bands = large[: height - rest].reshape(whole, factor, width)
    np.matmul(weights, row_pairs[:whole, :, :width], out=bands)
    if rest:
        np.matmul(weights[:rest], row_pairs[whole, :, :width], out=large[-rest:])
