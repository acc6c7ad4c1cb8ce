"""Compressed per-object masks, for spooling results to disk."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpuseg.backend import select_backend
from gpuseg.tracking import FrameResult, TrackedObject
from gpuseg.tracking.results import describe_mask


@dataclass(frozen=True)
class PackedMask:
    """An object on a frame. `bits` is its mask within its box, packed and deflated."""

    tracked: TrackedObject
    bits: bytes


def pack_masks(result: FrameResult) -> list[PackedMask]:
    labels = select_backend("cpu").device.view(result.labels)
    return [
        PackedMask(
            tracked, zlib.compress(np.packbits(_crop_to_box(labels, tracked) == tracked.id).data, 1)
        )
        for tracked in result.objects
    ]


def unpack_masks(
    packed_masks: Sequence[PackedMask], shape: tuple[int, int]
) -> tuple[NDArray[np.uint8], tuple[TrackedObject, ...]]:
    """Return (H, W) uint8 labels and the objects. Where masks overlap, the earlier one wins."""
    labels = np.zeros(shape, np.uint8)
    objects = []
    for packed in packed_masks:
        tracked, window = packed.tracked, _crop_to_box(labels, packed.tracked)
        bits = np.frombuffer(zlib.decompress(packed.bits), np.uint8)
        mask = np.unpackbits(bits, count=window.size).reshape(window.shape).view(bool)
        kept = mask & (window == 0)
        window[kept] = tracked.id
        if np.count_nonzero(kept) != tracked.area:
            tracked = describe_mask(tracked.id, labels == tracked.id, tracked.confidence)
        objects.append(tracked)
    return labels, tuple(sorted(objects, key=lambda tracked: tracked.id))


def _crop_to_box(labels: NDArray[np.uint8], tracked: TrackedObject) -> NDArray[np.uint8]:
    x, y, width, height = tracked.box or (0, 0, 0, 0)
    return labels[y : y + height, x : x + width]
