"""The status of a batch and its jobs, and its serialization as batch.json."""

import json
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any, Literal

from gpuseg.errors import OutputError
from gpuseg.io.files import (
    create_parent_directory,
    translate_read_errors,
    translate_write_errors,
    write_bytes_atomically,
)

SUMMARY_NAME = "batch.json"
FORMAT = "gpuseg-batch"
FORMAT_VERSION = 1
STATUSES = ("complete", "skipped", "failed", "pending")
_RESERVE_NAME = ".gpuseg-reserve"
# A job's line of the summary, with an error message that holds two paths.
_RESERVED_BYTES_PER_JOB = 1024

logger = logging.getLogger("gpuseg.batch")


@dataclass
class JobReport:
    """A job's result: `skipped` if an earlier run completed it, and `pending` if it is unfinished.

    `frames` counts the masks that it wrote in this run, and `error` is the cause of a failure.
    """

    name: str
    status: Literal["complete", "skipped", "failed", "pending"]
    frames: int = 0
    seconds: float = 0.0
    worker: str | None = None
    decoder: str | None = None
    error: str | None = None
    warning: str | None = None


class BatchReport:
    """`jobs` maps names to reports in manifest order, and `counts` maps statuses to job counts.

    This run has tracked `frames` in `seconds`, into the directory `folder`. `workers` are active.
    `summary_error` is the reason why batch.json is out of date, or None.
    """

    def __init__(self, folder: Path, names: Iterable[str]) -> None:
        self.folder = folder
        self.jobs = {name: JobReport(name, "pending") for name in names}
        self.counts: Counter[str] = Counter(pending=len(self.jobs))
        self.frames = self.workers = 0
        self.seconds = 0.0
        self.summary_error: str | None = None
        self._start_time = perf_counter()

    @property
    def failed(self) -> list[JobReport]:
        return [job for job in self.jobs.values() if job.status == "failed"]

    @property
    def is_complete(self) -> bool:
        return not (self.counts["failed"] or self.counts["pending"])

    def record_progress(self, frame_count: int, jobs: Iterable[JobReport]) -> None:
        """Add `frame_count` tracked frames, store `jobs`, and log their warnings and errors."""
        self.frames += frame_count
        self.seconds = perf_counter() - self._start_time
        for job in jobs:
            self.counts[self.jobs[job.name].status] -= 1
            self.counts[job.status] += 1
            self.jobs[job.name] = job
            if job.warning:
                logger.warning("%s: %s", job.name, job.warning)
            if job.error:
                logger.error("%s failed: %s", job.name, job.error)

    def __repr__(self) -> str:
        counts = ", ".join(f"{self.counts[status]} {status}" for status in STATUSES)
        return f"<BatchReport of {self.folder}: {counts}>"


def check_summary_path(directory: Path) -> None:
    """Raise OutputError if the summary would replace a file that is not a (truncated) summary."""
    path, prefix = directory / SUMMARY_NAME, f'{{"format": "{FORMAT}"'.encode()
    with translate_write_errors(path):
        if directory.is_file():
            raise OutputError(f"output {directory} is a file, expected a directory")
        if path.exists():
            with translate_read_errors(path), path.open("rb") as file:
                if not prefix.startswith(file.read(len(prefix))):
                    raise OutputError(f"{path} is not a batch summary: move or delete it")


@contextmanager
def reserve_summary_space(report: BatchReport) -> Iterator[None]:
    """Occupy disk space during the block, so that the final summary fits on a disk that filled."""
    path = report.folder / _RESERVE_NAME
    with suppress(OSError):
        # Random bytes, which a file system cannot compress.
        path.write_bytes(os.urandom(_RESERVED_BYTES_PER_JOB * len(report.jobs)))
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()


def write_summary(report: BatchReport) -> None:
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "status": "complete" if report.is_complete else "partial",
        "counts": {status: report.counts[status] for status in STATUSES},
        "frames": report.frames,
        "seconds": round(report.seconds, 3),
    }
    # One job per line, for grep.
    jobs = ",\n".join(json.dumps(_serialize_job(job)) for job in report.jobs.values())
    text = f'{json.dumps(header)[:-1]}, "jobs": [\n{jobs}\n]}}\n'
    create_parent_directory(report.folder / SUMMARY_NAME)
    write_bytes_atomically(report.folder / SUMMARY_NAME, text.encode())


def _serialize_job(job: JobReport) -> dict[str, Any]:
    return {
        "name": job.name,
        "status": job.status,
        "frames": job.frames,
        "seconds": job.seconds,
        "worker": job.worker,
        "decoder": job.decoder,
        "error": job.error,
        "warning": job.warning,
    }
