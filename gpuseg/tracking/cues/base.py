"""What a cue implements."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpuseg.backend.protocol.evidence import RatioRule
from gpuseg.tracking.buffers import StepBuffers

# (B, side, side) on the host: the share of each canvas pixel that the prompt marks.
type PromptMasks = NDArray[np.float32]


class Cue:
    """One source of evidence, which owns its buffers.

    `add_evidence` and `update` are captured in a graph, so they may only call operations.
    """

    def __init__(self, buffers: StepBuffers) -> None:
        self.buffers, self.backend, self.config = buffers, buffers.backend, buffers.config
        self.allocate()

    def allocate(self) -> None:
        """Create the cue's arrays, with `buffers.allocate` and `buffers.allocate_state`."""

    def reset(self, masks: PromptMasks) -> None:
        """Learn from the prompt's frame, which is in `buffers.canvas`, `foreground` and `phi`."""

    def add_evidence(self, pass_index: int) -> None:
        """Add log odds of foreground to `buffers.evidence`. A frame has `config.passes` passes."""
        raise NotImplementedError

    def update(self) -> None:
        """Learn from the frame's final `buffers.phi`, in the slots that `buffers.status` allows."""

    def restart(self, slots: slice) -> None:
        """Discard what does not apply at a new position, where a search has put the window."""


def get_single_frame_rule(rule: RatioRule) -> RatioRule:
    """`rule` without its moving average and its anchor."""
    return replace(rule, rates=(1.0, 1.0), anchoring=(0.0, 0.0))
