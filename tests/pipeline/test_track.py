"""`gpuseg.track` with prompts on any frames."""

import json
import tempfile
import weakref
from dataclasses import replace

import cv2
import numpy as np
import pytest

import gpuseg
from gpuseg import InputError, Prompt, Tracker
from gpuseg.io.images import write_image
from gpuseg.metrics import jaccard
from gpuseg.pipeline import passes, schedule
from support.images import make_natural_image

FRAME_COUNT = 8


def render_squares(count=FRAME_COUNT):
    """Frames in which a red square, 1, and a blue one, 2, pass each other; and their labels."""
    frames, truth = [], np.zeros((count, 90, 160), np.uint8)
    for index, labels in enumerate(truth):
        labels[10:38, 20 + 5 * index : 48 + 5 * index] = 1
        labels[52:80, 110 - 5 * index : 138 - 5 * index] = 2
        frame = make_natural_image(90, 160)
        frame[labels == 1], frame[labels == 2] = (230, 30, 30), (20, 40, 230)
        frames.append(frame)
    return frames, truth


FRAMES, TRUTH = render_squares()


def create_mask_prompt(frame, object_id):
    return Prompt(frame=frame, id=object_id, mask=TRUTH[frame] == object_id)


def create_absent_prompt(frame, object_id):
    return Prompt(frame=frame, id=object_id, absent=True)


def track(prompts, frames=FRAMES, **options):
    """The results, after checking the invariants of every run."""
    results = list(gpuseg.track(frames, prompts, "cpu", **options))
    assert [result.index for result in results] == list(range(len(results)))
    assert len({tuple(tracked.id for tracked in result.objects) for result in results}) == 1
    for result in results:
        for tracked in result.objects:
            object_mask = (result.labels == tracked.id).view(np.uint8)
            assert (tracked.area, tracked.box or (0,) * 4) == (
                object_mask.sum(),
                cv2.boundingRect(object_mask),
            )
    return results


def summarize_track(results, object_id):
    """A character a frame: + for the right mask, . for none, and ? for a wrong one."""
    return "".join(
        "+"
        if jaccard(object_mask, truth == object_id) > 0.85
        else "?"
        if object_mask.any()
        else "."
        for result, truth in zip(results, TRUTH, strict=False)
        for object_mask in [result.labels == object_id]
    )


@pytest.mark.parametrize("frame", [3, FRAME_COUNT - 1])
def test_mask_on_any_frame_is_tracked_in_both_directions(frame):
    results = track(TRUTH[frame], np.stack(FRAMES), frame=frame)
    assert summarize_track(results, 1) == summarize_track(results, 2) == "+" * FRAME_COUNT
    np.testing.assert_array_equal(results[frame].labels, TRUTH[frame])


def test_gpu_frames_give_gpu_labels_in_both_directions(cuda):
    results = gpuseg.track([*map(cuda.device.adopt, FRAMES[:3])], create_mask_prompt(1, 2))
    downloaded = [replace(result, labels=result.labels.get()) for result in results]
    assert summarize_track(downloaded, 2) == "+++"


def test_objects_prompted_on_different_frames_are_on_every_frame():
    results = track([create_mask_prompt(6, 2), create_mask_prompt(2, 1)])
    assert summarize_track(results, 1) == summarize_track(results, 2) == "+" * FRAME_COUNT


@pytest.mark.parametrize(
    ("prompts", "expected"),
    [
        ([create_mask_prompt(0, 1), create_absent_prompt(5, 1)], "+++++..."),
        ([create_absent_prompt(2, 1), create_mask_prompt(6, 1)], "...+++++"),
        (
            [
                create_mask_prompt(0, 1),
                create_absent_prompt(2, 1),
                create_absent_prompt(5, 1),
                create_mask_prompt(7, 1),
            ],
            "++....++",
        ),
    ],
)
def test_absent_prompt_stops_track(prompts, expected):
    assert summarize_track(track(prompts), 1) == expected


def test_correction_is_unchanged_and_affects_both_directions():
    wrong = Prompt(id=1, mask=TRUTH[0] == 2)
    results = track([wrong, create_mask_prompt(6, 1)])
    assert summarize_track(results, 1)[:2] + summarize_track(results, 1)[5:] == "??+++"
    np.testing.assert_array_equal(results[6].labels, TRUTH[6] == 1)


def test_prompt_mask_overrides_tracked_object():
    half = TRUTH[4] == 1
    half[:, :54] = False
    results = track(
        [create_mask_prompt(0, 1), Prompt(frame=4, id=2, mask=half), create_mask_prompt(7, 1)]
    )
    np.testing.assert_array_equal(results[4].labels == 2, half)


def test_both_directions_start_from_click_result(monkeypatch):
    class StubClickTracker(Tracker):
        """Takes any click to mean the blue square."""

        def step(self, frame, prompts=(), upcoming=None):
            clicked.extend(prompt for prompt in prompts if prompt.clicks)
            blue = {"clicks": (), "mask": TRUTH[6] == 2}
            return super().step(
                frame, [replace(prompt, **blue) if prompt.clicks else prompt for prompt in prompts]
            )

    clicked = []
    monkeypatch.setattr(passes, "Tracker", StubClickTracker)
    assert (
        summarize_track(track(Prompt(frame=6, id=2, clicks=[(90, 60, True)])), 2)
        == "+" * FRAME_COUNT
    )
    assert len(clicked) == 1


def test_prompts_on_frame_0_need_no_spool_or_prefetch(monkeypatch):
    monkeypatch.delattr(tempfile, "TemporaryFile")
    frames = iter(FRAMES)
    results = gpuseg.track(frames, [create_mask_prompt(0, 1), create_mask_prompt(0, 2)], "cpu")
    assert [next(results).index, next(results).index] == [0, 1]
    assert len(list(frames)) == FRAME_COUNT - 2


def test_prompt_mask_files_are_not_kept_in_memory(tmp_path, monkeypatch):
    from tests.io.videos import make_video

    def read_mask(path, color_ids, read=schedule.read_mask, **options):
        assert sum(earlier() is not None for earlier in masks) <= 2
        masks.append(weakref.ref(labels := read(path, color_ids, **options)))
        return labels

    masks = []
    monkeypatch.setattr(schedule, "read_mask", read_mask)
    entries = [{"frame": frame, "mask": f"masks/{frame}.png"} for frame in range(2, 7)]
    for entry in entries:
        write_image(tmp_path / entry["mask"], TRUTH[entry["frame"]])
    (tmp_path / "p.JSON").write_text(json.dumps({"format_version": 1, "prompts": entries}))
    results = track(str(tmp_path / "p.JSON"), make_video(tmp_path / "a.mp4", FRAMES))
    assert summarize_track(results, 1) == summarize_track(results, 2) == "+" * FRAME_COUNT
    assert len(masks) == 10


OUTSIDE_CLICK = Prompt(frame=3, clicks=[(5, 5, False)])


@pytest.mark.parametrize(
    ("frames", "prompts", "message"),
    [
        (iter(FRAMES), create_mask_prompt(2, 1), "pass a path or a list"),
        (FRAMES, [], "no prompt"),
        (
            FRAMES,
            [create_absent_prompt(FRAME_COUNT, 1), create_mask_prompt(0, 1)],
            "prompt 1: frame 8 is past the last frame, 7",
        ),
        (
            FRAMES,
            [create_mask_prompt(2, 1), create_absent_prompt(2, 1)],
            "prompt 2: prompt 1 already marks object 1",
        ),
        (
            FRAMES,
            [Prompt(mask=TRUTH[0]), create_mask_prompt(0, 2)],
            "already marks object 2 on frame 0",
        ),
        (
            FRAMES,
            [create_mask_prompt(0, 1), Prompt(frame=5, mask=TRUTH[5].T)],
            "prompt 2: .*swapped",
        ),
        (FRAMES, OUTSIDE_CLICK, "no earlier prompt gives object 1 a mask"),
        (
            FRAMES,
            [create_mask_prompt(0, 1), create_absent_prompt(1, 1), OUTSIDE_CLICK],
            "prompt 3: no earlier prompt",
        ),
        (
            [*FRAMES[:2], FRAMES[2][1:], FRAMES[3]],
            create_mask_prompt(3, 1),
            "frame 2 has size 160x89",
        ),
    ],
)
def test_bad_prompts_are_refused_eagerly(frames, prompts, message):
    with pytest.raises(InputError, match=message):
        gpuseg.track(frames, prompts, "cpu")


def test_frame_argument_conflicts_with_prompts():
    with pytest.raises(InputError, match="name their own frames"):
        gpuseg.track(FRAMES, create_mask_prompt(0, 1), frame=2)


def test_overstated_length_is_detected():
    class OverstatedList(list):
        def __len__(self):
            return 99

    with pytest.raises(InputError, match="frame 3 is past the last frame, 2"):
        gpuseg.track(OverstatedList(FRAMES[:3]), create_mask_prompt(3, 1), "cpu")


def test_color_keeps_id_in_mask_without_other_colors(tmp_path):
    colors = np.uint8([(0, 0, 0), (255, 0, 0), (0, 0, 255)])
    write_image(tmp_path / "both.png", colors[TRUTH[0]])
    write_image(tmp_path / "blue.png", colors[2 * (TRUTH[5] == 2)])
    prompts = Prompt(mask=tmp_path / "both.png"), Prompt(frame=5, mask=tmp_path / "blue.png")
    results = track(prompts)
    assert summarize_track(results, 1) == summarize_track(results, 2) == "+" * FRAME_COUNT
