"""The terminal output of `gpuseg batch`."""

import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpuseg.batch import BatchReport
from gpuseg.batch.report import STATUSES, SUMMARY_NAME, logger
from gpuseg.cli.exit_status import PARTIAL
from gpuseg.cli.progress import ThrottledLog, create_bar
from gpuseg.cli.terminal import format_count, print_message, print_result

type ProgressCallback = Callable[[BatchReport], None]


@contextmanager
def display_batch_progress() -> Iterator[ProgressCallback]:
    """Send the batch's log to stderr, and yield a callback that displays its progress there."""
    handler, previous_level, latest_report = _StderrHandler(), logger.level, None

    def update_display(report: BatchReport) -> None:
        nonlocal latest_report
        latest_report = report
        render(report)

    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with _display_bar() if sys.stderr.isatty() else _display_lines() as render:
            yield update_display
    except KeyboardInterrupt:
        if latest_report:
            counts = _format_counts(latest_report)
            print_message(f"interrupted with {counts}: to resume, run it again without --overwrite")
        raise
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


def print_summary(report: BatchReport) -> int:
    """Print the job counts, the throughput and the decoders, and return the exit status."""
    print_result(f"{format_count(len(report.jobs), 'job')}: {_format_counts(report)}")
    if report.frames:
        rate = report.frames / report.seconds
        print_result(
            f"Tracked {format_count(report.frames, 'frame')} in"
            f" {report.seconds:.1f} s: {rate:.1f} fps"
        )
    decoders = Counter(job.decoder for job in report.jobs.values() if job.decoder)
    if decoders.keys() != {"software"}:
        for decoder, count in decoders.most_common(5):
            print_result(f"Decoder of {format_count(count, 'job')}: {decoder}")
    if report.summary_error:
        return PARTIAL
    print_result(f"Summary: {report.folder / SUMMARY_NAME}")
    return 0 if report.is_complete else PARTIAL


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_message(record.getMessage())


def _format_counts(report: BatchReport) -> str:
    return ", ".join(f"{count} {status}" for status in STATUSES if (count := report.counts[status]))


def _format_throughput(report: BatchReport) -> str:
    failed = f"{report.counts['failed']} failed, " if report.counts["failed"] else ""
    rate = report.frames / report.seconds
    return (
        f"{failed}{report.frames} frames, {rate:.0f} fps, {format_count(report.workers, 'worker')}"
    )


def _count_ended_jobs(report: BatchReport) -> int:
    return len(report.jobs) - report.counts["pending"]


@contextmanager
def _display_bar() -> Iterator[ProgressCallback]:
    with create_bar("Jobs") as bar:
        task = bar.add_task("", total=None)
        yield lambda report: bar.update(
            task,
            total=len(report.jobs),
            completed=_count_ended_jobs(report),
            description=_format_throughput(report),
        )


@contextmanager
def _display_lines() -> Iterator[ProgressCallback]:
    log = ThrottledLog()

    def render(report: BatchReport) -> None:
        counts = f"{_count_ended_jobs(report)} of {len(report.jobs)}"
        log.print_line(report.seconds, f"Jobs: {counts}, {_format_throughput(report)}")

    yield render
