"""The features of a category: the tracker's at four scales, and custom planes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuseg.backend import Array
from gpuseg.backend.protocol.features import FEATURE_NAMES
from gpuseg.errors import InputError
from gpuseg.stills.canvas import Canvas, DeviceImage

# The pixel size of each scale, in canvas pixels.
_SCALES = (1, 2, 4, 8)
BUILT_IN_NAMES = tuple(f"{name} x{scale}" for scale in _SCALES for name in FEATURE_NAMES)
# Far enough inside the range of float32 that sums and differences stay finite.
MAX_PLANE_VALUE = 1e30


def measure_features(canvas: Canvas) -> Array:
    """Return the built-in features: (len(BUILT_IN_NAMES), side, side) float32, from 0 to 255."""
    backend, color, stack = canvas.backend, canvas.color, []
    for scale in _SCALES:
        side = canvas.side // scale
        if scale > 1:
            larger, color = color, canvas.allocate(side, side, 4)
            backend.flow.halve_colors(color=larger, result=color)
        features = canvas.allocate(len(FEATURE_NAMES), side, side, dtype=np.uint8)
        backend.features.extract_features(color=color, features=features)
        stack.append(canvas.resample(features[0]))
    return backend.xp.concat(stack)


def read_planes(
    source: DeviceImage, canvas: Canvas, planes: Mapping[str, Any] | None
) -> dict[str, Array]:
    """Validate custom `planes` and resize them to the canvas. Channel k is named `name[k]`."""
    if planes is None:
        return {}
    if not isinstance(planes, Mapping):
        raise InputError(f"planes must map names to arrays, not be a {type(planes).__name__}")
    resampled = {}
    for name, plane in planes.items():
        if not (isinstance(name, str) and name and name.isprintable()):
            raise InputError(f"a plane's name must be printable text, not {name!r}")
        array = canvas.backend.device.view(plane)
        _check_plane(source, array, f"the plane {name!r}")
        channels = {name: array}
        if array.ndim == 3:
            channels = {f"{name}[{k}]": array[..., k] for k in range(array.shape[2])}
        for label, channel in channels.items():
            if label in resampled:
                raise InputError(f"two planes have the name {label!r}")
            resampled[label] = canvas.resample(channel[None])
    return resampled


def select_planes(planes: dict[str, Array], names: tuple[str, ...]) -> list[Array]:
    """Return `planes` in the order of `names`. Raise InputError if one is missing or unexpected."""
    for name in names:
        if name not in planes:
            raise InputError(f"the model needs the plane {name!r}, which was not given")
    if extra := planes.keys() - set(names):
        raise InputError(f"the model has no plane {min(extra)!r}")
    return [planes[name] for name in names]


def _check_plane(source: DeviceImage, array: Array, name: str) -> None:
    shape, (height, width), xp = tuple(array.shape), source.shape, source.backend.xp
    if len(shape) not in (2, 3) or 0 in shape:
        raise InputError(f"{name} must have shape (height, width[, channels]), not {shape}")
    if height != width and shape[:2] == (width, height):
        raise InputError(f"{name} is {height}x{width}: width and height are swapped")
    if shape[1:] == (height, width) and shape[:2] != (height, width):
        raise InputError(f"{name} has shape {shape}: move the channels to the last axis")
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    if not -MAX_PLANE_VALUE <= float(xp.min(array)) <= float(xp.max(array)) <= MAX_PLANE_VALUE:
        raise InputError(f"{name} must be finite and within {MAX_PLANE_VALUE:g} of 0")
