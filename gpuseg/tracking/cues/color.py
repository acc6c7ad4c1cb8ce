"""Joint color histograms of the foreground and the background."""

from functools import partial

from gpuseg.backend.protocol.evidence import AS_LEVEL_SET, RatioRule
from gpuseg.backend.protocol.features import COLOR_BINS
from gpuseg.tracking.cues.base import Cue, PromptMasks, get_single_frame_rule

# The foreground's colors stay close to the prompt's, so that a leak cannot reinforce itself.
_RULE = RatioRule(
    (0.15, 0.15, 0.15), prior=0.04, normalize=True, rates=(0.085, 0.03), anchoring=(0.75, 0.2)
)


class ColorCue(Cue):
    def allocate(self) -> None:
        buffers = self.buffers
        self.ratios = buffers.allocate_state("color_ratios", *COLOR_BINS)
        self._densities = buffers.allocate_state("color_densities", 2, *COLOR_BINS)
        self._anchor = buffers.allocate_state("prompt_color_densities", 2, *COLOR_BINS)
        self._mask_densities = buffers.allocate(2, *COLOR_BINS)
        self._mask_ratios = buffers.allocate(*COLOR_BINS)
        learn, bins = self.backend.evidence.learn_ratios, buffers.canvas.bins
        self._learn = partial(learn, bins=bins, score=buffers.phi, softness=AS_LEVEL_SET)

    def reset(self, masks: PromptMasks) -> None:
        self._learn(
            rule=get_single_frame_rule(_RULE), densities=self._densities, ratios=self.ratios
        )
        self._anchor[...] = self._densities

    def add_evidence(self, pass_index: int) -> None:
        self.backend.evidence.add_bin_evidence(
            bins=self.buffers.canvas.bins,
            ratios=self.ratios,
            weights=None,
            pixel_weight=self.config.color_weight,
            patch_weight=self.config.patch_color_weight,
            evidence=self.buffers.evidence,
        )

    def update(self) -> None:
        active, densities = self.buffers.status.is_learning, self._densities
        self._learn(
            rule=_RULE, active=active, anchor=self._anchor, densities=densities, ratios=self.ratios
        )

    def measure_similarity(self) -> None:
        """Write `color_similarity`, between the colors within `phi` and the learned ones."""
        observed, similarity = self._mask_densities, self.buffers.measurements.color_similarity
        self._learn(rule=get_single_frame_rule(_RULE), densities=observed, ratios=self._mask_ratios)
        self.backend.presence.measure_color_similarity(
            observed=observed, learned=self._densities, color_similarity=similarity
        )
