"""Launches of kernels/presence.cu. The contracts are in `protocol/presence.py`."""

import math
from typing import Any

from gpuseg.backend.cuda.launch import count_blocks, get_constant
from gpuseg.backend.cuda.operations import Launch, create_operation, per_pixel, per_slot
from gpuseg.backend.protocol.presence import PresenceOps


def _get_copy_launch(a: Any) -> Launch:
    words, thread_count = math.prod(a.source.shape[1:]), get_constant("presence", "THREADS")
    return (count_blocks(words, thread_count), len(a.source)), thread_count, {"words": words}


def _get_template_sizes(a: Any) -> dict[str, Any]:
    (_, height, width, _), (span_x, span_y) = a.template_image.shape, a.span
    return {"template_width": width, "template_height": height, "span_x": span_x, "span_y": span_y}


measure_change = create_operation(
    PresenceOps.measure_change, per_slot("flow", "presence", "THREADS")
)
measure_color_similarity = create_operation(
    PresenceOps.measure_color_similarity,
    per_slot("observed", "presence", "THREADS"),
    lambda a: {"bin_count": math.prod(a.observed.shape[2:])},
)
update_track_status = create_operation(
    PresenceOps.update_track_status, per_slot("phi", "presence", "THREADS")
)
copy_slots = create_operation(PresenceOps.copy_slots, _get_copy_launch)
match_template = create_operation(
    PresenceOps.match_template, per_pixel("score"), _get_template_sizes
)
