"""Forces that drive a level set on a whole image: a constant one, and Chan and Vese's."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpuseg.backend import Array, Backend
from gpuseg.backend.protocol.saliency import get_level_shape

_COARSE_LEVEL = 2
COARSE_FACTOR = 1 << _COARSE_LEVEL

# Chan and Vese's mu on an image with no noise: a line two pixels wide is kept, a lone pixel is not.
_MIN_MU = 0.5
# Upper bound of mu. Above it, a low-contrast initial mask is smoothed away before the force acts.
_MAX_MU = 2.0
# The force is not recomputed while the means move less than this fraction of the contrast.
_MEAN_TOLERANCE = 0.005
# Enough to refine a coarse contour to the pixel. Further steps mostly fit noise and texture.
_REFINING_STEPS = 16
# Noise is estimated from whole rows, with about this many pixels in all.
_NOISE_PIXELS = 1 << 16


@dataclass
class Force:
    """A constant (1, H, W) force `plane`, and the cost `mu` of a pixel of contour length."""

    backend: Backend
    plane: Array
    mu: float
    # A pixel that needs more rounds than this to change sign counts as converged. The default is
    # high because the force may be weak everywhere.
    horizon: float = 50

    def create_coarse(self) -> "Force":
        """Return the same problem, downsampled by SHRINKAGE."""
        return Force(self.backend, downsample(self.backend, self.plane), self.mu / COARSE_FACTOR)

    def get_coarse_step_count(self, max_iter: int) -> int:
        # With no force, this many coarse steps smooth a contour as much as `max_iter` fine ones.
        return max_iter // COARSE_FACTOR**2

    def get_fine_step_count(self, max_iter: int) -> int:
        return max_iter

    def accept_estimate(self, estimate: Array) -> bool:
        """Return whether to start from this coarse estimate of phi instead of the initial mask."""
        return True

    def update(self, phi: Array) -> bool:
        """Recompute `plane` and `mu` for `phi`, and return whether they changed."""
        return False


class RegionForce(Force):
    """Drives each pixel of a (1, H, W, C) image to the region whose mean color is nearer."""

    def __init__(self, backend: Backend, image: Array, sums: NDArray[np.int64], smoothness: float):
        super().__init__(backend, backend.xp.empty(image.shape[:3], dtype=np.float32), 0.0, 0.0)
        self._image, self._smoothness, self._sums = image, smoothness, sums
        self._noise, self._is_computed = _estimate_noise(backend, image), False

    @classmethod
    def from_level_set(cls, backend: Backend, image: Array, phi: Array, smoothness: float) -> Force:
        """Take the means from `phi`. If it has no background, use the image's border for that."""
        sums = _sum_regions(backend, image, phi)
        if not sums[1, 3]:
            phi = backend.xp.zeros_like(phi)
            phi[:, 1:-1, 1:-1] = 1
            sums = _sum_regions(backend, image, phi)
        return cls(backend, image, sums, smoothness)

    def create_coarse(self) -> Force:
        # Reuse the full-resolution means, since a small foreground may vanish in downsampling.
        image = downsample(self.backend, self._image)
        return RegionForce(self.backend, image, self._sums, self._smoothness / 2)

    def get_coarse_step_count(self, max_iter: int) -> int:
        return max_iter

    def get_fine_step_count(self, max_iter: int) -> int:
        return min(max_iter, _REFINING_STEPS)

    def accept_estimate(self, estimate: Array) -> bool:
        """Reject an estimate that explains less variance, as when thin structures were lost."""
        sums = _sum_regions(self.backend, self._image, estimate)
        is_better = _compute_explained_variance(sums) > _compute_explained_variance(self._sums)
        if is_better:
            self._sums = sums
        return is_better

    def update(self, phi: Array) -> bool:
        backend = self.backend
        if self._is_computed:
            sums = _sum_regions(backend, self._image, phi)
            shift = max(map(math.dist, _compute_means(sums), _compute_means(self._sums)))
            if not sums[:, 3].all() or shift <= _MEAN_TOLERANCE * _compute_contrast(sums):
                return False
            self._sums = sums
        self._is_computed = True
        sums = backend.device.adopt(self._sums[None])
        backend.levelset.compute_region_force(image=self._image, sums=sums, force=self.plane)
        # The force spans 2 over the contrast. Noise in it beyond mu would leave specks.
        noise = 2 * self._noise / (_compute_contrast(self._sums) or math.inf)
        self.mu = self._smoothness * min(max(noise, _MIN_MU), _MAX_MU)
        # A pixel with the other region's mean color changes sign in about mu rounds.
        self.horizon = max(2 * self.mu, 1)
        return True


def downsample(backend: Backend, array: Array) -> Array:
    """Downsample a (1, H, W) float32 plane or a (1, H, W, C) uint8 image by SHRINKAGE."""
    for _ in range(_COARSE_LEVEL):
        batch, height, width, *channels = array.shape
        shape = batch, *get_level_shape(height, width, 1), *channels
        larger, array = array, backend.xp.empty(shape, dtype=array.dtype)
        if array.ndim == 3:
            backend.saliency.halve_plane(plane=larger, result=array)
        else:
            backend.saliency.halve_image(image=larger, result=array)
    return array


def _sum_regions(backend: Backend, image: Array, phi: Array) -> NDArray[np.int64]:
    sums = backend.xp.zeros((1, 2, 4), dtype=backend.xp.int64)
    backend.levelset.sum_regions(image=image, phi=phi, sums=sums)
    return backend.device.to_host(sums)[0]


def _compute_means(sums: NDArray[np.int64]) -> NDArray[np.float64]:
    return sums[:, :3] / np.maximum(sums[:, 3:], 1)


def _compute_contrast(sums: NDArray[np.int64]) -> float:
    return math.dist(*_compute_means(sums))


def _compute_explained_variance(sums: NDArray[np.int64]) -> float:
    return _compute_contrast(sums) ** 2 * math.prod(sums[:, 3] / sums[:, 3].sum())


def _estimate_noise(backend: Backend, image: Array) -> float:
    """Estimate the standard deviation of Gaussian noise from differences of adjacent pixels."""
    xp = backend.xp
    _, height, width, channels = image.shape
    rows = xp.astype(image[0, :: -(-height * width // _NOISE_PIXELS)], xp.int16)
    pixels = xp.reshape(rows, (-1, channels))
    return int(xp.sum(xp.abs(pixels[1:] - pixels[:-1]))) / pixels.size * math.sqrt(math.pi) / 2
