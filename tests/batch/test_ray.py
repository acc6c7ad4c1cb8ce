"""Batches on real clusters."""

import signal
import socket
from pathlib import Path
from types import SimpleNamespace

import pytest

from gpuseg import DeviceError
from gpuseg.batch import run_batch
from support.ray_cluster import ray_cluster
from tests.batch.clips import assert_matches_track, read_statuses, write_clip

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def use_faulty_actors(monkeypatch):
    pytest.importorskip("ray")
    from tests.batch.faulty_actor import FaultyActor

    monkeypatch.setattr("gpuseg.batch.cluster.ClusterWorker", FaultyActor)


def test_batch_survives_node_loss_and_resumes_locally(caplog):
    jobs = [write_clip(f"gated{number}", 6) for number in range(3)]
    failing_jobs = [write_clip("segfault", 3), {**jobs[0], "name": "missing", "input": "none.mp4"}]
    killed, sigterm_handler = [], signal.getsignal(signal.SIGTERM)

    def kill_node_once(report):
        assert report.seconds < 200
        if not killed and len([*Path("out").glob("*/masks/0.png")]) == 2:
            cluster.kill_node()
            killed.append(True)
        if "retrying: gated" in caplog.text:
            Path("gate").touch()

    with ray_cluster((1, 0), (1, 0)) as cluster:
        with pytest.raises(DeviceError, match="has no GPU"):
            run_batch(jobs, "out", "cuda", ray=cluster.address)
        report = run_batch(jobs + failing_jobs, "out", ray=cluster.address, progress=kill_node_once)

    assert [*read_statuses().values()] == ["complete"] * 3 + ["failed"] * 2
    assert "the worker was lost" in report.jobs["segfault"].error
    assert "No such file" in report.jobs["missing"].error
    assert signal.getsignal(signal.SIGTERM) == sigterm_handler
    for job in jobs:
        assert_matches_track(job)
    assert run_batch(jobs, "out", workers=1).counts["skipped"] == len(jobs)


def test_actors_reserve_gpus_over_the_callers_connection(emulated_gpu, monkeypatch):
    import ray

    jobs = [write_clip(name, 2) for name in "ab"]
    monkeypatch.setenv("EMULATED_GPU_COUNT", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    free_gpu_counts = []
    with ray_cluster((2, 1)) as cluster, ray.init(cluster.address):

        def record_free_gpus(report):
            free_gpu_counts.append(ray.available_resources().get("GPU", 0))

        assert run_batch(jobs, "out", ray="auto", workers=2, progress=record_free_gpus).is_complete
        assert ray.is_initialized()
    assert min(free_gpu_counts) == 0
    assert_matches_track(jobs[1], device="cuda")


def test_worker_without_the_output_directory_fails_to_start():
    from gpuseg.batch.cluster import ClusterWorker

    with pytest.raises(DeviceError, match="does not share the directory out"):
        ClusterWorker.start(None, SimpleNamespace(output_directory=Path("out")), 1)


def test_closed_port_is_rejected_without_retries(jobs):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(DeviceError, match=r"cannot join Ray at 127\.0\.0\.1:\d+: .*refused"):
            run_batch(jobs, "out", ray=f"127.0.0.1:{unused.getsockname()[1]}")
    assert not Path("out").exists()
