"""Losing and finding objects, lighting changes, static objects, and later prompts."""

from functools import cache

import numpy as np
import pytest

import gpuseg
from gpuseg import InputError, Prompt, TrackedObject, Tracker
from gpuseg.metrics import jaccard
from support.categories import make_example, make_examples
from support.images import make_natural_image
from tests.tracking.test_cuda import get_state
from tests.tracking.test_tracker import render_fish_clip

FRAME_SHAPE = (120, 240)
RED, BLUE = (200, 70, 50), (60, 80, 200)
EMPTY_LABELS = np.zeros(FRAME_SHAPE, np.uint8)
BLACK = np.zeros((*FRAME_SHAPE, 3), np.uint8), EMPTY_LABELS
# A ball that takes up an id without being in the frame.
OUTSIDE_BALL = (-99, 0, RED)
MODEL_ARRAYS = "feature_tables", "color_densities", "color_ratios", "cell_densities", "cell_ratios"


@cache
def render_background(seed):
    return make_natural_image(*FRAME_SHAPE, seed)


def render_scene(*balls, seed=0):
    """A frame and its labels. Each ball is (x, y, colour), and hides those with lower ids."""
    frame, labels = np.float32(render_background(seed)), EMPTY_LABELS.copy()
    rows, columns = np.indices(FRAME_SHAPE, np.float32)
    for object_id, (x, y, color) in enumerate(balls, 1):
        across, down = columns - x, rows - y
        coverage = np.clip(18.5 - np.hypot(across, down), 0, 1)
        texture = 1 + 0.2 * np.sin(across / 2.5 + np.sin(down / 4)) * np.cos(down / 3)
        frame += coverage[..., None] * (texture[..., None] * np.float32(color) - frame)
        labels[coverage > 0.5] = object_id
    return frame.astype(np.uint8), labels


def render_moving_ball(start, stop, step, y=60, seed=0):
    return [render_scene((x, y, RED), seed=seed) for x in np.arange(start, stop, step).tolist()]


def add_noise(samples, sigma=2):
    """The (frame, labels) samples with Gaussian noise."""
    rng = np.random.default_rng(0)
    for frame, labels in samples:
        noisy = frame + sigma * rng.standard_normal(frame.shape, np.float32)
        yield np.rint(noisy).clip(0, 255).astype(np.uint8), labels


def start_tracker(samples, **options):
    """A tracker that has been prompted on the first sample, and has tracked the others."""
    tracker = Tracker(*samples[0], **{"device": "cpu"} | options)
    for frame, _ in samples[1:]:
        tracker.step(frame)
    return tracker


def track_ious(tracker, samples, object_id=1):
    """The object's IoU on each sample."""
    return [
        jaccard(tracker.step(frame).labels == object_id, labels == object_id)
        for frame, labels in samples
    ]


def compute_ious(samples, **options):
    samples = iter(samples)
    return track_ious(start_tracker([next(samples)], **options), samples)


def create_lost_object(object_id):
    return TrackedObject(object_id, "lost", 0.0, 0, None)


def copy_state(tracker, names=None):
    return {
        name: np.array(a) for name, a in get_state(tracker).items() if name in (names or [name])
    }


def assert_lost_throughout(tracker, samples):
    before = copy_state(tracker, MODEL_ARRAYS)
    for frame, _ in add_noise(samples):
        result = tracker.step(frame)
        assert result.objects == (create_lost_object(1),) and not result.labels.any()
    np.testing.assert_equal(copy_state(tracker, MODEL_ARRAYS), before)


@pytest.mark.parametrize(
    ("gap", "reappearance"),
    [
        pytest.param(render_scene(seed=1), render_moving_ball(56, 64, 2), id="cut and back"),
        pytest.param(
            render_scene(seed=1),
            render_moving_ball(190, 182, -2, 35, seed=1),
            id="cut to a new place",
        ),
        pytest.param(BLACK, render_moving_ball(56, 64, 2), id="black"),
        pytest.param(BLACK, render_moving_ball(190, 182, -2, 35), id="black and elsewhere"),
    ],
)
def test_an_object_is_lost_in_a_gap_and_found_after_it(gap, reappearance):
    tracker = start_tracker(render_moving_ball(50, 56, 2))
    assert_lost_throughout(tracker, [gap] * 6)
    assert min(track_ious(tracker, add_noise(reappearance))[2:]) > 0.9


def test_an_object_is_lost_behind_a_wall_and_found_on_its_far_side():
    def render_with_wall(*path):
        samples = render_moving_ball(*path)
        for frame, labels in samples:
            frame[:, 90:150], labels[:, 90:150] = render_background(5)[:, 90:150] * (0.6, 1, 0.6), 0
        return samples

    tracker = start_tracker(render_with_wall(65, 110, 5))
    assert_lost_throughout(tracker, render_with_wall(110, 135, 5))
    assert min(track_ious(tracker, add_noise(render_with_wall(135, 175, 5)))[-3:]) > 0.9


@pytest.mark.parametrize(
    "reappearance", [(255, 207, -6), (-15, 33, 6, 40)], ids=["there", "opposite"]
)
def test_an_object_is_lost_when_it_leaves_and_found_when_it_enters(reappearance):
    tracker = start_tracker(render_moving_ball(210, 260, 6))
    assert_lost_throughout(tracker, render_moving_ball(264, 290, 6))
    assert min(track_ious(tracker, add_noise(render_moving_ball(*reappearance)))[-2:]) > 0.9


def test_the_demo_fish_is_found_at_a_later_position_after_a_cut():
    samples = list(zip(*render_fish_clip(25), strict=True))
    tracker = start_tracker(samples[:3])
    assert_lost_throughout(tracker, [(make_natural_image(135, 241), None)] * 3)
    assert min(track_ious(tracker, samples[20:])[2:]) > 0.9


@pytest.mark.parametrize("distance", [110, 55])
def test_a_lost_object_is_not_detected_on_an_identical_tracked_one(distance):
    def render_identical_balls(*steps):
        return [render_scene((170 - i, 60, RED), (170 - i - distance, 55, RED)) for i in steps]

    tracker = start_tracker(render_identical_balls(0, 1, 2))
    before = copy_state(tracker, MODEL_ARRAYS)
    for frame, labels in add_noise(render_scene((170 - i, 60, RED)) for i in range(3, 11)):
        result = tracker.step(frame)
        assert result.objects[1] == create_lost_object(2)
        assert jaccard(result.labels == 1, labels == 1) > 0.93
    for name, array in copy_state(tracker, MODEL_ARRAYS).items():
        np.testing.assert_array_equal(array[1], before[name][1])
    assert track_ious(tracker, add_noise(render_identical_balls(11, 12, 13, 14)), 2)[-1] > 0.9


@pytest.mark.parametrize("remaining_id", [1, 2])
def test_of_two_identical_lost_objects_only_the_visible_one_is_found(remaining_id):
    def render_identical_balls(i, missing_id=0):
        balls = [(170 - i, 60, RED), (60, 55 + i, RED)]
        return render_scene(
            *(OUTSIDE_BALL if k == missing_id else ball for k, ball in enumerate(balls, 1))
        )

    tracker = start_tracker([render_identical_balls(0), render_identical_balls(1), BLACK])
    for frame, labels in add_noise(
        render_identical_balls(i, missing_id=3 - remaining_id) for i in range(2, 6)
    ):
        result = tracker.step(frame)
        assert result.objects[2 - remaining_id] == create_lost_object(3 - remaining_id)
        assert jaccard(result.labels == remaining_id, labels == remaining_id) > 0.9


@pytest.mark.parametrize(
    "gain",
    [0.5, 1.5, np.where(np.arange(241) < 65, 0.5, 1), np.where(np.arange(241) < 120, 0.5, 1)],
    ids=["halved", "raised", "shade across it", "shade over half the frame"],
)
def test_a_sudden_change_of_light_keeps_the_object(gain):
    gains = [1] * 3 + [np.reshape(gain, (-1, 1))] * 5 + [1] * 2
    samples = [
        (frame * np.float32(g), mask)
        for frame, mask, g in zip(*render_fish_clip(10), gains, strict=True)
    ]
    assert min(compute_ious(add_noise(samples))) > 0.9


@pytest.mark.parametrize("speed", [0, 1.5])
def test_a_slow_fade_keeps_the_object(speed):
    samples = (render_scene((90 + speed * i, 60, RED)) for i in range(25))
    assert (
        min(compute_ious(add_noise((f * 0.965**i, mask) for i, (f, mask) in enumerate(samples))))
        > 0.9
    )


@pytest.mark.parametrize("length", [40, pytest.param(1000, marks=pytest.mark.slow)])
def test_a_static_object_does_not_drift_and_is_tracked_when_it_moves(length):
    samples = list(zip(*render_fish_clip(10), strict=True))
    scores = compute_ious(add_noise([samples[0]] * length + samples, sigma=4))
    assert min(scores[:length]) > max(0.97, scores[0] - 0.01)
    assert min(scores[length:]) > 0.9


def test_subpixel_motion_is_tracked():
    samples = render_moving_ball(100, 105, 0.1)
    assert min(compute_ious(add_noise(samples))) > 0.95
    assert jaccard(samples[0][1], samples[-1][1]) < 0.75


def render_two_balls(step):
    return render_scene((50 + 2 * step, 60, RED), (150 - 2 * step, 55, BLUE))


def check_states(result):
    """Each id's state, after checking that its area equals that of its labels."""
    areas = np.bincount(result.labels.ravel(), minlength=256)
    assert [found.area for found in result.objects] == [areas[f.id] for f in result.objects]
    assert sum(found.area for found in result.objects) == areas[1:].sum()
    return {found.id: found.state for found in result.objects}


def test_objects_are_added_corrected_removed_and_brought_back():
    def step(index, *prompts):
        frame, truth = render_two_balls(index)
        result = tracker.step(frame, prompts)
        for object_id in set(np.unique(result.labels)) - {0}:
            assert jaccard(result.labels == object_id, truth == {9: 1, 4: 2}[object_id]) > 0.9
        return check_states(result)

    tracker = Tracker(
        render_two_balls(0)[0], Prompt(id=9, mask=render_two_balls(0)[1] == 1), device="cpu"
    )
    assert step(1) == {9: "tracked"}
    assert (
        step(2, Prompt(id=4, mask=render_two_balls(2)[1] == 2))
        == step(3)
        == {4: "tracked", 9: "tracked"}
    )
    assert step(4, Prompt(id=9, absent=True)) == step(5) == step(6) == {4: "tracked", 9: "lost"}
    assert step(7, Prompt(id=4, absent=True)) == step(8) == {4: "lost", 9: "lost"}
    assert (
        step(9, Prompt(id=9, mask=render_two_balls(9)[1] == 1))
        == step(10)
        == {4: "lost", 9: "tracked"}
    )


def test_a_correction_comes_out_unchanged_even_over_another_object_and_is_followed():
    tracker = start_tracker([render_two_balls(0), render_two_balls(1)])
    frame, truth = render_two_balls(2)
    ragged = (truth == 2) & (np.indices(FRAME_SHAPE).sum(axis=0) % 7 > 0) & (np.arange(240) < 146)
    result = tracker.step(frame, Prompt(id=1, mask=ragged))
    np.testing.assert_array_equal(result.labels == 1, ragged)
    assert jaccard(result.labels == 2, (truth == 2) & ~ragged) > 0.9
    assert check_states(result) == {1: "tracked", 2: "tracked"}
    frame, truth = render_two_balls(3)
    swapped = np.uint8([0, 2, 1])[truth]
    np.testing.assert_array_equal(tracker.step(frame, swapped).labels, swapped)
    frame, truth = render_two_balls(4)
    assert jaccard(tracker.step(frame).labels == 1, truth == 2) > 0.9


def test_a_prompt_ends_the_search_for_its_object_but_not_for_another():
    tracker = start_tracker([render_two_balls(0), render_two_balls(1), BLACK])
    frame, truth = render_scene((60, 60, RED))
    assert check_states(tracker.step(frame, truth)) == {1: "tracked", 2: "lost"}
    assert track_ious(tracker, map(render_two_balls, (6, 7, 8)), 2)[-1] > 0.9


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        (Prompt(box=(200, 10, 41, 20)), "reaches outside the image, which is 240x120"),
        (Prompt(clicks=[(5, 120, True)]), r"click \(5, 120\) is outside"),
        (Prompt(id=3, clicks=[(5, 5, False)]), "at least one click must be inside"),
        (Prompt(mask=np.ones((12, 24), bool)), "24x12"),
        (Prompt(mask=EMPTY_LABELS), "empty"),
        (Prompt(id=3, mask=render_two_balls(0)[1]), "none with id 3"),
    ],
)
def test_a_refused_prompt_leaves_the_tracker_as_it_was(prompt, message):
    with pytest.raises(InputError, match=message):
        Tracker(render_two_balls(0)[0], prompt, device="cpu")
    # The second object is being searched for, so there is a search to disturb as well.
    tracker, untouched = (
        start_tracker([render_two_balls(0), render_scene((52, 60, RED))]) for _ in range(2)
    )
    with pytest.raises(InputError, match=message):
        tracker.step(render_two_balls(4)[0], [Prompt(id=2, absent=True), prompt])
    result, expected = (each.step(render_scene((54, 60, RED))[0]) for each in (tracker, untouched))
    assert (result.index, result.objects) == (2, expected.objects)
    np.testing.assert_equal(copy_state(tracker), copy_state(untouched))


@pytest.mark.parametrize(
    "prompt_fields",
    [
        {"box": (122, 31, 48, 48)},
        {"clicks": [(146, 55, True)]},
        {"box": (30, 30, 140, 60), "clicks": [(146, 55, True), (54, 60, False)]},
    ],
)
def test_a_box_or_clicks_add_an_object(prompt_fields):
    tracker = Tracker(render_two_balls(1)[0], render_two_balls(1)[1] == 1, device="cpu")
    for index, prompts in [(2, Prompt(id=2, **prompt_fields)), (3, ())]:
        frame, truth = render_two_balls(index)
        labels = tracker.step(frame, prompts).labels
        assert min(jaccard(labels == k, truth == k) for k in (1, 2)) > 0.9


def test_a_first_prompt_may_be_a_box():
    frame, box = render_two_balls(0)[0], (126, 31, 48, 48)
    labels = Tracker(frame, Prompt(id=7, box=box), device="cpu").prompt_result.labels
    np.testing.assert_array_equal(labels, 7 * gpuseg.segment_box(frame, box))


def test_a_model_marks_its_category_and_an_object_that_it_cannot_find_is_lost():
    model = gpuseg.learn(*make_examples("red", 3))
    frame, truth = make_example("red", 50)
    tracker = Tracker(frame, model, device="cpu")
    assert jaccard(tracker.prompt_result.labels, truth) > 0.9
    assert track_ious(tracker, [(np.roll(frame, 3, 0), np.roll(truth, 3, 0))])[0] > 0.9
    result = tracker.step(make_example("hidden", 0)[0], Prompt(model=model))
    assert result.objects == (create_lost_object(1),) and not result.labels.any()


def test_no_prompt_is_an_error():
    with pytest.raises(InputError, match="no prompt"):
        Tracker(BLACK[0], [], device="cpu")


def test_high_quality_follows_loses_and_finds():
    samples = list(zip(*render_fish_clip(10), strict=True))
    tracker = start_tracker(samples[:1], quality="high")
    assert min(track_ious(tracker, samples[1:4])) > 0.93
    assert_lost_throughout(tracker, [(0 * samples[0][0], None)] * 2)
    assert track_ious(tracker, samples[7:])[-1] > 0.9


def test_high_quality_on_cuda_agrees_with_the_cpu(cuda):
    first, (frame, truth) = render_moving_ball(50, 56, 3)
    on_cpu, on_gpu = (
        start_tracker([first], device=name, quality="high").step(frame).labels
        for name in ("cpu", "cuda")
    )
    assert jaccard(on_gpu, on_cpu) > 0.98 and jaccard(on_gpu, truth) > 0.93


def test_high_quality_is_one_graph_launch_per_frame(cuda, cuda_counts):
    first, (frame, _) = render_moving_ball(50, 56, 3)
    tracker, counts = start_tracker([first], device="cuda", quality="high"), cuda_counts
    tracker.step(first[0])  # Captures the graph.
    counts.reset()
    tracker.step(frame)
    assert (counts.graph_launches, counts.uploads, counts.downloads, counts.launches) == (
        1,
        1,
        1,
        0,
    )


def test_duplicate_detection_is_rejected_on_cuda(cuda):
    tracker = start_tracker([render_scene((170, 60, RED), (60, 55, RED))], device="cuda")
    assert check_states(tracker.step(BLACK[0])) == {1: "lost", 2: "lost"}
    frame, truth = render_scene(OUTSIDE_BALL, (70, 50, RED))
    result = tracker.step(frame)
    assert check_states(result) == {1: "lost", 2: "tracked"}
    assert jaccard(result.labels == 2, truth == 2) > 0.9
