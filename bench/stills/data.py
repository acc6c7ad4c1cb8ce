"""Images with ground-truth masks, and the scoring and timing of gpuseg and GrabCut on them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import cv2
import numpy as np

from gpuseg.checks import check_integer
from gpuseg.errors import InputError
from gpuseg.io import read_image, read_mask
from gpuseg.io.sources.stills import pair_with_masks
from gpuseg.metrics import jaccard

type Rows = Iterator[list[str | float]]

_MAX_TRAINING_IMAGES = 20
# The gray level of pixels that are neither foreground nor background in the GrabCut dataset.
_UNKNOWN_LEVEL = 128
_GRABCUT_ITERATIONS = 5


@dataclass(frozen=True)
class Case:
    image: np.ndarray
    truth: np.ndarray
    known: np.ndarray

    @classmethod
    def read(cls, image: Path, mask: Path) -> "Case":
        known = (read_image(mask) != _UNKNOWN_LEVEL).any(axis=2)
        return cls(read_image(image), (read_mask(mask) > 0) & known, known)

    def score(self, mask: np.ndarray) -> float:
        return jaccard(mask & self.known, self.truth)


@dataclass(frozen=True)
class Group:
    """A category, or a clip whose frames are treated as one."""

    name: str
    pairs: list[tuple[Path, Path]]
    max_count: int | None

    def read_training_cases(self) -> list[Case]:
        return [Case.read(*pair) for pair in self.pairs[::2][:_MAX_TRAINING_IMAGES]]

    def read_test_cases(self, held_out: bool = True) -> list[Case]:
        pairs = self.pairs[1::2] if held_out else self.pairs
        step = -(-len(pairs) // self.max_count) if self.max_count else 1
        return [Case.read(*pair) for pair in pairs[:: max(step, 1)]]


def find_groups(data: Path, names: list[str] | None, max_count: int | None) -> list[Group]:
    if max_count is not None:
        check_integer(max_count, "--most", 1)
    directories = {
        images.parent.name: (images, images.with_name("masks"))
        for images in (*data.glob("images"), *data.glob("*/images"))
    } | {clip.name: (clip, data / "Annotations" / clip.name) for clip in data.glob("JPEGImages/*/")}
    if not directories:
        raise InputError(f"{data} holds no images/, CATEGORY/images/ or JPEGImages/")
    if unknown := {*(names or [])} - directories.keys():
        raise InputError(f"{data} has no category or clip '{min(unknown)}'")
    # The protocol sorts by plain name, which is not the readers' natural order.
    return [
        Group(name, sorted(pair_with_masks(*directories[name])), max_count)
        for name in names or sorted(directories)
    ]


def measure_case(case: Case, segment: Callable[..., np.ndarray], *arguments) -> tuple[float, float]:
    """Return the IoU of `segment(image, *arguments)`, and its time in milliseconds."""
    start = perf_counter()
    mask = segment(case.image, *arguments)
    milliseconds = 1000 * (perf_counter() - start)
    return case.score(mask), milliseconds


def wrap_with_transfers(device, segment: Callable) -> Callable[..., np.ndarray]:
    """Wrap `segment` to take and return host arrays, so that transfers are timed too."""
    return lambda image, *arguments: device.to_host(segment(device.adopt(image), *arguments))


def grabcut(image: np.ndarray, box: tuple[int, int, int, int]) -> np.ndarray:
    trimap = np.zeros(image.shape[:2], np.uint8)
    # GrabCut requires at least one pixel outside the box.
    if box[2] * box[3] == trimap.size:
        box = (1, 1, box[2] - 2, box[3] - 2)
    cv2.grabCut(image, trimap, box, None, None, _GRABCUT_ITERATIONS, cv2.GC_INIT_WITH_RECT)
    return trimap % 2 == 1


COMPARISON_COLUMNS = ["gpuseg IoU", "GrabCut IoU", "gpuseg ms", "GrabCut ms", "speed-up"]


def format_comparison(results) -> list[str | float]:
    """Return COMPARISON_COLUMNS, from each image's `measure_case` for gpuseg and GrabCut."""
    (iou, time), (peer_iou, peer_time) = np.mean(results, axis=0)
    return [iou, peer_iou, f"{time:.1f}", f"{peer_time:.0f}", f"{peer_time / time:.1f}"]
