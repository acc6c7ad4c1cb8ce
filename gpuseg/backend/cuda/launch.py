"""Compiling and launching the kernels in kernels/*.cu."""

from collections.abc import Collection
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any
from weakref import WeakSet

from gpuseg.backend.cuda.arguments import Converter, create_converter
from gpuseg.backend.cuda.source import (
    COMPILE_OPTIONS,
    expand_source,
    get_constant,
    get_kernel_path,
    parse_kernel_parameters,
)

__all__ = ["Extent", "Kernel", "count_blocks", "get_constant", "list_kernels", "load_kernels"]

type Extent = int | tuple[int, ...]

_DECLARED: WeakSet["Kernel"] = WeakSet()


def count_blocks(count: int, size: int) -> int:
    """Return the number of blocks of `size` that cover `count`."""
    return -(-count // size)


class Kernel:
    """A kernel of kernels/<topic>.cu. Nothing is read or compiled until it is needed.

    >>> Kernel("probe", "probe")(1, 1, number=array)  # doctest: +SKIP
    """

    def __init__(self, topic: str | Path, name: str) -> None:
        self.path = get_kernel_path(topic)
        self.name = name
        _DECLARED.add(self)

    def __call__(self, grid: Extent, block: Extent, /, **arguments: Any) -> None:
        """Queue a launch on the current stream. Extents are (x, y, z); None is a null pointer."""
        cupy = import_module("cupy")
        gpu = cupy.cuda.runtime.getDevice()
        converted = self._convert(arguments, gpu)
        grid = grid if isinstance(grid, tuple) else (grid,)
        block = block if isinstance(block, tuple) else (block,)
        if 0 not in grid:  # CuPy would launch one block.
            _load_function(cupy, gpu, self.path, self.name)(grid, block, converted)

    @property
    def parameter_names(self) -> Collection[str]:
        return self._converters.keys()

    def load(self) -> None:
        """Compile the kernel and load it on the current GPU, if that has not been done."""
        cupy = import_module("cupy")
        _load_function(cupy, cupy.cuda.runtime.getDevice(), self.path, self.name)

    @cached_property
    def _converters(self) -> dict[str, Converter]:
        kernels = parse_kernel_parameters(expand_source(self.path))
        if self.name not in kernels:
            raise LookupError(f'{self.path.name} has no `extern "C" __global__ void {self.name}`')
        return {parameter.name: create_converter(parameter) for parameter in kernels[self.name]}

    def _convert(self, arguments: dict[str, Any], gpu: int) -> tuple[Any, ...]:
        if mismatched := arguments.keys() ^ self._converters.keys():
            raise TypeError(f"{self.name}: missing or unknown {sorted(mismatched)}")
        converted = []
        for name, convert in self._converters.items():
            try:
                converted.append(convert(arguments[name], gpu))
            except (TypeError, OverflowError) as error:
                raise TypeError(f"{self.name}, argument `{name}`: {error}") from None
        return tuple(converted)


def list_kernels() -> list[Kernel]:
    return list(_DECLARED)


def load_kernels() -> None:
    """Compile every kernel that is not in CuPy's cache, and load all on the current GPU."""
    for kernel in list_kernels():
        kernel.load()


@cache
def _load_function(cupy: Any, gpu: int, path: Path, name: str) -> Any:
    return _compile_module(cupy, gpu, path).get_function(name)


@cache
def _compile_module(cupy: Any, gpu: int, path: Path) -> Any:
    return cupy.RawModule(code=expand_source(path), options=COMPILE_OPTIONS)
