"""The semi-supervised protocol of davis2017-evaluation: statistics of J and F per object."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import NDArray

from gpuseg.checks import find_ids
from gpuseg.io import Run
from gpuseg.metrics import boundary_f, jaccard

_RECALL_THRESHOLD = 0.5


@dataclass(frozen=True)
class Score:
    """The means of J and F over frames, with their recall and decay."""

    j: float
    f: float
    j_recall: float
    f_recall: float
    j_decay: float
    f_decay: float

    def serialize(self) -> dict[str, float]:
        return {
            "J": self.j,
            "F": self.f,
            "J&F": (self.j + self.f) / 2,
            "J-Recall": self.j_recall,
            "J-Decay": self.j_decay,
            "F-Recall": self.f_recall,
            "F-Decay": self.f_decay,
        }


def average_scores(scores: Collection[Score]) -> Score:
    return Score(*np.mean([astuple(score) for score in scores], axis=0).tolist())


class ClipScorer:
    """Scores the true objects over every added frame. Masks are (H, W) uint8 ids."""

    def __init__(self) -> None:
        self.frame_count = 0
        self._true_ids: set[int] = set()
        self._predicted_ids: set[int] = set()
        self._max_prompted_id = 0
        # J and F by object id and frame. A frame is omitted if the object is in neither mask.
        self._frame_scores: defaultdict[int, dict[int, tuple[float, float]]] = defaultdict(dict)

    def register_objects(self, truth: NDArray[np.uint8]) -> None:
        """Count the objects in the first mask, `truth`, as true, without scoring that frame."""
        self._true_ids |= {*find_ids(truth)}
        self._max_prompted_id = int(truth.max())

    def add_frame(self, predicted: NDArray[np.uint8], truth: NDArray[np.uint8]) -> None:
        true_ids, predicted_ids = {*find_ids(truth)}, {*find_ids(predicted)}
        self._true_ids |= true_ids
        self._predicted_ids |= predicted_ids
        for object_id in true_ids | predicted_ids:
            pair = predicted == object_id, truth == object_id
            self._frame_scores[object_id][self.frame_count] = jaccard(*pair), boundary_f(*pair)
        self.frame_count += 1

    @property
    def unscored_ids(self) -> list[int]:
        """The true ids above those of the first mask, which davis2017-evaluation ignores.

        That tool rejects a prediction that has such an id. Here all objects are then scored.
        """
        limit = self._max_prompted_id
        if not limit or max(self._predicted_ids, default=0) > limit:
            return []
        return sorted(object_id for object_id in self._true_ids if object_id > limit)

    def compute_scores(self) -> dict[int, Score]:
        scored_ids = sorted(self._true_ids.difference(self.unscored_ids))
        return {object_id: self._compute_statistics(object_id) for object_id in scored_ids}

    def _compute_statistics(self, object_id: int) -> Score:
        scores = np.ones((self.frame_count, 2))
        for index, frame_score in self._frame_scores[object_id].items():
            scores[index] = frame_score
        # The quarters end at the nearest frame, rounding halves up, and include both their ends.
        last_index = self.frame_count - 1
        first_quarter = scores[: (last_index + 2) // 4 + 1]
        last_quarter = scores[(3 * last_index + 2) // 4 :]
        recall = np.mean(scores > _RECALL_THRESHOLD, axis=0)
        decay = first_quarter.mean(axis=0) - last_quarter.mean(axis=0)
        return Score(*np.concatenate([scores.mean(axis=0), recall, decay]).tolist())


def score_run(run: Run, true_masks: Iterable[NDArray[np.uint8]]) -> dict[int, Score]:
    """Score `run` against one (H, W) mask per frame, skipping the first and the last frame."""
    scorer = ClipScorer()
    for item, truth in zip(run, true_masks, strict=True):
        if 0 < item.index < run.frame_count - 1:
            scorer.add_frame(item.labels(), truth)
    return scorer.compute_scores()
