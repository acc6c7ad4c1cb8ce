"""How far a pixel differs from the running mean of the background."""

from functools import partial

import numpy as np

from gpuseg.backend.protocol.evidence import AS_FRACTION, RatioRule
from gpuseg.tracking.cues.base import Cue, PromptMasks

_CHANGE_BINS = 16
_RULE = RatioRule((0, 0, 0), prior=0.05, normalize=True)
_UPDATE_RATE = 0.7
# The color distance from the model that favors neither class, and the noise in such distances.
_NEUTRAL_CHANGE = 20
_CHANGE_NOISE = 3


class BackgroundCue(Cue):
    def allocate(self) -> None:
        buffers, side = self.buffers, self.config.canvas
        self._model = buffers.allocate_state("background_model", side, side, 4)
        self._warped_model, self._weights = (
            buffers.allocate(side, side, 4),
            buffers.allocate(side, side),
        )
        self._bins = buffers.allocate(side, side, dtype=np.uint16)
        self._frame_ratios = buffers.allocate(1, 1, _CHANGE_BINS)
        self._fixed_ratios = buffers.allocate(1, 1, _CHANGE_BINS)
        change = np.square((np.arange(_CHANGE_BINS) + 0.5) / 1.5)
        buffers.fill(self._fixed_ratios, np.log((change + _CHANGE_NOISE) / _NEUTRAL_CHANGE))

    def reset(self, masks: PromptMasks) -> None:
        self.update(rate=1.0)

    def add_evidence(self, pass_index: int) -> None:
        buffers, config, ops = self.buffers, self.config, self.backend.evidence
        self.backend.layers.warp_background(
            color=buffers.canvas.color,
            motions=buffers.motions,
            background_model=self._model,
            warped_background=self._warped_model,
            change_bins=self._bins,
            background_weight=self._weights,
        )
        learn = partial(ops.learn_ratios, bins=self._bins, weights=self._weights, rule=_RULE)
        learn(score=buffers.foreground, softness=AS_FRACTION, ratios=self._frame_ratios)
        add = partial(ops.add_bin_evidence, bins=self._bins, weights=self._weights, patch_weight=0)
        add(
            ratios=self._frame_ratios,
            pixel_weight=config.background_weight,
            evidence=buffers.evidence,
        )
        add(
            ratios=self._fixed_ratios,
            pixel_weight=config.fixed_background_weight,
            evidence=buffers.evidence,
        )

    def update(self, rate: float = _UPDATE_RATE) -> None:
        self.backend.layers.update_background(
            color=self.buffers.canvas.color,
            phi=self.buffers.phi,
            warped_background=self._warped_model,
            is_following=self.buffers.status.is_following,
            rate=rate,
            background_model=self._model,
        )

    def restart(self, slots: slice) -> None:
        self._model[slots] = 0
