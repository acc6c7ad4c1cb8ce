"""Level sets on whole images, with the same update step as the tracker.

A large image is first solved at a quarter of its size. At each size, only cells that contain the
contour or may come to contain it evolve, and only until they converge.
"""

from dataclasses import replace
from numbers import Real
from typing import Any

from gpuseg.algorithms.arrays import adopt_mask, open_array
from gpuseg.algorithms.contour_forces import COARSE_FACTOR, Force, RegionForce, downsample
from gpuseg.backend import Array, Backend
from gpuseg.backend.protocol.levelset import CELL_SIZE, MAX_STEPS, EvolutionRule
from gpuseg.checks import check_image, check_integer
from gpuseg.errors import InputError

_EVOLUTION = EvolutionRule(
    steps=MAX_STEPS, mu=1.0, time_step=2.0, delta_width=2.0, flatness=0.5, limit=1.0
)
# Lower bound of the mu that divides the time step, so that only force / mu matters.
_MIN_MU = 1e-9
# Upper bound of the force's magnitude and of smoothness. A step would overflow above it.
_MAX_MAGNITUDE = 1e20
# Rounds between force updates and convergence checks, each of which synchronizes with the GPU.
_CHECK_INTERVAL = 2
# An image with at most this many pixels gets no coarse solve.
_MAX_DIRECT_AREA = 128 * 128


def evolve_contour(
    force: Any, initial_mask: Any, smoothness: float = 1.0, max_iter: int = 400
) -> Array:
    """Evolve a contour to enclose positive force: (H, W) bool. Regions may split, merge, appear.

    force: (H, W) finite real numbers, such as log likelihood ratios.
    initial_mask: (H, W) bool or integer. Its non-zero pixels are the initial foreground.
    smoothness: the cost of a pixel of contour. More rounds corners and removes small or thin parts.
    max_iter: the maximum number of steps at each size. Evolution also stops on convergence.

    >>> import numpy as np
    >>> force = np.full((20, 30), -5.0)
    >>> force[5:15, 10:20] = 5
    >>> int(evolve_contour(force, force < 0).sum())
    100
    """
    with open_array(force) as (backend, force):
        xp = backend.xp
        _check_plane(backend, force, "force")
        if max(-float(xp.min(force)), float(xp.max(force))) > _MAX_MAGNITUDE:
            force = xp.minimum(xp.maximum(force, -_MAX_MAGNITUDE), _MAX_MAGNITUDE)
        force = xp.astype(force, xp.float32, copy=False)[None]
        phi = _create_initial_phi(backend, initial_mask, force.shape[1:], smoothness, max_iter)
        return (
            _solve_level_set(backend, Force(backend, force, float(smoothness)), phi, max_iter)[0]
            > 0
        )


def chan_vese(image: Any, initial_mask: Any, smoothness: float = 1.0, max_iter: int = 400) -> Array:
    """Split an image into two regions of uniform color, and return the foreground: (H, W) bool.

    image: (H, W, 3) uint8 RGB, or (H, W) gray of any real dtype.
    initial_mask: (H, W) bool or integer. The foreground is the region with the nearer mean color to
        its non-zero pixels. If it covers the image, the border is the initial background.
    smoothness, max_iter: as in `evolve_contour`, but smoothness is relative to contrast and noise.

    >>> import numpy as np
    >>> image, start = np.zeros((40, 40), np.uint8), np.zeros((40, 40), bool)
    >>> image[10:30, 10:30], start[5:25, 5:25] = 200, True
    >>> int(chan_vese(image, start).sum())
    400
    """
    with open_array(image) as (backend, image):
        if image.ndim == 2:
            _check_plane(backend, image, "image")
            image = _scale_to_uint8(backend, image)[..., None]
        else:
            check_image(image)
        phi = _create_initial_phi(backend, initial_mask, image.shape[:2], smoothness, max_iter)
        force = RegionForce.from_level_set(backend, image[None], phi, float(smoothness))
        return _solve_level_set(backend, force, phi, max_iter)[0] > 0


def _solve_level_set(backend: Backend, force: Force, phi: Array, max_iter: int) -> Array:
    """Evolve (1, H, W) phi, which may be overwritten."""
    xp, ops = backend.xp, backend.levelset
    _, height, width = phi.shape
    estimate = _estimate_coarsely(backend, force, phi, max_iter)
    has_estimate = estimate is not None and force.accept_estimate(estimate)
    if estimate is not None and has_estimate:
        phi, max_iter = estimate, force.get_fine_step_count(max_iter)
    is_active = xp.ones((1, -(-height // CELL_SIZE), -(-width // CELL_SIZE)), dtype=xp.bool)
    for index, step in enumerate(range(0, max_iter, MAX_STEPS)):
        if index % _CHECK_INTERVAL == 0:
            if force.update(phi) or not index:
                # Regions too weak to activate a cell are found only by a coarse solve.
                if has_estimate:
                    ops.activate_cells(phi=phi, force=force.plane, mu=force.mu, is_active=is_active)
                else:
                    is_active.fill(True)
            elif not xp.any(is_active):
                break
        time_step = _EVOLUTION.time_step / max(force.mu, _MIN_MU)
        steps = min(MAX_STEPS, max_iter - step)
        rule = replace(_EVOLUTION, steps=steps, mu=force.mu, time_step=time_step)
        ops.evolve_cells(
            phi=phi, force=force.plane, rule=rule, horizon=force.horizon, is_active=is_active
        )
    return phi


def _estimate_coarsely(backend: Backend, force: Force, phi: Array, max_iter: int) -> Array | None:
    """Return `phi` plus the change of a downsampled copy, which keeps detail in unchanged areas."""
    _, height, width = phi.shape
    coarse_iter = force.get_coarse_step_count(max_iter)
    if height * width <= _MAX_DIRECT_AREA or coarse_iter < 2 * MAX_STEPS:
        return None
    coarse_phi = downsample(backend, phi)
    change = (
        _solve_level_set(backend, force.create_coarse(), coarse_phi.copy(), coarse_iter)
        - coarse_phi
    )
    estimate = backend.xp.empty_like(phi)
    backend.saliency.enlarge_map(small=change, factor=COARSE_FACTOR, large=estimate)
    estimate += phi
    return estimate


def _create_initial_phi(
    backend: Backend, mask: Any, shape: tuple[int, ...], smoothness: float, max_iter: int
) -> Array:
    check_integer(max_iter, "max_iter", 0)
    if not (isinstance(smoothness, Real) and 0 <= float(smoothness) <= _MAX_MAGNITUDE):
        raise InputError(
            f"smoothness must be a number from 0 to {_MAX_MAGNITUDE}, not {smoothness!r}"
        )
    mask = adopt_mask(backend, mask, shape, "initial_mask")
    phi = backend.xp.astype(mask, backend.xp.float32)[None]
    phi *= 2
    phi -= 1
    return phi


def _check_plane(backend: Backend, plane: Array, name: str) -> None:
    if plane.ndim != 2 or plane.size == 0:
        raise InputError(f"{name} must have shape (height, width), not {tuple(plane.shape)}")
    if plane.dtype.kind not in "fiu":
        raise InputError(f"{name} must hold real numbers, not {plane.dtype}")
    if plane.dtype.kind == "f" and not backend.xp.all(backend.xp.isfinite(plane)):
        raise InputError(f"{name} must be finite, but it holds NaN or infinity")


def _scale_to_uint8(backend: Backend, gray: Array) -> Array:
    """Rescale `gray` to the range of uint8. The force is invariant to that scaling."""
    xp = backend.xp
    if gray.dtype == xp.uint8:
        return gray
    gray = xp.astype(gray, xp.float64)  # The range of a narrower float may not fit in it.
    low, high = float(xp.min(gray)), float(xp.max(gray))
    return xp.astype((gray - low) / (high - low or 1) * 255 + 0.5, xp.uint8)
