"""Whole tracker steps on CUDA: what they compute, and what they ask of the GPU."""

import numpy as np
import pytest

from gpuseg import Tracker
from gpuseg.metrics import jaccard
from tests.tracking.test_tracker import render_fish_clip


def get_state(tracker):
    return tracker._video.state


def test_a_prompt_gives_the_same_state_on_both_backends(cuda):
    frames, masks = render_fish_clip()
    on_cpu, on_gpu = (get_state(Tracker(frames[0], masks[0], name)) for name in ("cpu", "cuda"))
    # One level of rounding in a canvas can change which colours seed K-means.
    for name in on_cpu.keys() - {"centers", "clear_centers", "cell_densities", "cell_ratios"}:
        expected = on_cpu[name]
        error = np.abs(cuda.device.to_host(on_gpu[name]) - expected.astype(float)).mean()
        assert error <= 0.01 * np.abs(expected).mean(), name


def test_steps_from_the_same_state_agree_with_the_cpu(cuda):
    frames, masks = render_fish_clip()
    on_cpu, on_gpu = (Tracker(frames[0], masks[0], name) for name in ("cpu", "cuda"))
    for frame in frames[1:]:
        for name, array in get_state(on_gpu).items():
            array[...] = cuda.device.adopt(get_state(on_cpu)[name])
        expected, result = on_cpu.step(frame), on_gpu.step(frame)
        assert jaccard(result.labels, expected.labels) >= 0.99
        assert result.objects[0].confidence == pytest.approx(expected.objects[0].confidence, 0.01)
        for name, array in get_state(on_cpu).items():
            error = np.abs(cuda.device.to_host(get_state(on_gpu)[name]) - array.astype(float))
            assert error.mean() <= 0.01 * np.abs(array).mean() + 1e-3, name


def test_frames_on_the_gpu_give_the_same_labels_there(cuda):
    frames, masks = render_fish_clip()
    expected = Tracker(frames[0], masks[0], "cuda").step(frames[1]).labels
    # Channels first, as PyTorch has them, and viewed as channels last.
    first, second = (cuda.device.adopt(f.transpose(2, 0, 1)).transpose(1, 2, 0) for f in frames[:2])
    tracker = Tracker(first, cuda.device.adopt(masks[0]))
    labels = tracker.step(second).labels
    assert tracker.device == cuda.device.name
    assert type(labels) is type(tracker.prompt_result.labels) is type(first)
    np.testing.assert_array_equal(cuda.device.to_host(labels), expected)
    np.testing.assert_array_equal(cuda.device.to_host(tracker.prompt_result.labels), masks[0])


@pytest.mark.parametrize("resident", [False, True])
def test_a_frame_is_one_graph_launch_one_upload_and_one_download(cuda, cuda_counts, resident):
    frames, masks = render_fish_clip(3)
    frames = [cuda.device.adopt(frame) if resident else frame for frame in frames]
    tracker = Tracker(frames[0], masks[0], "cuda")
    tracker.step(frames[1])  # Records the graph.
    for frame in frames[1:]:
        cuda_counts.reset()
        tracker.step(frame)
        counts = cuda_counts
        assert (counts.graph_launches, counts.uploads, counts.downloads) == (1, 1, 1)
        assert (counts.launches, counts.synchronizations) == (0, 1)
        # The one array made for a frame on the GPU is the result, which the caller keeps.
        assert (counts.allocations, counts.xp_calls) == (resident, 0)
