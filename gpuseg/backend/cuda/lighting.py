"""Launches of kernels/lighting.cu. The contracts are in `protocol/lighting.py`."""

from gpuseg.backend.cuda.operations import create_operation, per_pixel, per_slot
from gpuseg.backend.protocol.lighting import LightingOps

estimate_lighting = create_operation(
    LightingOps.estimate_lighting,
    per_slot("image", "lighting", "LIGHT_CELLS", "LIGHT_CELLS"),
    lambda a: {"side": a.image.shape[1]},
)
relight = create_operation(LightingOps.relight, per_pixel("image"))
