"""Printing lines of text. Results go to stdout, and everything else to stderr."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from gpuseg.errors import OutputError


class StdoutError(OutputError):
    """The command has done its work, but its results could not be printed."""


def print_result(line: str) -> None:
    """Print `line`. A reader that has closed the pipe does not stop the command."""
    try:
        _print_escaped(line, sys.stdout)
    except BrokenPipeError:
        pass
    except OSError as error:
        raise StdoutError(f"cannot write to stdout: {error.strerror}") from error


def print_message(line: str) -> None:
    with suppress(OSError):
        _print_escaped(line, sys.stderr)


def open_missing_streams() -> None:
    """Open closed standard streams on the null device, so no output gets their descriptors."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            stream = Path(os.devnull).open(mode)  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)
            setattr(sys, name, stream)


def discard_output(stream: TextIO) -> None:
    """Redirect `stream` to the null device, so that later writes and the final flush succeed."""
    with Path(os.devnull).open("wb") as null_device:
        os.dup2(null_device.fileno(), stream.fileno())


def describe_error(error: Exception) -> str:
    return "there is not enough memory" if isinstance(error, MemoryError) else str(error)


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _print_escaped(line: str, stream: TextIO) -> None:
    # A path may hold line breaks, escape sequences, or characters that the stream cannot encode.
    escaped = "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
    encoding = stream.encoding or "utf-8"
    text = escaped.encode(encoding, "backslashreplace").decode(encoding)
    try:
        print(text, file=stream, flush=True)
    except OSError:
        discard_output(stream)
        raise
