"""The GPU benchmarks' workload sizes. `gpu_check.py --rehearse` uses the minimum that works."""

import os
from dataclasses import dataclass

# Set by `gpu_check.py --rehearse` for all of its processes.
REHEARSAL_VARIABLE = "GPUSEG_REHEARSAL"
IS_REHEARSAL = REHEARSAL_VARIABLE in os.environ


@dataclass(frozen=True)
class Scale:
    # Of a `TrackerBatch`.
    video_count: int = 64
    step_count: int = 200
    # Of `gpuseg batch`.
    clip_count: int = 64
    clip_length: int = 300
    max_round_count: int = 200
    # If set, frames of every named size have this (height, width).
    frame_shape: tuple[int, int] | None = None


SCALE = Scale(2, 2, 4, 3, 2, (288, 352)) if IS_REHEARSAL else Scale()
