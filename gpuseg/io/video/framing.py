"""Checking the framing of containers whose demuxers skip damaged data without a report.

Each `_validate_*` generator yields increasing offsets up to which the file is valid, and finally
infinity if all of it is. A unit without a checksum is valid once the next unit's header is.
"""

import io
import math
import zlib
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import av
from av.video.stream import VideoStream

from gpuseg.io.files import translate_read_errors

type Packet = av.Packet[VideoStream]

_TS_SYNC = b"\x47"
# The packet length and the offset of the sync byte, for plain TS and for M2TS.
_TS_LAYOUTS = ((188, 0), (192, 4))
_TS_PACKETS_PER_READ = 1024
# The parser flags a packet up to this many before a jump in the continuity counter.
_TS_PARSER_DELAY = 2
_OGG_HEADER_BYTES, _OGG_END_OF_STREAM = 27, 4
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_DATA_HEADER_BYTES, _ASF_BROADCAST = 50, 1
# A frame's position is that of its data packet, so it may end this much after position + size.
_ASF_MAX_PACKET_BYTES = 1 << 16
_MXF_KEY_PREFIX = b"\x06\x0e\x2b\x34"


def flag_framing_errors(
    path: Path, stream: VideoStream, packets: Iterable[Packet]
) -> Iterator[Packet]:
    """Yield `packets`, marked as corrupt from the first that ends after a framing error.

    As in PyAV, the last packet is empty. It is marked if there is an error anywhere in the file.
    """
    validate = _VALIDATORS.get(stream.container.format.name)
    if validate is None:
        yield from packets
        return
    with translate_read_errors(path), path.open("rb") as file:
        if validate is _validate_ts:
            packets = _unflag_ts_junctions(file, stream.id, packets)
        offsets, valid_end = validate(file, path.stat().st_size), 0.0
        for packet in packets:
            is_last = not packet.size and packet.dts is None
            end = math.inf if is_last else (packet.pos or 0) + packet.size
            end += _ASF_MAX_PACKET_BYTES if validate is _validate_asf else 0
            while valid_end < end and (offset := next(offsets, None)) is not None:
                valid_end = offset
            if validate is _validate_asf and packet.size and (packet.pos or 0) <= valid_end < end:
                # Many frames share an ASF packet, and only the one that is cut has zeros.
                packet.is_corrupt |= bytes(4) in bytes(packet)
            else:
                packet.is_corrupt |= valid_end < end
            yield packet


def _read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def _validate_avi(file: BinaryIO, file_size: int) -> Iterator[float]:
    offset, list_end = 12, 0
    while offset + 8 <= file_size:
        header = _read_at(file, offset, 8)
        tag, size = header[:4], int.from_bytes(header[4:], "little")
        if offset < list_end and not any(tag):
            return
        if not tag.replace(b" ", b"").isalnum():  # Trailing data, or chunks without padding.
            break
        yield offset
        if tag == b"LIST":
            list_end = max(list_end, offset + 8 + size)
        offset += 12 if tag in (b"RIFF", b"LIST") else 8 + size + size % 2
    yield math.inf


def _validate_asf(file: BinaryIO, file_size: int) -> Iterator[float]:
    header_size = int.from_bytes(_read_at(file, 16, 8), "little")
    header = _read_at(file, 0, min(header_size, file_size))
    properties = header.partition(_ASF_FILE_PROPERTIES)[2]
    count, flags, packet_size = (
        int.from_bytes(properties[start:stop], "little")
        for start, stop in ((40, 48), (72, 76), (76, 80))
    )
    if packet_size and not flags & _ASF_BROADCAST:  # A broadcast has no packet count.
        for index in range(count):
            offset = header_size + _ASF_DATA_HEADER_BYTES + index * packet_size
            content = _read_at(file, offset, packet_size)
            if not any(content[:8]):
                return
            yield offset
            if len(content) < packet_size or _has_invalid_asf_payload(content):
                return
    yield math.inf


def _has_invalid_asf_payload(content: bytes) -> bool:
    """Whether a payload of a data packet has stream number 0 (ASF specification, section 5.2)."""
    packet = io.BytesIO(content)

    def read_field(length_type: int = 1) -> int:
        return int.from_bytes(packet.read((0, 1, 2, 4)[length_type & 3]), "little")

    if content[0] & 0x80:  # Error correction data.
        packet.seek(1 + (content[0] & 0x0F))
    flags, properties = read_field(), read_field()
    # The packet length, sequence, padding length, send time and duration.
    for length_type in (flags >> 5, flags >> 1, flags >> 3, 3, 2):
        read_field(length_type)
    payload_flags = read_field() if flags & 1 else 1
    for _ in range(payload_flags & 0x3F):
        if not read_field() & 0x7F:
            return True
        for length_type in (properties >> 4, properties >> 2):  # The object's number and offset.
            read_field(length_type)
        for length_type in (properties, payload_flags >> 6):  # Replicated data, and the payload.
            packet.seek(read_field(length_type), io.SEEK_CUR)
    return False


def _validate_ivf(file: BinaryIO, file_size: int) -> Iterator[float]:
    offset = int.from_bytes(_read_at(file, 6, 2), "little")
    while offset < file_size:
        if not any(header := _read_at(file, offset, 12)):
            return
        yield offset
        offset += 12 + int.from_bytes(header[:4], "little")
    yield math.inf


def _validate_mxf(file: BinaryIO, file_size: int) -> Iterator[float]:
    offset = 0
    while offset < file_size:
        header = _read_at(file, offset, 25).ljust(25, b"\0")
        if not header.startswith(_MXF_KEY_PREFIX):
            if offset:
                return
            offset = file_size  # The file starts with a run-in of unknown length.
            break
        yield offset
        width = header[16] & 0x7F if header[16] & 0x80 else 0  # The length is BER-encoded.
        offset += 17 + width + (int.from_bytes(header[17 : 17 + width]) if width else header[16])
    if offset == file_size:
        yield math.inf


def _validate_ogg(file: BinaryIO, file_size: int) -> Iterator[float]:
    offset, is_ended = 0, False
    while (header := _read_at(file, offset, _OGG_HEADER_BYTES)).startswith(b"OggS"):
        lengths = file.read(header[-1])
        page = header[:22] + bytes(4) + header[26:] + lengths + file.read(sum(lengths))
        # Ogg's CRC is zlib's with the opposite bit order and no inversion.
        checksum = zlib.crc32(page.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
        if checksum.to_bytes(4).translate(_REVERSED_BITS) != header[22:26]:
            return
        offset, is_ended = offset + len(page), bool(header[5] & _OGG_END_OF_STREAM)
        yield offset
    if is_ended:
        yield math.inf


def _get_ts_layout(file: BinaryIO) -> tuple[int, int] | None:
    header = _read_at(file, 0, 1024)
    return next(((step, i) for step, i in _TS_LAYOUTS if not header[i::step].strip(_TS_SYNC)), None)


def _validate_ts(file: BinaryIO, file_size: int) -> Iterator[float]:
    if layout := _get_ts_layout(file):
        step, start = layout
        for offset in range(start, file_size, step * _TS_PACKETS_PER_READ):
            sync_bytes = _read_at(file, offset, step * _TS_PACKETS_PER_READ)[::step]
            invalid_count = len(sync_bytes.lstrip(_TS_SYNC))
            yield offset + step * (len(sync_bytes) - invalid_count - 1)
            if invalid_count:
                return
        if file_size % step:
            return
    yield math.inf


def _unflag_ts_junctions(file: BinaryIO, pid: int, packets: Iterable[Packet]) -> Iterator[Packet]:
    """Clear the flag that the demuxer sets where one TS file is appended to another."""
    held: list[Packet] = []
    for packet in packets:
        held.append(packet)
        if held[0].is_corrupt and packet.is_keyframe and _is_ts_junction(file, pid, held):
            for previous in held[:-1]:
                previous.is_corrupt = False
        while held and (not held[0].is_corrupt or len(held) > _TS_PARSER_DELAY):
            yield held.pop(0)
    yield from held


def _is_ts_junction(file: BinaryIO, pid: int, packets: list[Packet]) -> bool:
    """Whether the continuity counter jumps at the start of the last packet, and nowhere before."""
    offsets = [packet.pos for packet in packets if packet.pos is not None]
    if not (offsets and (layout := _get_ts_layout(file))):
        return False
    step, start = layout
    first, last = offsets[0] // step * step, offsets[-1] // step * step
    headers = (_read_at(file, offset + start, 4) for offset in range(first, last + 1, step))
    counters = [h[3] for h in headers if int.from_bytes(h[1:3]) & 0x1FFF == pid and h[3] & 0x10]
    jumps = [(after - before) % 16 != 1 for before, after in pairwise(counters)]
    return jumps[-1:] == [True] and not any(jumps[:-1])


_VALIDATORS = {
    "avi": _validate_avi,
    "asf": _validate_asf,
    "ivf": _validate_ivf,
    "mxf": _validate_mxf,
    "ogg": _validate_ogg,
    "mpegts": _validate_ts,
}
