"""One-dimensional Gaussian mixtures, with automatic selection of the component count.

EM runs on histograms, under the minimum message length of Figueiredo and Jain (2002).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]

# A mean and a variance.
_PARAMETER_COUNT = 2
# The variance of rounding to a bin. Without this floor, a component collapses onto one bin.
MIN_VARIANCE = 1 / 12
_MAX_ITERATIONS = 40
# In nats per sample: EM has converged when no message length changes by more.
_TOLERANCE = 5e-4
_EPSILON = 1e-300


class Mixtures(NamedTuple):
    """Each field is (N, components), in bins. A component that was removed has weight 0."""

    weights: Floats
    means: Floats
    variances: Floats

    def compute_components(self, bins: int) -> Floats:
        """Return (N, components, bins): each weighted component's density at each bin."""
        exponent = np.square(np.arange(bins) - self.means[..., None])
        exponent *= (-0.5 / self.variances)[..., None]
        height = self.weights / np.sqrt(2 * np.pi * self.variances)
        # Far tails are cut off before they underflow, which is slow.
        return height[..., None] * np.exp(np.maximum(exponent, -60, out=exponent), out=exponent)

    def compute_density(self, bins: int) -> Floats:
        """Return (N, bins): each mixture's density at each bin."""
        return self.compute_components(bins).sum(axis=1)


def fit_mixtures(histograms: Floats, max_components: int = 6) -> Mixtures:
    """Fit a mixture to each row of (N, bins) counts of independent samples.

    Start with `max_components`, remove the one of lowest weight each time EM converges, and keep
    the mixture of minimum message length. An empty row gets one broad component.
    """
    rows = np.arange(len(histograms))
    histograms = histograms + 1e-9
    mixtures = _initialize_mixtures(histograms, max_components)
    candidates, lengths = [], []
    for _ in range(max_components):
        mixtures, length = _run_em(mixtures, histograms)
        candidates.append(mixtures)
        lengths.append(length)
        mixtures = _remove_smallest(mixtures)
    return Mixtures(*np.array(candidates)[np.argmin(lengths, axis=0), :, rows].swapaxes(0, 1))


def compute_moments(histograms: Floats) -> tuple[Floats, Floats]:
    """Return the mean and the variance of each of the (..., bins) histograms, in bins."""
    fractions = histograms / histograms.sum(axis=-1, keepdims=True)
    levels = np.arange(fractions.shape[-1])
    mean = fractions @ levels
    return mean, fractions @ levels**2 - mean**2


def _initialize_mixtures(histograms: Floats, count: int) -> Mixtures:
    """Return equal components at evenly spaced quantiles, with a tenth of the total variance."""
    fractions = histograms / histograms.sum(axis=1, keepdims=True)
    quantiles = (np.arange(count) + 0.5) / count
    means = (fractions.cumsum(axis=1)[:, None] < quantiles[:, None]).sum(axis=2).astype(np.float64)
    _, variance = compute_moments(histograms)
    variances = np.repeat(np.maximum(variance / 10, 1)[:, None], count, axis=1)
    return Mixtures(np.full_like(means, 1 / count), means, variances)


def _run_em(mixtures: Mixtures, histograms: Floats) -> tuple[Mixtures, Floats]:
    bins = histograms.shape[1]
    powers = np.arange(bins, dtype=np.float64)[:, None] ** np.arange(3)
    samples = np.maximum(histograms.sum(axis=1), 1)
    last_length = np.full_like(samples, np.inf)
    for _ in range(_MAX_ITERATIONS):
        components = mixtures.compute_components(bins)
        density = components.sum(axis=1) + _EPSILON
        length = _compute_length(mixtures, samples, (histograms * np.log(density)).sum(axis=1))
        if (np.abs(last_length - length) < _TOLERANCE * samples).all():
            break
        last_length = length
        mixtures = _run_m_step(components @ (powers * (histograms / density)[..., None]))
    return mixtures, length


def _compute_length(mixtures: Mixtures, samples: Floats, log_likelihood: Floats) -> Floats:
    is_used = mixtures.weights > 0
    log_weights = np.log(np.where(is_used, mixtures.weights, 1)).sum(axis=1)
    parameters = (_PARAMETER_COUNT + 1) / 2 * is_used.sum(axis=1) * np.log(samples)
    return _PARAMETER_COUNT / 2 * log_weights + parameters - log_likelihood


def _run_m_step(moments: Floats) -> Mixtures:
    """The M step, from each component's (N, components, 3) mass and first two moments."""
    mass = moments[..., 0] + _EPSILON
    means = moments[..., 1] / mass
    variances = np.maximum(moments[..., 2] / mass - means**2, MIN_VARIANCE)
    support = np.maximum(mass - _PARAMETER_COUNT / 2, 0)
    # With very few samples no component has positive support, but one must remain.
    support[np.arange(len(mass)), mass.argmax(axis=1)] += _EPSILON
    return Mixtures(support / support.sum(axis=1, keepdims=True), means, variances)


def _remove_smallest(mixtures: Mixtures) -> Mixtures:
    weights = mixtures.weights.copy()
    rows = np.flatnonzero(np.count_nonzero(weights, axis=1) > 1)
    weights[rows, np.where(weights > 0, weights, np.inf).argmin(axis=1)[rows]] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    return mixtures._replace(weights=weights)
