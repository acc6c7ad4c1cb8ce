"""Color and texture features in NumPy. The contracts are in `protocol/features.py`."""

import cv2
import numpy as np

from gpuseg.backend.numpy.planes import blur_image, compute_differences, extract_channels
from gpuseg.backend.protocol.device import Array
from gpuseg.backend.protocol.features import EDGE_ENERGY, FEATURE_LEVELS, NOISE_ENERGY, PATCH_RADIUS

# Both work on four channels, where OpenCV is fastest.
_OPPONENT = np.array([[0.25, 0.5, 0.25, 0], [1, 0, -1, 0], [-0.5, 1, -0.5, 0], [0, 0, 0, 0]])
_STRETCH = np.array([[1, 0, 0, 0, 0], [0, 1.25, 0, 0, 128], [0, 0, 1.75, 0, 128], [0, 0, 0, 0, 0]])


def convert_colors(*, image: Array, color: Array, bins: Array, edges: Array) -> None:
    for slot, opponent in enumerate(color):
        rgba = cv2.cvtColor(image[slot], cv2.COLOR_RGB2RGBA)
        cv2.transform(rgba.astype(np.float32), _OPPONENT, opponent)
        brightness, co, cg = extract_channels(opponent, 3)
        bins[slot] = np.floor(brightness * (1 / 16)) * 256 + _bin_chroma(co) * 16 + _bin_chroma(cg)
        right, below = (
            _compute_steps((brightness, co, cg), offset) for offset in (1, brightness.shape[1])
        )
        right[:, -1] = 0
        np.divide(EDGE_ENERGY, EDGE_ENERGY + right * right + below * below, out=edges[slot])


def _compute_steps(planes: tuple[Array, ...], offset: int) -> Array:
    """Return the color distance to the pixel `offset` later in memory, or 0 if there is none."""
    total = np.zeros_like(planes[0])
    for plane in planes:
        total.ravel()[:-offset] += np.abs(plane.ravel()[offset:] - plane.ravel()[:-offset])
    return total


def _bin_chroma(chroma: Array) -> Array:
    return np.floor(9 * chroma / (np.abs(chroma) + 32)) + 8


def stretch_colors(*, color: Array, stretched: Array) -> None:
    for opponent, result in zip(color, stretched, strict=True):
        levels = cv2.transform(opponent, _STRETCH)
        cv2.cvtColor(levels.clip(0, 255, out=levels).astype(np.uint8), cv2.COLOR_RGBA2RGB, result)


def extract_features(*, color: Array, features: Array) -> None:
    for opponent, planes in zip(color, features, strict=True):
        brightness, co, cg = extract_channels(opponent, 3)
        x, y = compute_differences(brightness)
        brightness, co, cg, xx, yy, xy = (
            blur_image(plane, PATCH_RADIUS) for plane in (brightness, co, cg, x * x, y * y, x * y)
        )
        energy = xx + yy
        gain = 127 / (energy + NOISE_ENERGY)
        contrast = 24 * np.sqrt(np.sqrt(energy))
        values = (brightness, co, cg, contrast, gain * (xx - yy), 2 * gain * xy)
        for plane, value, zero in zip(planes, values, (0, 128, 128, 0, 128, 128), strict=True):
            cv2.convertScaleAbs(value.clip(-zero, FEATURE_LEVELS, out=value), plane, beta=zero)


def count_features(*, features: Array, foreground: Array, counts: Array) -> None:
    for planes, is_background, slot_counts in zip(
        features, ~(foreground > 0.5), counts, strict=True
    ):
        offset = is_background.ravel() * FEATURE_LEVELS
        for plane, class_counts in zip(planes, slot_counts, strict=True):
            class_counts += np.bincount(
                offset + plane.ravel(), minlength=class_counts.size
            ).reshape(class_counts.shape)


def add_feature_evidence(*, features: Array, tables: Array, evidence: Array) -> None:
    for planes, slot_tables, total in zip(features, tables, evidence, strict=True):
        for plane, table in zip(planes, slot_tables, strict=True):
            total += cv2.LUT(plane, table)
