"""Progress on stderr: a bar on a terminal, and an occasional plain line in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from time import monotonic
from typing import TYPE_CHECKING

from gpuseg.cli.terminal import print_message
from gpuseg.progress import create_progress

if TYPE_CHECKING:
    from rich.progress import Progress

SECONDS_BETWEEN_LINES = 5


def show_progress(label: str, expected: int | None) -> AbstractContextManager[Callable[[], None]]:
    """Yield a function to call after each frame. The `expected` count may be wrong."""
    return (_show_bar if sys.stderr.isatty() else _show_lines)(label, expected)


def create_bar(label: str) -> "Progress":
    """Create a terminal progress bar, followed by its task's description."""
    from rich import progress as bars
    from rich.console import Console

    return bars.Progress(
        bars.TextColumn(label, markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    )


@contextmanager
def _show_bar(label: str, expected: int | None) -> Iterator[Callable[[], None]]:
    with create_bar(label) as bar:
        task = bar.add_task("", total=expected)
        yield lambda: bar.advance(task)


class ThrottledLog:
    """Prints at most one line every SECONDS_BETWEEN_LINES."""

    def __init__(self) -> None:
        self._last_seconds = 0.0

    def print_line(self, elapsed_seconds: float, line: str) -> None:
        if elapsed_seconds - self._last_seconds >= SECONDS_BETWEEN_LINES:
            self._last_seconds = elapsed_seconds
            print_message(line)


@contextmanager
def _show_lines(label: str, expected: int | None) -> Iterator[Callable[[], None]]:
    log, start = ThrottledLog(), monotonic()

    def print_count(_: str, count: int, expected: int | None) -> None:
        total = f" of {expected}" if expected and count <= expected else ""
        log.print_line(monotonic() - start, f"{label}: {count}{total} frames")

    with create_progress(print_count)(label, expected) as advance:
        yield advance
