"""Exact sums of colors by label, for clusters and histogram bins."""

import cv2
import numpy as np

from gpuseg.backend.protocol.device import Array

# Few enough pixels to stay in the cache, and for a channel's sum to fit 32 bits.
_CHUNK = 1 << 15


def add_colors(colors: Array, labels: Array, sums: Array) -> None:
    """Add (N, 3) uint8 `colors` and a count to the rows of (K, 4) `sums` named by (N,) `labels`."""
    # The scatter is the slow part, so each one adds two channels packed into a 64-bit word.
    for start in range(0, len(colors), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        rows = labels[chunk].astype(np.intp)
        channels = cv2.cvtColor(colors[None, chunk], cv2.COLOR_RGB2RGBA)[0]
        channels[:, 3] = 1
        pairs = channels.astype(np.uint32).view(np.uint64)
        totals = np.zeros((len(sums), 2), np.uint64)
        for pair in range(2):
            np.add.at(totals[:, pair], rows, pairs[:, pair])
        sums += totals.view(np.uint32)
