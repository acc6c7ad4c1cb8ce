"""The CPU as a device: arrays are NumPy's, and operations run synchronously."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseg.backend.dlpack import as_numpy
from gpuseg.backend.protocol.device import Array


class CpuDevice:
    name = "cpu"
    description = "cpu"

    def activate(self) -> AbstractContextManager[object]:
        return nullcontext()

    def view(self, array: Any) -> Array:
        return as_numpy(array)

    def adopt(self, array: Any) -> Array:
        return np.asarray(as_numpy(array), order="C")

    def to_host(self, array: Array) -> NDArray[Any]:
        return np.asarray(array)

    def capture_graph(self, step: Callable[[], None]) -> Callable[[], None]:
        return step
