"""A real Ray cluster that never leaves loopback, run by a child process."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest

REPOSITORY = Path(__file__).resolve().parents[1]
# Ray reads these as it is imported.
os.environ.update(
    # On any system this makes Ray take 127.0.0.1, and not look for its route to the internet.
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_AUTH_MODE="token",
)
os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex())


@contextmanager
def ray_cluster(*nodes):
    """Start a node per (cores, GPUs). Yield `address`, and `kill_node()` for the last node."""
    constants = pytest.importorskip("ray._private.ray_constants")
    assert not constants.ENABLE_RAY_CLUSTER, "Ray was imported too early to be kept on loopback"
    # pytest's temporary directory is too long for a Unix socket path.
    with (
        tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as directory,
        patch.dict(os.environ, PYTHONPATH=str(REPOSITORY), RAY_TMPDIR=directory),
        subprocess.Popen(
            [sys.executable, "-m", __name__, *(f"{cores},{gpus}" for cores, gpus in nodes)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process,
    ):

        def kill_node():
            print(file=process.stdin, flush=True)
            assert process.stdout.readline() == "killed\n"

        address = process.stdout.readline().strip()
        assert address.startswith("127.0.0.1:"), "the cluster did not start on loopback"
        yield SimpleNamespace(address=address, kill_node=kill_node)


def _run_cluster(node_sizes):
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Even with the dashboard and usage statistics off, that server asks for cloud metadata.
    assert hasattr(Node, "start_api_server")
    Node.start_api_server = lambda *_, **__: None
    cluster = Cluster()
    # A dead node is detected in two seconds instead of a minute.
    health = {"health_check_period_ms": 500, "health_check_failure_threshold": 4}
    head = {"include_dashboard": False, "_system_config": health}
    try:
        for index, size in enumerate(node_sizes):
            cores, gpus = map(int, size.split(","))
            node = cluster.add_node(
                num_cpus=cores,
                num_gpus=gpus,
                node_ip_address="127.0.0.1",
                **({} if index else head),
            )
        print(cluster.address, flush=True)
        for _ in sys.stdin:
            cluster.remove_node(node, allow_graceful=False)
            print("killed", flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    _run_cluster(sys.argv[1:])
