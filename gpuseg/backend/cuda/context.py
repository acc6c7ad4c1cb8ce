"""Switching a thread's current GPU and stream, without the side effects of CuPy's `with` blocks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def use_device(cupy: Any, index: int) -> Iterator[None]:
    """Make GPU `index` current, and restore the previous GPU if this thread had a context on it.

    Selecting a GPU creates a context of several hundred MB on it, and `cupy.cuda.Device` always
    selects the previous GPU on exit. That is GPU 0 in a thread that has not used CUDA, so such a
    thread stays on GPU `index` instead.
    """
    runtime = cupy.cuda.runtime
    previous_index = runtime.getDevice()
    has_context = bool(cupy.cuda.driver.ctxGetCurrent())
    if previous_index != index or not has_context:
        runtime.setDevice(index)
    try:
        yield
    finally:
        if previous_index != index and has_context:
            runtime.setDevice(previous_index)


@contextmanager
def use_stream(cupy: Any, stream: Any) -> Iterator[Any]:
    """Make `stream` current, and restore the stream that was current.

    `with stream:` restores the stream of the enclosing `with` block instead, which discards one
    that the caller selected with `use()`.
    """
    previous_stream = cupy.cuda.get_current_stream()
    stream.use()
    try:
        yield stream
    finally:
        previous_stream.use()
