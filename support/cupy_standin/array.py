"""`cupy.ndarray`: a view of emulator memory with no implicit conversion to or from NumPy."""

import math
import operator
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

from support.cupy_standin.gpu import gpu
from support.cupy_standin.memory import DeviceMemory, MemoryPointer
from support.emulator import EmulatorError

_DLPACK_CPU, _DLPACK_CUDA = 1, 2


class ndarray:
    # Makes NumPy's operators defer to these, which reject NumPy arrays.
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, values: np.ndarray, memory: DeviceMemory) -> None:
        self._values = values
        self.data = MemoryPointer(memory, values.ctypes.data)

    shape = property(lambda self: self._values.shape)
    strides = property(lambda self: self._values.strides)
    dtype = property(lambda self: self._values.dtype)
    ndim = property(lambda self: self._values.ndim)
    size = property(lambda self: self._values.size)
    itemsize = property(lambda self: self._values.itemsize)
    nbytes = property(lambda self: self._values.nbytes)
    flags = property(lambda self: SimpleNamespace(c_contiguous=self._values.flags.c_contiguous))
    T = property(lambda self: self.transpose())

    def __repr__(self) -> str:
        return f"<stand-in for a CuPy array: {self._values!r}>"

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self.data.device_id

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if dl_device != (_DLPACK_CPU, 0):
            raise BufferError("the array is not in host memory")
        return self.get().__dlpack__(max_version=max_version)

    def _wrap_values(self, values: np.ndarray) -> "ndarray":
        """Wrap `values` as a view if they share this array's memory, or else as a new array."""
        memory = self.data.mem
        if 0 <= values.ctypes.data - memory.address < memory.nbytes or values.size == 0:
            return ndarray(values, memory)
        return wrap_result(values)

    def __getitem__(self, index) -> "ndarray":
        index = unwrap_arrays(index if isinstance(index, tuple) else (index,))
        # The ellipsis keeps a single element an array on the device, as in CuPy.
        has_ellipsis = any(part is Ellipsis for part in index)
        return self._wrap_values(self._values[index if has_ellipsis else (*index, ...)])

    def __setitem__(self, index, value) -> None:
        gpu.record_call("xp_calls")
        self._values[unwrap_arrays(index)] = unwrap_operand(value)

    def reshape(self, *shape) -> "ndarray":
        return self._wrap_values(self._values.reshape(*shape))

    def ravel(self) -> "ndarray":
        return self._wrap_values(self._values.ravel())

    def transpose(self, *axes) -> "ndarray":
        return self._wrap_values(self._values.transpose(*axes))

    def view(self, dtype) -> "ndarray":
        return self._wrap_values(self._values.view(dtype))

    def fill(self, value) -> None:
        self[...] = value

    def copy(self, order="C") -> "ndarray":
        return wrap_result(self._values.copy(order))

    def astype(self, dtype, copy=True) -> "ndarray":
        if not copy and self.dtype == dtype:
            return self
        # CuPy keeps the order of the axes in memory, so the result may not be contiguous.
        return wrap_result(self._values.astype(dtype))

    def get(self) -> np.ndarray:
        gpu.record_call("downloads")
        gpu.synchronize()
        self.data.mem.check_red_zones("a kernel")
        return self._values.copy()

    def item(self):
        return self.get().item()

    def __bool__(self) -> bool:
        return bool(self.get())

    def __int__(self) -> int:
        return int(self.get())

    def __float__(self) -> float:
        return float(self.get())


def empty(shape, dtype=float) -> ndarray:
    shape = (shape,) if isinstance(shape, int | np.integer) else tuple(shape)
    memory = DeviceMemory(math.prod(shape) * np.dtype(dtype).itemsize)
    return ndarray(np.asarray(memory).view(dtype).reshape(shape), memory)


def copy_to_device(values: np.ndarray) -> ndarray:
    """Return a device copy of `values`, with the same memory order of axes."""
    axes = sorted(range(values.ndim), key=lambda axis: -abs(values.strides[axis]))
    array = empty([values.shape[axis] for axis in axes], values.dtype)
    array._values[...] = values.transpose(axes)
    return array.transpose(np.argsort(axes))


def wrap_result(values) -> ndarray:
    gpu.record_call("xp_calls")
    return copy_to_device(np.asarray(values))


def unwrap_arrays(argument):
    """Replace each device array in `argument` with its NumPy view. Reject host arrays."""
    if isinstance(argument, ndarray):
        return argument._values
    if isinstance(argument, np.ndarray):
        raise EmulatorError("got a NumPy array, expected a CuPy array")
    if isinstance(argument, tuple | list):
        return type(argument)(map(unwrap_arrays, argument))
    return argument


def unwrap_operand(value):
    if isinstance(value, tuple | list):
        raise EmulatorError(f"got a {type(value).__name__}, expected a CuPy array or a scalar")
    return unwrap_arrays(value)


def _define_operators(name: str, function: Callable) -> None:
    def apply_in_place(self: ndarray, other) -> ndarray:
        gpu.record_call("xp_calls")
        getattr(operator, f"__i{name}__")(self._values, unwrap_operand(other))
        return self

    setattr(
        ndarray,
        f"__{name}__",
        lambda *operands: wrap_result(function(*map(unwrap_operand, operands))),
    )
    if hasattr(operator, f"__i{name}__"):
        setattr(
            ndarray,
            f"__r{name}__",
            lambda a, b: wrap_result(function(unwrap_operand(b), a._values)),
        )
        setattr(ndarray, f"__i{name}__", apply_in_place)


for _name in (
    *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "neg", "abs"),
    *("and", "or", "xor", "invert", "lshift", "rshift", "eq", "ne", "lt", "le", "gt", "ge"),
):
    _define_operators(_name, getattr(operator, f"__{_name}__"))
