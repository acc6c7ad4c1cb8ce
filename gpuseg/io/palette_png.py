"""Masks as DAVIS palette PNGs. Pillow's encoder is several times slower and holds the GIL.

The empty rows above and below the objects are compressed once and cached. Compressing them for
each mask takes up to five times as long at 1080p, which would bound a batch on a GPU.
"""

import os
import struct
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

# PASCAL VOC assigns the bits of an id to red, green and blue in turn, from their top bit down.
PALETTE = np.array(
    [
        [sum((id_ >> 3 * k + channel & 1) << 7 - k for k in range(3)) for channel in range(3)]
        for id_ in range(256)
    ],
    np.uint8,
)

_SIZE_OFFSET, _CHUNK_HEADER_BYTES = 16, 8
# Empty rows are counted in multiples of this, so that few lengths need caching.
_STRIP_ROWS = 32
_ADLER_MODULUS = 65521
_ZLIB_HEADER, _FINAL_DEFLATE_BLOCK = b"\x78\x01", b"\x03\x00"


def encode_mask(labels: NDArray[np.uint8], name: str) -> bytes:
    """Encode (H, W) uint8 ids as a palette PNG, with a checksum that covers the file `name`."""
    height, width = labels.shape
    body = _encode_header(width, height) + _encode_chunk(b"IDAT", _compress_scanlines(labels))
    return body + encode_checksum_trailer(body, name)


def decode_gpuseg_mask(content: bytes, name: str) -> NDArray[np.uint8] | None:
    """Return the (H, W) uint8 ids, or None unless `encode_mask` produced `content` for `name`."""
    if not _matches_checksum(content, name):
        return None
    width, height = struct.unpack_from(">II", content, _SIZE_OFFSET)
    if not content.startswith(header := _encode_header(width, height)):
        return None
    compressed = content[len(header) + _CHUNK_HEADER_BYTES :]
    scanlines = zlib_ng.decompress(compressed, bufsize=height * (1 + width))
    return np.frombuffer(scanlines, np.uint8).reshape(height, -1)[:, 1:].copy()


def has_valid_checksum(path: Path) -> bool:
    """Whether gpuseg wrote the PNG at `path`, and it has not been edited or renamed since."""
    return path.is_file() and _matches_checksum(path.read_bytes(), path.name)


def _matches_checksum(content: bytes, name: str) -> bool:
    body = content[: -len(encode_checksum_trailer(b"", ""))]
    return content == body + encode_checksum_trailer(body, name)


def encode_checksum_trailer(body: bytes, name: str) -> bytes:
    """Return the chunks that end the PNG `body`: a checksum of it and the file `name`, and IEND."""
    # Adler-32, because a CRC over chunks that end in their own CRC does not depend on their data.
    checksum = zlib_ng.adler32(body, zlib_ng.adler32(os.fsencode(name)))
    text = b"Software\0gpuseg mask %08x" % checksum
    return _encode_chunk(b"tEXt", text) + _encode_chunk(b"IEND", b"")


def _encode_header(width: int, height: int) -> bytes:
    header = _encode_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + _encode_chunk(b"PLTE", PALETTE.tobytes())


def _encode_chunk(kind: bytes, content: bytes) -> bytes:
    return len(content).to_bytes(4) + kind + content + zlib_ng.crc32(kind + content).to_bytes(4)


def _compress_scanlines(labels: NDArray[np.uint8]) -> bytes:
    height, width = labels.shape
    filled = np.flatnonzero(labels.max(axis=1)).tolist() or [height - 1]
    above, below = (count - count % _STRIP_ROWS for count in (filled[0], height - 1 - filled[-1]))
    pitch = 1 + width  # Each scanline starts with its filter type, 0 for none.
    scanlines = np.zeros((height - above - below, pitch), np.uint8)
    scanlines[:, 1:] = labels[above : height - below]
    checksum = zlib_ng.adler32(scanlines.data, _extend_adler_with_zeros(1, above * pitch))
    blocks = _deflate_zeros(above * pitch), _deflate(scanlines.data), _deflate_zeros(below * pitch)
    trailer = _extend_adler_with_zeros(checksum, below * pitch).to_bytes(4)
    return b"".join([_ZLIB_HEADER, *blocks, _FINAL_DEFLATE_BLOCK, trailer])


def _deflate(content: bytes | memoryview) -> bytes:
    """Blocks that refer to no earlier data and end on a byte, so that they can be concatenated."""
    compressor = zlib_ng.compressobj(1, wbits=-zlib_ng.MAX_WBITS, strategy=zlib_ng.Z_RLE)
    return compressor.compress(content) + compressor.flush(zlib_ng.Z_SYNC_FLUSH)


@lru_cache(maxsize=256)
def _deflate_zeros(count: int) -> bytes:
    return _deflate(bytes(count))


def _extend_adler_with_zeros(checksum: int, count: int) -> int:
    high, low = divmod(checksum, 1 << 16)
    return (high + count * low) % _ADLER_MODULUS << 16 | low
