import numpy as np
import pytest
from scipy import ndimage

from support.images import make_noise_image
from support.operations import (
    IDENTITY_MOTION,
    SHAPES,
    Updated,
    apply_motion,
    assert_close,
    draw_integers,
    draw_motions,
    draw_uniform,
    make_grid,
    make_output,
    make_translation,
    resize_bilinear,
    run_operation,
    sample_bilinear,
)

CELLS = (16, 16)
# With the offset of 2 in each log ratio, gray 48 is exactly half as bright as gray 98.
BRIGHT, HALVED, LOG_2 = 98, 48, np.log(2)


def make_exposure(log_gains, offset):
    return np.float32(np.column_stack([log_gains, np.broadcast_to(offset, len(log_gains))]))


def estimate_lighting(backend, image, previous, motions, is_searching, exposure, shade):
    """Return the log gains and the shade, after asserting that the estimated offset is 0."""
    exposure, shade = run_operation(
        backend,
        "lighting.estimate_lighting",
        image=np.uint8(image),
        previous=np.float32(previous),
        motions=np.float32(motions),
        is_searching=np.int32(is_searching),
        exposure=Updated(make_exposure(exposure, 0)),
        shade=Updated(np.float32(shade)),
        atol=1e-4,
    )
    assert not exposure[:, 1].any()
    return exposure[:, 0], shade


def estimate_gray_lighting(
    backend,
    gray,
    last_gray=BRIGHT,
    mask=0,
    motions=(IDENTITY_MOTION, IDENTITY_MOTION),
    exposure=0,
    shade=0,
):
    """Estimate the lighting of one gray canvas with one pixel per cell."""
    gray, last_gray, mask, shade = (
        np.broadcast_to(value, CELLS) for value in (gray, last_gray, mask, shade)
    )
    image = np.dstack([gray] * 3)
    previous = np.dstack([last_gray, 0 * last_gray, 0 * last_gray, mask])
    results = estimate_lighting(backend, [image], [previous], [motions], [0], [exposure], [shade])
    return results[0][0], results[1][0]


def decode_runs(*pairs):
    """Return cells in row-major order, decoded from (count, level) `pairs`."""
    counts, levels = zip(*pairs, strict=True)
    return np.repeat(levels, counts).reshape(CELLS)


def estimate_with_scipy(image, previous, motions, exposure, shade):
    scale = len(image) // 16

    def compute_cell_means(plane):
        return np.float64(plane).reshape(16, scale, 16, scale).mean(axis=(1, 3))

    def is_inlier(values, step):
        return np.abs(values - step) < 0.05 + np.abs(step) / 5

    centers = (make_grid(*CELLS) + 0.5) * scale - 0.5
    foreground, background = (
        (apply_motion(motion, centers) + 0.5) / scale - 0.5 for motion in motions
    )
    shade = 0.9 * sample_bilinear(shade, background)
    shade[np.abs(shade) < 0.01] = 0
    last_gray = compute_cell_means(previous[..., 0])
    is_foreground = sample_bilinear(compute_cell_means(previous[..., 3]), foreground) > 0.5
    expected = np.where(
        is_foreground,
        sample_bilinear(last_gray, foreground),
        sample_bilinear(last_gray, background),
    )
    gray = compute_cell_means(image @ [0.25, 0.5, 0.25]) * np.exp(exposure + shade)
    ratios = np.log((expected + 2) / (gray + 2))
    step = np.sort(ratios, axis=None)[128]
    unchanged_fraction = np.mean(~is_inlier(ratios, step) & is_inlier(ratios, 0))
    if abs(step) > 0.05 and is_inlier(ratios, step).mean() >= 0.4 and unchanged_fraction < 0.15:
        exposure, ratios = exposure + step, ratios - step
    local = ndimage.median_filter(ratios, 5, mode="nearest")
    inlier_counts = ndimage.generic_filter(
        ratios, lambda v: is_inlier(v, np.median(v)).sum(), 5, mode="nearest"
    )
    if np.mean((np.abs(local) > 0.2) & (inlier_counts >= 12)) >= 1 / 8:
        shade += np.where(np.abs(local) > 0.1, local, 0)
    return exposure, shade


@pytest.mark.parametrize("side", [16, 48, 96])
def test_estimate_lighting_matches_scipy_and_skips_searching_slots(backend, side):
    gains = np.ones((5, side, side, 1))
    gains[[1, 3, 4]] = 0.6
    gains[2:, :, : side // 3] *= 0.5
    image = gains * (90 + make_noise_image(5, side, side) // 16)
    previous = draw_uniform(95, 105, 5, side, side, 4)
    previous[..., 3] = np.hypot(*(make_grid(side, side) - side / 2).T) < side / 4
    state = draw_motions(5), draw_uniform(-0.02, 0.02, 5), draw_uniform(-0.05, 0.05, 5, *CELLS)
    exposure, shade = estimate_lighting(
        backend, image, previous, state[0], [0, 0, 0, 0, 1], *state[1:]
    )
    for slot in range(4):
        expected = estimate_with_scipy(
            np.uint8(image[slot]), previous[slot], *(s[slot] for s in state)
        )
        assert_close(exposure[slot], expected[0], 1e-4)
        assert_close(shade[slot], expected[1], 1e-4)
    assert (exposure > 0.4).tolist() == [False, True, False, True, False]
    assert (shade.max(axis=(1, 2)) > 0.5).tolist() == [False, False, True, True, False]
    assert exposure[4] == state[1][4] and (shade[4] == state[2][4]).all()


@pytest.mark.parametrize(
    ("gray", "before", "after"),
    [
        pytest.param(HALVED, 0, LOG_2, id="darker"),
        pytest.param(198, 0, -LOG_2, id="brighter"),
        pytest.param(94, 0, 0, id="below threshold"),
        pytest.param(49, LOG_2, LOG_2, id="already compensated"),
        pytest.param(0, 0, 2, id="black"),
        pytest.param(decode_runs((38, BRIGHT), (218, HALVED)), 0, LOG_2, id="few unchanged cells"),
        pytest.param(decode_runs((39, BRIGHT), (217, HALVED)), 0, 0, id="many unchanged cells"),
        pytest.param(decode_runs((77, 198), (103, HALVED), (76, 8)), 0, LOG_2, id="enough inliers"),
        pytest.param(decode_runs((77, 198), (102, HALVED), (77, 8)), 0, 0, id="too few inliers"),
    ],
)
def test_estimate_lighting_changes_exposure_only_on_consensus(backend, gray, before, after):
    assert_close(estimate_gray_lighting(backend, gray, exposure=before)[0], after, 1e-5)


@pytest.mark.parametrize(
    ("rows", "level", "gain"), [(8, HALVED, 2), (2, 198, 0.5), (1, HALVED, 1), (6, 84, 1)]
)
def test_estimate_lighting_requires_shade_of_minimum_area_and_magnitude(backend, rows, level, gain):
    exposure, shade = estimate_gray_lighting(
        backend, decode_runs((16 * rows, level), (256 - 16 * rows, BRIGHT))
    )
    assert exposure == 0
    assert_close(shade, decode_runs((16 * rows, np.log(gain)), (256 - 16 * rows, 0)), 1e-5)


def test_estimate_lighting_ignores_a_change_of_content(backend):
    gray = np.where(make_grid(*CELLS)[..., 0] < 7, 5 + draw_integers(60, *CELLS), BRIGHT)
    exposure, shade = estimate_gray_lighting(backend, gray)
    assert exposure == 0 and not shade.any()


def test_estimate_lighting_warps_shade_with_the_background_and_decays_it(backend):
    initial, expected = np.zeros((2, *CELLS))
    initial[4, 5:8], expected[5, 3:5] = (0.5, -0.02, 0.011), (0.45, -0.018)
    _, shade = estimate_gray_lighting(
        backend, BRIGHT, motions=[make_translation(-4, 4), make_translation(2, -1)], shade=initial
    )
    assert_close(shade, expected, 1e-6)


def test_estimate_lighting_ignores_a_dark_foreground_that_follows_its_motion(backend):
    mask = decode_runs((96, 1), (160, 0))
    last_gray = np.where(mask, HALVED, BRIGHT)
    gray = decode_runs((144, HALVED), (112, BRIGHT))
    assert not estimate_gray_lighting(
        backend, gray, last_gray, mask, [make_translation(0, -3), IDENTITY_MOTION]
    )[1].any()
    assert_close(estimate_gray_lighting(backend, gray, last_gray, mask)[1][6:9], LOG_2, 1e-5)


def test_estimate_lighting_composes_gain_and_offset_with_the_previous_exposure(backend):
    last_gray = 40 + 2.0 * draw_integers(80, *CELLS)
    previous = np.zeros((2, *CELLS, 4), np.float32)
    previous[..., 0] = last_gray
    image = np.uint8([last_gray / 2 + 100, last_gray + 30])[..., None].repeat(3, axis=3)
    exposure, shade = run_operation(
        backend,
        "lighting.estimate_lighting",
        image=image,
        previous=previous,
        motions=np.array([[IDENTITY_MOTION, IDENTITY_MOTION]] * 2),
        is_searching=np.int32([0, 0]),
        exposure=Updated(make_exposure([0, LOG_2], [0, 10])),
        shade=Updated(np.zeros((2, *CELLS), np.float32)),
        atol=1e-3,
    )
    assert_close(exposure[:, 0], [LOG_2, 0], 2e-3)
    assert_close(exposure[:, 1], [-200, -30], 0.3)
    assert not shade.any()


@pytest.mark.parametrize("shade", [0, 1e-4])
def test_relight_adds_the_offset_after_the_gain_and_clips(backend, shade):
    image = np.tile(np.uint8([5, 50, 200]), (1, 16, 16, 1))
    assert_close(relight(backend, image, [LOG_2], np.full((1, *CELLS), shade), -30), [0, 70, 255])


def relight(backend, image, exposure, shade, offset=0):
    relit = make_output(*image.shape, dtype=np.uint8)
    return run_operation(
        backend,
        "lighting.relight",
        image=image,
        exposure=make_exposure(exposure, offset),
        shade=np.float32(shade),
        relit=relit,
        atol=1,
    )


@pytest.mark.parametrize("shape", [*SHAPES, (2, 48, 48)])
def test_relight_interpolates_gains_as_scipy_does(backend, shape):
    image, exposure = make_noise_image(*shape), draw_uniform(-0.5, 0.5, shape[0])
    shade = draw_uniform(-0.5, 0.5, shape[0], *CELLS, seed=1)
    shade[1:2] = 0
    for slot, relit in enumerate(relight(backend, image, exposure, shade)):
        gains = np.exp(exposure[slot] + resize_bilinear(shade[slot], *shape[1:]))
        assert_close(relit, np.minimum(image[slot] * gains[..., None], 255), 0.502)


def test_relight_multiplies_gains_and_clips_highlights(backend):
    image = np.tile(np.uint8([0, 10, 200]), (3, 16, 16, 1))
    shade = np.log([decode_runs((256, 1)), decode_runs((256, 0.5)), decode_runs((256, 1e9))])
    relit = relight(backend, image, np.log([2, 0.4, 1]), shade)
    assert_close(relit, np.reshape([[0, 20, 255], [0, 2, 40], [0, 255, 255]], (3, 1, 1, 3)))
