"""Reading and writing plain files, with errors that name the file and the cause."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gpuseg.errors import GpusegError, InputError, OutputError

type PathLike = str | os.PathLike[str]

# The name of a file while it is being written.
TEMPORARY_NAME = ".{}.gpuseg-draft"


def as_path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"expected a path, not {type(value).__name__}")
    if "\0" in str(path := Path(value)):
        raise InputError(f"the path {str(path)!r} contains a null character")
    return path


def get_error_reason(error: BaseException) -> str:
    """Return the message without the error number and the path that OSError and PyAV add."""
    return getattr(error, "strerror", None) or str(error)


def refuse_special_file(path: PathLike) -> None:
    """Raise InputError for a FIFO, socket or device, which can block forever and be read once."""
    if (path := Path(path)).exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"cannot read {path}: it is neither a regular file nor a directory")


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert OSError to an InputError that names `path`, and refuse a special file."""
    try:
        refuse_special_file(path)
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {get_error_reason(error)}") from error


@contextmanager
def translate_write_errors(path: Path, error_type: type[Exception] = OSError) -> Iterator[None]:
    """Convert OSError and `error_type` to an OutputError that names `path`."""
    try:
        yield
    except GpusegError:
        raise
    except (OSError, error_type) as error:
        raise OutputError(f"cannot write {path}: {get_error_reason(error)}") from error


def create_parent_directory(path: Path) -> None:
    """Create the parents of `path`, or raise OutputError if `path` cannot be a file."""
    with translate_write_errors(path):
        if path.is_dir():
            raise OutputError(f"cannot write {path}: it is a directory")
        if path.parent.is_file():
            raise OutputError(f"cannot write {path}: {path.parent} is a file, not a directory")
        path.parent.mkdir(parents=True, exist_ok=True)


def get_temporary_path(path: Path) -> Path:
    return path.with_name(TEMPORARY_NAME.format(path.name))


@contextmanager
def atomic_write(path: Path, temporary_path: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` only if the block succeeds."""
    temporary_path = temporary_path or get_temporary_path(path)
    try:
        with translate_write_errors(path):
            yield temporary_path
            temporary_path.replace(path)
    except BaseException:
        with suppress(OSError):
            temporary_path.unlink()
        raise


def write_bytes_atomically(path: Path, content: bytes, temporary_path: Path | None = None) -> None:
    with atomic_write(path, temporary_path) as target:
        target.write_bytes(content)
