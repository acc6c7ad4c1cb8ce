"""The CPU backend, which is also the specification of every operation."""

from functools import cache

import numpy as np

from gpuseg.backend.numpy.device import CpuDevice
from gpuseg.backend.protocol import Backend, import_topics

_TOPIC_MODULES = import_topics(__name__)


@cache
def get_numpy_backend() -> Backend:
    # NumPy 2 is an array-API namespace itself, and its wrapper takes 0.1 s to import.
    return Backend(xp=np, device=CpuDevice(), **_TOPIC_MODULES)
