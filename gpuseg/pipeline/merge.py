"""Choosing, for each object on a frame, between the forward and the backward track."""

from collections.abc import Sequence

from gpuseg.pipeline.packed_masks import PackedMask
from gpuseg.pipeline.schedule import Schedule

# The fraction of its weight that a track loses between its own prompt and the opposite one.
DISTANCE_PENALTY = 0.25
# The confidence assigned to a lost object. A mask with less confidence is more likely wrong.
LOST_CONFIDENCE = 0.2


def merge_directions(
    index: int, forward: Sequence[PackedMask], backward: Sequence[PackedMask], schedule: Schedule
) -> list[PackedMask]:
    """Return one mask per object, by priority: prompted objects, then by confidence."""
    chosen = [
        _choose_direction(
            index,
            forward_mask,
            backward_mask,
            *schedule.find_adjacent_prompts(forward_mask.tracked.id, index),
        )
        for forward_mask, backward_mask in zip(forward, backward, strict=True)
    ]
    return sorted(
        chosen,
        key=lambda packed: (
            schedule.is_prompted(packed.tracked.id, index),
            packed.tracked.confidence,
        ),
        reverse=True,
    )


def _choose_direction(
    index: int, forward: PackedMask, backward: PackedMask, before: int | None, after: int | None
) -> PackedMask:
    if after is None or after == index:
        return forward
    if before is None:
        return backward
    distance = (index - before) / (after - before)
    return (
        forward
        if _compute_weight(forward, distance) >= _compute_weight(backward, 1 - distance)
        else backward
    )


def _compute_weight(packed: PackedMask, distance: float) -> float:
    confidence = LOST_CONFIDENCE if packed.tracked.state == "lost" else packed.tracked.confidence
    return confidence * (1 - DISTANCE_PENALTY * distance)
