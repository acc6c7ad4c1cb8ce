"""Feature relevance for foreground segmentation: Allili and Ziou (2015), reconstructed."""

from dataclasses import dataclass

import numpy as np

from gpuseg.algorithms.mixtures import Floats, Mixtures, fit_mixtures
from gpuseg.backend.protocol.evidence import RATIO_LIMIT

# The uniform fraction of each class density, which gives an unobserved level a log ratio of 0.
_OUTLIER_FRACTION = 0.02


@dataclass(frozen=True)
class FeatureModel:
    """For D features: (D, levels) log likelihood ratios, and (D,) relevances that sum to 1."""

    log_ratios: Floats
    relevance: Floats
    # Of each feature, on the foreground and then on the background.
    mixtures: Mixtures

    @property
    def tables(self) -> Floats:
        """(D, levels): what each level of each feature adds to the evidence."""
        return self.relevance[:, None] * self.log_ratios


def learn_features(counts: Floats) -> FeatureModel:
    """Fit (D, 2, levels) `counts` of independent samples, on foreground and then background.

    A feature's relevance is its mean log ratio over the foreground minus that over the background.
    If no feature separates the classes, all are equally relevant.
    """
    levels = counts.shape[2]
    mixtures = fit_mixtures(counts.reshape(-1, levels))
    fitted = mixtures.compute_density(levels).reshape(counts.shape)
    fitted /= fitted.sum(axis=2, keepdims=True)
    foreground, background = np.log(
        (1 - _OUTLIER_FRACTION) * fitted + _OUTLIER_FRACTION / levels
    ).swapaxes(0, 1)
    log_ratios = np.clip(foreground - background, -RATIO_LIMIT, RATIO_LIMIT)
    fractions = counts / np.maximum(counts.sum(axis=2, keepdims=True), 1e-9)
    separation = np.maximum(((fractions[:, 0] - fractions[:, 1]) * log_ratios).sum(axis=1), 1e-12)
    return FeatureModel(log_ratios, separation / separation.sum(), mixtures)
