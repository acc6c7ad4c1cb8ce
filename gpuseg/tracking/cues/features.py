"""Patch features, each modeled by a GMM and weighted by its relevance (Allili and Ziou)."""

import numpy as np

from gpuseg.algorithms.relevance import learn_features
from gpuseg.backend.protocol.features import FEATURE_LEVELS, FEATURE_NAMES
from gpuseg.tracking.cues.base import Cue, PromptMasks

# Neighboring pixels have overlapping patches, so about this many make one independent sample.
_PIXELS_PER_SAMPLE = 16
_FEATURE_COUNT = len(FEATURE_NAMES)


class FeatureCue(Cue):
    def allocate(self) -> None:
        side = self.config.canvas
        self._features = self.buffers.allocate(_FEATURE_COUNT, side, side, dtype=np.uint8)
        self._tables = self.buffers.allocate_state("feature_tables", _FEATURE_COUNT, FEATURE_LEVELS)

    def reset(self, masks: PromptMasks) -> None:
        buffers, ops = self.buffers, self.backend.features
        counts = buffers.allocate(_FEATURE_COUNT, 2, FEATURE_LEVELS, dtype=np.int32)
        ops.extract_features(color=buffers.canvas.color, features=self._features)
        ops.count_features(features=self._features, foreground=buffers.foreground, counts=counts)
        models = map(learn_features, self.backend.device.to_host(counts) / _PIXELS_PER_SAMPLE)
        is_weighted = self.config.feature_relevance
        tables = [it.tables if is_weighted else it.log_ratios / _FEATURE_COUNT for it in models]
        buffers.fill(self._tables, self.config.feature_weight * np.stack(tables))

    def add_evidence(self, pass_index: int) -> None:
        ops, features, evidence = self.backend.features, self._features, self.buffers.evidence
        if pass_index == 0:
            ops.extract_features(color=self.buffers.canvas.color, features=features)
        ops.add_feature_evidence(features=features, tables=self._tables, evidence=evidence)
