"""One step's frames, laid out for a single upload."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseg.backend.cuda.device import CudaDevice
from gpuseg.backend.protocol.device import Array
from gpuseg.backend.protocol.frames import VIEW_FIELDS, VideoSpec
from gpuseg.frame import Frame

# One thread cannot fill pinned memory as fast as PCIe reads it.
_COPYING_THREADS = 8


class UploadBuffer:
    """A table that describes each frame, followed by the pixels of those on the host.

    It keeps the frames alive, and holds for each a new array for its labels, or None if those go
    to the host.
    """

    def __init__(self, device: CudaDevice, specs: Sequence[VideoSpec]) -> None:
        self._device, self._specs = device, specs
        self._table_bytes = 8 * VIEW_FIELDS * len(specs)
        self._capacity = 0
        self.clear()

    def clear(self) -> None:
        self._frames: Sequence[Frame] = ()
        self.labels: list[Any] = []

    def fill(self, frames: Sequence[Frame]) -> tuple[NDArray[np.uint8], Array]:
        """Stage `frames`, and return the pinned bytes to upload and their device destination."""
        device, xp = self._device, self._device.xp
        size = self._table_bytes + sum(p.size for f in frames if f.is_on_host for p in f.planes)
        if size > self._capacity:
            self._allocate(size)
        self._frames, self.labels = frames, []
        table: list[int] = []
        sources, targets = [], []
        end, first_slot, base = self._table_bytes, 0, device.get_address(self._uploaded)
        for frame, spec in zip(frames, self._specs, strict=True):
            for plane in frame.planes:
                if frame.is_on_host:
                    sources.append(plane)
                    targets.append(self._pinned[end : end + plane.size].reshape(plane.shape))
                    address, strides = base + end, targets[-1].strides
                    end += plane.size
                else:
                    address, strides = device.get_address(plane), plane.strides
                for offset in (0,) if frame.is_yuv else (0, strides[2], 2 * strides[2]):
                    table += address + offset, *strides[:2]
            to_host = frame.is_on_host or spec.host_labels
            self.labels.append(None if to_host else xp.empty(spec.shape, dtype=xp.uint8))
            table += (
                *spec.shape,
                *frame.chroma_shift,
                *frame.get_conversion_matrix().ravel().tolist(),
            )
            table += 0 if to_host else device.get_address(self.labels[-1]), first_slot, spec.slots
            first_slot += spec.slots
        self._pinned[: self._table_bytes].view(np.int64)[:] = table
        list((_get_copy_pool().map if len(frames) > 1 else map)(np.copyto, targets, sources))
        return self._pinned[:size], self._uploaded[:size]

    def _allocate(self, size: int) -> None:
        self._capacity = 0  # In case memory runs out.
        self._pinned = self._device.allocate_pinned(size)
        self._uploaded = self._device.xp.empty(size, dtype=np.uint8)
        self.table = self._uploaded[: self._table_bytes]
        # Queued work may still use the pool's memory, and the upload stream does not wait for it.
        self._device.synchronize()
        self._capacity = size


@cache
def _get_copy_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_COPYING_THREADS, "gpuseg-copier")
