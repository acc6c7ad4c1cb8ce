"""Validation of arguments. Arrays must already be viewed as NumPy or CuPy."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.errors import InputError
from gpuseg.geometry import format_size

# Four times 8K video, and more than a 108-megapixel photograph.
MAX_PIXELS = 1 << 27
# OpenCV keeps coordinates in 16 bits when it resamples.
MAX_SIDE = 32_000


def check_size(height: int, width: int, name: str) -> None:
    """Raise InputError if an image exceeds the size limits. Files are checked before decoding."""
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE:
        raise create_size_error(f"{name}, at {width}x{height},")


def create_size_error(name: str) -> InputError:
    limits = f"{MAX_PIXELS // 10**6} megapixels and {MAX_SIDE} pixels a side"
    return InputError(f"{name} is too large: the limits are {limits}")


def check_image(image: Any, name: str = "image") -> None:
    """Raise InputError unless `image` is (H, W, 3) uint8."""
    shape = tuple(image.shape)
    if len(shape) != 3 or shape[2] != 3:
        hint = _get_layout_hint(shape)
        raise InputError(f"{name} must have shape (height, width, 3), not {shape}{hint}")
    if image.dtype != np.uint8:
        raise InputError(f"{name} must be uint8 (0 to 255), not {image.dtype}")
    if image.size == 0:
        raise InputError(f"{name} has no pixels: its shape is {shape}, expected at least 1x1")
    check_size(shape[0], shape[1], name)


def check_mask(
    mask: Any, shape: tuple[int, ...], name: str = "mask", allow_empty: bool = False, xp: Any = np
) -> None:
    """Raise InputError unless `mask` is bool or integer, with the height and width of `shape`.

    For a mask on a GPU, pass its backend's `xp`.
    """
    if mask.ndim != 2:
        raise InputError(f"{name} must have shape (height, width), not {tuple(mask.shape)}")
    if mask.dtype.kind not in "biu":
        raise InputError(f"{name} must be bool or integer, not {mask.dtype}")
    if (actual := tuple(mask.shape)) != tuple(shape[:2]):
        hint = ": width and height are swapped" if actual[::-1] == tuple(shape[:2]) else ""
        raise InputError(
            f"{name} is {format_size(actual)} but the image is {format_size(shape)}{hint}"
        )
    if not allow_empty and not xp.any(mask):
        raise InputError(f"{name} is empty: expected at least one non-zero pixel")


def find_ids(labels: Any) -> list[int]:
    """Return the distinct non-zero values of an integer NumPy array, in ascending order."""
    # Taking one value for each run of equal values leaves few to sort.
    flat = labels.ravel()
    starts = np.concatenate([flat[:1], flat[1:][flat[1:] != flat[:-1]]])
    return [int(value) for value in np.unique(starts) if value]


def check_integer(value: object, name: str, minimum: int, maximum: int | None = None) -> None:
    """Raise InputError unless `value` is an integer from `minimum` to `maximum`, inclusive."""
    limit = math.inf if maximum is None else maximum
    if isinstance(value, int | np.integer) and minimum <= int(value) <= limit:
        return
    allowed = f"of at least {minimum}" if maximum is None else f"from {minimum} to {maximum}"
    raise InputError(f"{name} must be an integer {allowed}, not {value!r}")


def check_choice(value: object, name: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"unknown {name} {value!r}: expected one of {', '.join(choices)}")


def _get_layout_hint(shape: tuple[int, ...]) -> str:
    if len(shape) == 3 and shape[0] == 3:
        return ": move the channels to the last axis"
    if len(shape) == 3 and shape[2] == 4:
        return ": drop the alpha channel"
    return ""
