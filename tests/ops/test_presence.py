import numpy as np
import pytest

from gpuseg.backend.protocol.presence import StatusThresholds
from gpuseg.backend.protocol.state import MaskMeasurements, TrackStatus, WindowState
from support.operations import (
    EVEN_SHAPES,
    SHAPES,
    Updated,
    assert_close,
    compute_color_distance,
    draw_integers,
    draw_uniform,
    make_grid,
    make_output,
    render_texture,
    run_operation,
)


def measure_change(backend, flow, foreground, flow_confidence, windows, last_windows):
    return run_operation(
        backend,
        "presence.measure_change",
        flow=np.float32(flow),
        foreground=np.float32(foreground),
        flow_confidence=np.float32(flow_confidence),
        windows=np.int32(windows),
        last_windows=np.int32(last_windows),
        change=make_output(len(flow), 3),
        atol=1e-4,
    )


@pytest.mark.parametrize("shape", [*EVEN_SHAPES, (2, 46, 70)])
def test_measure_change_uses_frame_coordinates(backend, shape):
    batch, height, width = shape
    last_windows = 4000 + draw_integers(300, batch, 4, dtype=np.int32)
    windows = last_windows + draw_integers(900, batch, 4, dtype=np.int32) - 450
    displacement = draw_uniform(-0.7, 1.2, batch, height // 2, width // 2, 2)
    # Map each flow vector's pixel through frame coordinates onto the previous canvas.
    size, points = np.array([width, height]), 2 * make_grid(height // 2, width // 2) + 1
    window, last_window = windows[:, None, None], last_windows[:, None, None]
    previous_points = (
        (window[..., :2] + points / size * window[..., 2:] - last_window[..., :2])
        / last_window[..., 2:]
        * size
    )
    foreground = draw_uniform(0.5, 1, *shape, seed=1)
    flow_confidence = draw_uniform(0, 1, *shape, seed=2)
    flow = (previous_points - points + displacement) / 2
    change = measure_change(backend, flow, foreground, flow_confidence, windows, last_windows)
    for slot, slot_displacement in enumerate(displacement):
        weights, confidence = foreground[slot, ::2, ::2], flow_confidence[slot, ::2, ::2]
        shift = np.hypot(*np.average(slot_displacement, (0, 1), weights))
        has_moved = np.linalg.norm(slot_displacement, axis=2) > 1
        is_changed = has_moved | (confidence < 0.35 * confidence.mean())
        expected = confidence.mean(), shift, np.average(is_changed, weights=weights)
        assert_close(change[slot], expected, 2e-3)


def test_measure_change_distinguishes_translation_rotation_and_color_change(backend):
    flow = np.zeros((4, 4, 4, 2))
    foreground = np.zeros((4, 8, 8))
    flow_confidence = np.ones((4, 8, 8))
    foreground[:3, :4] = 1
    flow[0], flow[1, 0], flow[1, 1], flow[3] = (0.15, -0.2), (1, 0), (-1, 0), 9
    flow_confidence[2, :2, :4] = 0
    windows = [[5, 5, 16, 16]] * 4
    change = measure_change(backend, flow, foreground, flow_confidence, windows, windows)
    # The slots: translation; rotation; a color change in a quarter of the mask; an empty mask.
    assert_close(change, [[1, 0.5, 0], [1, 0, 1], [7 / 8, 0, 0.25], [1, 0, 0]], 1e-3)


def measure_color_similarity(backend, observed, learned):
    return run_operation(
        backend,
        "presence.measure_color_similarity",
        observed=observed,
        learned=learned,
        color_similarity=make_output(len(observed)),
        atol=1e-6,
    )


@pytest.mark.parametrize("bins", [(1, 1, 1), (3, 5, 7), (9, 11, 13)])
def test_measure_color_similarity_is_one_minus_the_squared_hellinger_distance(backend, bins):
    probabilities = np.random.default_rng(0).dirichlet(np.ones(np.prod(bins)), (2, 3, 2))
    observed, learned = np.float32(probabilities * np.prod(bins)).reshape(2, 3, 2, *bins)
    squared_distance = np.square(np.subtract(*np.sqrt(probabilities[:, :, 0]))).sum(axis=1) / 2
    assert_close(measure_color_similarity(backend, observed, learned), 1 - squared_distance, 1e-6)


def test_measure_color_similarity_of_equal_overlapping_and_disjoint_histograms(backend):
    observed, learned = np.ones((2, 3, 2, 1, 1, 4), np.float32)
    observed[:, 0, 0, 0] = [2, 2, 0, 0]
    learned[:, 0, 0, 0] = [[2, 2, 0, 0], [0, 2, 2, 0], [0, 0, 2, 2]]
    assert_close(measure_color_similarity(backend, observed, learned), [1, 0.5, 0], 1e-6)


THRESHOLDS = StatusThresholds(
    cut_flow_confidence=0.1,
    still_shift=0.2,
    still_change=0.02,
    min_score=0.3,
    min_area=0.15,
    keep_score=0.5,
    find_score=0.8,
    clear_score=0.9,
    find_area=0.4,
    clear_area=0.95,
    find_color_similarity=0.7,
    rise_rate=0.5,
    fall_rate=0.25,
)
DEFAULT_INPUTS = {
    "iou": 0.8,
    "similarity": 1,
    "flow_confidence": 0.9,
    "shift": 3,
    "changed": 0.5,
    "area": 1,
    "searching": 0,
    "rejected": 0,
    "mean_track_score": 0.8,
}
NO_MOTION = {"shift": 0.19, "changed": 0.019}
# Each status is (is visible, is_following, is_learning, is_clear).
CLEAR = (1, 1, 1, 1)
MOVED = (1, 1, 1, 0)
STATIONARY = (1, 0, 0, 0)
CANDIDATE = (0, 1, 0, 0)
LOST = (0,) * 4
# Overrides of DEFAULT_INPUTS, the expected status, and the expected mean_track_score.
STATUS_CASES = [
    ({}, CLEAR, 0.8),
    ({"iou": 1}, CLEAR, 0.9),
    ({"iou": 0.76}, CLEAR, 0.79),
    ({"iou": 0.68}, MOVED, 0.77),
    ({"similarity": 0.36}, MOVED, 0.72),
    ({"area": 0.94}, MOVED, 0.8),
    ({"area": 0.16}, MOVED, 0.8),
    ({"area": 0.14}, LOST, 0.8),
    ({"iou": 0.39}, CANDIDATE, 0.8),
    ({"iou": 0.29, "mean_track_score": 0.3}, LOST, 0.3),
    ({"flow_confidence": 0.09}, LOST, 0.8),
    (NO_MOTION, STATIONARY, 0.8),
    (NO_MOTION | {"iou": 0.1, "area": 0}, STATIONARY, 0.8),
    (NO_MOTION | {"flow_confidence": 0.09}, LOST, 0.8),
    (NO_MOTION | {"shift": 0.21}, CLEAR, 0.8),
    (NO_MOTION | {"changed": 0.021}, CLEAR, 0.8),
    (NO_MOTION | {"searching": 1}, CLEAR, 0.8),
    ({"searching": 1, "flow_confidence": 0}, CLEAR, 0.8),
    ({"searching": 1, "iou": 0.68, "area": 0.41}, MOVED, 0.77),
    ({"searching": 1, "iou": 0.6}, CANDIDATE, 0.8),
    ({"searching": 1, "area": 0.39}, CANDIDATE, 0.8),
    ({"searching": 1, "iou": 1, "similarity": 0.69}, CANDIDATE, 0.8),
    ({"searching": 1, "iou": 0.29}, LOST, 0.8),
    ({"searching": 1, "rejected": 1}, LOST, 0.8),
]


@pytest.mark.parametrize("canvas", [(1, 1), (23, 37)])
def test_update_track_status_applies_each_threshold(backend, canvas):
    cases, expected_statuses, expected_scores = zip(*STATUS_CASES, strict=True)
    count, ids = len(cases), np.uint8(255 - np.arange(len(cases)))
    inputs = {
        name: np.float32([(DEFAULT_INPUTS | case)[name] for case in cases])
        for name in DEFAULT_INPUTS
    }
    change = np.column_stack([inputs["flow_confidence"], inputs["shift"], inputs["changed"]])
    extents, windows = np.zeros((count, 5), np.int32), np.zeros((count, 4), np.int32)
    # A canvas pixel is 3 by 2 in the frame, so 100 of them equal mean_area.
    extents[:, 0], windows[:, 2:] = np.rint(100 * inputs["area"]), (3 * canvas[1], 2 * canvas[0])
    foreground = draw_uniform(0, 1, count, *canvas)
    initial = draw_uniform(-8, 8, count, *canvas, seed=1)
    measurements = MaskMeasurements(
        extents=extents,
        expected_iou=inputs["iou"],
        color_similarity=inputs["similarity"],
        change=change,
    )
    window_state = WindowState(
        windows=windows,
        last_windows=None,
        motions=None,
        mean_area=np.full(count, 600, np.float32),
        area_deficit=None,
        mean_speed=None,
    )
    flag_output = make_output(count, dtype=np.int32)
    status = TrackStatus(
        ids=ids,
        is_searching=np.int32(inputs["searching"]),
        is_rejected=np.int32(inputs["rejected"]),
        mean_track_score=Updated(inputs["mean_track_score"]),
        confidence=make_output(count),
        visible_ids=make_output(count, dtype=np.uint8),
        is_following=flag_output,
        is_learning=flag_output,
        is_clear=flag_output,
    )
    phi, mean_track_score, confidence, visible_ids, *flags = run_operation(
        backend,
        "presence.update_track_status",
        measurements=measurements,
        window_state=window_state,
        thresholds=THRESHOLDS,
        foreground=foreground,
        phi=Updated(initial),
        status=status,
        atol=1e-6,
    )
    assert list(zip(visible_ids / ids, *flags, strict=True)) == list(expected_statuses)
    assert_close(mean_track_score, expected_scores, 1e-6)
    assert_close(confidence, (visible_ids > 0) * inputs["iou"] ** 1.5, 1e-6)
    is_stationary = np.reshape(
        [expected == STATIONARY for expected in expected_statuses], (count, 1, 1)
    )
    assert_close(phi, np.where(is_stationary, 2 * foreground - 1, initial), 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("row", [(), (4,), (13, 11, 4)])
def test_copy_slots_copies_only_selected_slots(backend, row, dtype):
    source, initial = draw_integers(2**20, 4, *row, dtype=dtype), np.full((4, *row), -1, dtype)
    target = run_operation(
        backend,
        "presence.copy_slots",
        is_selected=np.int32([1, 0, 7, 0]),
        source=source,
        target=Updated(initial),
    )
    assert_close(target, [source[0], initial[1], source[2], initial[3]])


def match_template(backend, color, fit, template_image, span):
    return run_operation(
        backend,
        "presence.match_template",
        color=np.float32(color),
        fit=np.float32(fit),
        template_image=np.float32(template_image),
        span=span,
        score=make_output(*fit.shape),
        atol=1e-4,
    )


@pytest.mark.parametrize(("side", "span"), [((1, 1), (0.5, 0.5)), ((21, 35), (45.3, 9.7))])
@pytest.mark.parametrize("shape", SHAPES)
def test_match_template_matches_the_formula(backend, shape, side, span):
    color, fit = draw_uniform(-30, 30, *shape, 4), draw_uniform(-3, 3, *shape, seed=1)
    template_image = draw_uniform(-30, 30, shape[0], *side, 4, seed=2)
    template_image[..., 3] = draw_uniform(0, 1, shape[0], *side, seed=3)
    centers = (make_grid(16, 16).reshape(-1, 2) + 0.5) / 16
    columns, rows = np.int32(centers * side[::-1]).T
    points = make_grid(*shape[1:])[:, :, None] + np.rint((centers - 0.5) * span)
    x, y = np.moveaxis(np.int32(np.clip(points, 0, np.subtract(shape[:0:-1], 1))), 3, 0)
    for slot, score in enumerate(match_template(backend, color, fit, template_image, span)):
        cells, fits = template_image[slot, rows, columns], fit[slot, y, x]
        gains = fits - np.minimum(compute_color_distance(color[slot, y, x], cells) / 15, 4)
        parts = gains[..., cells[:, 3] > 0.5], -np.maximum(fits[..., cells[:, 3] <= 0.5], 0)
        assert_close(score, sum(part.mean(axis=2) for part in parts if part.size), 1e-4)


def test_match_template_peaks_at_the_source_and_scores_a_uniform_region_lower(backend):
    color = render_texture(make_grid(45, 70))[None]
    template_image, fit = color[:, 4:36, 38:70].copy(), np.zeros((1, 45, 70))
    template_image[:, 8:24, 8:24, 3] = 1
    fit[:, 12:28, 46:62] = fit[:, :, :33] = 2
    color[:, :, :33] = 999
    (score,) = match_template(backend, color, fit, template_image, (32, 32))
    assert np.unravel_index(score.argmax(), score.shape) == (20, 54)
    assert_close([score[20, 54], score[20, 16]], [2, 2 - 4 - 2], 1e-5)
