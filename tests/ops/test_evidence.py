import numpy as np
import pytest
from scipy import ndimage

from gpuseg.backend.protocol.evidence import PositionWeights, RatioRule
from support.operations import (
    EVEN_SHAPES,
    IDENTITY_MOTION,
    SHAPES,
    Updated,
    apply_motion,
    assert_close,
    compute_window_mean,
    draw_integers,
    draw_motions,
    draw_uniform,
    make_grid,
    make_output,
    make_translation,
    motion_to_flow,
    resize_bilinear,
    run_operation,
    sample_bilinear,
)

RAW_COUNT_RULE = RatioRule((0, 0, 0), prior=1.0, normalize=False)


def learn_ratios(backend, bins, score, rule, size, softness=(1.0, 0.0), weights=None):
    return run_operation(
        backend,
        "evidence.learn_ratios",
        bins=bins,
        score=score,
        softness=softness,
        weights=weights,
        rule=rule,
        active=None,
        anchor=None,
        densities=None,
        ratios=make_output(len(bins), *size),
        atol=2e-5,
    )


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    ("shape", "size"),
    [((1, 1, 1), (1, 1, 1)), ((2, 19, 37), (3, 5, 7)), ((1, 45, 67), (16, 16, 16))],
)
def test_learn_ratios_matches_smoothed_weighted_histograms(backend, shape, size, normalize):
    bins = draw_integers(np.prod(size), *shape, dtype=np.uint16)
    # Multiples of 1/16, whose products are exact in the fixed-point accumulators.
    score = draw_integers(33, *shape, dtype=np.float32) / 4 - 4
    weights = draw_integers(17, *shape) / np.float32(16)
    rule = RatioRule((0.1, 0.25, 0.2), prior=0.02, normalize=normalize)
    slot_ratios = learn_ratios(backend, bins, score, rule, size, (0.25, 0.5), weights)
    for slot, ratios in enumerate(slot_ratios):
        soft_mask, densities = np.clip(score[slot] / 4 + 0.5, 0, 1), []
        for class_weights in (soft_mask * weights[slot], (1 - soft_mask) * weights[slot]):
            counts = np.bincount(bins[slot].ravel(), class_weights.ravel(), ratios.size)
            density = counts.reshape(size)
            if normalize:
                density *= density.size / (density.sum() + 1)
            for axis, k in enumerate(rule.spread):
                density = ndimage.correlate1d(density, [k, 1 - 2 * k, k], axis, mode="nearest")
            densities.append(density + rule.prior)
        assert_close(ratios, np.clip(np.log(np.divide(*densities)), -4, 4), 1e-5)


def test_learn_ratios_applies_anchors_and_rates_and_skips_inactive_slots(backend):
    bins = np.tile(np.uint16([0] * 8 + [1] * 4), (2, 1, 1))
    rule = RatioRule((0, 0, 0), 1.0, False, rates=(0.5, 0.25), anchoring=(0.25, 0.5))
    anchor, initial = (np.full((2, 2, 1, 1, 2), value, np.float32) for value in (16, 2))
    densities, ratios = run_operation(
        backend,
        "evidence.learn_ratios",
        bins=bins,
        score=np.float32(bins == 0),
        softness=(1.0, 0.0),
        weights=None,
        rule=rule,
        active=np.int32([0, 1]),
        anchor=anchor,
        densities=Updated(initial),
        ratios=Updated(np.full((2, 1, 1, 2), 9, np.float32)),
        atol=1e-6,
    )
    # Foreground counts (8, 0) are anchored to (10, 4), and background counts (0, 4) to (8, 10).
    assert densities.reshape(2, 2, 2).tolist() == [[[2, 2], [2, 2]], [[6, 3], [3.5, 4]]]
    assert_close(ratios.reshape(2, 2), [[9, 9], np.log([7 / 4.5, 4 / 5])], 1e-6)


def test_learn_ratios_counts_every_pixel_of_a_large_uniform_image(backend):
    bins, score = np.zeros((1, 601, 599), np.uint16), np.ones((1, 601, 599), np.float32)
    score[0, :100] = 0
    bins[0, :1], bins[0, -1:] = 1, 2
    ratios = learn_ratios(backend, bins, score, RAW_COUNT_RULE, (1, 1, 4))
    assert_close(ratios, [np.log(500 / 99), -4, 4, 0], 1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_index_cells_divides_the_canvas_evenly(backend, shape):
    labels = draw_integers(256, *shape)
    bins = run_operation(
        backend,
        "evidence.index_cells",
        labels=labels,
        cells=4,
        bins=make_output(*shape, dtype=np.uint16),
    )
    cluster, row, column = np.unravel_index(bins, (256, 4, 4))
    rows, columns = (np.digitize(np.arange(n), np.linspace(0, n, 5)) - 1 for n in shape[1:])
    assert_close(cluster, labels)
    assert_close(row, rows[:, None])
    assert_close(column, columns)


@pytest.mark.parametrize("size", SHAPES)
def test_initialize_evidence_matches_the_formula(backend, size):
    foreground, flow_confidence, shape = draw_uniform(0, 1, 3, *size)
    distance = draw_uniform(-33, 33, *size, seed=1)
    area_deficit = draw_uniform(0, 1, size[0], seed=2)
    weights = PositionWeights(
        bias=-0.8,
        warped_mask_weight=1.2,
        inside_weight=0.3,
        outside_weight=0.4,
        shape_weight=0.6,
        area_deficit_weight=2,
    )
    evidence, phi = run_operation(
        backend,
        "evidence.initialize_evidence",
        foreground=foreground,
        flow_confidence=flow_confidence,
        distance=distance,
        shape=shape,
        area_deficit=area_deficit,
        weights=weights,
        evidence=make_output(*size),
        phi=make_output(*size),
        atol=2e-6,
    )
    deficit, depth = area_deficit[:, None, None], np.sqrt(np.abs(distance) + 0.5) - 1
    expected = (
        -0.8 + 1.2 * flow_confidence * (2 * foreground - 1) + 0.6 * (2 * shape - 1) + 2 * deficit
    )
    assert_close(
        evidence, expected + depth * np.where(distance > 0, 0.3, -0.4 * (1 - deficit / 2)), 2e-6
    )
    assert_close(phi, foreground - 0.5)


def add_motion_evidence(backend, flow, motions, mean_speed, motion_weight, lag_weight, initial):
    evidence = run_operation(
        backend,
        "evidence.add_motion_evidence",
        flow=flow,
        motions=motions,
        mean_speed=mean_speed,
        motion_weight=motion_weight,
        lag_weight=lag_weight,
        evidence=Updated(initial),
        atol=5e-5,
    )
    return evidence - initial


@pytest.mark.parametrize("shape", EVEN_SHAPES)
def test_add_motion_evidence_matches_the_formula(backend, shape):
    batch, height, width = shape
    flow, motions = draw_uniform(-2, 2, batch, height // 2, width // 2, 2), draw_motions(batch)
    mean_speed = draw_uniform(4, 12, batch)
    added = add_motion_evidence(
        backend, flow, motions, mean_speed, 0.8, 1.3, draw_uniform(-1, 1, *shape)
    )
    for slot in range(batch):
        errors = (
            flow[slot] - motion_to_flow(motion, *flow.shape[1:3], 2) for motion in motions[slot]
        )
        foreground_error, background_error = (
            2 * np.linalg.norm(error, axis=-1) + 0.5 for error in errors
        )
        lag = np.minimum(0, np.log(background_error / (mean_speed[slot] / 2 + 0.5)))
        log_odds = 0.8 * np.log(background_error / foreground_error) + 1.3 * lag
        assert_close(added[slot], resize_bilinear(log_odds, height, width), 5e-5)


def test_add_motion_evidence_rewards_foreground_motion_and_penalizes_lag(backend):
    flow, motions = (
        np.float32([[[[2, 0], [0, 0]]]]),
        np.array([[make_translation(4, 0), IDENTITY_MOTION]]),
    )
    added = add_motion_evidence(
        backend, flow, motions, np.float32([4]), 1, 1, np.zeros((1, 2, 4), np.float32)
    )
    assert_close(added[0, 0, [0, 3]], np.log([9, 1 / 9 / 5]), 1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("is_weighted", "patch_weight"), [(True, 0.7), (False, 0.7), (True, 0)])
def test_add_bin_evidence_adds_ratios_and_their_window_mean(
    backend, shape, is_weighted, patch_weight
):
    bins = draw_integers(315, *shape, dtype=np.uint16)
    ratios = draw_uniform(-4, 4, shape[0], 5, 7, 9)
    weights, initial = draw_uniform(0, 1, 2, *shape)
    evidence = run_operation(
        backend,
        "evidence.add_bin_evidence",
        bins=bins,
        ratios=ratios,
        weights=weights if is_weighted else None,
        pixel_weight=0.3,
        patch_weight=patch_weight,
        evidence=Updated(initial),
        atol=2e-6,
    )
    added = evidence - initial
    for slot in range(shape[0]):
        ratio = ratios[slot].flat[bins[slot]] * (weights[slot] if is_weighted else 1)
        assert_close(added[slot], 0.3 * ratio + patch_weight * compute_window_mean(ratio, 9), 2e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("cells", "has_moved"), [(1, True), (5, False), (5, True)])
def test_add_cell_evidence_interpolates_the_table_of_the_assigned_cluster(
    backend, shape, cells, has_moved
):
    batch, height, width = shape
    labels, ratios = draw_integers(3, *shape), draw_uniform(-4, 4, batch, 3, cells, cells)
    motions, initial = draw_motions(batch) if has_moved else None, draw_uniform(-1, 1, *shape)
    evidence = run_operation(
        backend,
        "evidence.add_cell_evidence",
        labels=labels,
        ratios=ratios,
        motions=motions,
        gain=0.6,
        evidence=Updated(initial),
        atol=2e-5,
    )
    added = evidence - initial
    for slot in range(batch):
        points = apply_motion(
            motions[slot, 0] if has_moved else IDENTITY_MOTION, make_grid(height, width)
        )
        points = (points + 0.5) / (width, height) * cells - 0.5
        expected = np.choose(
            labels[slot], [sample_bilinear(table, points) for table in ratios[slot]]
        )
        assert_close(added[slot], 0.6 * expected, 2e-5)
