import numpy as np
import pytest
from scipy import sparse

from gpuseg.backend.protocol.stills import MAX_GEODESIC_DISTANCE
from support.operations import (
    SHAPES,
    Updated,
    assert_close,
    compute_color_distance,
    draw_integers,
    draw_uniform,
    make_output,
    resize_bilinear,
    run_operation,
)


def resample_planes(backend, planes, height, width):
    output = make_output(len(planes), height, width)
    return run_operation(
        backend, "stills.resample_planes", planes=planes, resampled=output, atol=1e-4
    )


def sweep_distances(backend, color, initial, floor=0.0, step_cost=0.0, rounds=1):
    return run_operation(
        backend,
        "stills.sweep_distances",
        color=color,
        floor=floor,
        step_cost=step_cost,
        rounds=rounds,
        distance=Updated(initial),
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_resample_planes_enlarges_bilinearly(backend, shape):
    planes = draw_uniform(-1, 1, *shape)
    expected = [resize_bilinear(plane, 23, 41) for plane in planes]
    assert_close(resample_planes(backend, planes, 23, 41), expected, 1e-4)


def test_resample_planes_averages_when_shrinking_by_integer_factors(backend):
    planes = draw_uniform(-1, 1, 2, 19 * 3, 21 * 4)
    expected = planes.reshape(2, 19, 3, 21, 4).mean(axis=(2, 4))
    assert_close(resample_planes(backend, planes, 19, 21), expected, 1e-5)


def test_resample_planes_shrinks_one_axis_and_enlarges_the_other(backend):
    planes = draw_uniform(-1, 1, 1, 5, 150)
    expected = resize_bilinear(planes[0], 18, 7 * 4).reshape(18, 7, 4).mean(axis=2)
    assert_close(resample_planes(backend, planes, 18, 7)[0], expected, 1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_mix_planes_is_a_matrix_product(backend, shape):
    planes, matrix = draw_uniform(-1, 1, *shape), draw_uniform(-1, 1, 2, shape[0], seed=1)
    mixed = run_operation(
        backend,
        "stills.mix_planes",
        planes=planes,
        matrix=matrix,
        mixed=make_output(2, *shape[1:]),
        atol=1e-6,
    )
    assert_close(mixed, np.einsum("mn,nyx->myx", matrix, planes), 1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_quantize_planes_uses_the_range_of_each_plane(backend, shape):
    planes = draw_uniform(-3, 3, *shape)
    ranges = np.float32([[-2, 2], [0, 0.5], [-9, 1]])[: shape[0]]
    levels = run_operation(
        backend,
        "stills.quantize_planes",
        planes=planes,
        ranges=ranges,
        levels=make_output(*shape, dtype=np.uint8),
    )
    expected = [
        np.interp(plane, limits, (0, 255)) for plane, limits in zip(planes, ranges, strict=True)
    ]
    assert_close(levels, expected, 0.5001)


@pytest.mark.parametrize("shape", [*SHAPES, (1, 131, 3), (1, 3, 131)])
def test_sweep_distances_converges_to_dijkstra(backend, shape):
    color = draw_integers(80, *shape, 4, dtype=np.float32) / 4
    initial = np.full(shape, MAX_GEODESIC_DISTANCE, np.float32)
    initial[:, 0, 0] = 0
    distance = sweep_distances(backend, color, initial, floor=10.0, step_cost=0.5, rounds=45)
    ids = np.arange(initial[0].size).reshape(shape[1:])
    first = np.concatenate([ids[:, :-1], ids[:-1]], axis=None)
    second = np.concatenate([ids[:, 1:], ids[1:]], axis=None)
    for colors, actual in zip(color.reshape(len(color), -1, 4), distance, strict=True):
        costs = np.maximum(compute_color_distance(colors[first], colors[second]) - 10, 0) + 0.5
        graph = sparse.coo_array((costs, (first, second)), (ids.size, ids.size))
        assert_close(actual.ravel(), sparse.csgraph.dijkstra(graph, directed=False, indices=0))


def test_sweep_distances_scans_rows_and_then_columns_in_each_round(backend):
    color = np.zeros((1, 40, 3, 4), np.float32)
    color[0, :-1, 1, 0] = 50  # A high-cost column, except in the last row.
    initial = np.full((1, 40, 3), MAX_GEODESIC_DISTANCE, np.float32)
    initial[0, 0, 0] = 0
    assert sweep_distances(backend, color, initial, rounds=1)[0, 0].tolist() == [0, 50, 100]
    assert sweep_distances(backend, color, initial, rounds=2)[0, 0].tolist() == [0, 50, 0]
