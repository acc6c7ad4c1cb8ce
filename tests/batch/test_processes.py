"""Batches on real child processes, with injected crashes and signals."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gpuseg import DeviceError, InputError, OutputError
from gpuseg.batch import dispatch, local, run_batch
from gpuseg.cli import main
from gpuseg.io.palette_png import has_valid_checksum
from gpuseg.io.run import RunDirectory
from support.ray_cluster import REPOSITORY
from tests.batch.clips import (
    assert_matches_track,
    read_statuses,
    read_summary,
    write_clip,
    write_manifest,
)

FAULTY_COMMAND = [sys.executable, "-m", "tests.batch.faulty_child"]
requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@pytest.fixture
def use_faulty_workers(monkeypatch):
    monkeypatch.setattr(local, "WORKER_COMMAND", FAULTY_COMMAND)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def list_live_workers():
    pids = [path.name for path in Path("workers").iterdir()]
    assert pids
    listing = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(pids)], capture_output=True)
    return [state for state in listing.stdout.split() if not state.startswith(b"Z")]


def start_python(*arguments, **options):
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
    return subprocess.Popen([sys.executable, *arguments], env=environment, text=True, **options)


@requires_posix
@pytest.mark.usefixtures("use_faulty_workers")
def test_worker_crash_fails_only_its_job():
    jobs = [write_clip(name, 3) for name in ("a", "killed", "bug", "b")]
    report = run_batch(jobs, "out", workers=1)
    assert read_statuses() == {
        "a": "complete",
        "killed": "failed",
        "bug": "failed",
        "b": "complete",
    }
    assert "signal 9" in report.jobs["killed"].error
    assert report.jobs["bug"].error == "ZeroDivisionError('oops')"
    assert len([*Path("workers").iterdir()]) == 2
    assert list_live_workers() == []
    assert_matches_track(jobs[3])


@requires_posix
@pytest.mark.usefixtures("use_faulty_workers")
@pytest.mark.parametrize(
    ("faulty_name", "cause"),
    [
        ("segfault", "signal 11"),
        pytest.param("device-error", "illegal memory", marks=pytest.mark.slow),
    ],
)
def test_other_jobs_of_a_crashed_worker_are_retried(faulty_name, cause, caplog):
    jobs = [write_clip("slow", 8), write_clip(faulty_name, 4), write_clip("after", 2)]
    report = run_batch(jobs, "out", workers=1, videos=2)
    assert read_statuses() == {"slow": "complete", faulty_name: "failed", "after": "complete"}
    assert cause in report.jobs[faulty_name].error
    assert "retrying: slow" in caplog.text
    assert_matches_track(jobs[0])


@pytest.mark.slow
@pytest.mark.usefixtures("use_faulty_workers")
def test_each_gpu_gets_a_worker_with_its_own_visible_devices(jobs, emulated_gpu, monkeypatch):
    monkeypatch.setenv("EMULATED_GPU_COUNT", "2")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,GPU-5")
    emulated_gpu.counts.reset()
    assert run_batch(jobs, "out").is_complete
    assert not any(vars(emulated_gpu.counts).values())
    assert sorted(path.read_text() for path in Path("workers").iterdir()) == ["3,GPU-5", "GPU-5"]
    assert_matches_track(jobs[2], device="cuda")


@pytest.mark.slow
@pytest.mark.usefixtures("use_faulty_workers")
def test_job_without_progress_fails_after_the_timeout():
    # The second job takes longer than the timeout in total.
    report = run_batch(
        [write_clip("gated", 3), write_clip("slow", 120)], "out", workers=1, timeout=5
    )
    assert read_statuses() == {"gated": "failed", "slow": "complete"}
    assert "no progress for 5 s" in report.jobs["gated"].error
    assert list_live_workers() == []


@pytest.mark.parametrize("timeout", [0, float("nan"), "5"])
def test_invalid_timeout_is_rejected(timeout):
    with pytest.raises(InputError, match="expected a positive number"):
        run_batch([], "out", timeout=timeout)


def test_second_batch_into_one_directory_is_refused(jobs):
    with RunDirectory("out").lock(), pytest.raises(OutputError, match="out is locked"):
        run_batch(jobs, "out")


def test_unwritable_summary_gives_exit_status_3(jobs, monkeypatch, capfd):
    def write_initial_summary(report, original=dispatch.write_summary):
        if report.counts["complete"]:
            raise OutputError("cannot write batch.json: No space left on device")
        original(report)

    monkeypatch.setattr(dispatch, "write_summary", write_initial_summary)
    assert main(["batch", write_manifest(jobs[:1]), "-o", "out"]) == 3
    assert "the summary is out of date" in capfd.readouterr().err
    assert {path.name for path in Path("out").iterdir()} == {"a", "batch.json"}


def test_missing_gpu_is_rejected_before_any_output(jobs, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(DeviceError, match="cannot use cuda"):
        run_batch(jobs, "out", "cuda:0")
    assert not Path("out").exists()


@requires_posix
@pytest.mark.slow
@pytest.mark.usefixtures("use_faulty_workers")
def test_jobs_stay_pending_when_no_worker_can_be_started(monkeypatch, caplog):
    monkeypatch.setenv("FAIL_RESTART", "1")
    jobs = [write_clip(name, 3) for name in ("a", "killed", "b")]
    assert not run_batch(jobs, "out", workers=1).is_complete
    assert read_statuses() == {"a": "complete", "killed": "failed", "b": "pending"}
    assert "exit status 7" in caplog.text


def test_calling_script_needs_no_main_guard_and_does_not_import_cupy(jobs):
    Path("script.py").write_text(
        "import sys, gpuseg.batch\n"
        f"report = gpuseg.batch.run_batch({jobs[:1]}, 'out')\n"
        "print(report.is_complete, 'cupy' in sys.modules)"
    )
    assert start_python("script.py", stdout=subprocess.PIPE).communicate()[0] == "True False\n"


@requires_posix
@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("SIGINT", 130),
        pytest.param("SIGTERM", 143, marks=pytest.mark.slow),
        pytest.param("SIGKILL", -9, marks=pytest.mark.slow),
    ],
)
def test_signal_leaves_valid_files_and_no_worker_process(name, status):
    write_manifest([write_clip("a", 2), write_clip("slow", 400), write_clip("b", 2)])
    script = (
        "import signal, sys; from gpuseg import cli; from gpuseg.batch import local;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"local.WORKER_COMMAND = {FAULTY_COMMAND}; sys.exit(cli.main())"
    )
    arguments = ["batch", "jobs.jsonl", "-o", "out", "--workers", "1"]
    batch = start_python("-c", script, *arguments, stderr=subprocess.PIPE, start_new_session=True)
    wait_until(Path("out/slow/masks/1.png").exists)
    os.killpg(batch.pid, getattr(signal, name))
    errors = batch.communicate()[1]
    wait_until(lambda: not list_live_workers())

    assert batch.returncode == status
    assert "Traceback" not in errors
    run, masks = (
        json.loads(Path("out/slow/run.json").read_text()),
        [*Path("out/slow/masks").iterdir()],
    )
    assert (run["status"], run["frame_count"]) == ("partial", len(masks))
    assert all(map(has_valid_checksum, masks))
    assert [*Path("out").rglob("*draft")] == []
    assert read_summary()["status"] == "partial"
    if name != "SIGKILL":
        assert "1 complete, 2 pending" in errors
        assert read_statuses() == {"a": "complete", "slow": "pending", "b": "pending"}
