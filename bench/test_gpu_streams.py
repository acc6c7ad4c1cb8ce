"""With --gpu: frames that another library is still writing, on a stream of its own."""

from importlib import import_module

import numpy as np
import pytest

from bench.events import delay_stream
from bench.scale import SCALE
from gpuseg import Tracker
from gpuseg.backend.cuda.context import use_stream

FRAME_COUNT = min(SCALE.step_count, 20) + 1
# Far longer than a step, so that a step that does not wait reads the previous frame.
DELAY_SECONDS = 0.01


def produce_with_cupy(images):
    """Yields one array, which a selected side stream overwrites late with each image in turn."""
    cupy = import_module("cupy")
    sources = [cupy.asarray(image, blocking=True) for image in images]
    with use_stream(cupy, cupy.cuda.Stream(non_blocking=True)):
        target = sources[0].copy()
        for source in sources:
            delay_stream(DELAY_SECONDS)
            target[...] = source
            yield target


def produce_with_pytorch(images):
    """The same with a channels-first tensor, viewed as channels last, on PyTorch's stream."""
    torch = pytest.importorskip("torch")
    sources = torch.tensor(np.stack(images), device="cuda").permute(0, 3, 1, 2).contiguous()
    target = torch.zeros_like(sources[0])
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for source in sources:
            torch.cuda._sleep(int(DELAY_SECONDS * 2e9))  # In clock cycles.
            yield target.copy_(source).permute(1, 2, 0)


def track_frames(frames, mask, device):
    tracker = Tracker(next(frames), mask, device, host_labels=True)
    return [tracker.step(frame).labels for frame in frames]


@pytest.mark.parametrize("produce", [produce_with_cupy, produce_with_pytorch])
def test_a_step_waits_for_the_stream_that_writes_its_frame(frame_source, cuda, produce):
    _, images, mask = frame_source.get_clip("1080p", FRAME_COUNT)
    expected = track_frames(iter(images), mask, cuda.device.name)
    assert not np.array_equal(expected[0], expected[-1])
    assert np.array_equal(track_frames(produce(images), mask, cuda.device.name), expected)
