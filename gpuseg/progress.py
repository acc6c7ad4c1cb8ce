"""Progress reporting and cancellation for long-running jobs."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from threading import Event

from gpuseg.errors import CancelledError

# Takes a pass's name, its frame count so far, and the expected count, which may be None or wrong.
type FrameCallback = Callable[[str, int, int | None], None]
# Takes a pass's name and expected frame count, and yields a function to call after each frame.
type Progress = Callable[[str, int | None], AbstractContextManager[Callable[[], None]]]


def create_progress(on_frame: FrameCallback | None = None, cancel: Event | None = None) -> Progress:
    """Return a `Progress` that calls `on_frame`, and raises CancelledError if `cancel` is set."""

    @contextmanager
    def report_pass(name: str, expected: int | None) -> Iterator[Callable[[], None]]:
        frame_count = 0

        def advance() -> None:
            nonlocal frame_count
            frame_count += 1
            if on_frame:
                on_frame(name, frame_count, expected)
            if cancel and cancel.is_set():
                raise CancelledError("cancelled")

        yield advance

    return report_pass


no_progress = create_progress()
