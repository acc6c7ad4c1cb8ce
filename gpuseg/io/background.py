"""One worker thread with a bounded queue, for prefetching and for asynchronous writes."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

# Absorbs the latency of one slow frame, and limits queued 4K frames to about 100 MB.
QUEUE_LENGTH = 4


def read_ahead[Item](items: Iterator[Item]) -> Generator[Item]:
    """Yield `items`, none of which may be None, while a thread prefetches `QUEUE_LENGTH` more.

    An error is raised after the items that precede it. The thread runs only submitted fetches, so
    it does not stay blocked when the caller stops iterating.
    """
    executor = ThreadPoolExecutor(1, "gpuseg-reader")
    fetch = partial(next, items, None)
    try:
        pending = deque(executor.submit(fetch) for _ in range(QUEUE_LENGTH))
        while (item := pending.popleft().result()) is not None:
            pending.append(executor.submit(fetch))
            yield item
    finally:
        executor.shutdown(cancel_futures=True)


class WriteBehind:
    """Runs jobs in order in a thread. After a failure it skips the rest and raises the error."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "gpuseg-writer")
        self._pending: deque[Future[None]] = deque()
        self._error: Exception | None = None

    def submit(self, job: Callable[[], None]) -> None:
        if len(self._pending) == QUEUE_LENGTH:
            self._pending.popleft().result()
        self._raise_stored_error()
        self._pending.append(self._executor.submit(self._run_job, job))

    def finish(self) -> None:
        """Wait for every job."""
        self._executor.shutdown()
        self._raise_stored_error()

    def _run_job(self, job: Callable[[], None]) -> None:
        if self._error is None:
            try:
                job()
            except Exception as error:
                self._error = error

    def _raise_stored_error(self) -> None:
        if self._error is not None:
            raise self._error
