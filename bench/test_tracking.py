"""`Tracker.step` beside OpenCV's flow and GrabCut, and on a GPU against its targets."""

import math
from functools import cache, partial
from time import perf_counter

import cv2
import numpy as np
import pytest

from bench.frame_source import SIZES
from bench.peers import FlowAndGrabCut
from bench.scale import SCALE
from bench.timing import Target
from gpuseg import Tracker
from gpuseg.doctor.frames import convert_to_nv12
from gpuseg.doctor.throughput import LoopingBatch
from support.images import make_noise_image

WORK = {"standard": "`Tracker.step`", "high": "`Tracker.step`, `high`"}
CASES = [*SIZES, "480p-8", "1080p-8", "1080p-noise", "1080p-flat"]
# A call takes several steps. The peer takes few, before it can lose the object and so speed up.
STEPS, ROUNDS = 5, 6
PEER_STEPS, PEER_ROUNDS = 2, 3
LENGTH = 1 + STEPS * (ROUNDS + 1)


@cache
def clip_for(frame_source, name):
    """The case's name, its frames, and the ids on the first."""
    size, _, kind = name.partition("-")
    case, frames, mask = frame_source.get_clip(size, LENGTH)
    labels = mask.view(np.uint8)
    if kind == "8":
        shape = labels.shape
        cells = np.kron(np.arange(1, 10).reshape(3, 3) % 9, np.ones(np.floor_divide(shape, 3), int))
        labels = mosaic(labels, cv2.INTER_NEAREST) * cells.astype(np.uint8)
        return f"{case}, 8 objects", [mosaic(frame, cv2.INTER_AREA) for frame in frames], labels
    if kind == "noise":  # It moves, or the tracker would find it still and spare itself learning.
        ground = make_noise_image(*labels.shape)
        return f"{size}, noise", [np.roll(ground, 3 * k, axis=1) for k in range(LENGTH)], labels
    if kind == "flat":
        return f"{size}, flat", [np.full_like(frames[0], 128)] * LENGTH, labels
    return case, frames, labels


def mosaic(sample, interpolation):
    size = sample.shape[1] // 3, sample.shape[0] // 3
    return cv2.repeat(cv2.resize(sample, size, interpolation=interpolation), 3, 3)


def keeps_its_objects(labels, prompt):
    """Real clips have truth for one frame only, so each object must keep about its area."""
    now, then = (np.bincount(ids.ravel(), minlength=9)[1:] for ids in (labels, prompt))
    return np.all((then / 2 <= now) & (now <= 2 * then))


def stepping(step, frames, count):
    remaining = iter(frames[1:])
    return lambda: [step(next(remaining)) for _ in range(count)][-1]


@pytest.mark.parametrize(
    ("name", "quality"),
    [*((name, "standard") for name in CASES), ("480p", "high"), ("1080p", "high")],
)
def test_step(measure, frame_source, name, quality):
    case, frames, labels = clip_for(frame_source, name)
    call = stepping(Tracker(frames[0], labels, "cpu", quality).step, frames, STEPS)
    check = lambda result: keeps_its_objects(result.labels, labels)  # noqa: E731
    target = Target(speedup=10) if (name, quality) == ("480p", "standard") else None
    measure(WORK[quality], case, call, check, target=target, items=STEPS, rounds=ROUNDS)


@pytest.mark.parametrize("name", CASES)
def test_step_peer(measure, frame_source, name):
    case, frames, labels = clip_for(frame_source, name)
    peer = FlowAndGrabCut(frames[0], labels)
    call, check = stepping(peer.step, frames, PEER_STEPS), partial(keeps_its_objects, prompt=labels)
    rival = "DIS flow and GrabCut"
    measure(WORK["standard"], case, call, check, peer=rival, items=PEER_STEPS, rounds=PEER_ROUNDS)


def start_batch(frame_source, cuda, video_count, quality, upload):
    """The case, a batch of NV12 videos, and a check of the results of its steps."""
    case, images, mask = frame_source.get_clip("1080p", min(SCALE.clip_length, 40))
    frames = [convert_to_nv12(image, upload) for image in images]
    batch = LoopingBatch(frames, mask, video_count, cuda.device.name, quality)

    def check(results):
        return all(result.objects[0].area > mask.sum() / 2 for result in results.values())

    return f"{case}, NV12, {video_count} at once", batch, check


GPU_CASES = [(1, "standard", 2000), (1, "high", 500), (SCALE.video_count, "standard", 20_000)]


@pytest.mark.parametrize(("videos", "quality", "rate"), GPU_CASES)
def test_frames_on_the_gpu(measure, frame_source, cuda, videos, quality, rate):
    case, batch, check = start_batch(frame_source, cuda, videos, quality, cuda.device.adopt)
    options = {"target": Target(seconds=1 / rate), "items": videos, "rounds": SCALE.step_count}
    measure(WORK[quality], case, batch.step, check, **options)
    assert check(batch.step())


@pytest.mark.parametrize(("videos", "quality", "rate"), GPU_CASES)
def test_frames_from_the_host(measure, frame_source, cuda, videos, quality, rate):
    case, batch, check = start_batch(frame_source, cuda, videos, quality, np.asarray)
    upload = upload_seconds(cuda, math.prod(SIZES["1080p"]) * 3 // 2)
    target = Target(seconds=max(1 / rate, upload) / 0.8)
    options = {"target": target, "items": videos, "rounds": max(SCALE.step_count // 4, 2)}
    measure(WORK[quality], f"{case}, from the host", batch.step, check, **options)
    measure.set_note(f"the bus takes {1 / upload:,.0f} frames a second")


def upload_seconds(cuda, size, repeats=100):
    pinned, array = cuda.device.allocate_pinned(size), cuda.xp.zeros(size, dtype=np.uint8)
    cuda.device.synchronize()
    start = perf_counter()
    for _ in range(repeats):
        cuda.device.upload(pinned, array)
    cuda.device.synchronize()
    return (perf_counter() - start) / repeats
