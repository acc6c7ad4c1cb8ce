import numpy as np
import pytest

from support.operations import (
    EVEN_SHAPES,
    IDENTITY_MOTION,
    SHAPES,
    Updated,
    apply_motion,
    assert_close,
    compute_color_distance,
    compute_window_mean,
    draw_motions,
    draw_uniform,
    make_grid,
    make_output,
    make_translation,
    motion_to_flow,
    render_texture,
    resize_bilinear,
    run_operation,
    sample_bilinear,
)

FOREGROUND = np.float32([[1.03, -0.04, 5], [0.04, 1.03, -6]])
BACKGROUND = np.float32([[0.98, 0.01, -2], [-0.02, 1.01, 1.5]])


def match_flow(backend, color, previous, motions, scale, coarse=None):
    flow = make_output(*color.shape[:3], 2)
    # The backends may rank candidates of nearly equal cost differently.
    return run_operation(
        backend,
        "flow.match_flow",
        color=color,
        previous=previous,
        motions=motions,
        scale=scale,
        coarse=coarse,
        flow=flow,
        atol=2e-5,
        outlier_fraction=0.002,
    )


def refine_flow(backend, color, previous, flow):
    return run_operation(
        backend,
        "flow.refine_flow",
        color=color,
        previous=previous,
        flow=flow,
        refined=make_output(*flow.shape),
        atol=5e-5,
    )


def fit_motions(backend, flow, foreground, flow_confidence, motions):
    return run_operation(
        backend,
        "flow.fit_motions",
        flow=flow,
        foreground=foreground,
        flow_confidence=flow_confidence,
        motions=Updated(motions),
        relative_speed=make_output(len(flow)),
        atol=1e-4,
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_halve_colors_averages_2x2_blocks(backend, shape):
    batch, height, width = shape
    color = draw_uniform(-255, 255, batch, 2 * height, 2 * width, 4).round()
    half = run_operation(backend, "flow.halve_colors", color=color, result=make_output(*shape, 4))
    assert_close(half, color.reshape(batch, height, 2, width, 2, 4).mean(axis=(2, 4)))


@pytest.mark.parametrize(
    ("shape", "has_coarse"), [(s, False) for s in SHAPES] + [(s, True) for s in EVEN_SHAPES]
)
def test_match_flow_selects_the_lowest_cost_candidate(backend, shape, has_coarse):
    batch, height, width = shape
    color, previous = (draw_uniform(0, 60, *shape, 4, seed=seed) for seed in (0, 1))
    coarse = draw_uniform(-2, 2, batch, height // 2, width // 2, 2) if has_coarse else None
    motions, points = draw_motions(batch), make_grid(height, width)
    for slot, flow in enumerate(match_flow(backend, color, previous, motions, 4, coarse)):
        fields = [motion_to_flow(motion, height, width, 4) for motion in motions[slot]]
        if has_coarse:
            fine = 2 * resize_bilinear(coarse[slot], height, width)
            offsets = [(4, 0), (-4, 0), (0, 4), (0, -4)]
            fields = [
                fine,
                *(sample_bilinear(fine, points + offset) for offset in offsets),
                *fields,
            ]
        else:
            fields += [fields[0] + step - 2 for step in np.ndindex(5, 5)]
        errors = (
            compute_color_distance(color[slot], sample_bilinear(previous[slot], points + f))
            for f in fields
        )
        costs = np.array([compute_window_mean(np.minimum(error, 60), 9) for error in errors])
        costs[0] -= 0.5
        is_selected = np.abs(fields - flow).max(axis=-1) < 2e-5
        assert (is_selected & (costs < costs.min(axis=0) + 1e-3)).any(axis=0).all()


def test_match_flow_finds_a_shift_and_defaults_to_the_foreground_motion(backend):
    points, blank = make_grid(17, 21), np.zeros((17, 21, 4), np.float32)
    color, previous = (
        np.stack([render_texture(coordinates), blank])
        for coordinates in (np.add(points, (3, -2)), points)
    )
    shift_flow, blank_flow = match_flow(
        backend, color, previous, np.array([[make_translation(8, 0), IDENTITY_MOTION]] * 2), 8
    )
    assert_close(shift_flow[4:, :-5], (3, -2), 1e-5)
    assert_close(blank_flow, (1, 0), 1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_refine_flow_solves_the_least_squares_of_each_window(backend, shape):
    color, previous = (draw_uniform(0, 60, *shape, 4, seed=seed) for seed in (0, 1))
    flows = draw_uniform(-2, 2, *shape, 2)
    for slot, refined in enumerate(refine_flow(backend, color, previous, flows)):
        brightness, flow = color[slot, ..., 0], flows[slot]
        gradient = np.dstack(np.gradient(np.pad(brightness, 1, "edge"))[::-1])[1:-1, 1:-1]
        change = brightness - sample_bilinear(previous[slot, ..., 0], make_grid(*shape[1:]) + flow)
        # Each pixel contributes gradient . (v - flow) = change, and v = flow with weight 30.
        normal = gradient[..., None] * gradient[..., None, :] + 30 * np.eye(2)
        right_side = normal @ flow[..., None] + (gradient * change[..., None])[..., None]
        system = np.concatenate([normal, right_side], axis=-1)
        for row, column in np.ndindex(2, 3):
            system[..., row, column] = compute_window_mean(system[..., row, column], 9)
        assert_close(refined, np.linalg.solve(system[..., :2], system[..., 2:])[..., 0], 5e-5)


def test_refine_flow_converges_to_a_subpixel_shift(backend):
    points, shift = make_grid(21, 27), (0.6, -0.35)
    color, previous = render_texture(points + shift)[None], render_texture(points)[None]
    flow = np.zeros((1, 21, 27, 2), np.float32)
    for _ in range(5):
        flow = refine_flow(backend, color, previous, flow)
    assert np.abs(flow[0, 4:-4, 4:-4] - shift).mean() < 0.06


@pytest.mark.parametrize("shape", [*SHAPES, (1, 35, 41)])
def test_fit_motions_matches_ridge_regression_without_outliers(backend, shape):
    batch, height, width = shape
    # The flow is close enough to the initial motions that no vector is an outlier.
    initial = np.tile(draw_motions(batch)[:, :1], (1, 2, 1, 1))
    flow = np.stack([motion_to_flow(pair[0], height, width, 2) for pair in initial])
    flow += motion_to_flow(IDENTITY_MOTION + (FOREGROUND - IDENTITY_MOTION) / 200, height, width, 2)
    foreground, flow_confidence = (
        draw_uniform(0, 1, batch, 2 * height, 2 * width, seed=seed) for seed in (0, 1)
    )
    motions, _ = fit_motions(backend, flow, foreground, flow_confidence, initial)
    centers = (2 * make_grid(height, width) + 0.5)[::2, ::2].reshape(-1, 2)
    design = np.insert(centers / (width, height) - 1, 2, 1, axis=1)
    for slot, layer in np.ndindex(batch, 2):
        pixel_weights = np.abs(layer - foreground[slot]) * (flow_confidence[slot] + 0.05)
        weights = pixel_weights[::4, ::4].reshape(-1, 1)
        expected = apply_motion(initial[slot, layer], centers)
        right_side = centers + 2 * flow[slot, ::2, ::2].reshape(-1, 2) - expected
        ridge = np.array([1, 1, 0]) * (0.05, 0.001)[layer] * weights.sum() + 0.01
        rows = np.vstack([design * weights**0.5, np.diag(ridge**0.5)])
        change = np.linalg.lstsq(rows, np.vstack([right_side * weights**0.5, np.zeros((3, 2))]))[0]
        assert_close(apply_motion(motions[slot, layer], centers), expected + design @ change, 1e-4)


def test_fit_motions_recovers_two_affine_motions_despite_outliers(backend):
    foreground = np.zeros((1, 90, 106), np.float32)
    foreground[0, 12:76, 16:88] = 1
    is_foreground = foreground[0, ::2, ::2] > 0
    flow = np.where(
        is_foreground[..., None],
        motion_to_flow(FOREGROUND, 45, 53, 2),
        motion_to_flow(BACKGROUND, 45, 53, 2),
    )
    is_outlier = draw_uniform(0, 1, 45, 53, 1) < 0.25
    flow = flow + is_outlier * draw_uniform(1, 9, 45, 53, 2, seed=1)
    (motions,), _ = fit_motions(
        backend, flow[None], foreground, np.ones_like(foreground), np.array([[IDENTITY_MOTION] * 2])
    )
    # The ridge term deliberately shrinks the foreground's rotation and scale.
    assert_close(
        motion_to_flow(motions[0], 45, 53, 2)[is_foreground],
        motion_to_flow(FOREGROUND, 45, 53, 2)[is_foreground],
        0.4,
    )
    assert_close(motion_to_flow(motions[1], 45, 53, 2), motion_to_flow(BACKGROUND, 45, 53, 2), 0.03)


def test_fit_motions_measures_relative_speed_and_keeps_the_motion_of_an_empty_layer(backend):
    foreground, flow = np.zeros((2, 44, 52), np.float32), np.zeros((2, 22, 26, 2), np.float32)
    foreground[0, 12:24, 16:28], flow[0, 6:12, 8:14] = 1, (1.5, -2)
    initial = np.array([[IDENTITY_MOTION, IDENTITY_MOTION], [FOREGROUND, IDENTITY_MOTION]])
    motions, relative_speed = fit_motions(
        backend, flow, foreground, np.ones_like(foreground), initial
    )
    assert_close(motion_to_flow(motions[0, 0], 22, 26, 2)[6:12, 8:14], (1.5, -2), 0.01)
    assert_close(motions[1], initial[1], 1e-6)
    # Nine vectors differ by 5 pixels, and the denominator adds 1 to avoid division by zero.
    assert_close(relative_speed, [4.5, 0], 1e-5)
