"""`cupy.cuda` and `cupy.RawModule`: devices, streams, graphs and launches."""

import operator
import time
import weakref
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

from support.cupy_standin import memory
from support.cupy_standin.array import ndarray
from support.cupy_standin.gpu import gpu
from support.emulator import EmulatorError
from support.emulator.library import Extent, HostKernel


class CUDARuntimeError(RuntimeError):
    pass


class CUDADriverError(RuntimeError):
    pass


class CompileException(Exception):
    pass


def _set_device(index: int) -> None:
    if index >= gpu.device_count:
        raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
    gpu.thread.device_index = index
    gpu.create_context()


runtime = SimpleNamespace(
    CUDARuntimeError=CUDARuntimeError,
    getDevice=lambda: gpu.thread.device_index,
    setDevice=_set_device,
    getDeviceCount=lambda: gpu.device_count,
    getDeviceProperties=lambda index: {
        "name": b"emulated on the host",
        "major": 0,
        "minor": 0,
        "totalGlobalMem": gpu.memory_bytes,
    },
    driverGetVersion=lambda: 0,
    runtimeGetVersion=lambda: 0,
)
driver = SimpleNamespace(
    CUDADriverError=CUDADriverError, ctxGetCurrent=lambda: int(gpu.thread.has_context)
)
compiler = SimpleNamespace(CompileException=CompileException)
alloc_pinned_memory = memory.alloc_pinned_memory


def set_allocator(allocator: None) -> None:
    """Do nothing: the stand-in has no memory pool."""


class Device:
    def __init__(self, index: int) -> None:
        self.id = index

    def __enter__(self) -> "Device":
        self._previous_index = gpu.thread.device_index
        if self.id != self._previous_index:
            _set_device(self.id)
        return self

    def __exit__(self, *exception) -> None:
        _set_device(self._previous_index)


class Graph:
    def __init__(self, launches: list[Callable[[], None]]) -> None:
        self._launches = launches

    def launch(self) -> None:
        gpu.record_call("graph_launches")
        gpu.is_busy = True
        for launch in self._launches:
            launch()


class Event:
    def __init__(self) -> None:
        # Each callable performs a copy, and returns a check to run when the host synchronizes.
        self.preceding_work: list[Callable[[], Callable[[], None]]] = []

    def record(self) -> None:
        gpu.forbid_in_capture("timing an event")
        self.seconds = time.perf_counter()

    def synchronize(self) -> None:
        gpu.synchronize()


def get_elapsed_time(start: Event, end: Event) -> float:
    return (end.seconds - start.seconds) * 1000


class Stream:
    null: "Stream"

    def __init__(self, non_blocking: bool = False) -> None:
        self.is_non_blocking = non_blocking
        self.queued: list[Callable[[], Callable[[], None]]] = []

    def __enter__(self) -> "Stream":
        gpu.thread.stream_stack.append(self)
        return self.use()

    def __exit__(self, *exception) -> None:
        gpu.thread.stream_stack.pop()
        gpu.thread.stream = gpu.thread.stream_stack[-1]

    def use(self) -> "Stream":
        gpu.thread.stream = self
        return self

    def synchronize(self) -> None:
        gpu.create_context()
        if self is get_current_stream():
            gpu.synchronize()
        for work in self.record().preceding_work:
            work()()

    def record(self) -> Event:
        event = Event()
        event.preceding_work, self.queued = self.queued, []
        return event

    def wait_event(self, event: Event) -> None:
        gpu.thread.pending += [work() for work in event.preceding_work]

    def begin_capture(self) -> None:
        if self is Stream.null or self is not get_current_stream():
            raise EmulatorError("capture requires the current stream, and a non-default one")
        gpu.forbid_in_capture("a second capture")
        gpu.thread.captured = []

    def end_capture(self) -> Graph:
        launches, gpu.thread.captured = gpu.thread.captured, None
        return Graph(launches)


Stream.null = Stream()


def get_current_stream() -> Stream:
    return gpu.thread.stream or Stream.null


class RawModule:
    def __init__(self, *, code: str, options: tuple[str, ...]) -> None:
        self._code = code

    def get_function(self, name: str) -> "RawKernel":
        gpu.forbid_in_capture("loading a kernel")
        return RawKernel(HostKernel(self._code, name))


class RawKernel:
    def __init__(self, kernel: HostKernel) -> None:
        self._kernel = kernel

    def __call__(self, grid: tuple[int, ...], block: tuple[int, ...], args: tuple) -> None:
        kernel, grid, block = self._kernel, _normalize_extent(grid), _normalize_extent(block)
        kernel.check_limits(grid, block)
        # Only addresses and values are kept: a graph holds no array alive.
        values = [_convert_argument(argument) for argument in args]
        memory_references = [
            weakref.ref(array.data.mem) for array in args if isinstance(array, ndarray)
        ]

        def launch() -> None:
            allocations = [reference() for reference in memory_references]
            if None in allocations:
                raise EmulatorError(f"{kernel.name}: a graph uses an array that has been freed")
            mutated_kernel, safeguard = gpu.mutation or (None, None)
            removed = safeguard if mutated_kernel == kernel.name else None
            gpu.seed += 1
            gpu.reached_safeguards[kernel.name] |= kernel.run(
                grid, block, values, gpu.seed, removed
            )
            for allocation in allocations:
                allocation.check_red_zones(kernel.name)

        if gpu.thread.captured is None:
            gpu.record_call("launches")
            launch()
        else:
            gpu.thread.captured.append(launch)


def _normalize_extent(sizes: tuple[int, ...]) -> Extent:
    if not 1 <= len(sizes) <= 3:
        raise EmulatorError(f"grid or block is {sizes}, expected 1 to 3 dimensions")
    return (*map(operator.index, sizes), 1, 1)[:3]


def _convert_argument(argument) -> np.generic:
    if isinstance(argument, ndarray):
        return np.uint64(argument.data.ptr)
    if not isinstance(argument, np.generic):
        raise EmulatorError(
            f"kernel argument is a {type(argument).__name__}, expected an array or a NumPy scalar"
        )
    return argument
