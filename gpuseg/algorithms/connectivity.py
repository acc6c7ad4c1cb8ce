"""Connected regions of a image of labels."""

from typing import Any

import numpy as np

from gpuseg.algorithms.arrays import open_array
from gpuseg.backend import Array
from gpuseg.checks import check_mask
from gpuseg.errors import InputError


def connected_regions(labels: Any) -> Array:
    """Number the 8-connected areas of equal `labels` from 0, in row-major order: (H, W) int32.

    labels: (H, W) bool or integer, and on a GPU bool or uint8. Zero is a label like any other.

    >>> connected_regions(np.array([[5, 0, 0, 5], [0, 5, 0, 5]], np.uint8)).tolist()
    [[0, 1, 1, 2], [1, 0, 1, 2]]
    """
    with open_array(labels) as (backend, labels):
        check_mask(labels, labels.shape, "labels", allow_empty=True)
        if labels.size == 0:
            raise InputError(f"labels has no pixels: its shape is {tuple(labels.shape)}")
        if backend.device.name != "cpu" and labels.dtype not in (np.uint8, np.bool_):
            raise InputError(f"labels on a GPU must be bool or uint8, not {labels.dtype}")
        regions = backend.xp.empty((1, *labels.shape), dtype=backend.xp.int32)
        backend.regions.number_regions(labels=labels[None], regions=regions)
        return regions[0]
