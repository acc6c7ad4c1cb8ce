"""Clips in the DAVIS layout, unchanged and with synthetic difficulties."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from gpuseg.io import read_image, read_mask
from gpuseg.io.images import list_images

type Clip = list[tuple[np.ndarray, np.ndarray]]

# A difficulty starts at this frame, in a clip cut to this length.
_ONSET = 10
_LENGTH = 44


def list_clip_names(data: Path) -> list[str]:
    return sorted(path.name for path in (data / "JPEGImages").iterdir() if path.is_dir())


def load_clip(data: Path, name: str) -> Clip:
    """Frames and masks, with all the objects of a mask as one."""
    frames, masks = (list_images(data / kind / name) for kind in ("JPEGImages", "Annotations"))
    return [(read_image(frames[stem]), read_mask(masks[stem]) > 0) for stem in masks]


def reverse_clip(clip: Clip, _: Clip) -> Clip:
    """From the last frame in which a fair part of the object shows."""
    areas = np.array([mask.sum() for _, mask in clip])
    return clip[np.flatnonzero(areas >= 0.15 * np.median(areas))[-1] :: -1]


def add_exposure_steps(clip: Clip, _: Clip) -> Clip:
    gains = [1.0] * _ONSET + [0.5] * 13 + [1.35] * (_LENGTH - _ONSET - 13)
    pairs = zip(clip, gains, strict=False)
    return [(cv2.convertScaleAbs(frame, alpha=gain), mask) for (frame, mask), gain in pairs]


def add_haze(clip: Clip, _: Clip) -> Clip:
    return clip[:_ONSET] + [
        (cv2.add(frame, (60, 60, 60)), mask) for frame, mask in clip[_ONSET:_LENGTH]
    ]


def add_half_shade(clip: Clip, _: Clip) -> Clip:
    """Half the light goes, to the right of where the object's middle is at the onset."""
    mask = clip[_ONSET][1]
    across = np.arange(mask.shape[1]) - np.flatnonzero(mask.any(axis=0)).mean()
    gain = 1 - 0.5 * np.clip(across / 20 + 0.5, 0, 1)[:, None]
    return clip[:_ONSET] + [(np.uint8(frame * gain), mask) for frame, mask in clip[_ONSET:_LENGTH]]


def insert_cut(clip: Clip, other: Clip) -> Clip:
    """Ten frames of another clip take the place of five."""
    empty_mask = np.zeros_like(clip[0][1])
    insert = [(cv2.resize(frame, empty_mask.shape[::-1]), empty_mask) for frame, _ in other[:10]]
    return clip[:_ONSET] + insert + clip[_ONSET + 5 : _LENGTH]


def insert_pan(clip: Clip, other: Clip) -> Clip:
    """Time stops while the camera pans, 30 pixels a frame, until the object is out and back."""
    frame, mask = clip[_ONSET]
    width = mask.shape[1]
    wide = np.hstack([cv2.resize(other[0][0], mask.shape[::-1]), frame])
    wide_mask = np.hstack([np.zeros_like(mask), mask])
    gone = max(np.flatnonzero(mask.any(axis=0))[0] - 40, 0)
    lefts = [*range(width, gone, -30), *[gone] * 4, *range(gone, width, 30)]
    pan = [(wide[:, x : x + width], wide_mask[:, x : x + width]) for x in lefts]
    return clip[:_ONSET] + pan + clip[_ONSET:_LENGTH]


def add_occlusion(clip: Clip, other: Clip) -> Clip:
    """A panel cut from another clip slides down over the object, hiding it for some frames."""
    shape = clip[0][1].shape
    panel = cv2.resize(other[0][0], shape[::-1])
    swept = np.any([mask for _, mask in clip[_ONSET // 2 : _ONSET + 17]], axis=0)
    x, y, width, height = cv2.boundingRect(swept.view(np.uint8))
    result = clip[: _ONSET // 2]
    for time, (frame, mask) in enumerate(clip[_ONSET // 2 : _LENGTH]):
        top = round(y - 10 + (height + 20) * (time / 8 - 1.5))
        bottom = top + round(1.5 * (height + 20))
        hidden = np.zeros(shape, bool)
        hidden[max(top, 0) : max(bottom, 0), max(x - 20, 0) : x + width + 20] = True
        result.append((np.where(hidden[..., None], np.roll(panel, top, 0), frame), mask & ~hidden))
    return result


# Each takes a clip and another to take foreign frames from.
VARIANTS: dict[str, Callable[[Clip, Clip], Clip]] = {
    "forward": lambda clip, _: clip,
    "reversed": reverse_clip,
    "mirrored": lambda clip, _: [(frame[:, ::-1], mask[:, ::-1]) for frame, mask in clip],
    "every-second": lambda clip, _: clip[::2],
    "short": lambda clip, _: clip[:_LENGTH],
    "exposure": add_exposure_steps,
    "haze": add_haze,
    "shade": add_half_shade,
    "cut": insert_cut,
    "exit": insert_pan,
    "occlusion": add_occlusion,
}
