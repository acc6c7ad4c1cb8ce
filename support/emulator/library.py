"""Running the kernels of a library that was built for the host."""

import ctypes
import math
from collections.abc import Sequence
from functools import cache
from typing import Literal

import numpy as np

from support.emulator import EmulatorError
from support.emulator.build import build_library

type Safeguard = Literal["barriers", "bounds"]
type Extent = tuple[int, int, int]

_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (1024, 1024, 64)


class _Launch(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("seed", ctypes.c_uint),
        ("remove_barriers", ctypes.c_bool),
        ("remove_bounds_checks", ctypes.c_bool),
        ("reached_barrier", ctypes.c_bool),
        ("reached_bounds_check", ctypes.c_bool),
    )


@cache
def _load_library(source: str) -> ctypes.PyDLL:
    # PyDLL holds the GIL during a call, which protects the scheduler's global variables.
    return ctypes.PyDLL(str(build_library(source)))


class HostKernel:
    """The kernel `name` of the CUDA code `source`, which is compiled on first use."""

    def __init__(self, source: str, name: str) -> None:
        self.source = source
        self.name = name

    def check_limits(self, grid: Extent, block: Extent) -> None:
        max_threads = getattr(_load_library(self.source), f"max_threads_{self.name}")()
        if math.prod(block) > max_threads:
            raise EmulatorError(
                f"{self.name}: block {block} has too many threads, expected <= {max_threads}"
            )
        for extent, limits in ((grid, _MAX_GRID), (block, _MAX_BLOCK)):
            if not all(1 <= size <= limit for size, limit in zip(extent, limits, strict=True)):
                raise EmulatorError(f"{self.name}: {extent} is outside CUDA's limits {limits}")

    def run(
        self,
        grid: Extent,
        block: Extent,
        arguments: Sequence[np.generic],
        seed: int,
        removed: Safeguard | None,
    ) -> set[Safeguard]:
        """Run the kernel without the `removed` safeguard, and return the safeguards it reached."""
        launch = _Launch(grid, block, seed, removed == "barriers", removed == "bounds")
        values = [np.array(argument) for argument in arguments]
        addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        sizes = (ctypes.c_int * len(values))(*(value.itemsize for value in values))
        entry = getattr(_load_library(self.source), f"run_{self.name}")
        entry.restype = ctypes.c_char_p
        if error := entry(ctypes.byref(launch), addresses, sizes, len(values)):
            raise EmulatorError(f"{self.name}: {error.decode()}")
        reached = {"barriers": launch.reached_barrier, "bounds": launch.reached_bounds_check}
        return {safeguard for safeguard, was_reached in reached.items() if was_reached}
