"""A clip's scores by method and frame, and the methods' names."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from gpuseg.io.files import translate_write_errors, write_bytes_atomically
from gpuseg.metrics import RegionScores

KM, OOKM, SOKM, MEAN_SHIFT = "KM", "ooKM", "soKM", "MS"
OOKM_CONTROL, SOKM_CONTROL = "KM, as many seeds as ooKM", "KM, as many seeds as soKM"
UPDATED = "soKM, updated"
OUTLINE, OUTLINE_CONTROL = "soKM, outline distance", f"{SOKM_CONTROL}, outline distance"

# The paper's range.
SEED_COUNTS = (4, 8, 16, 32, 50)


def name_with_seeds(count: int) -> str:
    return f"{KM}, {count} seeds"


def name_with_reference(method: str, reference_index: int) -> str:
    """Return the name of `method` when it is prompted on `references[reference_index]`."""
    return f"{method}, reference {reference_index}" if reference_index else method


@dataclass
class ClipScores:
    """`rows` has, for each method, the `RegionScores` of each of `frames`."""

    references: list[int]
    frames: list[int] = field(default_factory=list)
    rows: dict[str, list[RegionScores]] = field(default_factory=dict)

    def get_table(self, method: str) -> np.ndarray:
        return np.array(self.rows[method])

    def get_series(self, method: str, criterion: str) -> np.ndarray:
        return self.get_table(method)[:, RegionScores._fields.index(criterion)]

    def save(self, path: Path) -> None:
        with translate_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes_atomically(path, json.dumps(asdict(self)).encode())

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_bytes()))
