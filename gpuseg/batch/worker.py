"""The code that runs in a worker: a local child process or a Ray actor."""

from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from threading import Event
from time import perf_counter
from typing import NamedTuple

import cv2

from gpuseg.backend import count_gpus, get_cuda_error, select_backend
from gpuseg.batch.checkpoint import JobCheckpoint
from gpuseg.batch.jobs import BatchOptions, Job
from gpuseg.batch.report import JobReport
from gpuseg.batch.step_loop import StepLoop
from gpuseg.errors import CancelledError, DeviceError, GpusegError
from gpuseg.exports import EXPORTS, export
from gpuseg.io.run.layout import REPLACEMENT
from gpuseg.io.sources.fingerprint import compute_input_checksum
from gpuseg.pipeline.job import TrackingJob, export_on_damage, open_source
from gpuseg.pipeline.schedule import Schedule
from gpuseg.progress import create_progress

# In seconds: the longest wait for an update, and for cancelled jobs to close their runs.
POLL_INTERVAL = 0.25
STOP_TIMEOUT = 5.0


class WorkerUpdate(NamedTuple):
    """The frames tracked and the jobs ended since the previous update.

    `has_progress` also covers hashing, exporting and the passes that write no frame.
    """

    frame_count: int
    reports: list[JobReport]
    has_progress: bool = False


class Worker:
    """Another process calls its methods one at a time, in the order of their definitions.

    Each job has its own thread for files and exports, and tracks in the step loop's thread.
    """

    def open_device(self, device: str) -> tuple[str, int]:
        """Return the device's description and the number of visible GPUs, which is 0 on the CPU."""
        # A canvas is too small to parallelize, and OpenCV's idle threads spin on other cores.
        cv2.setNumThreads(1)
        selected = select_backend(device).device
        self._device = selected.name
        fallback_reason = get_cuda_error() if device == "auto" else None
        description = selected.description + (f" ({fallback_reason})" if fallback_reason else "")
        return description, 0 if selected.name == "cpu" else count_gpus()

    def start(self, options: BatchOptions, slot_count: int) -> None:
        self._options, self._cancel_event = options, Event()
        self._progress = create_progress(self._record_progress, self._cancel_event)
        self._counting_progress = create_progress(self._count_frame, self._cancel_event)
        self._step_loop = StepLoop(slot_count)
        self._executor = ThreadPoolExecutor(slot_count + 1, "gpuseg-job")
        self._futures: set[Future[JobReport]] = set()
        self._frame_count = self._reported_frame_count = 0
        self._has_progress = False

    def submit_and_wait(self, jobs: Sequence[Job]) -> WorkerUpdate:
        """Start `jobs`, and wait briefly for any job to end. A DeviceError requires a restart."""
        self._futures |= {self._executor.submit(self._run_job, job) for job in jobs}
        return self._create_update(wait(self._futures, POLL_INTERVAL, FIRST_COMPLETED).done)

    def stop(self) -> WorkerUpdate:
        """Cancel the unfinished jobs, which become partial runs."""
        self._cancel_event.set()
        done = wait(self._futures, STOP_TIMEOUT).done
        self._step_loop.close()
        self._executor.shutdown(wait=False)
        return self._create_update({future for future in done if not future.exception()})

    def _create_update(self, done: set[Future[JobReport]]) -> WorkerUpdate:
        reports = [future.result() for future in done]
        self._futures -= done
        previous, self._reported_frame_count = self._reported_frame_count, self._frame_count
        has_progress, self._has_progress = self._has_progress or bool(reports), False
        return WorkerUpdate(self._reported_frame_count - previous, reports, has_progress)

    def _run_job(self, job: Job) -> JobReport:
        """Track and export whatever the job's checkpoint does not show to be current."""
        report, start_time = JobReport(job.name, "skipped"), perf_counter()
        try:
            schedule = job.create_schedule()
            checkpoint = JobCheckpoint(job, schedule, self._options, self._record_progress)
            if not checkpoint.has_valid_masks():
                self._track_job(job, schedule, checkpoint, report)
                report.status = "complete"
            if not checkpoint.has_valid_exports():
                directory, exports = checkpoint.directory, self._options.exports
                if any(EXPORTS[name].is_video for name in exports):
                    # `export` then finds the digests cached. It reports no progress for them.
                    compute_input_checksum(job.source, self._record_progress)
                with directory.lock():
                    export(directory, exports, source=job.source, progress=self._progress)
                    checkpoint.record_exports()
                report.status = "complete"
        except CancelledError:
            report.status = "pending"
        except DeviceError:
            raise
        except Exception as error:
            report.status = "failed"
            report.error = str(error) if isinstance(error, GpusegError) else repr(error)
            if report.frames and (replacement := checkpoint.directory.path / REPLACEMENT).exists():
                report.error += (
                    f"; the previous run is unchanged, and the new one is in {replacement}"
                )
        report.seconds = round(perf_counter() - start_time, 3)
        return report

    def _track_job(
        self, job: Job, schedule: Schedule, checkpoint: JobCheckpoint, report: JobReport
    ) -> None:
        options = self._options
        directory = target = checkpoint.directory

        def restore_masks(backup: Path, error_type: type | None, *_: object) -> None:
            if error_type and directory.restore_masks(backup):
                report.warning = None

        def start_job() -> TrackingJob:
            nonlocal target
            if self._cancel_event.is_set():
                raise CancelledError("cancelled")
            tracking = TrackingJob(clip, schedule, self._device, options.config)
            stack.enter_context(tracking).prepare(self._progress)
            if backup_directory := checkpoint.repair_run():
                report.warning = f"modified masks were moved to {backup_directory}"
                staging_stack.push(partial(restore_masks, backup_directory))
            run = tracking.create_writer(directory, True, options.exports)
            checkpoint.create_file()
            staging_stack.enter_context(run.stage())
            target = run.directory
            stack.enter_context(export_on_damage(target, options.exports, self._progress))
            stack.callback(lambda: setattr(report, "frames", run.frame_count))
            advance = stack.enter_context(self._counting_progress("Tracking", None))
            tracking.begin(stack.enter_context(run), advance)
            return tracking

        checkpoint.prepare()
        clip = open_source(job.source, schedule, self._device, options.decoder)
        with clip, directory.lock():
            checkpoint.check_input(clip)
            clip.peek_frame()  # Start the decoder here, where it does not block the other videos.
            report.decoder = clip.decoder
            with ExitStack() as staging_stack:
                with ExitStack() as stack:
                    self._step_loop.run_job(start_job)
                # A replacement needs its exports before the commit. A first run is checkpointed
                # before them, so that a failed export does not require tracking again.
                if is_exported := bool(options.exports) and target.path != directory.path:
                    export(target, options.exports, progress=self._progress)
            checkpoint.record_masks(report.frames, self._device)
            if is_exported:
                checkpoint.record_exports()

    def _record_progress(self, *_: object) -> None:
        self._has_progress = True

    def _count_frame(self, *_: object) -> None:
        self._frame_count += 1
        self._record_progress()
