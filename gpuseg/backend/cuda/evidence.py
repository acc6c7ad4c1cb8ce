"""Launches of kernels/evidence.cu. The contracts are in `protocol/evidence.py`."""

import math
from typing import Any

from gpuseg.backend.cuda.operations import create_operation, per_pixel, per_slot
from gpuseg.backend.protocol.evidence import EvidenceOps


def _unpack_rule(a: Any) -> dict[str, Any]:
    names = "gain offset size_p size_q size_r spread_p spread_q spread_r"
    names += " foreground_rate background_rate foreground_anchoring background_anchoring"
    values = *a.softness, *a.ratios.shape[1:], *a.rule.spread, *a.rule.rates, *a.rule.anchoring
    return dict(zip(names.split(), values, strict=True))


learn_ratios = create_operation(
    EvidenceOps.learn_ratios, per_slot("bins", "evidence", "LEARN_THREADS"), _unpack_rule
)
index_cells = create_operation(EvidenceOps.index_cells, per_pixel("labels"))
initialize_evidence = create_operation(EvidenceOps.initialize_evidence, per_pixel("phi"))
add_motion_evidence = create_operation(EvidenceOps.add_motion_evidence, per_pixel("evidence"))
add_bin_evidence = create_operation(
    EvidenceOps.add_bin_evidence,
    per_pixel("bins"),
    lambda a: {"bin_count": math.prod(a.ratios.shape[1:])},
)
add_cell_evidence = create_operation(
    EvidenceOps.add_cell_evidence,
    per_pixel("labels"),
    lambda a: {"clusters": a.ratios.shape[1], "cells": a.ratios.shape[2]},
)
