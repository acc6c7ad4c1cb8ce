"""A step's one upload and one download, each through pinned memory."""

import operator
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseg.backend.cuda.device import open_device
from gpuseg.backend.cuda.upload_buffer import UploadBuffer
from gpuseg.backend.protocol.device import Array
from gpuseg.backend.protocol.frames import VIEW_FIELDS, StepOutput, VideoSpec, get_slot_layout
from gpuseg.frame import Frame

# Bytes of one slot's window, extent and confidence.
_SLOT_BYTES = 16 + 20 + 4
# Extra bytes to download, since the smallest windows can more than double in one frame.
_SPARE_BYTES = 4096


class DownloadBuffer(NamedTuple):
    """Views of one buffer. `bits` is last, so that a download can omit its unused end."""

    windows: Array
    extents: Array
    confidence: Array
    bits: Array


class CudaTransfer:
    """Frames are double-buffered, so that one upload buffer is filled while the other is in use.

    Labels that stay on the GPU are painted directly into the caller's new array. The others are
    downloaded as one bit for each pixel of each slot's window.
    """

    def __init__(self, specs: Sequence[VideoSpec]) -> None:
        self._device = device = open_device(None)
        xp, self.specs = device.xp, specs
        self._videos, frame_shapes = get_slot_layout(specs)
        self.videos, self.frame_shapes = device.adopt(self._videos), device.adopt(frame_shapes)
        self.frames = xp.zeros((len(specs), VIEW_FIELDS), dtype=xp.int64)
        self._current, self._next = UploadBuffer(device, specs), UploadBuffer(device, specs)
        # The frames that are being uploaded to `_next`.
        self._prefetched: Sequence[Frame] = ()
        # Otherwise the memory pools could reuse the buffers during that upload.
        weakref.finalize(self, device.finish_uploads).atexit = False

        slot_count = len(self._videos)
        self._header_bytes = slot_count * _SLOT_BYTES
        self._expected_bytes = sum(
            height * -(-width // 8) for height, width in frame_shapes.tolist()
        )
        size = self._header_bytes + self._expected_bytes
        self._device_bytes, self._host_bytes = (
            xp.zeros(size, dtype=xp.uint8),
            device.allocate_pinned(size),
        )
        self.download_buffer, self._host_views = (
            _split_buffer(b, slot_count) for b in (self._device_bytes, self._host_bytes)
        )
        self.confidence = self.download_buffer.confidence
        # The byte offset of each slot's bits.
        self.starts = xp.zeros(slot_count, dtype=xp.int64)

    def upload(self, frames: Sequence[Frame]) -> None:
        prefetched, self._prefetched = self._prefetched, ()
        if prefetched and all(map(operator.is_, prefetched, frames)):
            self._device.join_uploads()
            self._current, self._next = self._next, self._current
        else:
            if prefetched:
                self._device.finish_uploads()
            self._device.upload(*self._current.fill(frames))
        self._next.clear()
        # A captured graph reads one fixed table, whichever buffer holds the pixels.
        self._device.copy(self._current.table, self.frames)

    def download(self, ids: Sequence[int], upcoming: Sequence[Frame] = ()) -> StepOutput:
        labels = self._current.labels
        needs_bits = any(plane is None for plane in labels)
        end = self._header_bytes + needs_bits * self._expected_bytes
        self._device.download(self._device_bytes[:end], self._host_bytes[:end])
        try:
            if upcoming:
                self._device.upload_alongside(*self._next.fill(upcoming))
                self._prefetched = upcoming
        finally:
            self._device.synchronize()
        self._current.clear()
        if needs_bits:
            self._unpack_labels(ids, labels, end)
        return StepOutput(
            labels, self._host_views.extents.copy(), self._host_views.confidence.copy()
        )

    def _unpack_labels(self, ids: Sequence[int], labels: list[Array], downloaded: int) -> None:
        windows, extents, _, bits = self._host_views
        x, _, width, height = windows.T.astype(np.int64)
        pitches = (x + width + 7) // 8 - x // 8
        ends = np.cumsum(pitches * height).tolist()
        if self._header_bytes + ends[-1] > downloaded:  # Windows jump only when an object is lost.
            rest = slice(downloaded, self._header_bytes + ends[-1])
            self._device.download(self._device_bytes[rest], self._host_bytes[rest])
            self._device.synchronize()
        self._expected_bytes = min(2 * ends[-1] + _SPARE_BYTES, len(bits))

        on_host = {video for video, plane in enumerate(labels) if plane is None}
        for video in on_host:
            labels[video] = np.zeros(self.specs[video].shape, np.uint8)
        for slot, video in enumerate(self._videos.tolist()):
            if video in on_host and extents[slot, 0]:
                rows = bits[ends[slot - 1] if slot else 0 : ends[slot]].reshape(height[slot], -1)
                _unpack_mask(rows, windows[slot], extents[slot], ids[slot], labels[video])


def _split_buffer(buffer: Array, slot_count: int) -> DownloadBuffer:
    header = buffer[: slot_count * _SLOT_BYTES].view(np.int32)
    return DownloadBuffer(
        header[: 4 * slot_count].reshape(slot_count, 4),
        header[4 * slot_count : 9 * slot_count].reshape(slot_count, 5),
        header[9 * slot_count :].view(np.float32),
        buffer[slot_count * _SLOT_BYTES :],
    )


def _unpack_mask(
    rows: NDArray[np.uint8], window: Any, extent: Any, object_id: int, labels: NDArray[np.uint8]
) -> None:
    (x, y, _, _), (_, left, top, right, bottom) = window.tolist(), extent.tolist()
    box = labels[top:bottom, left - left % 8 : right]
    packed = rows[top - y : bottom - y, left // 8 - x // 8 :]
    mask = np.unpackbits(packed, axis=1, count=box.shape[1], bitorder="little")
    box |= mask * np.uint8(object_id)
