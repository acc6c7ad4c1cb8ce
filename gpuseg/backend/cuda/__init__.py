"""The CUDA backend: custom kernels, launched through CuPy. Importing it does not import CuPy."""

from functools import cache

from gpuseg.backend.cuda.device import CudaDevice, open_device
from gpuseg.backend.protocol import Backend, import_topics

_TOPIC_MODULES = import_topics(__name__)


def get_cuda_backend(index: int | None = None) -> Backend:
    """Return the backend on GPU `index`, by default CuPy's current one, or raise DeviceError."""
    return _create_backend(open_device(index))


@cache
def _create_backend(device: CudaDevice) -> Backend:
    return Backend(xp=device.xp, device=device, **_TOPIC_MODULES)
