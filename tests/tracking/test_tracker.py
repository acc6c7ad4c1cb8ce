"""The public behavior of `Tracker` and `track`."""

from functools import cache

import cv2
import numpy as np
import pytest

import gpuseg
from gpuseg import DeviceError, Frame, InputError, Tracker
from gpuseg.demo.scene import render_clip
from gpuseg.io.images import write_image
from gpuseg.metrics import jaccard
from support.images import make_natural_image, make_noise_image


@cache
def render_fish_clip(length=4):
    return tuple(zip(*render_clip((135, 241), length), strict=True))


def render_two_squares(shift):
    """A red and a blue square that move towards each other, and their ids."""
    frame, labels = make_natural_image(90, 160), np.zeros((90, 160), np.uint8)
    labels[20:50, 20 + shift : 50 + shift], labels[35:65, 100 - shift : 130 - shift] = 3, 200
    frame[labels == 3], frame[labels == 200] = (230, 30, 30), (20, 40, 230)
    return frame, labels


def test_track_follows_a_turning_object_over_a_moving_background():
    frames, masks = render_fish_clip(40)
    results = list(gpuseg.track(frames, masks[0], device="cpu"))
    assert [result.index for result in results] == list(range(40))
    np.testing.assert_array_equal(results[0].labels, masks[0])
    assert min(jaccard(r.labels, mask) for r, mask in zip(results, masks, strict=True)) > 0.8
    assert jaccard(masks[0], masks[-1]) < 0.5


def test_the_mask_does_not_stay_on_a_look_alike_that_it_passed():
    frames, masks = zip(*render_clip((270, 480), 120), strict=True)
    results = list(gpuseg.track(frames[:100], masks[0], device="cpu"))
    assert min(jaccard(results[index].labels, masks[index]) for index in range(85, 100)) > 0.95


def test_objects_keep_their_ids_and_match_their_labels(device):
    tracker = Tracker(*render_two_squares(0), device=device)
    for shift in (4, 8):
        frame, truth = render_two_squares(shift)
        result = tracker.step(frame)
    assert [found.id for found in result.objects] == [3, 200]
    for found in result.objects:
        mask = result.labels == found.id
        assert jaccard(mask, truth == found.id) > 0.95
        assert (found.area, found.box) == (mask.sum(), cv2.boundingRect(mask.view(np.uint8)))
        assert found.state == "tracked" and 0.5 < found.confidence <= 1


def test_an_object_that_leaves_the_frame_is_lost():
    def render_frame(left):
        frame = make_natural_image(90, 160)
        frame[30:60, left : left + 30] = (230, 30, 30)
        return frame

    frames = [render_frame(left) for left in range(100, 190, 6)]
    *_, last = gpuseg.track(frames, (frames[0] == (230, 30, 30)).all(axis=2), device="cpu")
    assert last.objects == (gpuseg.TrackedObject(1, "lost", 0.0, 0, None),)
    assert not last.labels.any()


def test_the_same_input_gives_the_same_bytes_and_results_are_not_overwritten(device):
    frames, masks = render_fish_clip(3)
    first, second = (list(gpuseg.track(frames, masks[0], device=device)) for _ in range(2))
    for one, other in zip(first, second, strict=True):
        np.testing.assert_array_equal(one.labels, other.labels)
        assert one.objects == other.objects
    assert (first[1].labels != first[2].labels).any()


def test_a_caller_may_reuse_one_buffer_for_every_frame():
    frames, masks = render_fish_clip()
    buffer = frames[0].copy()
    tracker = Tracker(buffer, masks[0], device="cpu")
    for frame in frames[1:]:
        buffer[:] = frame
        result = tracker.step(buffer)
    *_, expected = gpuseg.track(frames, masks[0], device="cpu")
    np.testing.assert_array_equal(result.labels, expected.labels)


def test_yuv_frames_track_like_rgb():
    def convert_to_yuv(rgb):
        y, v, u = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
        return Frame((y, u[::2, ::2], v[::2, ::2]), "bt601", full_range=True)

    frames, masks = render_fish_clip()
    *_, last = gpuseg.track(map(convert_to_yuv, frames), masks[0], device="cpu")
    assert jaccard(last.labels, masks[-1]) > 0.85


def test_track_reads_a_directory_and_a_mask_file(tmp_path):
    frames, masks = render_fish_clip()
    (tmp_path / "frames").mkdir()
    for index, frame in enumerate(frames):
        write_image(tmp_path / "frames" / f"{index}.png", frame)
    write_image(tmp_path / "mask.png", masks[0] * np.uint8(255))
    *_, from_files = gpuseg.track(tmp_path / "frames", str(tmp_path / "mask.png"), device="cpu")
    *_, from_arrays = gpuseg.track(frames, masks[0] * np.uint8(255), device="cpu")
    np.testing.assert_array_equal(from_files.labels, from_arrays.labels)
    assert from_files.labels.max() == 1


@pytest.mark.parametrize(
    ("shape", "part"),
    [
        ((1, 1), np.s_[:]),
        ((3, 200), np.s_[1, 90:95]),
        ((60, 80), np.s_[30:32, 40:42]),
        ((60, 80), np.s_[:]),
        ((60, 80), np.s_[1:, 1:]),
        ((60, 80), np.s_[:9, :9]),
        ((600, 800), np.s_[::599, ::799]),
    ],
)
@pytest.mark.parametrize(
    "create_image", [make_noise_image, lambda *shape: np.full((*shape, 3), 99, np.uint8)]
)
def test_degenerate_prompts_give_valid_results(shape, part, create_image):
    mask = np.zeros(shape, bool)
    mask[part] = True
    with np.errstate(all="raise", under="ignore"):
        for result in gpuseg.track([create_image(*shape)] * 4, mask, device="cpu"):
            (found,) = result.objects
            assert result.labels.shape == shape and result.labels.sum() == found.area
            assert 0 <= found.confidence <= 1


FRAME, MASK = np.zeros((20, 30, 3), np.uint8), np.ones((20, 30), bool)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((FRAME / 255, MASK), "must be uint8"),
        ((FRAME[..., 0], MASK), "must have shape"),
        ((FRAME.tolist(), MASK), "not list"),
        ((Frame((FRAME[..., 0],) * 2), MASK), "three 2-D uint8 planes"),
        ((Frame((FRAME[..., 0], FRAME[:3, :, 0], FRAME[:3, :, 0])), MASK), "half of it"),
        ((Frame((FRAME[..., 0],) * 3, "pal"), MASK), "unknown matrix"),
        ((FRAME, ~MASK), "empty"),
        ((FRAME, MASK.T), "swapped"),
        ((FRAME, MASK / 2), "bool or integer"),
        ((FRAME, MASK * 256), "from 1 to 255"),
        ((FRAME, MASK, "gpu"), "unknown device"),
        ((FRAME, MASK, "cpu", "best"), "unknown quality"),
    ],
)
def test_tracker_names_its_invalid_argument(arguments, message):
    with pytest.raises(InputError, match=message):
        Tracker(*arguments)


def test_step_refuses_a_wrong_size_and_keeps_its_state():
    tracker = Tracker(FRAME, MASK, device="cpu")
    with pytest.raises(InputError, match="frame 1 has size 30x10, expected 30x20"):
        tracker.step(FRAME[:10])
    assert tracker.step(FRAME).index == 1


@pytest.mark.parametrize(
    ("frames", "message"), [("missing.mp4", "missing.mp4"), ([], "no frames"), (7, "has type int")]
)
def test_track_refuses_bad_input_before_it_is_iterated(frames, message):
    with pytest.raises(InputError, match=message):
        gpuseg.track(frames, MASK)


def test_cuda_without_a_gpu_is_an_error_and_auto_is_the_cpu():
    with pytest.raises(DeviceError, match="cannot use cuda"):
        Tracker(FRAME, MASK, device="cuda")
    assert Tracker(FRAME, MASK).device == "cpu"
