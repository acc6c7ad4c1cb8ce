"""`array_api_compat.cupy`, kept small: per-pixel work belongs in a kernel, not in `xp` calls."""

from collections.abc import Callable

import array_api_compat.numpy as numpy_xp
import numpy as np

from support.cupy_standin import array
from support.cupy_standin.array import copy_to_device, ndarray, unwrap_arrays, wrap_result
from support.cupy_standin.gpu import gpu

_DTYPES = (
    *("bool", "int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64", "float32", "float64"),
)
_ALLOCATING_FUNCTIONS = (
    *("zeros", "zeros_like", "ones", "ones_like", "full", "full_like", "arange"),
    *("stack", "concat", "where", "minimum", "maximum", "abs", "isfinite"),
    *("sum", "min", "max", "mean", "any", "all", "count_nonzero"),
)
_VIEW_FUNCTIONS = ("reshape", "permute_dims", "moveaxis", "expand_dims", "squeeze", "broadcast_to")


def asarray(source, dtype=None, copy=None, blocking=False) -> ndarray:
    if isinstance(source, ndarray):
        gpu.forbid_in_capture("asarray")
        return source.astype(dtype or source.dtype, copy=bool(copy))
    gpu.record_call("uploads")
    uploaded = copy_to_device(np.asarray(source, dtype))
    if blocking:
        gpu.synchronize()
    return uploaded


def from_dlpack(tensor) -> ndarray:
    """A capsule cannot hold a stand-in array, so a mock tensor exports the array itself."""
    return tensor if isinstance(tensor, ndarray) else tensor.__dlpack__()


def _wrap_allocating_function(name: str) -> Callable[..., ndarray]:
    function = getattr(numpy_xp, name)
    return lambda *arguments, **options: wrap_result(function(*unwrap_arrays(arguments), **options))


def _wrap_view_function(name: str) -> Callable[..., ndarray]:
    def make_view(source: ndarray, *arguments, **options) -> ndarray:
        gpu.forbid_in_capture(f"xp.{name}")
        return source._wrap_values(
            getattr(numpy_xp, name)(unwrap_arrays(source), *arguments, **options)
        )

    return make_view


full = _wrap_allocating_function("full")

ARRAY_API = {
    **{name: getattr(np, name) for name in _DTYPES},
    **{name: _wrap_allocating_function(name) for name in _ALLOCATING_FUNCTIONS},
    **{name: _wrap_view_function(name) for name in _VIEW_FUNCTIONS},
    "asarray": asarray,
    "astype": ndarray.astype,
    "empty": array.empty,
    "empty_like": lambda like, dtype=None: array.empty(like.shape, dtype or like.dtype),
}
