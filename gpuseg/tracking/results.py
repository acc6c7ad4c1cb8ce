"""The tracker's result for one frame."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gpuseg.backend import Array, select_backend


@dataclass(frozen=True)
class TrackedObject:
    """One object on one frame. `area` is in pixels and `box` is (x, y, width, height).

    `confidence`, from 0 to 1, is how clearly the evidence supports the mask. A `lost` object has
    no pixels, no box and no confidence.
    """

    id: int
    state: Literal["tracked", "lost"]
    confidence: float
    area: int
    box: tuple[int, int, int, int] | None


@dataclass(frozen=True, eq=False)
class FrameResult:
    """`labels` is (H, W) uint8: each pixel's object id, or 0. `objects` is in order of id."""

    index: int
    labels: Array
    objects: tuple[TrackedObject, ...]


def measure_mask(mask: NDArray[np.bool_]) -> list[int]:
    """The area, left, top, right and bottom of an (H, W) mask."""
    extents = np.empty((1, 5), np.int32)
    select_backend("cpu").windows.measure_masks(
        plane=mask[None].view(np.uint8), level=0, extents=extents
    )
    return extents[0].tolist()


def describe_mask(object_id: int, mask: NDArray[np.bool_], confidence: float) -> TrackedObject:
    return describe_object(object_id, measure_mask(mask), confidence)


def describe_object(object_id: int, extent: list[int], confidence: float) -> TrackedObject:
    area, left, top, right, bottom = extent
    if not area:
        return TrackedObject(object_id, "lost", 0.0, 0, None)
    return TrackedObject(
        object_id, "tracked", confidence, area, (left, top, right - left, bottom - top)
    )
