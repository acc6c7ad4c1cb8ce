"""Print the launches and bytes of one tracker step on CUDA, and the floor that follows.

    python -m bench.budget

It needs no GPU: the step is recorded against the tests' stand-in for CuPy, and nothing is timed.
"""

from collections import Counter
from unittest.mock import patch

import pytest

from gpuseg.backend import select_backend
from gpuseg.backend.cuda.launch import Kernel
from gpuseg.backend.protocol.frames import VideoSpec
from gpuseg.tracking.config import PRESETS
from gpuseg.tracking.step import TrackingStep
from support import cupy_standin

SHAPE = 1080, 1920
# An H100 SXM's memory by its data sheet, and an assumed gap between two kernels of a graph.
BYTES_A_SECOND = 3.35e12
SECONDS_A_LAUNCH = 2e-6


def count_step(quality: str) -> tuple[Counter[str], Counter[str]]:
    """Launches and bytes by kernel file. Each array that a launch is given counts once, in full."""
    launches, byte_counts = Counter(), Counter()
    step = TrackingStep(select_backend("cuda"), PRESETS[quality], [VideoSpec(SHAPE)])

    def count(kernel, grid, block, /, **arguments):
        launches[kernel.path.name] += 1
        byte_counts[kernel.path.name] += sum(getattr(it, "nbytes", 0) for it in arguments.values())

    with patch.object(Kernel, "__call__", count):
        step.run()
    # Reached through the table of frames: at most a whole NV12 frame, and its labels.
    byte_counts["frames.cu"] += SHAPE[0] * SHAPE[1] * 5 // 2
    return launches, byte_counts


def main() -> None:
    with pytest.MonkeyPatch.context() as monkeypatch:
        cupy_standin.install(monkeypatch)
        counted = {quality: count_step(quality) for quality in ("standard", "high")}
    print("| kernels |", " | ".join(f"launches, `{q}` | MB, `{q}`" for q in counted), "|")
    print("|---" * (1 + 2 * len(counted)) + "|")
    for stage in counted["standard"][0]:
        cells = (f"{count[stage]} | {size[stage] / 1e6:.1f}" for count, size in counted.values())
        print(f"| `{stage}` |", " | ".join(cells), "|")
    cells = (f"{count.total()} | {size.total() / 1e6:.1f}" for count, size in counted.values())
    print("| all |", " | ".join(cells), "|\n")
    print("| work | floor of a step, microseconds | at most, frames a second |\n|---|---|---|")
    for quality, videos in (("standard", 1), ("high", 1), ("standard", 64)):
        count, size = counted[quality]
        seconds = count.total() * SECONDS_A_LAUNCH + videos * size.total() / BYTES_A_SECOND
        print(f"| {videos} at once, `{quality}` | {seconds * 1e6:.0f} | {videos / seconds:,.0f} |")


if __name__ == "__main__":
    main()
