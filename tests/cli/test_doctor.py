import sys

import numpy as np
import pytest

from gpuseg.backend.cuda.launch import Kernel
from gpuseg.backend.protocol import list_operations
from gpuseg.cli.doctor import KERNEL_STATUS
from gpuseg.doctor import throughput
from gpuseg.doctor.operations import check_operations
from gpuseg.tracking import Tracker


def test_without_gpu_or_decoder_says_what_is_missing(gpuseg, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setitem(sys.modules, "av", None)
    outcome = gpuseg("doctor")
    assert outcome.status == 0
    for text in (
        np.__version__,
        "picks cpu",
        "CuPy is not installed",
        "only directories",
        KERNEL_STATUS,
    ):
        assert text in outcome.out
    assert "GPU check" not in outcome.out


def test_a_gpu_is_compared_with_the_cpu(gpuseg, cuda):
    outcome = gpuseg("doctor")
    assert outcome.status == 0
    assert "picks cuda:0" in outcome.out
    assert "passed" in outcome.out


def test_a_gpu_that_disagrees_fails_the_check(gpuseg, cuda, monkeypatch):
    true_step = Tracker.step

    def step(tracker, *arguments):
        result = true_step(tracker, *arguments)
        if tracker.device != "cpu":
            result.labels[:, ::2] = 0
        return result

    monkeypatch.setattr(Tracker, "step", step)
    outcome = gpuseg("doctor")
    assert outcome.status == 1
    assert "FAILED" in outcome.out


@pytest.fixture
def small_speed_test(monkeypatch):
    monkeypatch.setattr(throughput, "FRAME_SHAPE", (90, 160))
    monkeypatch.setattr(throughput, "VIDEO_COUNTS", (2,))
    monkeypatch.setattr(throughput, "STEP_COUNT", 1)


def test_full_reports_operations_decoders_and_speed(gpuseg, hardware_decoder, small_speed_test):
    outcome = gpuseg("doctor --full")
    assert outcome.status == 0, outcome.out
    count = len(list_operations())
    for text in (
        "compute capability",
        f"{count} of {count} agree with NumPy",
        "h264: NVDEC on cuda:0 equals software on 12 frames",
        "frames a second for 2 videos of 160x90",
        "Result     passed",
    ):
        assert text in outcome.out


def test_full_names_each_failure_and_continues(gpuseg, mock_decoder, small_speed_test, monkeypatch):
    def launch(kernel, *extents, launch=Kernel.__call__, **arguments):
        if kernel.name != "mix_planes":
            launch(kernel, *extents, **arguments)

    monkeypatch.setattr(Kernel, "__call__", launch)
    mock_decoder.flips_a_sample = True
    outcome = gpuseg("doctor --full")
    assert outcome.status == 1
    assert outcome.out.count("Operation  FAILED") == 1
    assert "FAILED: stills.mix_planes: 100.0% of an output differs" in outcome.out
    assert "FAILED: h264: software: cuda:0 decodes h264 incorrectly" in outcome.out
    assert outcome.out.endswith("Result     FAILED: Operations, NVDEC\n")


def test_every_operation_fails_if_its_kernels_do_nothing(cuda, emulated_gpu, monkeypatch):
    monkeypatch.setattr(Kernel, "__call__", lambda *extents, **arguments: None)
    passed = [name for name, result in check_operations(cuda).items() if not result.failure]
    assert passed == ["frames.open_transfer"]  # It has no kernel.


def test_full_fails_without_a_gpu(gpuseg):
    outcome = gpuseg("doctor --full --device cpu")
    assert outcome.status == 1
    assert "--full checks a GPU" in outcome.out
