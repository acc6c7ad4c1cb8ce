"""A cancellable background job. A session runs at most one at a time."""

from collections.abc import Callable
from threading import Event, Thread
from typing import Any

from gpuseg.errors import CancelledError, GpusegError

# A job checks for cancellation after each frame. This bounds the wait if a decoder blocks.
_STOP_TIMEOUT_SECONDS = 3


class Task:
    """`job` receives the task, for `report_progress` and `cancel_event`, and returns a message."""

    def __init__(self, number: int, name: str, job: Callable[["Task"], str]) -> None:
        self.number, self.cancel_event = number, Event()
        self._name, self._job = name, job
        self._outcome = "running", ""
        self.report_progress(name, 0, None)
        self._thread = Thread(target=self._run_job, name="gpuseg-task", daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._outcome[0] == "running"

    def report_progress(self, stage: str, done: int, expected: int | None) -> None:
        self._progress = {"stage": stage, "done": done, "expected": expected}

    def serialize(self) -> dict[str, Any]:
        status, message = self._outcome
        return {"number": self.number, "status": status, "message": message, **self._progress}

    def stop(self) -> None:
        self.cancel_event.set()
        self._thread.join(_STOP_TIMEOUT_SECONDS)

    def _run_job(self) -> None:
        try:
            self._outcome = "done", self._job(self)
        except CancelledError:
            self._outcome = "cancelled", f"{self._name} was cancelled"
        except GpusegError as error:
            self._outcome = "failed", str(error)
        except Exception as error:
            self._outcome = "failed", f"{self._name} failed with {error!r}"
            raise
