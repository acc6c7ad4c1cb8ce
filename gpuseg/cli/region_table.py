"""Formatting rows of `RegionScores`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

HEADINGS = ("OBC", "Borsotti", "#N", "Borsotti, connected", "#N, connected")
_KEYS = ("OBC", "Borsotti", "N", "Borsotti_connected", "N_connected")
_DECIMALS = (3, 4, 1, 1, 0)


def format_scores(scores: NDArray[np.float64]) -> list[str]:
    """Format each field of one row with its number of decimals."""
    return [f"{score:.{decimals}f}" for score, decimals in zip(scores, _DECIMALS, strict=True)]


def format_with_deviations(rows: NDArray[np.float64]) -> list[str]:
    """Format each field's mean and standard deviation over `rows`."""
    pairs = zip(format_scores(rows.mean(axis=0)), format_scores(rows.std(axis=0)), strict=True)
    return [f"{mean} ± {deviation}" for mean, deviation in pairs]


def serialize_scores(scores: NDArray[np.float64]) -> dict[str, Any]:
    return dict(zip(_KEYS, scores.tolist(), strict=True))
