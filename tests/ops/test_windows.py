from dataclasses import fields, replace
from types import SimpleNamespace

import numpy as np
import pytest

from gpuseg.backend.protocol.state import WindowState
from gpuseg.backend.protocol.windows import WindowRule
from support.operations import (
    IDENTITY_MOTION,
    SHAPES,
    Updated,
    assert_close,
    draw_integers,
    draw_motions,
    draw_uniform,
    make_output,
    make_translation,
    run_operation,
)

EMPTY_EXTENT = [0, 2**31 - 1, 2**31 - 1, 0, 0]
CANVAS, FRAME = (50, 100), (600, 1000)
RULE = WindowRule(
    margin=0.25,
    min_side=16,
    growth=1,
    shrinkage=1,
    lead=0.5,
    area_rate=0.5,
    speed_rate=0.25,
)
# A canvas pixel is 2 wide and 4 high, so the mask is the 80x80 square at (400, 300).
SQUARE = {
    "extents": np.int32([800, 30, 15, 70, 35]),
    "shape_extents": np.int32(EMPTY_EXTENT),
    "relative_speed": np.float32(6),
    "is_following": np.int32(1),
    "windows": np.int32([300, 200, 200, 200]),
    "last_windows": np.int32([300, 200, 200, 200]),
    "motions": np.array([IDENTITY_MOTION, IDENTITY_MOTION]),
    "mean_area": np.float32(6401),
    "area_deficit": np.float32(0.75),
    "mean_speed": np.float32(2),
}


def advance_windows(backend, slots, rule=RULE, frame=FRAME):
    outputs = {field.name: Updated(slots[field.name]) for field in fields(WindowState)}
    frame_shapes = np.int32([frame] * len(slots["windows"]))
    results = run_operation(
        backend,
        "windows.advance_windows",
        extents=slots["extents"],
        shape_extents=slots["shape_extents"],
        relative_speed=slots["relative_speed"],
        is_following=slots["is_following"],
        canvas_shape=CANVAS,
        frame_shapes=frame_shapes,
        rule=rule,
        state=WindowState(**outputs),
        atol=2e-3,
    )
    return dict(zip(outputs, results, strict=True))


def advance_one_window(backend, rule=RULE, frame=FRAME, **changes):
    """Advance one slot: SQUARE with the fields in `changes` overridden."""
    slots = {name: np.array([changes.get(name, v)], v.dtype) for name, v in SQUARE.items()}
    results = advance_windows(backend, slots, rule, frame)
    return SimpleNamespace(**{name: values[0] for name, values in results.items()})


@pytest.mark.parametrize("shape", [*SHAPES, (4, 45, 67)])
def test_measure_masks_returns_area_and_bounds(backend, shape):
    plane = draw_integers(200, *shape, dtype=np.float32)
    plane[0], plane[1:2] = 199, 198  # a full mask, and an empty one exactly at the level
    extents = run_operation(
        backend,
        "windows.measure_masks",
        plane=plane,
        level=198,
        extents=make_output(shape[0], 5, dtype=np.int32),
    )
    for extent, mask in zip(extents.tolist(), plane > 198, strict=True):
        y, x = np.nonzero(mask)
        assert extent == (
            [len(x), min(x), min(y), max(x) + 1, max(y) + 1] if len(x) else EMPTY_EXTENT
        )


@pytest.mark.parametrize("shape", SHAPES)
def test_estimate_iou_divides_expected_intersection_by_expected_union(backend, shape):
    phi, evidence = draw_uniform(-1, 1, *shape), draw_uniform(-6, 6, *shape, seed=1)
    expected_iou = run_operation(
        backend,
        "windows.estimate_iou",
        phi=phi,
        evidence=evidence,
        expected_iou=make_output(shape[0]),
        atol=1e-6,
    )
    probability, mask = np.clip(0.5 + evidence / 8, 0, 1), phi > 0
    intersection, union = (f(probability, mask).sum(axis=(1, 2)) for f in (np.minimum, np.maximum))
    assert_close(expected_iou, intersection / union, 1e-6)


def test_estimate_iou_of_certain_uncertain_and_empty_masks(backend):
    phi = np.float32([[[1, 1, -1, -1]], [[1, 1, -1, -1]], [[-1, -1, -1, 0]]])
    evidence = np.float32([9 * phi[0], 0 * phi[1], np.full((1, 4), -9)])
    expected_iou = run_operation(
        backend,
        "windows.estimate_iou",
        phi=phi,
        evidence=evidence,
        expected_iou=make_output(3),
        atol=1e-6,
    )
    assert_close(expected_iou, [1, 1 / 3, 0], 1e-6)


def test_advance_windows_adds_the_margin_around_a_stationary_object(backend):
    slot = advance_one_window(backend)
    assert slot.windows.tolist() == [336, 236, 128, 128]  # 80, 20 on each side, and 8 of padding
    assert slot.last_windows.tolist() == [300, 200, 200, 200]
    # The next canvas has the same center, and its pixels are 0.64 times as large.
    assert_close(slot.motions, [[0.64, 0, 49.5 * 0.36], [0, 0.64, 24.5 * 0.36]], 1e-5)
    assert_close([slot.mean_area, slot.area_deficit, slot.mean_speed], [6401, 0, 3], 1e-3)


def test_advance_windows_leads_a_moving_object_and_preserves_both_velocities(backend):
    # The window moved by (20, 0), the foreground by (40, -16) and the background by (0, 8).
    motions = [make_translation(-10, 4), make_translation(10, -2)]
    fixed = replace(RULE, shrinkage=0)
    slot = advance_one_window(backend, fixed, last_windows=[280, 200, 200, 200], motions=motions)
    assert slot.windows.tolist() == [320, 192, 200, 200]
    assert_close(slot.motions, [make_translation(-10, 2), make_translation(10, -4)], 1e-5)


@pytest.mark.parametrize(
    ("changes", "window"),
    [
        pytest.param({"rule": replace(RULE, shrinkage=0.5)}, [320, 220, 160, 160], id="shrinking"),
        pytest.param(
            {"rule": replace(RULE, growth=0.5, min_side=450)}, [250, 150, 300, 300], id="growing"
        ),
        pytest.param({"extents": [80, 0, 24, 100, 26]}, [286, 243, 228, 114], id="thin"),
        pytest.param({"shape_extents": [9, 20, 10, 80, 40]}, [306, 206, 188, 188], id="occluded"),
        pytest.param(
            {"frame": (400, 500), "rule": replace(RULE, min_side=440)},
            [60, 0, 440, 400],
            id="corner",
        ),
    ],
)
def test_advance_windows_applies_the_size_and_position_limits(backend, changes, window):
    assert advance_one_window(backend, **changes).windows.tolist() == window


def test_advance_windows_reports_an_area_deficit_unless_the_foreground_recedes(backend):
    occluded = advance_one_window(backend, mean_area=6401 * 1.44)
    assert_close([occluded.area_deficit, occluded.mean_area / 6401], [np.log(1.44), 1.2], 1e-5)
    receding = advance_one_window(
        backend, mean_area=6401 * 1.44, motions=[1.2 * IDENTITY_MOTION, IDENTITY_MOTION]
    )
    assert_close([receding.area_deficit, receding.mean_area / 6401], [0, 1], 1e-5)


@pytest.mark.parametrize(
    "motion", [1.3 * IDENTITY_MOTION, make_translation(0, 251), np.nan * IDENTITY_MOTION]
)
def test_advance_windows_replaces_an_implausible_motion_with_the_identity(backend, motion):
    slot = advance_one_window(backend, motions=[motion, motion])
    stationary = advance_one_window(backend)
    assert_close(slot.windows, stationary.windows)
    assert_close(slot.motions, stationary.motions)


@pytest.mark.parametrize("extents", [EMPTY_EXTENT, [9, 0, 0, 3, 3]])
def test_advance_windows_restores_the_window_and_keeps_the_means_if_not_following(backend, extents):
    last, motions = [280, 190, 210, 220], [make_translation(5, 5), make_translation(3, -1)]
    slot = advance_one_window(
        backend, is_following=0, extents=extents, last_windows=last, motions=motions
    )
    assert slot.windows.tolist() == slot.last_windows.tolist() == last
    assert_close(slot.motions, IDENTITY_MOTION)
    assert [slot.mean_area, slot.area_deficit, slot.mean_speed] == [6401, 0.75, 2]


def test_advance_windows_keeps_windows_inside_an_8k_frame(backend):
    count, frame, rng = 37, np.array([7680, 4320]), np.random.default_rng(0)
    sizes = rng.integers(1, frame, (count, 2))
    windows = np.int32(np.hstack([rng.integers(0, frame - sizes + 1), sizes]))
    low = rng.integers(0, CANVAS[::-1], (count, 2))
    high = rng.integers(low, CANVAS[::-1]) + 1
    extents = np.int32(np.column_stack([(high - low).prod(axis=1), low, high]))
    slots = {name: np.array([value] * count) for name, value in SQUARE.items()}
    slots |= {"windows": windows, "last_windows": windows, "extents": extents}
    slots |= {"shape_extents": extents[::-1], "motions": draw_motions(count)}
    slots["is_following"] = np.int32(np.arange(count) % 5 > 0)
    after = advance_windows(backend, slots, replace(RULE, area_rate=0, growth=0.7), (4320, 7680))
    corners, sizes = np.hsplit(after["windows"], 2)
    assert (corners >= 0).all() and (sizes > 0).all() and (corners + sizes <= frame).all()
    assert_close((after["windows"] != windows).any(axis=1), slots["is_following"])
