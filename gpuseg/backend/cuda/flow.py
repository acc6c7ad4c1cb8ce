"""Launches of kernels/flow.cu. The contracts are in `protocol/flow.py`."""

from gpuseg.backend.cuda.launch import get_constant
from gpuseg.backend.cuda.operations import create_operation, get_sizes, per_pixel
from gpuseg.backend.protocol.flow import FlowOps

halve_colors = create_operation(FlowOps.halve_colors, per_pixel("result"))
match_flow = create_operation(FlowOps.match_flow, per_pixel("flow"))
refine_flow = create_operation(FlowOps.refine_flow, per_pixel("flow"))
fit_motions = create_operation(
    FlowOps.fit_motions,
    lambda a: ((2, len(a.flow)), get_constant("flow", "FIT_THREADS"), get_sizes(a.flow)),
)
