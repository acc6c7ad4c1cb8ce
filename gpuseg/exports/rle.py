"""COCO's compressed run-length encoding, which MOTS also uses."""

import numpy as np
from numpy.typing import NDArray

_CHUNK_BITS = 5
_SIGN_BIT, _CONTINUATION_BIT = 1 << _CHUNK_BITS - 1, 1 << _CHUNK_BITS
_ASCII_OFFSET = ord("0")


def encode_runs(starts: NDArray[np.int64], lengths: NDArray[np.int64], size: int) -> str:
    """Encode runs of ones, given (N,) column-major `starts` and `lengths`, in `size` pixels.

    >>> encode_runs(np.array([1, 4]), np.array([2, 1]), 6)
    '121O0'
    """
    edges = np.column_stack([starts, starts + lengths]).ravel()
    # Merge a run that ends a column with one that starts the next.
    joined = np.flatnonzero(edges[1:] == edges[:-1])
    counts = np.diff(np.delete(edges, [joined, joined + 1]), prepend=0, append=size)
    values = counts if counts[-1] else counts[:-1]
    values[3:] = values[3:] - values[1:-2]

    # A value takes as many characters as its bits and sign need, least significant first.
    shifted = values[:, None] >> np.arange(0, size.bit_length() + 1, _CHUNK_BITS)
    has_more = (shifted >= _SIGN_BIT) | (shifted < -_SIGN_BIT)
    characters = (shifted & _CONTINUATION_BIT - 1) + _CONTINUATION_BIT * has_more + _ASCII_OFFSET
    is_used = np.ones_like(has_more)
    is_used[:, 1:] = has_more[:, :-1]
    return characters[is_used].astype(np.uint8).tobytes().decode()
