import numpy as np
import pytest
from scipy import ndimage

from gpuseg.backend.protocol.cohesion import RigidityRule
from support.operations import (
    EVEN_SHAPES,
    SHAPES,
    Updated,
    assert_close,
    draw_motions,
    draw_uniform,
    make_grid,
    make_output,
    motion_to_flow,
    run_operation,
    sample_bilinear,
)

RULE = RigidityRule(rate=0.5, half_deformation=0.5, deformable_rate=0.3, rigid_rate=0.1)


def score_outliers(backend, flow, foreground, outlier_scores):
    return run_operation(
        backend,
        "cohesion.score_outliers",
        flow=flow,
        foreground=foreground,
        outlier_scores=Updated(np.float32(outlier_scores)),
        outlier_weights=make_output(len(flow), 32, 32),
        atol=0.02,
    )


@pytest.mark.parametrize("shape", [*EVEN_SHAPES, (2, 50, 70)])
def test_measure_rigidity_decreases_with_the_affine_residual(backend, shape):
    batch, height, width = shape
    motions, foreground = draw_motions(batch), draw_uniform(0, 1, *shape)
    errors = draw_uniform(-1.5, 1.5, batch, height // 2, width // 2, 2)
    flow = errors + [motion_to_flow(motion, height // 2, width // 2, 2) for motion in motions[:, 0]]
    results = run_operation(
        backend,
        "cohesion.measure_rigidity",
        flow=flow,
        foreground=foreground,
        motions=motions,
        rule=RULE,
        deformation=Updated(np.full(batch, 0.2, np.float32)),
        rigidity=make_output(batch),
        shape_rates=make_output(batch),
        atol=1e-5,
    )
    weights = foreground[:, ::2, ::2]
    clipped_errors = np.minimum(2 * np.linalg.norm(errors, axis=-1), 3)
    mean_error = (weights * clipped_errors).sum(axis=(1, 2)) / (weights.sum(axis=(1, 2)) + 1)
    deformation = 0.1 + 0.5 * mean_error
    rigidity = 1 / (1 + (2 * deformation) ** 4)
    assert_close(results, [deformation, rigidity, 0.3 - 0.2 * rigidity], 1e-4)


@pytest.mark.parametrize("side", [64, 192])
def test_score_outliers_weights_only_a_persistently_divergent_component(backend, side):
    cells, displacement = np.zeros((32, 32)), np.zeros((32, 32, 2))
    # Labeling this U-shaped component takes many iterations.
    cells[2:30, 2:4] = cells[28:30, 2:12] = cells[4:30, 10:12] = 1
    cells[5:8, 20:23] = cells[20:23, 20:23] = 1
    displacement[3:10, 18:25, 0] = 0.4
    foreground = np.float32([np.kron(cells, np.ones((side // 32,) * 2))] * 2)
    flow = np.float32([np.kron(displacement, np.ones((side // 64, side // 64, 1)))] * 2)
    outlier_scores, outlier_weights = score_outliers(
        backend, flow, foreground, np.ones((2, 32, 32)) * [[[0.0]], [[0.5]]]
    )
    outlier_mask = np.zeros((32, 32))
    outlier_mask[4:9, 19:24] = 1
    assert_close(outlier_scores, [0.12 * outlier_mask, 0.44 + 0.12 * outlier_mask], 1e-6)
    assert_close(outlier_weights, [0 * outlier_mask, outlier_mask * (0.56 / 0.3 - 1)], 1e-5)


def test_score_outliers_matches_scipy_components(backend):
    cells = (draw_uniform(0, 1, 3, 32, 32) > 0.7) * draw_uniform(0.3, 1, 3, 32, 32, seed=1)
    cells[1] = 0
    flow = draw_uniform(-0.4, 0.4, 3, 32, 32, 2, seed=2)
    before = draw_uniform(0, 1, 3, 32, 32, seed=3)
    outlier_scores, _ = score_outliers(
        backend, flow, np.float32(np.kron(cells, np.ones((2, 2)))), before
    )
    for slot in range(3):
        components, count = ndimage.label(cells[slot], np.ones((3, 3)))
        divergence = np.zeros(count + 1)
        if count:
            area, flow_x, flow_y = (
                ndimage.sum_labels(cells[slot] * values, components, range(1, count + 1))
                for values in (1, *(2 * flow[slot]).transpose(2, 0, 1))
            )
            mean = (flow_x + 1j * flow_y) / area
            divergence[1:] = np.clip((np.abs(mean - mean[area.argmax()]) - 0.2) / 0.5, 0, 1)
        warped = sample_bilinear(before[slot], make_grid(32, 32) + flow[slot])
        expected = 0.88 * warped + 0.12 * ndimage.maximum_filter(divergence[components], 3)
        assert_close(outlier_scores[slot], expected, 1e-3)


@pytest.mark.parametrize("size", SHAPES)
def test_add_cohesion_evidence_matches_the_formula(backend, size):
    batch, height, width = size
    shape = draw_uniform(0, 1, *size)
    outlier_weights = draw_uniform(0, 1, batch, 32, 32)
    before = draw_uniform(-1, 1, *size)
    rigidity, costs = draw_uniform(0, 1, batch, seed=1), draw_uniform(0, 8, batch, seed=2)
    after = run_operation(
        backend,
        "cohesion.add_cohesion_evidence",
        shape=shape,
        rigidity=rigidity,
        outlier_weights=outlier_weights,
        outlier_costs=costs,
        inside_weight=1.5,
        outside_weight=2.0,
        evidence=Updated(before),
        atol=1e-5,
    )
    rows, columns = np.arange(height) * 32 // height, np.arange(width) * 32 // width
    pixel_weights = outlier_weights[:, rows[:, None], columns]
    shape_term = 1.5 * shape - 2 * np.maximum(1 - 4 * shape, 0)
    assert_close(after - before, (rigidity * shape_term.T - costs * pixel_weights.T).T, 1e-5)


@pytest.mark.parametrize("size", [(1, 1), (19, 37)])
def test_add_other_object_evidence_aligns_slots_in_frame_coordinates(backend, size):
    windows = np.int32([[0, 0, 80, 60], [30, 20, 100, 45], [10, 5, 40, 40], [500, 0, 9, 9]])
    windows, videos = windows[[0, 1, 2, 3, 0]], np.int32([0, 0, 0, 0, 1])
    foreground, is_searching = draw_uniform(0, 1, 5, *size), np.int32([0, 0, 1, 0, 0])
    after = run_operation(
        backend,
        "cohesion.add_other_object_evidence",
        foreground=foreground,
        videos=videos,
        windows=windows,
        is_searching=is_searching,
        cost=3.0,
        evidence=Updated(0 * foreground),
        atol=1e-4,
    )
    for slot, other_slots in enumerate([[1], [0], [0, 1], [], []]):
        points = windows[slot, :2] + (make_grid(*size) + 0.5) / size[::-1] * windows[slot, 2:]
        max_foreground = foreground[slot]
        for other_slot in other_slots:
            corner, window_size = np.split(windows[other_slot], 2)
            other_points = (points - corner) / window_size * size[::-1] - 0.5
            other_mask = sample_bilinear(foreground[other_slot], other_points, "grid-constant")
            max_foreground = np.maximum(max_foreground, other_mask)
        assert_close(after[slot], 3 * (foreground[slot] - max_foreground), 1e-4)
