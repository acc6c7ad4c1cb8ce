"""The `gpuseg` command."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import typer

from gpuseg.cli.commands import app
from gpuseg.cli.exit_status import INTERRUPTED, PARTIAL
from gpuseg.cli.terminal import (
    StdoutError,
    describe_error,
    discard_output,
    open_missing_streams,
    print_message,
)
from gpuseg.errors import GpusegError

BAD_INPUT = 2
# Windows has no SIGHUP.
_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default the one in `sys.argv`, and return its exit status."""
    # The matrices are too small to parallelize, and idle threads spin on the decoder's core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Pillow warns of unusual metadata, and of large images that are within gpuseg's limit.
    warnings.filterwarnings("ignore", module="PIL")
    open_missing_streams()
    try:
        with _handle_stop_signals() as received:
            status = app(arguments, prog_name="gpuseg", standalone_mode=False) or 0
        return 128 + received[0] if received and status == INTERRUPTED else status
    except typer.TyperException as error:
        print_message(f"error: {error.format_message()}")
    except (GpusegError, MemoryError) as error:
        print_message(f"error: {describe_error(error)}")
        if isinstance(error, StdoutError):
            return PARTIAL
    return BAD_INPUT


@contextmanager
def _handle_stop_signals() -> Iterator[list[int]]:
    """Make SIGTERM and SIGHUP raise KeyboardInterrupt, and yield the list of signals received."""
    received: list[int] = []
    terminal_streams = [stream for stream in (sys.stdout, sys.stderr) if stream.isatty()]

    def raise_interrupt(number: int, _: object) -> None:
        received.append(number)
        if number != signal.SIGTERM:
            # After a hang-up, every write to the terminal fails.
            for stream in terminal_streams:
                discard_output(stream)
            # The shell and the kernel each send SIGHUP, and the second would abort the cleanup.
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in _STOP_SIGNALS:
                if signal.getsignal(number) != signal.SIG_IGN:  # As `nohup` sets it.
                    stack.callback(signal.signal, number, signal.signal(number, raise_interrupt))
        yield received
