import numpy as np
import pytest
from scipy import ndimage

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
    resize_bilinear,
    run_operation,
    sample_bilinear,
)

SENTINEL = 999


def make_colors(shape, fourth_channel, seed=0):
    """Return colors close enough that flow confidence and change bins do not saturate."""
    color = draw_uniform(-12, 12, *shape, 4, seed=seed)
    color[..., 3] = fourth_channel
    return color


def warp_foreground(backend, color, previous, flow):
    return run_operation(
        backend,
        "layers.warp_foreground",
        color=color,
        previous=previous,
        flow=flow,
        foreground=make_output(*color.shape[:3]),
        flow_confidence=make_output(*color.shape[:3]),
        atol=2e-5,
    )


def warp_shape_and_background(backend, color, motions, shape, background_model):
    size = shape.shape
    warped_shape = run_operation(
        backend,
        "layers.warp_shape",
        motions=motions,
        mean_shape=shape,
        warped_shape=make_output(*size),
        atol=2e-4,
    )
    return warped_shape, *run_operation(
        backend,
        "layers.warp_background",
        color=color,
        motions=motions,
        background_model=background_model,
        warped_background=make_output(*size, 4),
        change_bins=make_output(*size, dtype=np.uint16),
        background_weight=make_output(*size),
        atol=2e-4,
    )


def update_models(backend, color, phi, shape, background_model, is_following, shape_rate, rate):
    flags, shape_rates = np.int32(is_following), np.full(len(phi), shape_rate, np.float32)
    color_output, shape_output = (Updated(np.full_like(x, SENTINEL)) for x in (color, phi))
    updated = run_operation(
        backend,
        "layers.update_foreground",
        color=color,
        phi=phi,
        warped_shape=shape,
        is_following=flags,
        shape_rates=shape_rates,
        previous=color_output,
        mean_shape=shape_output,
        atol=1e-5,
    )
    return *updated, run_operation(
        backend,
        "layers.update_background",
        color=color,
        phi=phi,
        warped_background=background_model,
        is_following=flags,
        rate=rate,
        background_model=color_output,
        atol=1e-5,
    )


@pytest.mark.parametrize("shape", EVEN_SHAPES)
def test_warp_foreground_matches_scipy(backend, shape):
    batch, height, width = shape
    color, previous = make_colors(shape, 0), make_colors(shape, draw_uniform(0, 1, *shape), seed=1)
    flow = draw_uniform(-3, 3, batch, height // 2, width // 2, 2)
    foreground, flow_confidence = warp_foreground(backend, color, previous, flow)
    for slot in range(batch):
        warped = sample_bilinear(
            previous[slot],
            make_grid(height, width) + 2 * resize_bilinear(flow[slot], height, width),
        )
        mismatch = compute_window_mean(compute_color_distance(color[slot], warped), 3)
        assert_close(foreground[slot], warped[..., 3], 2e-5)
        assert_close(flow_confidence[slot], 1 / (1 + (mismatch / 15) ** 2), 2e-5)


def test_warp_foreground_follows_flow_to_the_previous_position(backend):
    previous = np.zeros((1, 12, 14, 4), np.float32)
    previous[0, 2:5, 7:10] = 200, 50, -50, 1
    current = np.roll(previous, (4, -2), axis=(1, 2))
    flow = np.tile(np.float32([1, -2]), (1, 6, 7, 1))
    foreground, flow_confidence = warp_foreground(
        backend, np.float32(current * (1, 1, 1, 0) + (15, 0, 0, 0)), previous, flow
    )
    assert_close(foreground, current[..., 3])
    assert_close(flow_confidence, 0.5, 1e-6)


@pytest.mark.parametrize("size", SHAPES)
def test_warp_shape_and_warp_background_match_scipy(backend, size):
    color, shape, motions = make_colors(size, 0), draw_uniform(0, 1, *size), draw_motions(size[0])
    motions[0, :, :, 2] /= 8  # so that the smallest canvas stays in view
    background_model = make_colors(size, 1, seed=1) * draw_uniform(0, 1, *size, 1, seed=2)
    warped_shape, warped_background, bins, background_weight = warp_shape_and_background(
        backend, color, motions, shape, background_model
    )
    for slot, (foreground, background) in enumerate(motions):
        expected_background = sample_bilinear(
            background_model[slot], apply_motion(background, make_grid(*size[1:])), "grid-constant"
        )
        weight = expected_background[..., 3]
        distance = compute_color_distance(color[slot] * weight[..., None], expected_background)
        change = distance / (weight + 0.01)
        assert_close(
            warped_shape[slot],
            sample_bilinear(shape[slot], apply_motion(foreground, make_grid(*size[1:]))),
            2e-5,
        )
        assert_close(warped_background[slot], expected_background, 2e-4)
        assert_close(background_weight[slot], weight, 2e-5)
        assert_close(bins[slot] + 0.5, 1.5 * np.sqrt(compute_window_mean(change, 3)), 0.501)


def test_warp_background_bins_change_and_gives_zero_weight_outside_the_model(backend):
    color = np.zeros((4, 3, 3, 4), np.float32)
    color[..., 0] = np.reshape([100, 125, 255, 255], (4, 1, 1))
    background_model = np.tile(np.float32([100, 0, 0, 1]) / 2, (4, 3, 3, 1))
    motions = np.tile(IDENTITY_MOTION, (4, 2, 1, 1))
    motions[3] = make_translation(1e6, -1e6)
    shape, _, bins, background_weight = warp_shape_and_background(
        backend, color, motions, color[..., 0] / 255, background_model
    )
    assert bins[:, 1, 1].tolist() == [0, 7, 15, 0]
    assert background_weight[:, 1, 1].tolist() == [0.5, 0.5, 0.5, 0]
    assert_close(shape[3], 1)


@pytest.mark.parametrize("size", SHAPES)
def test_update_foreground_and_update_background_change_only_following_slots(backend, size):
    color, old_background = make_colors(size, 0), make_colors(size, 0.5, seed=1)
    phi, old_shape = draw_uniform(-5, 1, *size), draw_uniform(0, 1, *size, seed=1)
    is_following = np.arange(size[0]) != 1
    previous, shape, background_model = update_models(
        backend, color, phi, old_shape, old_background, is_following, 0.2, 0.7
    )
    soft_mask = np.clip(phi + 0.5, 0, 1)
    coverage = ndimage.maximum_filter(soft_mask, (1, 3, 3))[..., None]
    decayed, observed = old_background * (1 - 0.05 * coverage), np.add(color, (0, 0, 0, 1))
    for actual, expected, atol in [
        (previous, make_colors(size, soft_mask), 0),
        (shape, old_shape + 0.2 * (soft_mask - old_shape), 1e-6),
        (background_model, decayed + 0.7 * (1 - coverage) * (observed - decayed), 1e-5),
    ]:
        assert_close(actual[is_following], expected[is_following], atol)
        assert (actual[~is_following] == SENTINEL).all()


def test_update_background_learns_only_outside_the_dilated_foreground(backend):
    color = np.tile(np.float32([80, 8, -8, 0]), (1, 1, 5, 1))
    phi = np.float32([[[9, -9, -9, -9, -9]]])
    old_background = np.tile(np.float32([20, 0, 0, 1]), (1, 1, 5, 1))
    *_, background_model = update_models(
        backend, color, phi, 0 * phi, old_background, [1], 1.0, 0.5
    )
    assert_close(background_model, [[19, 0, 0, 0.95]] * 2 + [[50, 4, -4, 1]] * 3, 1e-5)
