"""Detecting damage in compressed packets, before either the software or the GPU decoder."""

import mmap
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

import av
from av.video.stream import VideoStream

from gpuseg.io.files import translate_read_errors

# Start code emulation prevention allows at most a few consecutive zero bytes inside a unit.
_ZERO_RUN = bytes(32)
_START_CODE = b"\0\0\1"
# By codec: whether a unit with this first byte is checked. Some cameras do not escape user data.
_UNIT_PREDICATES: dict[str, Callable[[int], bool]] = {
    "h264": lambda byte: byte & 0x1F in (1, 2, 3, 4, 5, 7, 8, 9),
    "hevc": lambda byte: byte >> 1 < 39,
    "mpeg1video": lambda byte: byte != 0xB2,
    "mpeg2video": lambda byte: byte != 0xB2,
    "mpeg4": lambda byte: byte != 0xB2,
}
_HEVC_CRA = 21  # The type of a key frame that starts an open GOP.
# By codec: the offset of the size of a unit's length field, in an avcC or hvcC record.
_LENGTH_SIZE_OFFSETS = {"h264": 4, "hevc": 21}
_RAW_FORMATS = ("h264", "hevc", "mpegvideo", "m4v")
_JPEG_END = b"\xff\xd9"


class BitstreamChecker:
    """Checks one stream's packets, in decoding order."""

    def __init__(self, path: Path, stream: VideoStream) -> None:
        self._path, self._packet_count = path, 0
        self._codec_name = stream.codec_context.codec.canonical_name
        self._is_raw = stream.container.format.name in _RAW_FORMATS
        record = stream.codec_context.extradata or b""
        offset = _LENGTH_SIZE_OFFSETS.get(self._codec_name, len(record))
        has_lengths = record.startswith(b"\1") and offset < len(record)
        self._length_size = record[offset] % 4 + 1 if has_lengths else 0
        self._padded_count, self._is_last_padded, self._has_jpeg_end = 0, False, False

    def is_damaged(self, packet: "av.Packet[VideoStream]") -> bool:
        if self._codec_name == "mjpeg":  # Some cameras never write the end marker.
            had_end, self._has_jpeg_end = self._has_jpeg_end, bytes(packet).rfind(_JPEG_END) >= 0
            return had_end and not self._has_jpeg_end
        if (is_checked := _UNIT_PREDICATES.get(self._codec_name)) is None:
            return False
        data = bytes(packet)
        self._is_last_padded = data.endswith(_ZERO_RUN)
        self._packet_count += 1
        self._padded_count += self._is_last_padded
        if _ZERO_RUN not in data:
            return False
        # Zeros after a unit are legal padding, but an encoder that pads does so repeatedly.
        if self._is_raw and self._packet_count > 1 and self._has_single_zero_run:
            return True
        units = (unit.rstrip(b"\0") for unit in self._split_units(data))
        return any(_ZERO_RUN in unit and is_checked(unit[0]) for unit in units)

    def starts_open_hevc_gop(self, packet: "av.Packet[VideoStream]") -> bool:
        if not (self._codec_name == "hevc" and packet.is_keyframe):
            return False
        return any(unit and unit[0] >> 1 == _HEVC_CRA for unit in self._split_units(bytes(packet)))

    @property
    def has_zeroed_end(self) -> bool:
        """Whether the stream ends in zeros, although its encoder padded no earlier packet."""
        return self._is_last_padded and self._padded_count == 1 < self._packet_count

    @cached_property
    def _has_single_zero_run(self) -> bool:
        with (
            translate_read_errors(self._path),
            self._path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            return sum(1 for _ in islice(re.finditer(_ZERO_RUN + b"+", content), 2)) == 1

    def _split_units(self, data: bytes) -> Iterator[bytes]:
        if not self._length_size:
            yield from data.split(_START_CODE)[1:]
            return
        end = 0
        while (start := end + self._length_size) < len(data):
            end = start + int.from_bytes(data[end:start])
            yield data[start:end]
