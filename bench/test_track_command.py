"""Tracking a video file against decoding only; start-up time; and peak memory."""

import json
import subprocess
import sys

import pytest

import gpuseg
from bench.timing import REPOSITORY, Target, run_gpuseg

LENGTHS = {"352x288": 300, "480p": 300, "1080p": 300, "4K": 60}
COMMAND, FUNCTION = "`gpuseg track`", "`gpuseg.track` on a file"
# A child's peak RSS includes its parent's at the fork, so a small process starts the command.
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "gpuseg", *sys.argv[1:]], check=True, stdout=sys.stderr)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak // (2**20 if sys.platform == "darwin" else 2**10))
"""


def build_track_arguments(video, output):
    return "track", video.path, "--mask", video.mask, "-o", output, "--overwrite", "--device", "cpu"


def is_tracked_throughout(output, length):
    lines = (output / "frames.jsonl").read_text().splitlines()
    states = {entry["state"] for line in lines for entry in json.loads(line)["objects"]}
    return len(lines) == len([*output.glob("masks/*.png")]) == length and states == {"tracked"}


@pytest.mark.parametrize("size", LENGTHS)
def test_command(measure, frame_source, tmp_path, size):
    length = LENGTHS[size]
    video, peaks = frame_source.get_video(size, length), []

    def run_command():
        command = [
            sys.executable,
            "-c",
            PEAK_MEMORY_SCRIPT,
            *build_track_arguments(video, tmp_path),
        ]
        peaks.append(int(subprocess.check_output(command, cwd=REPOSITORY)))

    target = Target(speedup=1 / 3) if size == "1080p" else None
    check = lambda _: is_tracked_throughout(tmp_path, length)  # noqa: E731
    rounds = 3 if target else 1
    measure(COMMAND, video.case, run_command, check, target=target, items=length, rounds=rounds)
    measure.set_note(f"{length} frames, peak {max(peaks)} MiB")


def test_function(measure, frame_source):
    length = LENGTHS["1080p"]
    video = frame_source.get_video("1080p", length)

    def track_states():
        return [result.objects[0].state for result in gpuseg.track(video.path, video.mask, "cpu")]

    measure(
        FUNCTION, video.case, track_states, (["tracked"] * length).__eq__, items=length, rounds=1
    )


@pytest.mark.parametrize(("work", "size"), [*((COMMAND, s) for s in LENGTHS), (FUNCTION, "1080p")])
def test_decoding_alone(measure, frame_source, work, size):
    import av

    length = LENGTHS[size]
    video = frame_source.get_video(size, length)

    def decode():
        with av.open(video.path) as container:
            container.streams.video[0].codec_context.thread_type = "AUTO"
            return len(
                [frame.to_ndarray(format="rgb24").ndim for frame in container.decode(video=0)]
            )

    peer = "PyAV, only decoding to RGB"
    measure(work, video.case, decode, length.__eq__, peer=peer, items=length, rounds=2)


def test_help(measure):
    check = lambda process: "track" in process.stdout  # noqa: E731
    measure("start-up", "`--help`", lambda: run_gpuseg("--help"), check, target=Target(seconds=0.3))


def test_first_mask(measure, frame_source, tmp_path):
    video = frame_source.get_video("1080p", 2)
    measure(
        "start-up",
        "all of `track` on two 1080p frames",
        lambda: run_gpuseg(*build_track_arguments(video, tmp_path)),
        lambda _: is_tracked_throughout(tmp_path, 2),
        target=Target(seconds=1),
    )
