"""Running each call of a NumPy operation on a GPU too, from the same inputs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass, replace
from functools import partial
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseg.backend import Array, Backend, select_backend
from gpuseg.backend.protocol import list_operations

# Relative, and for values near 0 absolute. Float32 sums differ with their order.
_TOLERANCE = 2e-3
# A value that is nearly a tie may round the other way, or select another candidate.
MAX_MISMATCH_RATIO = 0.02
# These take or return an object of one backend, so `compare_results` has to check them.
_UNCOPYABLE = (
    *("frames.open_transfer", "frames.sample_windows", "frames.paint_labels"),
    "clustering.gather_pixels",
)


@dataclass
class OperationResult:
    """`mismatch_ratio` is the share of changed values that differ, in the worst output array."""

    value_count: int = 0
    mismatch_ratio: float = 0.0
    error: str | None = None

    @property
    def failure(self) -> str | None:
        if self.error:
            return self.error
        if not self.value_count:
            return "no value was compared"
        if self.mismatch_ratio > MAX_MISMATCH_RATIO:
            return f"{self.mismatch_ratio:.1%} of an output differs from NumPy's"
        return None

    def add_values(self, actual: NDArray[Any], expected: NDArray[Any]) -> None:
        if expected.size:
            is_close = np.isclose(actual, expected, _TOLERANCE, _TOLERANCE)
            self.value_count += expected.size
            self.mismatch_ratio = max(self.mismatch_ratio, 1 - float(is_close.mean()))


class BackendComparison:
    """`backend` is the NumPy backend, with each call repeated on `gpu` and added to `results`.

    Inputs always come from NumPy's results, so one faulty kernel fails one operation.
    """

    def __init__(self, gpu: Backend) -> None:
        self._cpu, self._gpu = select_backend("cpu"), gpu
        self.results = {name: OperationResult() for name in list_operations()}
        topics: dict[str, Any] = defaultdict(SimpleNamespace)
        for name in self.results:
            topic, operation = name.split(".")
            compared = partial(self._compare_call, name)
            function = attrgetter(name)(self._cpu) if name in _UNCOPYABLE else compared
            setattr(topics[topic], operation, function)
        self.backend = replace(self._cpu, **topics)

    def compare_results(self, name: str, run: Callable[[Backend], Sequence[Array]]) -> None:
        """Add the arrays that `run` returns for each backend to the result of operation `name`."""
        expected = run(self._cpu)
        for pair in zip(self._run_on_gpu(name, run), expected, strict=False):
            self.results[name].add_values(*pair)

    def _compare_call(self, name: str, **arguments: Any) -> None:
        groups = [vars(it) for it in arguments.values() if is_dataclass(it)]
        arrays = [value for group in (arguments, *groups) for value in group.values()]
        # By identity, so that an array that is passed twice is one array on the GPU too.
        originals = {id(it): it for it in arrays if isinstance(it, np.ndarray)}
        before = {key: array.copy() for key, array in originals.items()}

        def run(backend: Backend) -> list[Array]:
            copies = {key: backend.device.adopt(array.copy()) for key, array in before.items()}
            attrgetter(name)(backend)(**_substitute_arrays(arguments, copies))
            return [*copies.values()]

        attrgetter(name)(self._cpu)(**arguments)
        outputs = zip(
            self._run_on_gpu(name, run), originals.values(), before.values(), strict=False
        )
        for actual, expected, old in outputs:
            is_changed = _get_bits(actual) != _get_bits(old)
            is_changed |= _get_bits(expected) != _get_bits(old)
            self.results[name].add_values(actual[is_changed], expected[is_changed])

    def _run_on_gpu(
        self, name: str, run: Callable[[Backend], Sequence[Array]]
    ) -> list[NDArray[Any]]:
        try:
            with self._gpu.device.activate():
                return [self._cpu.device.view(array) for array in run(self._gpu)]
        # Whatever a driver or a compiler raises belongs in the report.
        except Exception as error:
            self.results[name].error = str(error).strip().partition("\n")[0] or repr(error)
            return []


def _substitute_arrays(arguments: dict[str, Any], copies: dict[int, Array]) -> dict[str, Any]:
    def substitute(value: Any) -> Any:
        if is_dataclass(value) and not isinstance(value, type):
            return replace(value, **_substitute_arrays(vars(value), copies))
        return copies.get(id(value), value)

    return {name: substitute(value) for name, value in arguments.items()}


def _get_bits(array: NDArray[Any]) -> NDArray[Any]:
    """As unsigned integers, so that an untouched NaN equals itself."""
    return array.view(f"u{array.itemsize}")
