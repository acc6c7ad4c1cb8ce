"""Launches of kernels/cohesion.cu. The contracts are in `protocol/cohesion.py`."""

from gpuseg.backend.cuda.operations import create_operation, per_pixel, per_slot
from gpuseg.backend.protocol.cohesion import CohesionOps

measure_rigidity = create_operation(
    CohesionOps.measure_rigidity, per_slot("flow", "cohesion", "THREADS")
)
score_outliers = create_operation(
    CohesionOps.score_outliers,
    per_slot("flow", "cohesion", "COMPONENT_CELLS", "COMPONENT_CELLS"),
    lambda a: {"side": a.foreground.shape[1]},
)
add_cohesion_evidence = create_operation(CohesionOps.add_cohesion_evidence, per_pixel("evidence"))
add_other_object_evidence = create_operation(
    CohesionOps.add_other_object_evidence, per_pixel("evidence")
)
