"""The weights of the features and cues in the foreground log odds."""

from typing import Literal

import numpy as np

from gpuseg.algorithms.mixtures import MIN_VARIANCE, Floats, compute_moments

type Weighting = Literal["regression", "relevance", "equal", "variance-ratio"]

# Keeps the log odds finite if the training data is linearly separable.
_RIDGE = 3e-3
# Gives all features equal weight if none separates the classes.
_EPSILON = 1e-12


def fit_weights(
    weighting: Weighting,
    counts: Floats,
    relevance: Floats,
    ratios: Floats,
    cues: Floats,
    foreground: Floats,
) -> Floats:
    """Fit weights of (D, N) log `ratios` and (C, N) `cues`, and a bias, to (N,) `foreground`.

    `regression` fits each feature's weight, with a lower penalty for a relevant one. The other
    weightings fix the features' proportions, and fit one common gain.
    """
    count = len(relevance)
    if weighting == "regression":
        basis = np.diag(np.sqrt(relevance * count))
    elif weighting == "equal":
        basis = np.full((1, count), 1 / count)
    else:
        basis = (relevance if weighting == "relevance" else compute_variance_ratios(counts))[None]
    fitted = _fit_regression(np.concatenate([basis @ ratios, cues]), foreground)
    return np.concatenate([fitted[: len(basis)] @ basis, fitted[len(basis) :]])


def compute_variance_ratios(counts: Floats) -> Floats:
    """Return the augmented variance ratios of (D, 2, levels) `counts`, scaled to sum to 1."""
    means, variances = compute_moments(counts)
    variances, total = variances + MIN_VARIANCE, compute_moments(counts.sum(1))[1] + MIN_VARIANCE
    # Computed on the standardized feature, whose variance is 1.
    gap = np.abs(means[:, 0] - means[:, 1]) / np.sqrt(total)
    ratios = gap / (variances.mean(axis=1) / total) + _EPSILON
    return ratios / ratios.sum()


def _fit_regression(inputs: Floats, foreground: Floats) -> Floats:
    """Return non-negative weights and then an unconstrained bias, by logistic ridge regression."""

    # Imported here because they are slow to load, and only learning needs them.
    from scipy.optimize import minimize
    from scipy.special import expit

    def compute_loss(fitted: Floats) -> tuple[float, Floats]:
        weights = fitted[:-1]
        odds = weights @ inputs + fitted[-1]
        errors = (expit(odds) - foreground) / len(foreground)
        cross_entropy = np.mean(np.logaddexp(0, odds) - foreground * odds)
        gradient = np.append(inputs @ errors + _RIDGE * weights, errors.sum())
        return float(cross_entropy + _RIDGE / 2 * weights @ weights), gradient

    bounds = [(0, None)] * len(inputs) + [(None, None)]
    return minimize(
        compute_loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds
    ).x
