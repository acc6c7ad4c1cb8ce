"""The CuPy stand-in rejects calls that are invalid or slow on a GPU, and counts the others."""

import numpy as np
import pytest

from gpuseg.backend.cuda.launch import Kernel
from support import cupy_standin
from support.cupy_standin.gpu import CallCounts
from support.emulator import EmulatorError
from support.kernels import VALID_KERNELS

pytestmark = pytest.mark.usefixtures("emulated_gpu")

_ROTATE = Kernel(VALID_KERNELS, "rotate")


@pytest.fixture
def vector(cuda):
    return cuda.device.adopt(np.arange(4, dtype=np.float32))


@pytest.mark.parametrize(
    "operation",
    [
        lambda xp, vector: np.asarray(vector),
        lambda xp, vector: np.sum(vector),
        lambda xp, vector: np.from_dlpack(vector),
        lambda xp, vector: vector + np.ones(4),
        lambda xp, vector: np.ones(4) + vector,
        lambda xp, vector: vector.__setitem__(..., np.ones(4)),
        lambda xp, vector: vector.__setitem__(..., [1, 2, 3, 4]),
        lambda xp, vector: xp.stack([vector, np.ones(4)]),
    ],
)
def test_device_arrays_reject_implicit_numpy_conversion(cuda, vector, operation):
    with pytest.raises((TypeError, BufferError, EmulatorError)):
        operation(cuda.xp, vector)


@pytest.mark.parametrize(
    "action",
    [
        lambda cuda, vector: cuda.xp.empty(1),
        lambda cuda, vector: cuda.xp.reshape(vector, (2, 2)),
        lambda cuda, vector: vector.fill(0),
        lambda cuda, vector: vector * 2,
        lambda cuda, vector: float(vector[0]),
        lambda cuda, vector: cuda.device.adopt(np.ones(1)),
        lambda cuda, vector: cuda.device.synchronize(),
    ],
)
def test_capture_graph_allows_only_kernel_launches(cuda, vector, action):
    with pytest.raises(EmulatorError, match="during graph capture"):
        cuda.device.capture_graph(lambda: action(cuda, vector))
    assert vector.get().tolist() == [0, 1, 2, 3]


def test_graph_launch_detects_a_freed_array(cuda):
    arrays = [cuda.xp.zeros(8, dtype=np.float32)]
    launch_graph = cuda.device.capture_graph(lambda: _ROTATE(1, 1, quads=arrays[0][4:]))
    launch_graph()
    arrays.clear()
    with pytest.raises(EmulatorError, match="freed"):
        launch_graph()


def test_download_completes_only_on_synchronize(cuda, vector):
    host = cuda.device.allocate_pinned(16).view(np.float32)
    cuda.device.download(vector, host)
    assert host.tolist() != [0, 1, 2, 3]
    cuda.device.synchronize()
    assert host.tolist() == [0, 1, 2, 3]


def test_upload_detects_a_source_modified_before_synchronize(cuda, vector):
    host = cuda.device.allocate_pinned(16)
    cuda.device.upload(host, vector)
    host[:] = 1
    with pytest.raises(EmulatorError, match="changed before"):
        cuda.device.synchronize()


def test_upload_requires_pinned_memory(cuda, vector):
    with pytest.raises(EmulatorError, match="pinned"):
        cuda.device.upload(np.zeros(4, np.float32), vector)


def test_device_exit_creates_a_context_on_the_previous_gpu(emulated_gpu):
    emulated_gpu.device_count = 2
    with cupy_standin.cuda.Device(1):
        assert emulated_gpu.contexts == {1}
    assert emulated_gpu.contexts == {0, 1}


def test_stream_exit_discards_the_stream_selected_with_use(side_stream):
    with cupy_standin.cuda.Stream():
        pass
    assert cupy_standin.cuda.get_current_stream() is cupy_standin.cuda.Stream.null


def test_counts_record_every_type_of_call(cuda, vector, cuda_counts):
    host = cuda.device.allocate_pinned(16)
    launch_graph = cuda.device.capture_graph(lambda: _ROTATE(1, 1, quads=vector))
    cuda_counts.reset()
    cuda.device.upload(host, vector)
    launch_graph()
    _ROTATE(1, 1, quads=vector)
    vector.copy()
    vector.get()
    assert cuda_counts == CallCounts(
        launches=1,
        graph_launches=1,
        uploads=1,
        downloads=1,
        allocations=1,
        synchronizations=1,
        xp_calls=1,
    )
