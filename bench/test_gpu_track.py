"""With --gpu: `gpuseg track` on a 1080p file with each decoder, scored against the CPU's masks."""

import json
import re

import numpy as np
import pytest

from bench.scale import SCALE
from bench.timing import run_gpuseg
from gpuseg.io import read_run
from gpuseg.metrics import jaccard

WORK = "`gpuseg track`, start-up included"
# Each frame starts from the last one's mask, so rounding differences accumulate.
MIN_MEAN_IOU = 0.9
DECODERS = {"auto": "NVDEC", "software": "software"}


def run_track(video, output, *options):
    """Return the frame rate that the command prints, which leaves out its start-up."""
    arguments = video.path, "--mask", video.mask, "-o", output, "--overwrite", *options
    return float(re.search(r"([\d.]+) fps", run_gpuseg("track", *arguments).stdout)[1])


@pytest.fixture(scope="module")
def video(frame_source):
    return frame_source.get_original_video("1080p", SCALE.clip_length)


@pytest.fixture(scope="module")
def cpu_run(video, tmp_path_factory):
    """The CPU's masks and frame rate."""
    output = tmp_path_factory.mktemp("cpu")
    rate = run_track(video, output, "--device", "cpu")
    return [item.labels() for item in read_run(output)], rate


@pytest.mark.parametrize("decoder", DECODERS)
def test_track_command(measure, cuda, video, cpu_run, tmp_path, decoder):
    expected, cpu_rate = cpu_run

    def check(rate):
        used_decoder = json.loads((tmp_path / "run.json").read_text())["decoder"]
        assert used_decoder.startswith(DECODERS[decoder]), used_decoder
        pairs = zip(read_run(tmp_path), expected, strict=True)
        ious = [jaccard(item.labels(), labels) for item, labels in pairs]
        measure.set_note(
            f"{rate:,.0f} frames a second after start-up, against {cpu_rate:,.0f} on the CPU;"
            f" IoU with the CPU's masks {np.mean(ious):.3f}, at least {min(ious):.3f}"
        )
        return np.mean(ious) >= MIN_MEAN_IOU and all(labels.any() for labels in expected)

    def track():
        return run_track(video, tmp_path, "--device", cuda.device.name, "--decoder", decoder)

    case = f"{video.case}, {len(expected)} frames, {DECODERS[decoder]} decoding"
    measure(WORK, case, track, check, rounds=1)
