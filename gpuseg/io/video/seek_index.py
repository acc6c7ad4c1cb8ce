"""Decoding a video again, backward or from any frame, with an index from the forward pass.

Seeking is inexact in some containers, and some key frames depend on earlier frames. So frames are
compared with their checksums, and a segment that differs is decoded from an earlier seek point.
"""

import shutil
import tempfile
import zlib
from array import array
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.frame import Frame
from gpuseg.io.file_stack import FileStack

# A segment is buffered in a temporary file of at most this size: 690 frames of 1080p.
MAX_SEGMENT_BYTES = 2 << 30
# Where every frame is a key frame, this many share the cost of a seek.
MIN_SEEK_POINT_SPACING = 32
# Codecs work in blocks, so a decoding error always covers one of the checked rows.
_CHECKED_ROW_STEP = 4


class Seek(NamedTuple):
    """Seek to the timestamp `target`, and drop the frames before the timestamp `first`."""

    target: int
    first: int


# Decodes after a seek, or from the start given None. It stops without raising at an error.
type Decode = Callable[[Seek | None], Generator[Frame]]
# As `Decode`, but yields only the given ranges of those frames, which are in descending order.
type DecodeSegments = Callable[[Seek | None, Sequence[range]], Generator[Frame]]


class SeekIndex:
    """The checksum of every frame, and the indices and timestamps of some key frames."""

    def __init__(self) -> None:
        self._checksums = array("L")
        self._seek_points, self._timestamps = array("q"), array("q")
        self._frame_bytes = 1

    def add_frame(self, frame: Frame, key_timestamp: int | None) -> None:
        """Record the next `frame`. `key_timestamp` is None unless it is a key frame."""
        index = len(self._checksums)
        previous = self._seek_points[-1] if self._seek_points else 0
        if key_timestamp is not None and index - previous >= MIN_SEEK_POINT_SPACING:
            self._timestamps.append(key_timestamp)
            self._seek_points.append(index)
        self._frame_bytes = max(self._frame_bytes, sum(plane.size for plane in frame.planes))
        self._checksums.append(_compute_checksum(frame))

    def backward(self, stop: int, decode: DecodeSegments) -> Generator[Frame]:
        """Yield frames `stop - 1` down to 0, buffering one segment at a time."""
        free_bytes = shutil.disk_usage(tempfile.gettempdir()).free
        max_length = max(min(MAX_SEGMENT_BYTES, free_bytes // 4) // self._frame_bytes, 1)
        is_seekable = len(self._seek_points) > 0
        while stop > 0:
            for origin, seek in self._list_seeks(stop - 1):
                ends = range(stop - origin, 0, -max_length)
                segments = [range(max(end - max_length, 0), end) for end in ends]
                if seek is None and is_seekable:  # Seeking is retried after its first failure.
                    segments, is_seekable = segments[:1], False
                with closing(decode(seek, segments)) as frames:
                    for segment in segments:
                        with FileStack[Frame]() as stack:
                            checksums = self._checksums[origin + segment.start : stop]
                            if not _buffer_segment(stack, frames, checksums):
                                break
                            yield from stack
                        stop -= len(segment)
                    else:
                        break
            else:
                raise InputError(f"frame {stop - 1} has changed since it was first decoded")

    def read_from(self, start: int, decode: Decode) -> Generator[Frame]:
        """Yield the frames from `start` to the last recorded, while another thread may add more."""
        for origin, seek in self._list_seeks(start):
            with closing(decode(seek)) as frames:
                # An array's iterator sees what is appended meanwhile.
                pairs = zip(islice(self._checksums, origin, None), frames, strict=False)
                for index, (checksum, frame) in enumerate(pairs, origin):
                    if index in (origin, start) and _compute_checksum(frame) != checksum:
                        break
                    if index == start:
                        yield frame
                        start += 1
                        if start == len(self._checksums):
                            return
        raise InputError(f"frame {start} has changed since it was first decoded")

    def _list_seeks(self, index: int) -> Iterator[tuple[int, Seek | None]]:
        """Yield (first decoded index, seek) for each way to reach frame `index`, fastest first."""
        nearest = bisect_right(self._seek_points, index) - 1
        for point in (nearest, nearest - 1):
            if point >= 0:
                seek = Seek(self._timestamps[point], self._timestamps[nearest])
                yield self._seek_points[nearest], seek
        yield 0, None


def _buffer_segment(
    stack: FileStack[Frame], frames: Iterator[Frame], checksums: Sequence[int]
) -> bool:
    """Push one of `frames` for each of `checksums`, and return whether all of them match."""
    for checksum in checksums:
        frame = next(frames, None)
        if frame is None or _compute_checksum(frame) != checksum:
            return False
        stack.push(frame)
    return True


def _compute_checksum(frame: Frame) -> int:
    checksum = 0
    for plane in frame.planes:
        checksum = zlib.crc32(np.ascontiguousarray(plane[::_CHECKED_ROW_STEP]).data, checksum)
    return checksum
