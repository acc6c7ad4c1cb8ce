"""Still images' operations in NumPy. The contracts are in `protocol/stills.py`."""

import cv2
import numpy as np

from gpuseg.backend.numpy.planes import compute_color_distance
from gpuseg.backend.protocol.device import Array
from gpuseg.backend.protocol.features import FEATURE_LEVELS
from gpuseg.backend.protocol.stills import count_samples


def resample_planes(*, planes: Array, resampled: Array) -> None:
    height, width = resampled.shape[1:]
    sample_width = width * count_samples(planes.shape[2], width)
    sample_height = height * count_samples(planes.shape[1], height)
    for plane, result in zip(planes, resampled, strict=True):
        samples = cv2.resize(plane, (sample_width, sample_height), interpolation=cv2.INTER_LINEAR)
        cv2.resize(samples, (width, height), result, interpolation=cv2.INTER_AREA)


def mix_planes(*, planes: Array, matrix: Array, mixed: Array) -> None:
    np.matmul(matrix, planes.reshape(len(planes), -1), out=mixed.reshape(len(mixed), -1))


def quantize_planes(*, planes: Array, ranges: Array, levels: Array) -> None:
    for plane, (low, high), result in zip(planes, ranges, levels, strict=True):
        scaled = plane.clip(low, high) - low
        scaled *= (FEATURE_LEVELS - 1) / (high - low)
        result[:] = np.rint(scaled, out=scaled)


def sweep_distances(
    *, color: Array, floor: float, step_cost: float, rounds: int, distance: Array
) -> None:
    for image, result in zip(color, distance, strict=True):
        padded = cv2.copyMakeBorder(image, 1, 0, 1, 0, cv2.BORDER_REPLICATE)
        costs = [
            (np.maximum(compute_color_distance(image, before) - floor, 0) + step_cost).cumsum(axis)
            for axis, before in ((1, padded[1:, :-1]), (0, padded[:-1, 1:]))
        ]
        for _ in range(rounds):
            _sweep_rows(result, costs[0])
            _sweep_rows(result.T, costs[1].T)


def _sweep_rows(distance: Array, cost: Array) -> None:
    """A path along a row costs the difference of two running sums, so a sweep is a running min."""
    distance -= cost
    np.minimum.accumulate(distance, axis=1, out=distance)
    distance += 2 * cost
    np.minimum.accumulate(distance[:, ::-1], axis=1, out=distance[:, ::-1])
    distance -= cost
