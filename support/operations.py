"""Running one operation of a backend on NumPy arguments, and SciPy oracles in float64."""

from dataclasses import dataclass, is_dataclass, replace
from operator import attrgetter

import numpy as np
from scipy import ndimage, special

from gpuseg.backend import Backend, select_backend

# Batch, height and width. OpenCV can misread an image of four values as a scalar, and the last
# shape spans several blocks and ends in a partial block.
SHAPES = [(1, 1, 1), (2, 4, 1), (1, 1, 4), (3, 19, 37)]
EVEN_SHAPES = [(1, 2, 2), (2, 8, 2), (3, 18, 38)]

IDENTITY_MOTION = np.eye(2, 3, dtype=np.float32)


@dataclass(frozen=True)
class Updated:
    """Marks an array argument that the operation modifies, and holds its initial values."""

    initial: np.ndarray


def make_output(*shape: int, dtype=np.float32) -> Updated:
    """Return a poisoned output, so that reading an element or not writing it fails the test."""
    return Updated(np.full(shape, np.nan if dtype == np.float32 else 0xAD, dtype))


def run_operation(
    backend: Backend, operation: str, /, *, atol=0.0, outlier_fraction=0.0, **arguments
):
    """Call `operation` ("topic.name") of `backend` on device copies of `arguments`.

    Return host copies of the `Updated` arguments in the order of the keywords: one array, or a
    list if there are several. A group such as `TrackStatus` contributes its `Updated` fields in
    field order. Assert that every other array is unchanged and, on CUDA, that the results match
    the NumPy backend's within `atol` and `outlier_fraction` (see `assert_close`).
    """
    results = _call_operation(backend, operation, arguments)
    if backend.device.name != "cpu":
        cpu_results = _call_operation(select_backend("cpu"), operation, arguments)
        for actual, expected in zip(results, cpu_results, strict=True):
            assert_close(actual, expected, atol, outlier_fraction)
    return results if len(results) > 1 else results[0]


def _call_operation(backend: Backend, operation: str, arguments: dict) -> list[np.ndarray]:
    inputs, outputs = [], []

    def copy_to_device(value):
        if isinstance(value, Updated):
            outputs.append(backend.device.adopt(value.initial.copy()))
            return outputs[-1]
        if isinstance(value, np.ndarray):
            inputs.append((backend.device.adopt(value.copy()), value))
            return inputs[-1][0]
        if is_dataclass(value):
            return replace(value, **copy_all_to_device(vars(value)))
        return value

    def copy_all_to_device(values: dict) -> dict:
        return {name: copy_to_device(value) for name, value in values.items()}

    attrgetter(operation)(backend)(**copy_all_to_device(arguments))
    for array, original in inputs:
        np.testing.assert_array_equal(backend.device.to_host(array), original)
    return [backend.device.to_host(array) for array in outputs]


def assert_close(actual, expected, atol=0.0, outlier_fraction=0.0) -> None:
    """Assert that all errors are finite, and at most `outlier_fraction` of them exceed `atol`."""
    errors = np.abs(np.float64(actual) - np.broadcast_to(expected, np.shape(actual)))
    assert np.isfinite(errors).all()
    assert np.mean(errors > atol) <= outlier_fraction, f"max error {errors.max()}, {atol=}"


def draw_uniform(low, high, *shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32)


def draw_integers(count: int, *shape: int, dtype=np.uint8) -> np.ndarray:
    return np.random.default_rng(count).integers(0, count, shape).astype(dtype)


def make_grid(height: int, width: int) -> np.ndarray:
    """Return the (x, y) coordinates of each pixel, as (H, W, 2)."""
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float64)


def sample_bilinear(image, points, mode="nearest") -> np.ndarray:
    """Interpolate an (H, W) or (H, W, C) `image` at the (h, w, 2) `points`, given as (x, y)."""
    if image.ndim == 3:
        return np.dstack(
            [sample_bilinear(plane, points, mode) for plane in np.moveaxis(image, 2, 0)]
        )
    coordinates = points[..., 1], points[..., 0]
    return ndimage.map_coordinates(np.float64(image), coordinates, order=1, mode=mode)


def resize_bilinear(image, height: int, width: int) -> np.ndarray:
    """Resize `image` to `height` x `width`, with the outer edges aligned."""
    steps = image.shape[1] / width, image.shape[0] / height
    return sample_bilinear(image, (make_grid(height, width) + 0.5) * steps - 0.5)


def compute_window_mean(plane, side: int) -> np.ndarray:
    taps = special.binom(side - 1, np.arange(side)) / 2 ** (side - 1)
    return ndimage.correlate(np.float64(plane), np.outer(taps, taps), mode="nearest")


def compute_color_distance(first, second) -> np.ndarray:
    return np.abs(first - second)[..., :3].sum(axis=-1)


def apply_motion(motion, points) -> np.ndarray:
    return points @ motion[:, :2].T + motion[:, 2]


def motion_to_flow(motion, height: int, width: int, scale: int) -> np.ndarray:
    """Convert a canvas `motion` to flow on a pyramid level whose pixels are `scale` wide."""
    centers = (make_grid(height, width) + 0.5) * scale - 0.5
    return ((apply_motion(motion, centers) - centers) / scale).astype(np.float32)


def draw_motions(batch: int) -> np.ndarray:
    """Return (B, 2, 2, 3) distinct affine motions that rotate, shear, scale and translate."""
    return IDENTITY_MOTION + draw_uniform(-1, 1, batch, 2, 2, 3, seed=9) * np.float32(
        [0.08, 0.08, 3]
    )


def make_translation(x: float, y: float) -> np.ndarray:
    return np.float32([[1, 0, x], [0, 1, y]])


def render_texture(points, seed: int = 0) -> np.ndarray:
    """Return (H, W, 4) opponent colors of an analytic pattern, which any motion warps exactly."""
    rng = np.random.default_rng(seed)
    wavelengths, angles, phases = np.geomspace(9, 70, 24), *rng.uniform(0, 2 * np.pi, (2, 3, 24))
    x, y = points[..., 0, None, None], points[..., 1, None, None]
    waves = np.sin((x * np.cos(angles) + y * np.sin(angles)) * 2 * np.pi / wavelengths + phases)
    colors = waves.sum(axis=-1) * (12, 5, 5) + (128, 0, 0)
    return np.insert(colors, 3, 0, axis=-1).astype(np.float32)
