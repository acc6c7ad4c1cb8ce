"""Resampling and smoothing of small float32 planes, shared by the tracker's operations."""

from functools import cache
from math import comb

import cv2
import numpy as np

from gpuseg.backend.protocol.device import Array

# OpenCV's `transform` is several times faster with a square matrix, even with unused rows.
_COLOR_CHANNELS = np.array([[1, 1, 1, 0]] * 4, np.float32)
# Up to this width, a matrix product is faster than a filter's per-row overhead.
_MAX_MATRIX_WIDTH = 48


@cache
def get_pixel_grid(height: int, width: int) -> Array:
    """Return each pixel's own (x, y), as read-only (H, W, 2) float32."""
    grid = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
    grid.flags.writeable = False
    return grid


def compute_motion_map(motion: Array, height: int, width: int, scale: int = 1) -> Array:
    """Return where `motion` maps each pixel of the level at `scale`, as (H, W, 2) float32."""
    center = (scale - 1) / 2
    (xx, xy, x), (yx, yy, y) = motion.tolist()
    shift_x, shift_y = (x + (xx + xy - 1) * center) / scale, (y + (yx + yy - 1) * center) / scale
    return cv2.transform(
        get_pixel_grid(height, width), np.array([[xx, xy, shift_x], [yx, yy, shift_y]])
    )


def sample_image(
    image: Array, positions: Array, border: int = cv2.BORDER_REPLICATE, out: Array | None = None
) -> Array:
    """Interpolate `image` bilinearly at (H, W, 2) `positions`."""
    return cv2.remap(image, positions, None, cv2.INTER_LINEAR, out, border)


def upsample_image(image: Array) -> Array:
    """Enlarge `image` bilinearly to twice its height and width."""
    return cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_LINEAR)


def compute_color_distance(first: Array, second: Array) -> Array:
    return sum_color_channels(cv2.absdiff(first, second))


def sum_color_channels(magnitudes: Array) -> Array:
    """Return the sum of the first three of four channels."""
    return cv2.extractChannel(cv2.transform(magnitudes, _COLOR_CHANNELS), 0)


def extract_channels(image: Array, count: int) -> list[Array]:
    """Return the first `count` channels as planes, in half the time of `cv2.split`."""
    return [cv2.extractChannel(image, channel) for channel in range(count)]


def compute_lengths(vectors: Array) -> Array:
    x, y = extract_channels(vectors, 2)
    return np.sqrt(x * x + y * y)


def compute_differences(plane: Array) -> tuple[Array, Array]:
    """Return the right neighbor minus the left, and the lower minus the upper."""
    padded = cv2.copyMakeBorder(plane, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    return padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]


def blur_image(image: Array, radius: int) -> Array:
    """Return the mean of `image` over a binomial window of `radius`."""
    taps = _get_binomial_taps(radius)
    return cv2.sepFilter2D(image, -1, taps, taps, borderType=cv2.BORDER_REPLICATE)


def blur_stack(planes: Array, radius: int) -> Array:
    """Blur each of (N, H, W) `planes`. One call on a tall image is faster than N small ones."""
    count, height, width = planes.shape
    if width <= _MAX_MATRIX_WIDTH:
        return _get_blur_matrix(height, radius) @ planes @ _get_blur_matrix(width, radius).T
    padded = planes.take(np.arange(-radius, height + radius), axis=1, mode="clip")
    return blur_image(padded.reshape(-1, width), radius).reshape(count, -1, width)[
        :, radius:-radius
    ]


def clip_to_unit(plane: Array) -> Array:
    """Clip to [0, 1] in place."""
    return plane.clip(0, 1, out=plane)


@cache
def _get_blur_matrix(size: int, radius: int) -> Array:
    """Return the matrix that blurs a column of `size` pixels."""
    identity, taps = np.eye(size, dtype=np.float32), _get_binomial_taps(radius)
    return cv2.sepFilter2D(
        identity, -1, _get_binomial_taps(0), taps, borderType=cv2.BORDER_REPLICATE
    )


@cache
def _get_binomial_taps(radius: int) -> Array:
    return np.array([comb(2 * radius, k) / 4**radius for k in range(2 * radius + 1)], np.float32)
