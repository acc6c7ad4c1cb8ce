"""Timing with CUDA events."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from bench.scale import IS_REHEARSAL
from gpuseg.backend.cuda.launch import Kernel

_SPIN = Kernel(Path(__file__).with_name("spin.cu"), "spin")
# Assumes 4 cycles per iteration at 2 GHz. The emulator is synchronous, and needs no delay.
_ITERATIONS_PER_SECOND = 1e3 if IS_REHEARSAL else 5e8
_ENQUEUE_SECONDS = 0.002


def delay_stream(seconds: float) -> None:
    """Keep the current stream busy for about `seconds`."""
    value = import_module("cupy").full(1, 1, dtype="float32")
    _SPIN(1, 1, value=value, steps=int(seconds * _ITERATIONS_PER_SECOND))


def record_event() -> Any:
    event = import_module("cupy").cuda.Event()
    event.record()
    return event


def get_elapsed_seconds(start: Any, end: Any) -> float:
    end.synchronize()
    return import_module("cupy").cuda.get_elapsed_time(start, end) / 1000


def measure_device_seconds(call: Callable[[], object]) -> float:
    """Return the time between CUDA events around the work that `call` enqueues.

    The stream is delayed while Python enqueues, so host time is included only after `call`
    synchronizes, or if it exceeds `_ENQUEUE_SECONDS`.
    """
    delay_stream(_ENQUEUE_SECONDS)
    start = record_event()
    call()
    return get_elapsed_seconds(start, record_event())
