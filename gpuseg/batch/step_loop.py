"""The only thread of a worker that uses its device."""

from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread

from gpuseg.errors import DeviceError
from gpuseg.io import SourceFrame
from gpuseg.pipeline.job import TrackingJob
from gpuseg.tracking import TrackerBatch


class StepLoop:
    """Advances up to `slot_count` jobs in one step, and refills a slot as soon as it is free.

    An error in one job ends that job. An error in the shared step ends all with a DeviceError.
    """

    def __init__(self, slot_count: int) -> None:
        self._slot_count = slot_count
        self._queue = SimpleQueue[tuple[Callable[[], TrackingJob], Future[None]] | None]()
        # Each running job's future and next frame.
        self._slots: dict[TrackingJob, tuple[Future[None], SourceFrame]] = {}
        Thread(target=self._run_steps, name="gpuseg-step-loop", daemon=True).start()

    def run_job(self, start_job: Callable[[], TrackingJob]) -> None:
        """Call `start_job` in the loop's thread, and block until the job's clip has ended."""
        future: Future[None] = Future()
        self._queue.put((start_job, future))
        future.result()

    def close(self) -> None:
        self._queue.put(None)

    def _run_steps(self) -> None:
        batch = TrackerBatch()
        while self._fill_slots():
            slots, self._slots = self._slots, {}
            try:
                results = batch.step(
                    {job.tracker: item.frame for job, (_, item) in slots.items()},
                    upcoming={job.tracker: job.clip.peek_frame() for job in slots},
                )
            except Exception as error:
                wrapped = DeviceError(f"the shared step failed: {error!r}")
                for future, _ in slots.values():
                    future.set_exception(error if isinstance(error, DeviceError) else wrapped)
                continue
            for job, (future, item) in slots.items():
                try:
                    job.write(item.info, results[job.tracker])
                    self._fetch_frame(job, future)
                except Exception as error:
                    future.set_exception(error)

    def _fill_slots(self) -> bool:
        """Start queued jobs, blocking only while none is running. Return False after `close`."""
        while len(self._slots) < self._slot_count and not (self._slots and self._queue.empty()):
            if (request := self._queue.get()) is None:
                return False
            start_job, future = request
            try:
                self._fetch_frame(start_job(), future)
            except Exception as error:
                future.set_exception(error)
        return True

    def _fetch_frame(self, job: TrackingJob, future: Future[None]) -> None:
        """Keep `job` in a slot if it has another frame, and otherwise complete its future."""
        if (item := next(job.clip, None)) is None:
            future.set_result(None)
        else:
            self._slots[job] = future, item
