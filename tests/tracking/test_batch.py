"""Many videos in one step: the same results as alone, within the same budget."""

import numpy as np
import pytest

from gpuseg import Frame, InputError, Prompt, Tracker, TrackerBatch
from support.images import make_noise_image
from tests.tracking.test_tracker import render_fish_clip, render_two_squares


def get_fish_video(mirrored=False):
    frames, masks = render_fish_clip()
    return [frame[:, :: 1 - 2 * mirrored] for frame in frames], masks[0][:, :: 1 - 2 * mirrored]


def get_squares_video(hidden=False):
    """Two objects, which with `hidden` are lost at a cut and have to be found again."""
    frames = [render_two_squares(shift)[0] for shift in range(4)]
    if hidden:
        frames[1] = make_noise_image(90, 160)
    return frames, render_two_squares(0)[1]


def assert_same(result, expected):
    assert (result.index, result.objects) == (expected.index, expected.objects)
    np.testing.assert_array_equal(result.labels, expected.labels)


def create_tracker_pairs(videos, device):
    return [[Tracker(frames[0], mask, device) for frames, mask in videos] for _ in range(2)]


def test_videos_of_any_size_and_number_of_objects_track_as_they_do_alone(device):
    videos = get_fish_video(), get_squares_video(hidden=True)
    (batched, references), batch, states = create_tracker_pairs(videos, device), TrackerBatch(), []
    for index in (1, 2):
        frames = [frames[index] for frames, _ in videos]
        results = batch.step(dict(zip(batched, frames, strict=True)))
        for tracker, reference, frame in zip(batched, references, frames, strict=True):
            assert_same(results[tracker], reference.step(frame))
        states.append(results[batched[1]].objects[0].state)
    assert states == ["lost", "tracked"]


def test_trackers_may_leave_return_and_be_prompted_in_between():
    videos = (
        get_fish_video(),
        get_fish_video(mirrored=True),
        get_squares_video(),
        get_squares_video(),
    )
    (batched, references), batch = create_tracker_pairs(videos, "cpu"), TrackerBatch()
    remaining = [iter(frames[1:]) for frames, _ in videos]

    def step(*indices):
        frames = {number: next(remaining[number]) for number in indices}
        results = batch.step({batched[number]: frame for number, frame in frames.items()})
        for number, frame in frames.items():
            assert_same(results[batched[number]], references[number].step(frame))

    step(0, 2)
    step(3, 1)
    frame, absent = next(remaining[2]), [Prompt(id=k, absent=True) for k in (3, 200)]
    assert_same(batched[2].step(frame, absent), references[2].step(frame, absent))
    step(0, 3)
    step(3, 2, 1, 0)


def test_a_refused_batch_changes_no_tracker():
    (frames, mask), batch = get_fish_video(), TrackerBatch()
    good, other, reference = (Tracker(frames[0], mask, "cpu") for _ in range(3))
    with pytest.raises(InputError, match="frame 1 has size 8x8, expected 241x135"):
        batch.step({good: frames[1], other: make_noise_image(8, 8)})
    with pytest.raises(InputError, match="frame 2 has size 8x8"):
        batch.step({good: frames[1]}, upcoming={good: make_noise_image(8, 8)})
    with pytest.raises(InputError, match="standard on cpu and high on cpu, expected one config"):
        batch.step({good: frames[1], Tracker(frames[0], mask, "cpu", "high"): frames[1]})
    with pytest.raises(InputError, match="a dict from each Tracker"):
        batch.step([good])
    assert batch.step({}) == {}
    assert_same(batch.step({good: frames[1]})[good], reference.step(frames[1]))


def get_call_counts(counts):
    names = "graph_launches uploads downloads synchronizations launches allocations xp_calls"
    return [getattr(counts, name) for name in names.split()]


def test_a_batch_is_one_graph_launch_and_its_upload_overlaps_the_previous_step(cuda, cuda_counts):
    videos = get_fish_video(), get_fish_video(mirrored=True)
    (batched, references), batch = create_tracker_pairs(videos, "cuda"), TrackerBatch()
    frames = [{t: v[0][index] for t, v in zip(batched, videos, strict=True)} for index in range(4)]
    batch.step(frames[1], upcoming=frames[2])
    cuda_counts.reset()
    results = batch.step(frames[2], upcoming=frames[3])
    assert get_call_counts(cuda_counts) == [1, 1, 1, 1, 0, 0, 0]
    assert cuda_counts.overlapped_uploads == 1
    for index in (1, 2):
        expected = references[1].step(frames[index][batched[1]])
    assert_same(results[batched[1]], expected)


def test_upcoming_frames_change_no_result_even_if_wrong(cuda):
    frames, mask = get_fish_video()
    (tracker, reference), batch = (
        (Tracker(frames[0], mask, "cuda") for _ in range(2)),
        TrackerBatch(),
    )
    for now, upcoming in (1, 2), (2, 3), (1, 0):
        results = batch.step({tracker: frames[now]}, upcoming={tracker: frames[upcoming]})
        assert_same(results[tracker], reference.step(frames[now]))


def test_a_new_video_takes_a_free_slot_without_a_new_graph(cuda):
    frames, mask = get_fish_video()
    first, second = (Tracker(frames[0], mask, "cuda") for _ in range(2))
    batch = TrackerBatch()
    expected, executor = batch.step({first: frames[1]})[first], batch._executor
    assert_same(batch.step({second: frames[1]})[second], expected)
    assert batch._executor is executor


def test_nv12_stays_on_the_gpu_and_masks_are_downloaded_as_bits(cuda, cuda_counts):
    luma, mask = np.full((540, 960), 60, np.uint8), np.zeros((540, 960), bool)
    mask[200:300, 400:550] = True
    luma[mask] = 200
    y, uv = cuda.device.adopt(luma), cuda.device.adopt(np.full((270, 480, 2), 128, np.uint8))
    frame = Frame((y, uv[..., 0], uv[..., 1]))
    tracker = Tracker(frame, mask, host_labels=True)
    tracker.step(frame)
    cuda_counts.reset()
    np.testing.assert_array_equal(tracker.step(frame).labels, mask)
    assert get_call_counts(cuda_counts) == [1, 1, 1, 1, 0, 0, 0]
    assert cuda_counts.uploaded_bytes < 300 and cuda_counts.downloaded_bytes < mask.size / 25
