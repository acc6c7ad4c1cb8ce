"""A color distance learned from the prompt. The paper does not specify its distance."""

import numpy as np
from numpy.typing import NDArray

from gpuseg.backend import Array, Backend

# Every RGB direction has at least a quarter of the largest weight, so distinct hues still separate.
_MIN_WEIGHT = 1 / 4**2


def compute_outline_metric(backend: Backend, image: Array, mask: Array) -> NDArray[np.float32]:
    """Return the (3, 3) M for which d' M d is largest along the color changes at the outline.

    With no outline, or no change across it, this is the identity.
    """
    moments = backend.xp.zeros((1, 3, 3), dtype=backend.xp.int64)
    backend.regions.sum_outline_contrast(image=image[None], mask=mask[None], moments=moments)
    eigenvalues, eigenvectors = np.linalg.eigh(backend.device.to_host(moments)[0])
    if eigenvalues.max() <= 0:
        return np.eye(3, dtype=np.float32)
    weights = np.maximum(eigenvalues / eigenvalues.max(), _MIN_WEIGHT)
    return (eigenvectors * weights @ eigenvectors.T).astype(np.float32)
