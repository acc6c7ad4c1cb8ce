"""Where arrays are stored, and how work is queued there."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from numpy.typing import NDArray

# A NumPy or a CuPy array. CuPy's are used through the same interface, so NumPy's type covers both.
type Array = NDArray[Any]


class Device(Protocol):
    @property
    def name(self) -> str:
        """`cpu` or `cuda:N`."""

    @property
    def description(self) -> str:
        """The name and, for a GPU, its model."""

    def activate(self) -> AbstractContextManager[object]:
        """Make this the device on which arrays are allocated and operations run."""

    def view(self, array: Any) -> Array:
        """Return `array` as this backend's type, with its strides and no copy if it is here."""

    def adopt(self, array: Any) -> Array:
        """Return `array` as a contiguous array on this device, copied only if necessary."""

    def to_host(self, array: Array) -> NDArray[Any]:
        """Return the values of `array` in NumPy. On the CPU this is `array` itself."""

    def capture_graph(self, step: Callable[[], None]) -> Callable[[], None]:
        """Return a function that does what `step` does, without running it now.

        On CUDA this captures a graph, so `step` may only call operations, on arrays that outlive
        the returned function, and its scalar arguments are frozen.
        """
