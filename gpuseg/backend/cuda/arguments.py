"""Checking a launch's arguments against the kernel's parameters, which CuPy does not do."""

import operator
import re
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from gpuseg.backend.cuda.source import Parameter

# Takes an argument and the current GPU's index. Returns the value to pass to CuPy, or raises.
type Converter = Callable[[Any, int], Any]

_SCALARS: dict[str, type[np.generic]] = {
    "bool": np.bool_,
    "u8": np.uint8,
    "u16": np.uint16,
    "u32": np.uint32,
    "u64": np.uint64,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "int": np.int32,
    "float": np.float32,
    "double": np.float64,
}
_VECTOR_ELEMENTS = {
    "uchar": "u8",
    "ushort": "u16",
    "uint": "u32",
    "ulonglong": "u64",
    "char": "i8",
    "short": "i16",
    "int": "i32",
    "longlong": "i64",
    "float": "float",
    "double": "double",
}
_VECTOR = re.compile(f"({'|'.join(_VECTOR_ELEMENTS)})([234])")

# The widest load that a thread can make, in bytes.
MAX_ALIGNMENT = 16


def create_converter(parameter: Parameter) -> Converter:
    c_type = parameter.c_type
    if not parameter.is_pointer:
        if c_type not in _SCALARS:
            raise TypeError(f"cannot pass `{c_type} {parameter.name}` by value")
        return _create_scalar_converter(_SCALARS[c_type])
    if vector := _VECTOR.fullmatch(c_type):
        element, length = np.dtype(_SCALARS[_VECTOR_ELEMENTS[vector[1]]]), int(vector[2])
        return _create_pointer_converter(element, element.itemsize * (1 if length == 3 else length))
    if c_type in _SCALARS:
        return _create_pointer_converter(np.dtype(_SCALARS[c_type]), 1)
    if c_type == "void" or c_type[0].isupper():
        return _create_pointer_converter(None, 1)  # A struct may overlay any dtype.
    raise TypeError(f"`{c_type}* {parameter.name}`: use the type names of common.cuh")


def _create_scalar_converter(scalar_type: Any) -> Converter:
    def to_float(value: Any, gpu: int) -> Any:
        if not isinstance(value, Real):
            raise TypeError(f"expected a number, not {type(value).__name__}")
        return scalar_type(value)

    def to_integer(value: Any, gpu: int) -> Any:
        # Via a Python int, for which NumPy raises on overflow.
        return scalar_type(int(value) if isinstance(value, np.bool_) else operator.index(value))

    return to_float if issubclass(scalar_type, np.floating) else to_integer


def _create_pointer_converter(element: np.dtype[Any] | None, alignment: int) -> Converter:
    # Masks are bool in Python and bytes in a kernel.
    accepted = (element, np.dtype(np.bool_)) if element == np.uint8 else (element,)
    alignment = min(alignment, MAX_ALIGNMENT)

    def to_pointer(array: Any, gpu: int) -> Any:
        if array is None:
            return np.uint64(0)
        memory = getattr(array, "data", None)
        if memory is None or not hasattr(memory, "ptr"):
            raise TypeError(f"expected an array on the GPU, not {type(array).__name__}")
        if element is not None and array.dtype not in accepted:
            raise TypeError(f"expected {element}, not {array.dtype}")
        if not array.flags.c_contiguous:
            raise TypeError("the array is not contiguous")
        if memory.ptr % alignment:
            raise TypeError(f"the array is not aligned to {alignment} bytes")
        if memory.device_id != gpu:
            raise TypeError(f"the array is on cuda:{memory.device_id}, not on cuda:{gpu}")
        return array

    return to_pointer
