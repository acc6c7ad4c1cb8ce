"""The exit status of a command that writes a run."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from gpuseg.cli.progress import show_progress
from gpuseg.cli.terminal import describe_error, format_count, print_message
from gpuseg.errors import GpusegError
from gpuseg.progress import Progress

if TYPE_CHECKING:
    from gpuseg.io import RunWriter

PARTIAL = 3
INTERRUPTED = 130


def write_run(
    writer: "RunWriter", write_frames: "Callable[[RunWriter, Progress], None]", *messages: str
) -> int:
    """Enter `writer`, print `messages`, call `write_frames`, and report a partial run."""
    try:
        with writer:
            for message in messages:
                print_message(message)
            write_frames(writer, show_progress)
    except (GpusegError, MemoryError, KeyboardInterrupt) as error:
        return report_partial_run(writer, error)
    return 0


def report_partial_run(writer: "RunWriter", error: Exception | KeyboardInterrupt) -> int:
    """Name the run that `error` stopped and return the exit status, or raise if it has no frame."""
    if writer.frame_count == 0:
        raise error
    frames = format_count(writer.frame_count, "frame")
    kept = f"kept {frames} in {writer.directory} as a partial run"
    if isinstance(error, KeyboardInterrupt):
        print_message(f"interrupted; {kept}")
        return INTERRUPTED
    print_message(f"error: {describe_error(error)}; {kept}")
    return PARTIAL
