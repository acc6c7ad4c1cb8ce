"""Detecting damage that FFmpeg does not report: truncation, and skipped Matroska clusters."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
from av.video.stream import VideoStream

from gpuseg.io.files import translate_read_errors

_PROBE_BYTES = 1024
# The end of the last block, and the trailer. Some writers add a few bytes.
_GIF_END, _GIF_PADDING = b"\0;", 16
# Matroska elements (RFC 8794, RFC 9559).
_EBML_ID = 0x1A45DFA3
_SEGMENT_ID = 0x18538067
_MASTER_IDS = {_SEGMENT_ID, 0x1F43B675, 0xA0}  # With Cluster and BlockGroup.
_BLOCK_IDS = {0xA1, 0xA3}  # Block and SimpleBlock.
# The longest id and size, and the byte of a block that starts its track number.
_ELEMENT_HEADER_BYTES = 4 + 8 + 1
# A block's track number, time and flags. FFmpeg drops a block that has no more.
_EMPTY_BLOCK_BYTES = 4
_INVALID_OFFSET = -1


def is_truncated(path: Path, stream: VideoStream, last_end: int) -> bool:
    """Whether the file ends within a packet, or before the size in its header or index.

    `last_end` is the end offset of the stream's last packet. Only byte counts are compared, since
    frame counts and durations in headers are often wrong in intact files.
    """
    with translate_read_errors(path), path.open("rb") as file:
        header, size = file.read(_PROBE_BYTES), path.stat().st_size
        file.seek(max(size - _PROBE_BYTES, 0))
        tail = file.read()
    if header.startswith(b"GIF8"):
        return _GIF_END not in tail[-_GIF_PADDING:]
    if stream.container.format.name == "yuv4mpegpipe":
        return last_end < size
    if header.startswith(b"RIFF"):
        length = int.from_bytes(header[4:8], "little", signed=True)  # -1 if written to a pipe.
        return length + 8 > size
    index = stream.index_entries
    return len(index) > 0 and index[-1].pos + index[-1].size > size


def flag_matroska_gaps(
    path: Path, packets: "Iterable[av.Packet[VideoStream]]"
) -> "Iterator[av.Packet[VideoStream]]":
    """Yield one track's `packets`, marked as corrupt where they skip a block of the file.

    As in PyAV, the last packet is empty. It is marked if the file has further blocks.
    """
    with translate_read_errors(path), path.open("rb") as file:
        expected, previous = None, None
        for packet in packets:
            offset = packet.pos if packet.size else None
            if expected is None and offset is not None:
                file.seek(offset)
                expected = _iterate_block_offsets(file, path.stat().st_size, track=file.read(1))
            # Laced frames share a block.
            if expected is not None and offset != previous and offset != next(expected, None):
                packet.is_corrupt = True
            previous = offset
            yield packet


def find_appended_matroska(path: Path, position: int) -> int | None:
    """Return the offset of the first file that was concatenated after `position`, if any."""
    with translate_read_errors(path), path.open("rb") as file:
        offset = 0
        while offset < path.stat().st_size and (element := _read_element(file, offset)):
            if element.id == _EBML_ID and offset > position:
                return offset
            if element.size is None:
                break
            offset = element.start + element.size
    return None


class _Element(NamedTuple):
    """A Matroska element's id, and the offset, size if known and first byte of its data."""

    id: int
    start: int
    size: int | None
    first_byte: bytes


def _read_element(file: BinaryIO, offset: int) -> _Element | None:
    file.seek(offset)
    header = file.read(_ELEMENT_HEADER_BYTES).ljust(_ELEMENT_HEADER_BYTES, b"\0")
    id_width = 9 - header[0].bit_length()
    size_width = 9 - header[min(id_width, 4)].bit_length()
    if id_width > 4 or size_width > 8:
        return None
    width, unknown = id_width + size_width, (1 << 7 * size_width) - 1
    element_id, size = (
        int.from_bytes(header[:id_width]),
        int.from_bytes(header[id_width:width]) & unknown,
    )
    return _Element(
        element_id, offset + width, None if size == unknown else size, header[width:][:1]
    )


def _iterate_block_offsets(file: BinaryIO, file_size: int, track: bytes) -> Iterator[int]:
    """Yield the data offset of each block of `track`, then `_INVALID_OFFSET` if parsing fails."""
    offset, declared_end = 0, None
    while offset < file_size:
        if (element := _read_element(file, offset)) is None:
            break
        element_id, start, size, first_byte = element
        if element_id == _SEGMENT_ID:
            declared_end = None if size is None else start + size
        if element_id in _MASTER_IDS:
            offset = start
            continue
        if size is None or start + size > file_size:
            break
        if element_id in _BLOCK_IDS and first_byte == track and size > _EMPTY_BLOCK_BYTES:
            yield start
        offset = start + size
    if offset < (declared_end or file_size):  # Data after the segment is not part of the video.
        yield _INVALID_OFFSET
