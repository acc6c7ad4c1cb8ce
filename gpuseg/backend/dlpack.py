"""Locating and importing other libraries' arrays through DLPack."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseg.errors import InputError

# DLPack's device types: CPU and pinned host memory; CUDA and CUDA managed memory.
_HOST_TYPES = (1, 3)
_CUDA_TYPES = (2, 13)

# What libraries raise for an array that they cannot export, such as one that tracks gradients.
EXPORT_ERRORS = (BufferError, RuntimeError, TypeError, ValueError)


def get_gpu_index(array: Any) -> int | None:
    """Return the index of the CUDA device that holds `array`, or None if it is in host memory."""
    if isinstance(array, np.ndarray):
        return None
    if not hasattr(array, "__dlpack_device__"):
        raise InputError(f"expected a NumPy, CuPy or DLPack array, not {type(array).__name__}")
    device_type, index = array.__dlpack_device__()
    if device_type in _HOST_TYPES:
        return None
    if device_type in _CUDA_TYPES:
        return int(index)
    raise InputError(
        f"the array is neither on the CPU nor on a CUDA GPU (DLPack device type {int(device_type)})"
    )


def as_numpy(array: Any) -> NDArray[Any]:
    """Return `array` in NumPy: a view if it is in host memory, a copy if it is on a GPU."""
    if isinstance(array, np.ndarray):
        return np.asarray(array)
    on_host = get_gpu_index(array) is None
    try:
        return np.from_dlpack(array) if on_host else np.from_dlpack(array, device="cpu")
    except EXPORT_ERRORS as error:
        raise create_read_error(array, error) from error


def create_read_error(array: Any, cause: Exception) -> InputError:
    reason = str(cause).partition("\n")[0]
    return InputError(f"cannot read this {type(array).__name__}: {reason}")
