"""Distribution of jobs to workers, with retries that isolate the job that crashed a worker."""

from collections.abc import Callable
from contextlib import closing, suppress
from math import ceil
from queue import Empty, SimpleQueue
from threading import Event, Thread
from time import monotonic
from typing import Any, Protocol

from gpuseg.batch.jobs import VIDEOS_PER_GPU, BatchOptions, Job
from gpuseg.batch.report import BatchReport, JobReport, logger, reserve_summary_space, write_summary
from gpuseg.batch.watchdog import Watchdog
from gpuseg.batch.worker import POLL_INTERVAL, STOP_TIMEOUT, WorkerUpdate
from gpuseg.errors import DeviceError, OutputError

SUMMARY_INTERVAL = 10  # Seconds.


class WorkerClient(Protocol):
    """An RPC handle to a `Worker` on `device`. Opening it after `close` starts a new worker."""

    name: str
    device: str
    # A remote worker can be lost with its node, so its death does not prove that its job failed.
    is_remote: bool

    def open(self, stop_event: Event) -> None:
        """Start the worker and open its device, or raise DeviceError."""

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of the worker, or raise DeviceError if the worker has died."""

    def close(self) -> None:
        """Kill the worker. Any thread may call this."""


class Dispatcher:
    """Runs one thread per client, which submits queued jobs whenever its worker has capacity."""

    def __init__(
        self, jobs: list[Job], options: BatchOptions, clients: list[WorkerClient], timeout: float
    ) -> None:
        self._options, self._clients, self._timeout = options, clients, timeout
        max_slots = options.slot_count or (VIDEOS_PER_GPU if clients[0].device == "cuda" else 1)
        jobs_per_worker = len(jobs) / len(clients)
        # With few jobs, the first worker that starts must not take them all.
        self._slot_count = min(max_slots, ceil(jobs_per_worker))
        # One extra job waits with its decoder open, to fill a slot between two steps.
        self._capacity = self._slot_count + (1 < self._slot_count < jobs_per_worker)
        self._job_queue: SimpleQueue[Job] = SimpleQueue()
        # Jobs whose worker died. Each is retried once, as its worker's only job.
        self._retry_queue: SimpleQueue[Job] = SimpleQueue()
        self._updates: SimpleQueue[WorkerUpdate] = SimpleQueue()
        self._stop_event = Event()
        self._threads = [Thread(target=self._supervise, args=[it], daemon=True) for it in clients]
        self._start_error: Exception | None = None
        self._active_clients: dict[WorkerClient, Watchdog] = {}
        for job in jobs:
            self._job_queue.put(job)

    def run(self, report: BatchReport, progress: Callable[[BatchReport], None] | None) -> None:
        """Run the jobs, and keep `report` and the summary current however the batch ends."""
        write_summary(report)
        summary_time = report.seconds
        try:
            with reserve_summary_space(report), closing(self):
                for thread in self._threads:
                    thread.start()
                while report.counts["pending"]:
                    report.record_progress(*self._wait_for_update()[:2])
                    self._kill_stalled_workers()
                    report.workers = len(self._active_clients)
                    if report.seconds - summary_time >= SUMMARY_INTERVAL:
                        summary_time = report.seconds
                        _update_summary(report)
                    if progress:
                        progress(report)
        except DeviceError as error:
            if (pending_count := report.counts["pending"]) == len(report.jobs):
                raise
            logger.error("no worker is left, so %d jobs stay pending: %s", pending_count, error)
        finally:
            while not self._updates.empty():
                report.record_progress(*self._updates.get()[:2])
            _update_summary(report)

    def close(self) -> None:
        """Stop the workers, and kill those that exceed the timeout."""
        self._stop_event.set()
        deadline = monotonic() + 2 * STOP_TIMEOUT
        try:
            for thread in filter(Thread.is_alive, self._threads):
                thread.join(max(deadline - monotonic(), 0))
        finally:
            for client in self._clients:
                client.close()

    def _kill_stalled_workers(self) -> None:
        """A blocked thread cannot be cancelled. The worker's supervisor treats this as a crash."""
        for client, watchdog in self._active_clients.copy().items():
            if watchdog.poll_expiry():
                client.close()

    def _wait_for_update(self) -> WorkerUpdate:
        """Return an empty update on timeout, or raise the last start error if no worker is left."""
        has_workers = any(thread.is_alive() for thread in self._threads)
        with suppress(Empty):
            return self._updates.get(timeout=POLL_INTERVAL)
        if self._start_error and not has_workers:
            raise self._start_error
        return WorkerUpdate(0, [])

    def _supervise(self, client: WorkerClient) -> None:
        """Restart the client's worker after each crash, until the batch stops or a start fails."""
        try:
            while not self._stop_event.is_set():
                with closing(client):
                    client.open(self._stop_event)
                    client.call("start", self._options, self._slot_count)
                    self._submit_jobs(client)
        except Exception as error:
            self._start_error = error
            if len(self._clients) > 1 and not self._stop_event.is_set():
                logger.warning("%s cannot be started: %s", client.name, error)

    def _submit_jobs(self, client: WorkerClient) -> None:
        """Keep the worker at capacity until the batch stops or the worker fails."""
        assigned: dict[str, Job] = {}
        is_retry, failure = False, ""
        watchdog = self._active_clients[client] = Watchdog(self._timeout)
        try:
            while not self._stop_event.is_set():
                new_jobs = []
                if not assigned:
                    new_jobs = _dequeue_jobs(self._retry_queue, 1)
                    is_retry = bool(new_jobs)
                if not is_retry:
                    new_jobs = _dequeue_jobs(self._job_queue, self._capacity - len(assigned))
                assigned |= {job.name: job for job in new_jobs}
                update = client.call("submit_and_wait", new_jobs)
                self._forward_update(update, client.name, assigned)
                if update.has_progress or not assigned:
                    watchdog.reset()
                if not (assigned or new_jobs) and self._job_queue.empty():
                    self._stop_event.wait(POLL_INTERVAL)
        except Exception as error:
            stall = f"no progress for {self._timeout:g} s (--timeout), so the worker was killed"
            failure = stall if watchdog.has_expired else str(error)
        is_isolated = is_retry or (len(assigned) == 1 and not client.is_remote)
        del self._active_clients[client]
        with closing(client), suppress(DeviceError):
            self._forward_update(client.call("stop"), client.name, assigned)
        if self._stop_event.is_set():
            return
        if is_isolated:
            failed = [JobReport(it, "failed", worker=client.name, error=failure) for it in assigned]
            self._updates.put(WorkerUpdate(0, failed))
        else:
            retry_note = f"; retrying: {', '.join(assigned)}" if assigned else ""
            logger.warning("%s: %s%s", client.name, failure, retry_note)
            for job in assigned.values():
                self._retry_queue.put(job)

    def _forward_update(self, update: WorkerUpdate, worker: str, assigned: dict[str, Job]) -> None:
        """Queue `update` for the main thread, and remove its finished jobs from `assigned`."""
        for report in update.reports:
            report.worker = worker
            if report.status != "pending":
                del assigned[report.name]
        if update.frame_count or update.reports:
            self._updates.put(update)


def _update_summary(report: BatchReport) -> None:
    """A failure must not stop the batch or hide the results of its jobs."""
    try:
        write_summary(report)
        report.summary_error = None
    except OutputError as error:
        report.summary_error = str(error)
        logger.error("the summary is out of date: %s", error)


def _dequeue_jobs(queue: SimpleQueue[Job], max_count: int) -> list[Job]:
    jobs: list[Job] = []
    with suppress(Empty):
        while len(jobs) < max_count:
            jobs.append(queue.get_nowait())
    return jobs
