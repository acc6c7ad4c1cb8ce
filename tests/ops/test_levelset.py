from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from gpuseg.backend.numpy import levelset as numpy_levelset
from gpuseg.backend.protocol.levelset import (
    ACTIVATION_FORCE,
    CELL_HALO,
    CELL_SIZE,
    MAX_STEPS,
    EvolutionRule,
)
from support.operations import (
    SHAPES,
    Updated,
    assert_close,
    draw_integers,
    draw_uniform,
    make_grid,
    make_output,
    run_operation,
)

RULE = EvolutionRule(
    steps=MAX_STEPS, mu=0.6, time_step=0.7, delta_width=1.5, flatness=0.4, limit=3.0
)
# The last shape spans several blocks of the reduction kernels.
REDUCTION_SHAPES = [*SHAPES, (2, 67, 71)]


def compute_signed_distance(backend, plane, level):
    return run_operation(
        backend,
        "levelset.signed_distance",
        plane=plane,
        level=level,
        distance=make_output(*plane.shape),
    )


def compute_scipy_distance(mask):
    outline = ndimage.binary_dilation(mask) & ndimage.binary_dilation(~mask)
    distance = ndimage.distance_transform_edt(~outline) if outline.any() else np.inf
    return np.where(mask, 1, -1) * (np.float32(np.minimum(distance, 32)) + 0.5)


def evolve_level_set(backend, phi, force, edges, rule):
    return run_operation(
        backend,
        "levelset.evolve_level_set",
        phi=phi,
        force=force,
        edges=edges,
        rule=rule,
        evolved=make_output(*phi.shape),
        atol=2e-5,
    )


def make_problem(shape):
    return (
        draw_uniform(-3, 3, *shape),
        draw_uniform(-4, 4, *shape, seed=1),
        draw_uniform(0, 1, *shape, seed=2),
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_signed_distance_matches_scipy_on_noise(backend, shape):
    plane = draw_integers(20, *shape, dtype=np.float32)
    assert_close(
        compute_signed_distance(backend, plane, 2), [compute_scipy_distance(p > 2) for p in plane]
    )


def test_signed_distance_crosses_blocks_up_to_its_limit(backend):
    masks = np.zeros((4, 75, 101), bool)
    masks[0, [0, 63, 74], [31, 0, 100]] = True
    masks[1] = np.hypot(*(make_grid(75, 101) - (20, 30)).T).T < 50
    masks[2] = True
    assert_close(
        compute_signed_distance(backend, np.float32(masks), 0.5),
        list(map(compute_scipy_distance, masks)),
    )


@pytest.mark.parametrize("shape", [(24, 7680), (7680, 24)])
def test_signed_distance_is_exact_along_an_8k_side(cpu, shape):
    mask = draw_uniform(0, 1, *shape) < 0.004
    assert_close(
        compute_signed_distance(cpu, np.float32([mask]), 0.5), compute_scipy_distance(mask)
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_evolve_level_set_matches_the_equation_for_a_small_time_step(backend, shape):
    phi, force, edges = make_problem(shape)
    rule = replace(RULE, steps=1, time_step=1e-3, limit=9)
    dy, dx = (np.diff(phi, axis=axis, append=phi.take([-1], axis)) for axis in (1, 2))
    conductance = edges / np.sqrt(dx**2 + dy**2 + rule.flatness**2)
    curvature = sum(
        np.diff(conductance * d, axis=axis, prepend=0) for axis, d in [(1, dy), (2, dx)]
    )
    rate = (force + rule.mu * curvature) / (1 + (phi / rule.delta_width) ** 2)
    assert_close(
        (evolve_level_set(backend, phi, force, edges, rule) - phi) / rule.time_step, rate, 0.02
    )


@pytest.mark.parametrize("steps", [3, MAX_STEPS])
def test_evolve_level_set_gives_the_same_in_one_call_as_in_single_steps(backend, steps):
    phi, force, edges = make_problem((2, 35, 67))
    multi_step = evolve_level_set(backend, phi, force, edges, replace(RULE, steps=steps))
    for _ in range(steps):
        phi = evolve_level_set(backend, phi, force, edges, replace(RULE, steps=1))
    assert_close(multi_step, phi)
    assert (phi.min(), phi.max()) == (-RULE.limit, RULE.limit)


def test_evolve_level_set_is_independent_of_the_cpu_strip_size(cpu, monkeypatch):
    arguments = *make_problem((2, 150, 11)), RULE
    expected = evolve_level_set(cpu, *arguments)
    monkeypatch.setattr(numpy_levelset, "_STRIP_PIXELS", 1)
    assert_close(evolve_level_set(cpu, *arguments), expected)


def test_evolve_level_set_shrinks_a_circle_by_its_curvature(backend):
    rule = EvolutionRule(steps=8, mu=2.0, time_step=0.01, delta_width=1e3, flatness=0.1, limit=99.0)
    radius, calls = np.hypot(*(make_grid(31, 31) - 15).T).T[None], 40
    phi = np.float32(9 - radius)
    for _ in range(calls):
        phi = evolve_level_set(backend, phi, 0 * phi, None, rule)
    # At a constant slope, phi decreases by mu t / r. With mu t = 6.4, 9 - r = 6.4 / r at 8.22.
    is_contour = np.abs(phi) < 0.5
    assert np.mean(radius[is_contour] + phi[is_contour]) == pytest.approx(8.22, abs=0.08)


def test_evolve_level_set_preserves_a_pixel_with_zero_edge_weights(backend):
    phi, edges = np.full((2, 5, 5), -1, np.float32), np.ones((2, 5, 5), np.float32)
    phi[:, 2, 2], edges[0, 1:3, 1:3] = 1, 0
    pinned, unpinned = evolve_level_set(backend, phi, 0 * phi, edges, RULE)
    assert_close(pinned, phi[0])
    assert unpinned.max() < 0


def split_into_cells(planes):
    """(B, rows, columns, CELL, CELL), zero-padded beyond the image."""
    batch, height, width = planes.shape
    padded = np.pad(planes, ((0, 0), (0, -height % CELL_SIZE), (0, -width % CELL_SIZE)))
    return padded.reshape(batch, -(-height // CELL_SIZE), CELL_SIZE, -1, CELL_SIZE).swapaxes(2, 3)


@pytest.mark.parametrize("shape", REDUCTION_SHAPES)
def test_activate_cells_selects_the_contour_and_strong_or_broad_force(backend, shape, monkeypatch):
    monkeypatch.setattr(numpy_levelset, "_STRIP_PIXELS", 300)
    y, x = np.indices(shape[1:])
    phi = np.broadcast_to(np.float32(x + y - 31), shape)
    opposing_force = draw_integers(9, *shape, dtype=np.float32) - np.where(y < 40, 5, 4).astype(
        np.float32
    )
    force, mu = np.where(phi > 0, -opposing_force, opposing_force), 9.5 / ACTIVATION_FORCE

    def sum_2x2(planes):
        return ndimage.correlate(np.float32(planes), np.ones((1, 2, 2)), mode="nearest")

    is_unstable = (sum_2x2(phi > 0) % 4 > 0) | (sum_2x2(opposing_force.clip(0)) > 9.5)
    expected = split_into_cells(is_unstable).any(axis=(3, 4)) | (
        split_into_cells(opposing_force).sum(axis=(3, 4)) > 0
    )
    is_active = run_operation(
        backend,
        "levelset.activate_cells",
        phi=phi,
        force=force,
        mu=mu,
        is_active=Updated(~expected),
    )
    np.testing.assert_array_equal(is_active, expected)


def evolve_cells(backend, phi, force, rule, horizon, is_active):
    return run_operation(
        backend,
        "levelset.evolve_cells",
        phi=Updated(phi),
        force=force,
        rule=rule,
        horizon=horizon,
        is_active=Updated(is_active),
        atol=2e-5,
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_evolve_cells_matches_evolve_level_set_in_active_cells(backend, shape):
    phi, force, _ = make_problem(shape)
    is_active = draw_integers(3, *split_into_cells(phi).shape[:3]) > 0
    rule = replace(RULE, steps=CELL_HALO)
    expected = evolve_level_set(backend, phi, force, None, rule)
    evolved, _ = evolve_cells(backend, phi, force, rule, 0, is_active)
    is_active_pixel = is_active.repeat(CELL_SIZE, 1).repeat(CELL_SIZE, 2)[:, : shape[1], : shape[2]]
    np.testing.assert_array_equal(evolved[~is_active_pixel], phi[~is_active_pixel])
    # evolve_cells fixes the image border, whereas evolve_level_set gives it zero flux.
    inner = np.s_[:, CELL_HALO:-CELL_HALO, CELL_HALO:-CELL_HALO]
    np.testing.assert_allclose(
        evolved[inner], np.where(is_active_pixel, expected, phi)[inner], atol=2e-5
    )


@pytest.mark.parametrize(
    ("pixel", "pixel_force", "horizon", "cells"),
    [
        ((12, 12), 9, 0, [(1, 1)]),
        ((8, 15), 9, 0, [(0, 1), (1, 1), (1, 2)]),
        ((15, 8), 9, 0, [(1, 0), (1, 1), (2, 1)]),
        ((0, 0), 9, 0, [(0, 0)]),
        ((12, 12), 0.25, 2, []),
        ((12, 12), 0.25, 4, [(1, 1)]),
    ],
)
def test_evolve_cells_keeps_unconverged_cells_active(backend, pixel, pixel_force, horizon, cells):
    phi, force = np.full((1, 19, 21), -1, np.float32), np.zeros((1, 19, 21), np.float32)
    force[0][pixel] = pixel_force
    rule = EvolutionRule(steps=1, mu=0, time_step=1, delta_width=1e9, flatness=1, limit=1)
    _, is_active = evolve_cells(backend, phi, force, rule, horizon, np.ones((1, 3, 3), bool))
    assert list(zip(*np.nonzero(is_active[0]), strict=True)) == cells


@pytest.mark.parametrize("shape", REDUCTION_SHAPES)
@pytest.mark.parametrize("channels", [1, 3])
def test_sum_regions_accumulates_beyond_32_bits(backend, shape, channels):
    image = draw_integers(256, *shape, channels)
    phi = draw_integers(3, *shape, dtype=np.float32) - 1
    initial = np.full((shape[0], 2, 4), 2**32 - 1, np.int64)
    sums = (
        run_operation(backend, "levelset.sum_regions", image=image, phi=phi, sums=Updated(initial))
        - initial
    )
    for slot, is_background in np.ndindex(shape[0], 2):
        pixels = image[slot][(phi[slot] <= 0) == is_background]
        assert sums[slot, is_background].tolist() == [
            *pixels.sum(axis=0),
            *[0] * (3 - channels),
            len(pixels),
        ]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("channels", [1, 3])
def test_compute_region_force_is_the_difference_of_squared_distances(backend, shape, channels):
    image = draw_integers(256, *shape, channels)
    means = draw_integers(255, shape[0], 2, 4, dtype=np.int64)
    means[..., channels:], means[..., 3] = 0, 1
    sums = means * [[3], [10**9]]
    force = run_operation(
        backend,
        "levelset.compute_region_force",
        image=image,
        sums=sums,
        force=make_output(*shape),
        atol=1e-5,
    )
    for slot, (foreground, background) in enumerate(means[..., :channels]):
        foreground_distance, background_distance = (
            np.square(image[slot] - c).sum(axis=-1) for c in (foreground, background)
        )
        assert_close(
            force[slot],
            (background_distance - foreground_distance) / np.square(foreground - background).sum(),
            1e-5,
        )


def test_compute_region_force_is_zero_without_two_distinct_regions(backend):
    nonempty, empty = np.array([9, 8, 7, 2]), np.zeros(4, np.int64)
    sums = np.array([[nonempty, empty], [empty, nonempty], [nonempty, 3 * nonempty]])
    image = draw_integers(256, 3, 2, 5, 3)
    assert_close(
        run_operation(
            backend,
            "levelset.compute_region_force",
            image=image,
            sums=sums,
            force=make_output(3, 2, 5),
        ),
        0,
    )
