"""A GPU as a device. With `context` and `launch`, this holds all the backend's calls into CuPy.

All work is queued on CuPy's current stream, as CuPy's own functions queue theirs. So it is in order
with the caller's CuPy work, and DLPack makes that stream wait for the producer of a tensor.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from gpuseg.backend import dlpack
from gpuseg.backend.cuda.arguments import MAX_ALIGNMENT
from gpuseg.backend.cuda.context import use_device, use_stream
from gpuseg.backend.cuda.launch import Kernel, load_kernels
from gpuseg.backend.protocol.device import Array
from gpuseg.errors import DeviceError

# For code that uses CuPy's own attributes, which `Array` lacks.
type CupyArray = Any

_PROBE = Kernel("probe", "probe")
_CAPTURE_ATTEMPTS = 5

_INSTALL_HINT = "install gpuseg[cuda13], or gpuseg[cuda12] for an older driver"
# CUDA's messages for these are misleading: it reports a missing driver as insufficient.
_ERROR_HINTS = {
    "cudaErrorInsufficientDriver": "there is no NVIDIA driver, or it is too old for this CuPy",
    "cudaErrorNoDevice": "no NVIDIA GPU is visible",
    "libnvrtc": f"the CUDA compiler library is missing; {_INSTALL_HINT}",
    "CUDA headers": f"the CUDA headers are missing; {_INSTALL_HINT}",
}


class CudaDevice:
    def __init__(self, cupy: Any, index: int) -> None:
        self._cupy = cupy
        self.index = index
        self.name = f"cuda:{index}"
        model = cupy.cuda.runtime.getDeviceProperties(index)["name"].decode()
        self.description = f"{self.name} ({model})"
        self.xp = import_module("array_api_compat.cupy")
        with use_device(cupy, index):
            self._side_stream = cupy.cuda.Stream(non_blocking=True)

    @contextmanager
    def activate(self) -> Iterator[None]:
        cuda = self._cupy.cuda
        try:
            with use_device(self._cupy, self.index):
                yield
        except cuda.memory.OutOfMemoryError as error:
            raise DeviceError(f"{self.name} is out of memory: {_describe_error(error)}") from error
        except (
            cuda.runtime.CUDARuntimeError,
            cuda.driver.CUDADriverError,
            cuda.compiler.CompileException,
        ) as error:
            raise DeviceError(f"{self.name} failed: {_describe_error(error)}") from error

    def view(self, array: Any) -> Array:
        cupy = self._cupy
        if isinstance(array, cupy.ndarray) and array.data.device_id == self.index:
            return array  # Saves several driver calls for each plane of each frame.
        gpu = dlpack.get_gpu_index(array)
        with self.activate():
            if gpu is None:
                # Blocking, because the caller is free to overwrite its array once we return.
                return cupy.asarray(np.asarray(dlpack.as_numpy(array), order="C"), blocking=True)
            if not isinstance(array, cupy.ndarray):
                try:
                    array = cupy.from_dlpack(array)
                except dlpack.EXPORT_ERRORS as error:
                    raise dlpack.create_read_error(array, error) from error
            if gpu == self.index:
                return array
            # Streams of different GPUs are not ordered with each other.
            with use_device(cupy, gpu):
                staged = array.get()
            return self.view(staged)

    def adopt(self, array: Any) -> Array:
        array = self.view(array)
        # A slice can be contiguous and yet start where a wide load cannot.
        if array.flags.c_contiguous and array.data.ptr % MAX_ALIGNMENT == 0:
            return array
        with self.activate():
            return array.copy(order="C")

    def to_host(self, array: Array) -> NDArray[Any]:
        with self.activate():
            return cast(CupyArray, array).get()

    def capture_graph(self, step: Callable[[], None]) -> Callable[[], None]:
        with self.activate():
            # Older drivers cannot load a module during a capture.
            load_kernels()
            graph = self._capture(step, _CAPTURE_ATTEMPTS)

        def launch_graph() -> None:
            with self.activate():
                graph.launch()

        return launch_graph

    def _capture(self, step: Callable[[], None], attempts: int) -> Any:
        cuda = self._cupy.cuda
        try:
            # The default stream cannot be captured, but a graph can be launched on any stream.
            with use_stream(self._cupy, cuda.Stream(non_blocking=True)) as stream:
                stream.begin_capture()
                try:
                    step()
                finally:
                    graph = stream.end_capture()
        except cuda.runtime.CUDARuntimeError as error:
            # Any thread that synchronizes the device invalidates a capture, whatever its mode.
            if attempts == 1 or "cudaErrorStreamCaptureInvalidated" not in str(error):
                raise
            return self._capture(step, attempts - 1)
        return graph

    def allocate_pinned(self, nbytes: int) -> NDArray[np.uint8]:
        """Allocate `nbytes` of uninitialized pinned memory, for `upload` and `download`."""
        with self.activate():
            memory = self._cupy.cuda.alloc_pinned_memory(nbytes)
        return np.ndarray(nbytes, np.uint8, buffer=memory)

    def upload(self, host: NDArray[Any], array: CupyArray) -> None:
        """Queue a copy of pinned bytes. Keep `host` alive and unchanged until `synchronize`."""
        _check_transfer(host, array)
        with self.activate():
            array.data.copy_from_host_async(host.ctypes.data, host.nbytes)

    def upload_alongside(self, host: NDArray[Any], array: CupyArray) -> None:
        """As `upload`, but on a second stream, so no other work may access `array`.

        Nothing waits for it but `join_uploads` and `finish_uploads`.
        """
        _check_transfer(host, array)
        with self.activate():
            array.data.copy_from_host_async(host.ctypes.data, host.nbytes, self._side_stream)

    def join_uploads(self) -> None:
        """Make the current stream wait for each earlier `upload_alongside`."""
        with self.activate():
            self._cupy.cuda.get_current_stream().wait_event(self._side_stream.record())

    def finish_uploads(self) -> None:
        """Wait for each `upload_alongside` so far."""
        with self.activate():
            self._side_stream.synchronize()

    def copy(self, source: CupyArray, target: CupyArray) -> None:
        """Queue a copy of the bytes of one contiguous array on this GPU to another."""
        _check_transfer(source, target)
        with self.activate():
            target.data.copy_from_device_async(source.data, source.nbytes)

    def download(self, array: CupyArray, host: NDArray[Any]) -> None:
        """Queue a copy to pinned memory. `host` holds the bytes only after `synchronize`."""
        _check_transfer(host, array)
        with self.activate():
            array.data.copy_to_host_async(host.ctypes.data, host.nbytes)

    def synchronize(self) -> None:
        """Wait for all that was queued on the current stream."""
        with self.activate():
            self._cupy.cuda.get_current_stream().synchronize()

    def get_address(self, array: CupyArray) -> int:
        """Return the device address of the element at index 0 on every axis."""
        return array.data.ptr


def open_device(index: int | None) -> CudaDevice:
    """Return GPU `index`, or CuPy's current one, after running a probe kernel on it."""
    try:
        cupy = import_module("cupy")
        return _probe_device(cupy, cupy.cuda.runtime.getDevice() if index is None else index)
    # A broken installation fails in many ways, and `auto` must fall back on all of them.
    except Exception as error:
        no_cupy = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        cause = f"CuPy is not installed; {_INSTALL_HINT}" if no_cupy else _describe_error(error)
        name = "cuda" if index is None else f"cuda:{index}"
        raise DeviceError(f"cannot use {name}: {cause}") from error


def count_gpus() -> int:
    """Return the number of visible GPUs. One must have been opened."""
    return import_module("cupy").cuda.runtime.getDeviceCount()


def describe_platform(index: int) -> str:
    """Return the CUDA versions, and the architecture and memory of GPU `index`."""
    runtime = import_module("cupy").cuda.runtime
    versions = runtime.driverGetVersion(), runtime.runtimeGetVersion()
    driver, library = (f"{version // 1000}.{version % 1000 // 10}" for version in versions)
    properties = runtime.getDeviceProperties(index)
    return (
        f"driver {driver}, runtime {library}, compute capability {properties['major']}."
        f"{properties['minor']}, {properties['totalGlobalMem'] / 2**30:.0f} GiB"
    )


@cache
def _probe_device(cupy: Any, index: int) -> CudaDevice:
    count = count_gpus()
    if index >= count:
        raise DeviceError(f"there is no such GPU ({count} visible, counted from 0)")
    device = CudaDevice(cupy, index)
    with use_device(cupy, index):
        # `full` runs a kernel of CuPy's own, which unlike ours needs the CUDA headers.
        number = cupy.full(1, 1, dtype=np.int32)
        _PROBE(1, 1, number=number)
        if number.get()[0] != 2:
            raise DeviceError("the probe kernel gave the wrong answer, expected 2")
    return device


def _check_transfer(host: NDArray[Any], array: Array) -> None:
    if not (host.flags.c_contiguous and array.flags.c_contiguous):
        raise ValueError("both sides of a transfer must be contiguous")
    if host.nbytes != array.nbytes:
        raise ValueError(f"{host.nbytes} bytes on the host do not match {array.nbytes} on the GPU")


def _describe_error(error: Exception) -> str:
    message = str(error)
    for pattern, cause in _ERROR_HINTS.items():
        if pattern in message:
            return cause
    lines = (line.strip() for line in message.splitlines())
    return next((line for line in lines if line.strip("=")), type(error).__name__)
