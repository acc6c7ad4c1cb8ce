"""Batches against one command per clip, Ray against local workers, and against decoding only."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import cv2
import pytest

from bench.scale import SCALE
from bench.timing import Target, run_gpuseg
from gpuseg.batch import run_batch
from gpuseg.batch.jobs import VIDEOS_PER_GPU
from gpuseg.io import RunWriter
from gpuseg.io.sources.protocol import FrameInfo
from gpuseg.io.video.hardware import GpuDecoder
from gpuseg.io.video.streams import open_local_file, select_main_stream
from gpuseg.pipeline.job import TrackingJob, open_source
from gpuseg.pipeline.schedule import Schedule
from support.ray_cluster import ray_cluster

CLIP_COUNT, LENGTH = 50, 20
GPU_CLIP_COUNT, GPU_LENGTH = SCALE.clip_count, SCALE.clip_length


def make_jobs(video, count):
    paths = {"input": str(video.path), "mask": str(video.mask)}
    return [{"name": str(index), **paths} for index in range(count)]


@pytest.fixture
def short_jobs(frame_source):
    video = frame_source.get_video("480p", LENGTH)
    return f"{CLIP_COUNT} clips of {LENGTH} frames, {video.case}", make_jobs(video, CLIP_COUNT)


@pytest.fixture
def long_jobs(frame_source):
    video = frame_source.get_video("1080p", GPU_LENGTH)
    case = f"{GPU_CLIP_COUNT} clips of {GPU_LENGTH} frames, {video.case}"
    return case, make_jobs(video, GPU_CLIP_COUNT)


@pytest.mark.parametrize("peer", [None, "a `track` command for each"])
def test_short_clips(measure, short_jobs, tmp_path, peer):
    (case, jobs), manifest, output = short_jobs, tmp_path / "jobs.jsonl", tmp_path / "out"
    manifest.write_text("\n".join(map(json.dumps, jobs)))

    def run_batch_command():
        run_gpuseg("batch", manifest, "-o", output, "--device", "cpu")

    def run_track_commands():
        for name, source, mask in (job.values() for job in jobs):
            run_gpuseg("track", source, "--mask", mask, "-o", output / name, "--device", "cpu")

    def check(_):
        return len([*output.glob("*/masks/*.png")]) == CLIP_COUNT * LENGTH

    call = run_track_commands if peer else run_batch_command
    target = None if peer else Target(speedup=1 / 0.6)
    measure(
        "`gpuseg batch`", case, call, check, peer=peer, target=target, items=CLIP_COUNT, rounds=1
    )


def time_after_startup(measure, work, case, jobs, length, output, row_options, **options):
    """Measure the time per frame, from when all workers have started until the last job ends."""
    started, ended, frames_before = Event(), Event(), []

    def on_progress(report):
        if not started.is_set() and report.workers == options["workers"] and report.frames:
            frames_before.append(report.frames)
            started.set()
        if report.counts["pending"] == 0:
            ended.set()

    with ThreadPoolExecutor(1) as pool:
        batch = pool.submit(run_batch, jobs, output, progress=on_progress, **options)
        batch.add_done_callback(lambda _: (started.set(), ended.set()))
        started.wait()
        items = len(jobs) * length - sum(frames_before)

        def check(_):
            return frames_before and batch.result().counts["complete"] == len(jobs)

        measure(work, case, ended.wait, check, items=items, rounds=1, **row_options)
    return batch.result()


@pytest.mark.parametrize("peer", [None, "local workers"])
def test_ray(measure, short_jobs, tmp_path, peer):
    core_count = cv2.getNumberOfCPUs()
    arguments = measure, "`run_batch` on Ray, once started", *short_jobs, LENGTH, tmp_path
    if peer:
        time_after_startup(*arguments, {"peer": peer}, device="cpu", workers=core_count)
        return
    with ray_cluster((core_count // 2, 0), (core_count - core_count // 2, 0)) as cluster:
        row_options = {"target": Target(speedup=1 / 1.15)}
        time_after_startup(
            *arguments, row_options, device="cpu", workers=core_count, ray=cluster.address
        )


def test_job_startup(measure, frame_source, device):
    """Starting a job blocks the worker's other videos."""
    video = frame_source.get_video("1080p", LENGTH)
    clips = [open_source(video.path, Schedule(video.mask), device, "auto") for _ in range(6)]
    assert all(clip.peek_frame() for clip in clips)

    unused_clips = iter(clips)

    def start_job():
        return TrackingJob(next(unused_clips), Schedule(video.mask), device).tracker.prompt_result

    measure(
        "Starting a job",
        video.case,
        start_job,
        lambda result: result.objects[0].area,
        rounds=len(clips) - 1,
    )
    for clip in clips:
        clip.close()


def test_writing_frames(measure, frame_source, tmp_path):
    (case, _, mask), count = frame_source.get_image("1080p"), 500

    def write_frames():
        with RunWriter(tmp_path) as run:
            for index in range(count):
                run.write(FrameInfo(index, index / 25, str(index)), mask.view("uint8"), [])
        return run.frame_count

    measure("Writing a run's frames", case, write_frames, count.__eq__, items=count, rounds=1)


GPU_WORK = "`gpuseg batch` with {} on a GPU, start-up included"
GPU_OPTIONS = {"default options": (), "4 workers": ("--workers", 4)}


@pytest.mark.parametrize("options", GPU_OPTIONS)
def test_gpu(measure, long_jobs, tmp_path, cuda, options):
    (case, jobs), manifest, output = long_jobs, tmp_path / "jobs.jsonl", tmp_path / "out"
    manifest.write_text("\n".join(map(json.dumps, jobs)))
    frame_count = GPU_CLIP_COUNT * GPU_LENGTH

    def check(_):
        reports = json.loads((output / "batch.json").read_text())["jobs"]
        measure.set_note("; ".join(sorted({report["decoder"] for report in reports})))
        return len([*output.glob("*/masks/*.png")]) == frame_count

    def run_batch_command():
        run_gpuseg("batch", manifest, "-o", output, "--device", "cuda", *GPU_OPTIONS[options])

    target = Target(speedup=0.8) if not GPU_OPTIONS[options] else None
    work = GPU_WORK.format(options)
    measure(work, case, run_batch_command, check, target=target, items=frame_count, rounds=1)


def test_gpu_decoding_alone(measure, long_jobs, cuda):
    """Frames are only counted, and are not copied out of the decoder."""
    case, jobs = long_jobs
    path = Path(jobs[0]["input"])
    with open_local_file(path) as container:
        decoder = GpuDecoder(cuda.device.index, select_main_stream(container))

    def decode(_):
        with decoder.open(path) as container:
            container.streams.video[0].codec_context.thread_count = 1
            return sum(1 for _ in container.decode(video=0))

    def decode_all():
        with ThreadPoolExecutor(2 * VIDEOS_PER_GPU) as pool:
            return sum(pool.map(decode, jobs))

    work, frame_count = GPU_WORK.format("default options"), GPU_CLIP_COUNT * GPU_LENGTH
    options = {"peer": "NVDEC, only decoding", "items": frame_count, "rounds": 1}
    measure(work, case, decode_all, frame_count.__eq__, **options)
