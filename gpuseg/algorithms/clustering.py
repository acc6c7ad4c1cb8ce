"""K-means over the colors of an image."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseg.algorithms.arrays import open_image
from gpuseg.backend import Array, Backend, select_backend
from gpuseg.backend.protocol.clustering import MAX_CLUSTERS, PixelSet
from gpuseg.checks import check_integer
from gpuseg.errors import InputError

MAX_ITERATIONS = 20

# Iterations between convergence checks. A check synchronizes the host with the GPU, while an
# iteration after convergence changes nothing and is cheap.
_CHECK_INTERVAL = MAX_ITERATIONS
# Far outside the color cube, but small enough that no squared distance overflows float32.
_MAX_SEED = 1e6


@dataclass(frozen=True, eq=False)
class Clusters:
    """(H, W) uint8 `labels` that index each pixel's nearest row of (K, 3) float32 `centers`."""

    labels: Array
    centers: Array


def kmeans(image: Any, seeds: Any, max_iter: int = MAX_ITERATIONS, tol: float = 0.0) -> Clusters:
    """Cluster the pixels of an (H, W, 3) uint8 RGB `image` by Lloyd's algorithm.

    seeds: (K, 3) initial centers, with K up to 256. A cluster with no pixels keeps its center.
    max_iter: the maximum number of iterations.
    tol: stop after an iteration in which no center moves more than this many RGB levels.

    >>> image = np.array([[[0, 0, 0], [10, 0, 0], [200, 0, 0], [250, 0, 0]]], np.uint8)
    >>> clusters = kmeans(image, [[0, 0, 0], [10, 0, 0]])
    >>> clusters.labels.tolist(), clusters.centers[:, 0].tolist()
    ([[0, 0, 1, 1]], [5.0, 225.0])
    """
    check_integer(max_iter, "max_iter", 0)
    if not (isinstance(tol, Real) and float(tol) >= 0):
        raise InputError(f"tol must be a number of RGB levels, 0 or more, not {tol!r}")
    with open_image(image) as (backend, image):
        seeds = _read_seeds(seeds)
        pixels = backend.clustering.gather_pixels(image=image[None])
        return run_lloyd(backend, pixels, image.shape[:2], seeds, max_iter, float(tol))


def run_lloyd(
    backend: Backend,
    pixels: PixelSet,
    shape: tuple[int, int],
    seeds: NDArray[np.float32],
    max_iter: int = MAX_ITERATIONS,
    tol: float = 0.0,
) -> Clusters:
    """Run `kmeans` on the active device, for the gathered `pixels` of an image of `shape`."""
    xp, device = backend.xp, backend.device
    centers = device.adopt(seeds[None].copy())
    sums = xp.zeros((1, len(seeds), 4), dtype=xp.int64)
    is_moving = xp.ones(1, dtype=xp.int32)
    for iteration in range(max_iter):
        if iteration and iteration % _CHECK_INTERVAL == 0 and not device.to_host(is_moving)[0]:
            break
        pixels.iterate(centers, sums, is_moving, tol)
    labels = xp.empty((1, *shape), dtype=xp.uint8)
    pixels.label(centers, labels)
    return Clusters(labels[0], centers[0])


def _read_seeds(seeds: Any) -> NDArray[np.float32]:
    """Return a validated host copy of `seeds`, an array on any device or nested lists."""
    if hasattr(seeds, "__dlpack_device__"):
        seeds = select_backend("cpu").device.view(seeds)
    try:
        colors = np.array(seeds, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"seeds must be an array of numbers, not {seeds!s:.40}") from None
    if colors.ndim != 2 or colors.shape[1] != 3:
        raise InputError(f"seeds must have shape (count, 3), not {colors.shape}")
    if not 1 <= len(colors) <= MAX_CLUSTERS:
        raise InputError(f"seeds must hold from 1 to {MAX_CLUSTERS} seeds, not {len(colors)}")
    if not (np.abs(colors) <= _MAX_SEED).all():
        raise InputError(f"seeds must be finite RGB colors (0 to 255), not {np.abs(colors).max()}")
    return colors.astype(np.float32)
