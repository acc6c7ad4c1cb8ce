"""Validation of input images and masks, and their transfer to the active device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpuseg.backend import Array, Backend, get_array_backend
from gpuseg.checks import check_image, check_mask

type Shape = tuple[int, ...]


@contextmanager
def open_array(array: Any) -> Iterator[tuple[Backend, Array]]:
    """Activate the device that holds `array`, and yield its backend and the contiguous array."""
    backend = get_array_backend(array)
    with backend.device.activate():
        yield backend, backend.device.adopt(array)


@contextmanager
def open_image(image: Any) -> Iterator[tuple[Backend, Array]]:
    """As `open_array`, but raise InputError unless `image` is (H, W, 3) uint8."""
    with open_array(image) as (backend, image):
        check_image(image)
        yield backend, image


def adopt_mask(
    backend: Backend, mask: Any, shape: Shape, name: str = "mask", allow_empty: bool = False
) -> Array:
    """Validate `mask` for an image of `shape`, and return it as a new bool array."""
    mask = backend.device.adopt(mask)
    check_mask(mask, shape, name, allow_empty, xp=backend.xp)
    return to_bool(mask)


def to_bool(mask: Array) -> Array:
    # As bytes, since Pillow stores true as 255, and NumPy would widen a bool to compare it with 0.
    return (mask.view(np.uint8) if mask.dtype == np.bool_ else mask) != 0
