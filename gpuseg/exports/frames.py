"""The per-frame input of the exporters. Values that several of them use are cached."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from gpuseg.exports.rle import encode_runs
from gpuseg.frame import Frame
from gpuseg.geometry import Box
from gpuseg.io import RunFrame


@dataclass(frozen=True, eq=False)
class InstanceMask:
    """One object's pixels in `labels`, as vertical runs in column-major order."""

    id: int
    labels: NDArray[np.uint8]
    columns: NDArray[np.int64]
    tops: NDArray[np.int64]
    lengths: NDArray[np.int64]

    @cached_property
    def box(self) -> Box:
        x, y = int(self.columns[0]), int(self.tops.min())
        return Box(x, y, int(self.columns[-1]) + 1 - x, int((self.tops + self.lengths).max()) - y)

    @property
    def area(self) -> int:
        return int(self.lengths.sum())

    @cached_property
    def mask(self) -> NDArray[np.uint8]:
        """The object as 0 and 1, cropped to `box`."""
        return (self.labels[self.box.slices] == self.id).view(np.uint8)

    @cached_property
    def rle(self) -> str:
        starts = self.columns * len(self.labels) + self.tops
        return encode_runs(starts, self.lengths, self.labels.size)


@dataclass(frozen=True, eq=False)
class ExportFrame:
    """`source` is the input frame, padded to even size, or None if no export is a video."""

    record: RunFrame
    labels: NDArray[np.uint8]
    source: Frame | None = None

    @cached_property
    def instances(self) -> list[InstanceMask]:
        return extract_instances(self.labels)


type FrameWriter = Callable[[ExportFrame], None]


def extract_instances(labels: NDArray[np.uint8]) -> list[InstanceMask]:
    """Return the objects of (H, W) uint8 `labels` in order of id, in one pass over their pixels.

    frames.jsonl is not consulted, so an edited mask is exported as edited.
    """
    x, y, width, height = box = Box(*cv2.boundingRect(labels))
    if not width:
        return []
    # A zero at both ends of each column separates its runs from those of the next column.
    columns = cv2.transpose(labels[box.slices])
    pixels = cv2.copyMakeBorder(columns, 0, 0, 1, 1, cv2.BORDER_CONSTANT, value=0).ravel()
    changes = np.flatnonzero(pixels[1:] != pixels[:-1])
    ids = pixels[changes[:-1] + 1]
    order = np.argsort(ids, kind="stable")
    unique_ids, first_indices = np.unique(ids[order], return_index=True)
    instances = []
    for object_id, run_indices in zip(
        unique_ids.tolist(), np.split(order, first_indices[1:]), strict=True
    ):
        if object_id:
            column, top = np.divmod(changes[run_indices], height + 2)
            lengths = changes[run_indices + 1] - changes[run_indices]
            instances.append(InstanceMask(int(object_id), labels, x + column, y + top, lengths))
    return instances
