"""Independent component analysis: symmetric FastICA with a tanh contrast (Hyvärinen 1999)."""

import numpy as np

from gpuseg.algorithms.mixtures import MIN_VARIANCE, Floats

_MAX_ITERATIONS = 60
_TOLERANCE = 1e-4


def find_unmixing(samples: Floats) -> Floats:
    """Return the (components, D) matrix that makes (D, N) `samples` independent, of variance 1."""
    centered = samples - samples.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(centered @ centered.T / centered.shape[1])
    # Whitening would amplify a direction that holds only rounding noise, so it is dropped.
    kept = variances >= min(MIN_VARIANCE, variances[-1])
    whitening = (axes[:, kept] / np.sqrt(np.maximum(variances[kept], MIN_VARIANCE))).T
    whitened = whitening @ centered
    rotation = np.eye(len(whitened))
    for _ in range(_MAX_ITERATIONS):
        contrast = np.tanh(rotation @ whitened)
        slopes = (1 - np.square(contrast)).mean(axis=1, keepdims=True)
        left, _, right = np.linalg.svd(
            contrast @ whitened.T / whitened.shape[1] - slopes * rotation
        )
        previous, rotation = rotation, left @ right
        if np.abs((rotation * previous).sum(axis=1)).min() > 1 - _TOLERANCE:
            break
    return rotation @ whitening
