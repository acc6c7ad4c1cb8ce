"""A strict stand-in for the subset of CuPy that gpuseg uses. Kernels run in the emulator.

Where CuPy would race, or silently do something slow or undefined, this raises EmulatorError.
"""

import sys
from types import SimpleNamespace

import pytest

from support.cupy_standin import cuda, namespace
from support.cupy_standin.array import ndarray
from support.cupy_standin.cuda import RawModule
from support.cupy_standin.namespace import asarray, from_dlpack, full

__all__ = ["RawModule", "asarray", "cuda", "from_dlpack", "full", "install", "ndarray"]

_XP = SimpleNamespace(**namespace.ARRAY_API)


def install(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setitem(sys.modules, "cupy", sys.modules[__name__])
    monkeypatch.setitem(sys.modules, "array_api_compat.cupy", _XP)
