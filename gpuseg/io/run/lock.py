"""The exclusive lock that a writer holds on its output."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gpuseg.errors import OutputError
from gpuseg.io.files import create_parent_directory, translate_write_errors


class OutputLock:
    """Guards `output` by an operating-system lock on the file `path`, which ends with its process.

    It belongs to this object and not to a thread, because a batch job moves between threads.
    """

    def __init__(self, output: Path, path: Path) -> None:
        self._output, self._path = output, path
        self.is_held = False

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Lock, creating the directory. Unlocking removes it again if it is new and empty."""
        if self.is_held:
            yield
            return
        from filelock import FileLock, Timeout  # Takes 25 ms, which readers do not need to spend.

        directory, lock = (
            self._path.parent,
            FileLock(self._path, blocking=False, thread_local=False),
        )
        with translate_write_errors(self._output):
            if directory.is_file():
                raise OutputError(f"output {directory} is a file, expected a directory")
            is_new = not directory.exists()
            directory.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                message = f"{self._output} is locked: another job is writing to it"
                raise OutputError(message) from None
        try:
            self.is_held = True
            yield
        finally:
            self.is_held = False
            # Unlinked while held: filelock rejects a lock that it obtains on an unlinked file.
            with suppress(OSError):
                self._path.unlink()
            lock.release()
            if is_new:
                with suppress(OSError):
                    directory.rmdir()


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Exclude other writers of the single output file `path`, or raise OutputError."""
    create_parent_directory(path)
    with OutputLock(path, path.with_name(f".{path.name}.gpuseg-lock")).hold():
        yield
