"""Workers as child processes. The parent never initializes CUDA: the first worker counts the GPUs.

`multiprocessing` would rerun the caller's script in each child. Loky's workers outlive a killed
parent, share its process group and so its Ctrl-C, and report their signal only in a message.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from threading import Event
from typing import Any

import cv2

from gpuseg.backend import parse_device
from gpuseg.batch.dispatch import WorkerClient
from gpuseg.batch.jobs import BatchOptions
from gpuseg.batch.report import logger
from gpuseg.errors import DeviceError

WORKER_COMMAND = [sys.executable, "-P", "-m", "gpuseg.batch.child"]
# The workers already occupy every core.
_THREAD_LIMITS = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@contextmanager
def create_local_clients(options: BatchOptions, job_count: int) -> Iterator[list[WorkerClient]]:
    kind, gpu_index = parse_device(options.device)
    with closing(ProcessClient("worker 1", kind, gpu_index)) as first:
        first.open(Event())
        # OpenCV's count respects the CPU affinity and a container's quota.
        count = min(options.worker_count or first.gpu_count or cv2.getNumberOfCPUs(), job_count)
        clients: list[WorkerClient] = [first]
        for index in range(1, count):
            gpu = index % first.gpu_count if first.gpu_count and gpu_index is None else gpu_index
            clients.append(ProcessClient(f"worker {index + 1}", first.device, gpu))
        logger.info("Workers: %d on %s", count, first.device_description)
        yield clients


class ProcessClient:
    """The `WorkerClient` of a child process. With a `gpu_index`, only that GPU is visible to it."""

    is_remote = False

    def __init__(self, name: str, device: str, gpu_index: int | None) -> None:
        self.name = name if gpu_index is None else f"{name} (cuda:{gpu_index})"
        self.device = device
        self._process: subprocess.Popen[bytes] | None = None
        python_path = os.pathsep.join(map(os.path.abspath, sys.path))
        self._environment = _THREAD_LIMITS | os.environ | {"PYTHONPATH": python_path}
        if gpu_index is not None:
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            gpu_ids = [str(gpu_index)] if visible is None else visible.split(",")[gpu_index:]
            self._environment["CUDA_VISIBLE_DEVICES"] = gpu_ids[0] if gpu_ids else ""

    def open(self, stop_event: Event) -> None:
        if self._process and self._process.returncode is None:
            return
        self._process = subprocess.Popen(
            WORKER_COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._environment,
            start_new_session=True,  # Ctrl-C reaches only the parent, which then calls `stop`.
        )
        self.device_description, self.gpu_count = self.call("open_device", self.device)
        # Resolve `auto`, so that a restarted GPU worker cannot fall back to the CPU.
        self.device = "cuda" if self.gpu_count else "cpu"

    def call(self, method: str, *arguments: Any) -> Any:
        process = self._process
        assert process and process.stdin and process.stdout
        try:
            pickle.dump((method, arguments), process.stdin)
            process.stdin.flush()
            reply = pickle.load(process.stdout)
        except (OSError, ValueError, EOFError, pickle.UnpicklingError) as error:
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
            self.close()
            raise DeviceError(f"the worker {_describe_exit(process.returncode)}") from error
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        if self._process:
            # `__exit__` closes the pipes, which raises if it flushes to a dead child.
            with suppress(OSError), self._process as process:
                process.kill()
            process.wait()


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"terminated with exit status {status}"
    hint = ", possibly by the out-of-memory killer" if -status == signal.SIGKILL else ""
    return f"was terminated by signal {-status} ({signal.strsignal(-status)}){hint}"
