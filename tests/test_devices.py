"""Backend selection, array transfers and graph capture."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuseg import Tracker
from gpuseg.backend import get_array_backend, get_cuda_error, select_backend
from gpuseg.backend.cuda.launch import Kernel
from gpuseg.errors import DeviceError, InputError
from support import cupy_standin
from support.kernels import VALID_KERNELS
from tests.tracking.test_tracker import render_fish_clip

_SCALE = Kernel(VALID_KERNELS, "scale")
_ROTATE = Kernel(VALID_KERNELS, "rotate")


class Tensor:
    """Another library's array, which implements only DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, **options):
        if isinstance(self._array, cupy_standin.ndarray) and not options:
            return self._array
        return self._array.__dlpack__(**options)


def test_backend_import_does_not_import_cupy():
    code = "import sys, gpuseg.backend; sys.exit('cupy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("name", ["gpu", "CUDA", "cuda:", "cuda:-1", "cpu:0", "", None, 0])
def test_select_backend_rejects_an_invalid_device_name(name):
    with pytest.raises(InputError, match="unknown device"):
        select_backend(name)


def test_select_backend_auto_selects_a_working_gpu(cuda):
    assert select_backend("auto") is select_backend("cuda:0") is cuda
    assert get_cuda_error() is None
    assert cuda.device.description.startswith("cuda:0 (")


def test_select_backend_without_a_gpu_falls_back_for_auto_and_raises_for_cuda(cpu, pytestconfig):
    if pytestconfig.getoption("gpu"):
        pytest.skip("needs the GPU to be hidden")
    assert select_backend("auto") is cpu
    with pytest.raises(DeviceError) as raised:
        select_backend("cuda")
    assert str(raised.value) == get_cuda_error()


def test_get_cuda_error_names_the_extra_if_cupy_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "CuPy is not installed; install gpuseg[cuda13]" in get_cuda_error()


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("cudaErrorInsufficientDriver: CUDA driver version is insufficient", "no NVIDIA driver"),
        ("cudaErrorNoDevice: no CUDA-capable device is detected", "no NVIDIA GPU"),
        ('Failure finding "libnvrtc.so.13": No such file', "compiler library is missing"),
        ("\n=====\nsomething else\nat great length", "something else"),
    ],
)
def test_get_cuda_error_summarizes_a_failure_in_one_line(
    emulated_gpu, monkeypatch, cpu, message, cause
):
    def raise_error():
        raise RuntimeError(message)

    monkeypatch.setattr(cupy_standin.cuda.runtime, "getDevice", raise_error)
    assert cause in get_cuda_error()
    assert "\n" not in get_cuda_error()
    assert select_backend("auto") is cpu


def test_select_backend_rejects_a_gpu_whose_probe_kernel_fails(emulated_gpu, monkeypatch):
    emulated_gpu.device_count = 3
    monkeypatch.setattr(cupy_standin.cuda.RawKernel, "__call__", lambda *launch: None)
    with pytest.raises(DeviceError, match="wrong answer"):
        select_backend("cuda:2")


def test_select_backend_rejects_a_nonexistent_gpu(cuda):
    with pytest.raises(DeviceError, match="cannot use cuda:99: there is no such GPU"):
        select_backend("cuda:99")


def test_adopt_transfers_arrays_between_gpus(cuda, emulated_gpu):
    emulated_gpu.device_count = 2
    second_gpu = select_backend("cuda:1")
    transferred = second_gpu.device.adopt(cuda.device.adopt(np.arange(3)))
    assert get_array_backend(transferred) is second_gpu
    assert second_gpu.device.to_host(transferred).tolist() == [0, 1, 2]
    assert get_array_backend(cuda.xp.zeros(1)) is cuda


def test_tracker_on_the_second_gpu_creates_no_context_on_the_first(emulated_gpu):
    gc.collect()  # The garbage of earlier tests belongs to GPU 0.
    emulated_gpu.reset(seed=0, mutation=None)
    emulated_gpu.device_count = 2
    frames, masks = render_fish_clip(2)
    tracker = Tracker(frames[0], masks[0], "cuda:1")
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(tracker.step, frames[1]).result().objects[0].area
    del tracker
    gc.collect()
    assert emulated_gpu.contexts == {1}


def test_adopt_restores_the_current_device_of_the_thread(emulated_gpu):
    emulated_gpu.device_count = 2
    cupy_standin.cuda.runtime.setDevice(0)
    select_backend("cuda:1").device.adopt(np.arange(3))
    assert cupy_standin.cuda.runtime.getDevice() == 0


def test_capture_graph_preserves_the_current_stream(cuda, side_stream):
    vector = cuda.xp.ones(4, dtype=np.float32)
    cuda.device.capture_graph(lambda: _ROTATE(1, 1, quads=vector))
    assert import_module("cupy").cuda.get_current_stream() is side_stream


def test_activate_converts_out_of_memory_to_device_error(cuda):
    with pytest.raises(DeviceError, match="cuda:0 is out of memory"), cuda.device.activate():
        cuda.xp.empty(2**42, dtype=np.uint8)


def test_activate_converts_a_cuda_error_to_device_error(cuda, emulated_gpu):
    with pytest.raises(DeviceError, match="cuda:0 failed: device lost"), cuda.device.activate():
        raise cupy_standin.cuda.CUDADriverError("device lost")


@pytest.mark.parametrize("wrap", [lambda array: array, Tensor])
def test_view_shares_memory_and_preserves_strides(backend, wrap):
    base_array = backend.xp.zeros((4, 6), dtype=np.uint8)
    strided_view = base_array[1:, ::2].T
    assert get_array_backend(wrap(strided_view)) is backend
    view = backend.device.view(wrap(strided_view))
    base_array[...] = 7
    assert type(view) is type(base_array)
    assert view.strides == (2, 6)
    assert_array_equal(backend.device.to_host(view), np.full((3, 3), 7))


def test_adopt_copies_only_noncontiguous_arrays(backend):
    values = np.arange(24, dtype=np.float32).reshape(4, 6)
    array = backend.device.adopt(values)
    assert backend.device.adopt(array) is array
    for source in (values.T[::-1], array.T[::-1]):
        adopted = backend.device.adopt(source)
        assert adopted.flags.c_contiguous
        assert_array_equal(backend.device.to_host(adopted), values.T[::-1])


def test_adopt_aligns_a_slice_for_vector_loads(cuda):
    vector = cuda.device.adopt(cuda.device.adopt(np.arange(5, dtype=np.float32))[1:])
    _ROTATE(1, 1, quads=vector)
    assert vector.get().tolist() == [2, 3, 4, 1]


@pytest.mark.parametrize("wrap", [lambda array: array, Tensor])
def test_adopt_copies_a_gpu_array_to_the_cpu(cpu, cuda, wrap):
    values = np.arange(6).reshape(2, 3)
    assert_array_equal(cpu.device.adopt(wrap(cuda.device.adopt(values).T)), values.T)


def test_get_array_backend_rejects_non_arrays_and_unsupported_devices():
    on_metal = Tensor(None)
    on_metal.__dlpack_device__ = lambda: (8, 0)
    with pytest.raises(InputError, match="not list"):
        get_array_backend([1, 2])
    with pytest.raises(InputError, match="neither on the CPU nor"):
        get_array_backend(on_metal)


def test_view_rejects_a_tensor_whose_export_fails(backend):
    def raise_buffer_error(**options):
        raise BufferError("it tracks gradients")

    tensor = Tensor(backend.xp.zeros(1))
    tensor.__dlpack__ = raise_buffer_error
    with pytest.raises(InputError, match="cannot read this Tensor: it tracks gradients"):
        backend.device.view(tensor)


def test_capture_graph_defers_kernels_until_the_graph_is_launched(cuda):
    values = cuda.xp.ones(1, dtype=np.float32)
    doubled = cuda.xp.ones(1, dtype=np.float32)

    def run_step():
        _SCALE(1, 1, values=values, factor=2, count=1, keep=None, scaled=doubled)
        _SCALE(1, 1, values=doubled, factor=factor, count=1, keep=None, scaled=values)

    factor = 5
    launch_graph = cuda.device.capture_graph(run_step)
    assert values.get() == 1
    factor = 0
    launch_graph()
    launch_graph()
    assert values.get() == 100


def test_capture_graph_leaves_the_device_usable_after_an_exception(cuda):
    with pytest.raises(TypeError, match="missing or unknown"):
        cuda.device.capture_graph(lambda: _ROTATE(1, 1))
    assert cuda.xp.ones(1).get() == 1


@pytest.mark.parametrize("failure_count", [2, 100])
def test_capture_graph_retries_an_invalidated_capture(
    cuda, emulated_gpu, monkeypatch, failure_count
):
    standin, vector = cupy_standin.cuda, cuda.device.adopt(np.float32([1, 2, 3, 4]))
    failures = iter(range(failure_count))

    def end_capture(stream, end=standin.Stream.end_capture):
        graph = end(stream)
        if next(failures, None) is None:
            return graph
        raise standin.CUDARuntimeError("cudaErrorStreamCaptureInvalidated: operation failed")

    monkeypatch.setattr(standin.Stream, "end_capture", end_capture)
    if failure_count == 100:
        with pytest.raises(DeviceError, match="cudaErrorStreamCaptureInvalidated"):
            cuda.device.capture_graph(lambda: _ROTATE(1, 1, quads=vector))
    else:
        cuda.device.capture_graph(lambda: _ROTATE(1, 1, quads=vector))()
        assert_array_equal(vector.get(), [2, 3, 4, 1])


def test_upload_graph_launch_and_download_execute_in_order(cuda):
    device = cuda.device
    upload_buffer, download_buffer = (device.allocate_pinned(16).view(np.float32) for _ in range(2))
    vector = cuda.xp.empty(4, dtype=np.float32)
    launch_graph = device.capture_graph(lambda: _ROTATE(1, 1, quads=vector))
    for first in (0, 10):
        upload_buffer[:] = np.arange(first, first + 4)
        device.upload(upload_buffer, vector)
        launch_graph()
        device.download(vector, download_buffer)
        device.synchronize()
        assert_array_equal(download_buffer, np.roll(upload_buffer, -1))


def test_upload_and_download_require_contiguous_buffers_of_equal_size(cuda):
    host, array = cuda.device.allocate_pinned(8), cuda.xp.zeros(16, dtype=np.uint8)
    with pytest.raises(ValueError, match="8 bytes on the host do not match 16"):
        cuda.device.upload(host, array)
    with pytest.raises(ValueError, match="contiguous"):
        cuda.device.download(array[::2], host)


@pytest.mark.optional
def test_view_waits_for_the_stream_of_a_pytorch_tensor(cuda, pytestconfig):
    if not pytestconfig.getoption("gpu"):
        pytest.skip("needs a real GPU: runs with --gpu")
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.zeros(2**24, device="cuda")
        for _ in range(100):
            tensor += 1
        view = get_array_backend(tensor).device.view(tensor)
    assert cuda.device.get_address(view) == tensor.data_ptr()
    assert_array_equal(view.get(), 100)
