"""Random access to the frames of a clip, for the annotator's timeline.

In a video, only a sequential pass determines which frame has index N. One runs in a background
thread, and the frames that it has passed are decoded again through its seek index.
"""

from array import array
from collections import OrderedDict
from collections.abc import Generator
from pathlib import Path
from threading import Event, RLock, Thread

from gpuseg.errors import GpusegError, InputError
from gpuseg.frame import Frame
from gpuseg.geometry import format_size
from gpuseg.io.sources.clip import open_clip

# The size of the LRU cache: 86 frames of 1080p video.
CACHE_BYTES = 256 << 20
# Decoding and discarding up to this many frames is usually faster than a seek.
_MAX_SKIP_FRAMES = 32
# A backward step needs a seek, so this many preceding frames are cached with it.
_BACKWARD_PREFETCH_FRAMES = 24


class IndexedClip:
    """`times` has the timestamp in seconds of each indexed frame, and grows until `is_counted`.

    `damage` is then the error that ended the clip early, if any. `frame` is thread-safe.
    Indexing pauses while `lock` is held, which frees the CPU for interactive work.
    """

    def __init__(self, path: Path) -> None:
        self._clip = open_clip(path, reversible=True)
        try:
            first = next(self._clip)
            self.fingerprint = self._clip.fingerprint
        except BaseException:
            self._clip.close()
            raise
        self.path, self.shape, self.count_hint = path, first.frame.shape, self._clip.count_hint
        self.times = array("d", [first.time])
        self.is_counted, self._is_closing = Event(), Event()
        self.damage: str | None = None
        self._cache = OrderedDict({0: first.frame})
        self._capacity = max(CACHE_BYTES // sum(plane.size for plane in first.frame.planes), 1)
        self._reader: Generator[Frame] | None = None
        self._next_index, self.lock = 0, RLock()
        if path.is_dir():  # The listing gives the indices, and access time is constant.
            self._max_skip = self._backward_prefetch = 0
            indices = range(1, self.count_hint or 0)
            self.times.extend(float(index * self._clip.time_base) for index in indices)
            self.is_counted.set()
        else:
            self._max_skip, self._backward_prefetch = _MAX_SKIP_FRAMES, _BACKWARD_PREFETCH_FRAMES
            Thread(target=self._index_frames, name="gpuseg-counter", daemon=True).start()

    def check_index(self, index: int) -> None:
        if not 0 <= index < len(self.times):
            raise InputError(f"frame {index} is out of range: expected 0 to {len(self.times) - 1}")

    def get_frame(self, index: int) -> Frame:
        self.check_index(index)
        with self.lock:
            if index not in self._cache:
                self._decode_to(index)
            self._cache.move_to_end(index)
            return self._cache[index]

    def close(self) -> None:
        self._is_closing.set()
        self.is_counted.wait()
        with self.lock:
            self._close_reader()
            self._clip.close()

    def _index_frames(self) -> None:
        try:
            for item in self._clip:
                with self.lock:
                    self.times.append(item.time)
                if self._is_closing.is_set():
                    break
        except GpusegError as error:
            self.damage = str(error)
        finally:
            self.is_counted.set()

    def _decode_to(self, index: int) -> None:
        if not 0 <= index - self._next_index <= self._max_skip or self._reader is None:
            self._close_reader()
            prefetch = self._backward_prefetch if index + 1 in self._cache else 0
            self._next_index = max(index - min(prefetch, self._capacity - 1), 0)
        while self._next_index <= index:
            if self._is_closing.is_set():
                raise InputError(f"{self.path} has been closed")
            self._reader = self._reader or self._clip.read_from(self._next_index)
            frame = next(self._reader, None)
            if frame is None:  # The reader reached the last indexed frame, or failed earlier.
                self._close_reader()
                continue
            frame_index, self._next_index = self._next_index, self._next_index + 1
            if frame.shape != self.shape:
                size, expected = format_size(frame.shape), format_size(self.shape)
                raise InputError(f"frame {frame_index} has size {size}, expected {expected}")
            self._cache[frame_index] = frame
            if len(self._cache) > self._capacity:
                self._cache.popitem(last=False)

    def _close_reader(self) -> None:
        if self._reader is not None:
            self._reader.close()
        self._reader = None
