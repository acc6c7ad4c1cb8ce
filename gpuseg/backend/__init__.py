"""Selecting a backend, by device name or by an array's device."""

import re
from typing import Any

from gpuseg.backend.cuda import get_cuda_backend
from gpuseg.backend.cuda.device import count_gpus
from gpuseg.backend.dlpack import get_gpu_index
from gpuseg.backend.numpy import get_numpy_backend
from gpuseg.backend.protocol import Array, Backend, Device
from gpuseg.errors import DeviceError, InputError

__all__ = [
    "Array",
    "Backend",
    "Device",
    "count_gpus",
    "get_array_backend",
    "get_cuda_error",
    "parse_device",
    "select_backend",
]


def select_backend(device: str) -> Backend:
    """Return the backend for `cpu`, `cuda` (CuPy's current GPU), `cuda:N`, or `auto`.

    `auto` is `cuda` if a kernel runs there, and otherwise `cpu`; `get_cuda_error` gives the reason.
    """
    kind, index = parse_device(device)
    is_cpu = kind == "cpu" or (kind == "auto" and get_cuda_error() is not None)
    return get_numpy_backend() if is_cpu else get_cuda_backend(index)


def parse_device(device: str) -> tuple[str, int | None]:
    """Split a device name into `auto`, `cpu` or `cuda` and a GPU index, without starting CUDA."""
    if not (isinstance(device, str) and re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,9})?", device)):
        raise InputError(f"unknown device {device!r}, expected auto, cpu, cuda or cuda:N")
    kind, _, index = device.partition(":")
    return kind, int(index) if index else None


def get_array_backend(array: Any) -> Backend:
    """Return the backend of the device that holds a NumPy array, CuPy array or DLPack tensor."""
    gpu = get_gpu_index(array)
    return get_numpy_backend() if gpu is None else get_cuda_backend(gpu)


def get_cuda_error() -> str | None:
    """Return a one-line reason why `cuda` cannot be used, or None if it can."""
    try:
        get_cuda_backend()
    except DeviceError as error:
        return str(error)
    return None
