"""Launches of kernels/stills.cu. The contracts are in `protocol/stills.py`."""

from typing import Any

from gpuseg.backend.cuda.operations import create_operation, per_pixel, per_slot
from gpuseg.backend.protocol.stills import StillOps, count_samples


def _get_source_sizes(a: Any) -> dict[str, int]:
    (_, height, width), (_, new_height, new_width) = a.planes.shape, a.resampled.shape
    samples = {
        "samples_x": count_samples(width, new_width),
        "samples_y": count_samples(height, new_height),
    }
    return {"source_width": width, "source_height": height, **samples}


resample_planes = create_operation(
    StillOps.resample_planes, per_pixel("resampled"), _get_source_sizes
)
mix_planes = create_operation(
    StillOps.mix_planes, per_pixel("mixed"), lambda a: {"depth": len(a.planes)}
)
quantize_planes = create_operation(StillOps.quantize_planes, per_pixel("planes"))
sweep_distances = create_operation(
    StillOps.sweep_distances, per_slot("color", "stills", "SWEEP_THREADS")
)
