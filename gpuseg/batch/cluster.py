"""Workers as Ray actors, each of which reserves one core and, on CUDA, a share of a GPU."""

import logging
import math
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError, RayTaskError

from gpuseg.batch.dispatch import WorkerClient
from gpuseg.batch.jobs import BatchOptions
from gpuseg.batch.report import SUMMARY_NAME, logger
from gpuseg.batch.worker import POLL_INTERVAL, Worker
from gpuseg.errors import DeviceError, GpusegError, InputError
from gpuseg.io.files import get_error_reason


@contextmanager
def create_ray_clients(
    options: BatchOptions, job_count: int, address: str
) -> Iterator[list[WorkerClient]]:
    if ":" in (device := options.device):
        raise InputError(f"device is {device!r}, expected cuda: Ray assigns each worker's GPU")
    with _connect_to_ray(address):
        resources = ray.cluster_resources()
        uses_gpus = device == "cuda" or (device == "auto" and "GPU" in resources)
        resource = "GPU" if uses_gpus else "CPU"
        available = int(resources.get(resource, 0))
        count = min(options.worker_count or available, job_count)
        if count == 0:
            raise DeviceError(f"the Ray cluster has no {resource}: to wait for one, set --workers")
        logger.info("Workers: %d on Ray, which has %d %s", count, available, resource)
        # Workers share GPUs if there are too few. Ray's resources are multiples of 1/10,000.
        share = (10_000 // math.ceil(count / (available or count))) / 10_000 if uses_gpus else 0
        yield [ActorClient(f"worker {index + 1}", share) for index in range(count)]


@contextmanager
def _connect_to_ray(address: str) -> Iterator[None]:
    """Connect for the duration of the block, unless the caller has connected already."""
    if ray.is_initialized():
        yield
        return
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    try:
        try:
            # Test the port first, because Ray retries an unreachable address for many minutes.
            if "//" not in address and (url := urlsplit(f"//{address}")).port:
                socket.create_connection((url.hostname, url.port), timeout=10).close()
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, RuntimeError, ValueError, RayError) as error:
            raise DeviceError(f"cannot join Ray at {address}: {_get_reason(error)}") from error
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, sigterm_handler)  # `ray.init` has replaced it.
        yield
    finally:
        ray.shutdown()


class ClusterWorker(Worker):
    def start(self, options: BatchOptions, slot_count: int) -> None:
        # Without the shared directory, this node would fail every job or write to a local disk.
        if not (options.output_directory / SUMMARY_NAME).is_file():
            raise DeviceError(f"its node does not share the directory {options.output_directory}")
        super().start(options, slot_count)

    def get_hostname(self) -> str:
        return socket.gethostname()


class ActorClient:
    """The `WorkerClient` of a Ray actor that reserves `gpu_share` of one GPU."""

    is_remote = True

    def __init__(self, name: str, gpu_share: float) -> None:
        self.name = self._base_name = name
        self.device = "cuda" if gpu_share else "cpu"
        self._actor_class = ray.remote(num_cpus=1, num_gpus=gpu_share)(ClusterWorker)
        self._actor: Any = None

    def open(self, stop_event: threading.Event) -> None:
        self._actor = self._actor_class.remote()
        hostname = self._actor.get_hostname.remote()
        # The actor is pending, and is assigned no job, until the cluster has free resources.
        while not ray.wait([hostname], timeout=POLL_INTERVAL)[0]:
            if stop_event.is_set():
                raise DeviceError("the cluster had no free resources")
        self.name = f"{self._base_name} ({_get_result(hostname)})"
        self.call("open_device", self.device)

    def call(self, method: str, *arguments: Any) -> Any:
        if (actor := self._actor) is None:
            raise DeviceError("the worker was stopped")
        return _get_result(getattr(actor, method).remote(*arguments))

    def close(self) -> None:
        actor, self._actor = self._actor, None
        if actor is not None:
            ray.kill(actor)


def _get_result(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except RayError as error:
        if isinstance(error, RayTaskError) and isinstance(error.cause, GpusegError):
            raise error.cause from None
        raise DeviceError(f"the worker was lost: {_get_reason(error)}") from error


def _get_reason(error: Exception) -> str:
    """Return the last line of Ray's multi-line message, which states the cause."""
    return get_error_reason(error).strip().split("\n")[-1].strip()[:300] or type(error).__name__
