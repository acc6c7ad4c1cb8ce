"""Print the launches and bytes of the whole-frame stages on CUDA, and the floor that follows.

    python -m bench.stage_budget

As in `bench.budget`, no GPU is needed and no kernel runs.
"""

from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pytest

import gpuseg
from bench.budget import BYTES_A_SECOND, SECONDS_A_LAUNCH, SHAPE
from bench.gpu_cases import RULE
from bench.tables import format_markdown_table
from bench.test_stages import HISTOGRAM, KMEANS, SALIENCY, SEED_COUNT
from gpuseg.backend import Backend, select_backend
from gpuseg.backend.cuda.launch import Kernel
from support import cupy_standin
from support.cupy_standin.gpu import gpu

STEPS = f"{RULE.steps} level-set steps"


class Budget(NamedTuple):
    """`fills` are CuPy's own launches. Each array that a launch is given counts once, in full."""

    launches: int
    fills: int
    waits: int
    moved: int


def count_stages(backend: Backend) -> dict[str, Budget]:
    xp = backend.xp
    image, labels = xp.empty((*SHAPE, 3), dtype=xp.uint8), xp.empty(SHAPE, dtype=xp.uint8)
    phi, force, evolved = (xp.empty((1, *SHAPE), dtype=xp.float32) for _ in range(3))
    stages = {
        HISTOGRAM: lambda: gpuseg.color_histogram(image),
        SALIENCY: lambda: gpuseg.saliency_map(image),
        KMEANS: lambda: gpuseg.kmeans(image, np.zeros((SEED_COUNT, 3))),
        STEPS: lambda: backend.levelset.evolve_level_set(
            phi=phi, force=force, edges=None, rule=RULE, evolved=evolved
        ),
        "`connected_regions`": lambda: gpuseg.connected_regions(labels),
    }
    return {name: _count(stage) for name, stage in stages.items()}


def make_table(budgets: dict[str, Budget]) -> str:
    lines = []
    for name, (launches, fills, waits, moved) in budgets.items():
        floor = (launches + fills) * SECONDS_A_LAUNCH + moved / BYTES_A_SECOND
        counts = map(str, (launches, fills, waits))
        lines.append([name, *counts, f"{moved / 1e6:.1f}", f"{floor * 1e6:.0f}"])
    return format_markdown_table(["stage", "launches", "fills", "waits", "MB", "floor, µs"], lines)


def _count(stage) -> Budget:
    sizes = []

    def launch(kernel, grid, block, /, **arguments):
        sizes.append(sum(getattr(argument, "nbytes", 0) for argument in arguments.values()))

    gpu.counts.reset()
    with patch.object(Kernel, "__call__", launch):
        stage()
    return Budget(len(sizes), gpu.counts.xp_calls, gpu.counts.synchronizations, sum(sizes))


if __name__ == "__main__":
    with pytest.MonkeyPatch.context() as monkeypatch:
        cupy_standin.install(monkeypatch)
        print(make_table(count_stages(select_backend("cuda"))), end="")
