"""The benchmarks' inputs: real frames if the data directory has them, else rendered ones."""

from functools import cache
from itertools import chain, cycle, islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from bench.scale import SCALE
from gpuseg.demo.scene import FRAME_RATE, render_clip
from gpuseg.io import read_mask
from gpuseg.io.video.writer import write_video
from support.images import make_noise_image

SIZES = {"352x288": (288, 352), "480p": (480, 854), "1080p": (1080, 1920), "4K": (2160, 3840)}
SIZES = {name: SCALE.frame_shape or shape for name, shape in SIZES.items()}
# Every frame size, and the worst-case and best-case images. See `FrameSource.get_image`.
SAMPLE_NAMES = [*SIZES, "1080p-noise", "1080p-flat"]

# The frames and the first frame's mask, relative to the data directory.
_DATA_FILES = {
    "352x288": ("videos/coastguard.mp4", "videos/coastguard.prompt.png"),
    "480p": ("davis/JPEGImages/car-shadow/%05d.jpg", "davis/Annotations/car-shadow/00000.png"),
    "1080p": ("videos/car-turn-1080p.mp4", "videos/car-turn-1080p.prompt.png"),
    "4K": ("videos/car-turn-1080p.mp4", "videos/car-turn-1080p.prompt.png"),
}
# A longer clip loops forward and backward over this many frames, to bound its memory.
_MAX_DISTINCT_FRAMES = 40
_FLAT_COLOR = (90, 140, 200)


class Clip(NamedTuple):
    """`case` is its label in the table, and the bool `mask` marks an object on the first frame."""

    case: str
    frames: list[np.ndarray]
    mask: np.ndarray


class ImageSample(NamedTuple):
    case: str
    image: np.ndarray
    mask: np.ndarray


class Video(NamedTuple):
    case: str
    path: Path
    mask: Path


class FrameSource:
    """Results are cached and shared between benchmarks, which must not modify them."""

    def __init__(self, data: Path | None, directory: Path) -> None:
        self.data, self._directory = data, directory
        for name in ("get_clip", "get_image", "get_video"):
            setattr(self, name, cache(getattr(self, name)))

    def get_clip(self, size: str, length: int) -> Clip:
        """Return `length` RGB frames of `size`, which is a key of SIZES."""
        count = min(length, _MAX_DISTINCT_FRAMES)
        if not self._has_data_files(size):
            frames, masks = zip(*render_clip(SIZES[size], count), strict=True)
            kind, mask = "rendered", masks[0]
        else:
            kind, frames, mask = self._read_frames(size, count)
        looped = cycle(chain(frames, frames[-2:0:-1]))
        return Clip(f"{size}, {kind}", list(islice(looped, length)), mask)

    def get_image(self, name: str) -> ImageSample:
        """For one of SAMPLE_NAMES, return a first frame, noise or one color, and a mask."""
        size, _, kind = name.partition("-")
        case, (image,), mask = self.get_clip(size, 1)
        if not kind:
            return ImageSample(case, image, mask)
        synthetic = (
            make_noise_image(*mask.shape) if kind == "noise" else np.full_like(image, _FLAT_COLOR)
        )
        return ImageSample(f"{size}, {kind}", synthetic, mask)

    def get_video(self, size: str, length: int) -> Video:
        """Write `get_clip(size, length)` as an H.264 file, and its mask as a PNG file."""
        case, frames, mask = self.get_clip(size, length)
        path = self._directory / f"{size}-{length}.mp4"
        write_video(path, frames, FRAME_RATE)
        cv2.imwrite(str(path.with_suffix(".png")), mask * np.uint8(255))
        return Video(case, path, path.with_suffix(".png"))

    def get_original_video(self, size: str, length: int) -> Video:
        """Return the data file for `size` as it is, or else `get_video(size, length)`."""
        if not self._has_data_files(size):
            return self.get_video(size, length)
        return Video(f"{size}, real", *(self.data / name for name in _DATA_FILES[size]))

    def _has_data_files(self, size: str) -> bool:
        return self.data is not None and (self.data / _DATA_FILES[size][1]).exists()

    def _read_frames(self, size: str, count: int) -> tuple[str, list[np.ndarray], np.ndarray]:
        source, mask_path = (self.data / name for name in _DATA_FILES[size])
        mask = (read_mask(mask_path) > 0).view(np.uint8)
        capture = cv2.VideoCapture(str(source))
        frames = [capture.read()[1] for _ in range(count)]
        if frames[-1] is None:
            raise OSError(f"cannot read {count} frames from {source}")
        kind = "real" if mask.shape == SIZES[size] else "real, enlarged"
        dsize = SIZES[size][::-1]
        frames = [cv2.resize(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), dsize) for frame in frames]
        return kind, frames, cv2.resize(mask, dsize, interpolation=cv2.INTER_NEAREST) > 0
