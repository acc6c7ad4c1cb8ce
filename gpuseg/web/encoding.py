"""Encoding frames and masks in formats that a browser draws quickly."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from gpuseg.backend import select_backend
from gpuseg.exports.frames import extract_instances
from gpuseg.exports.outlines import trace_outlines
from gpuseg.frame import Frame
from gpuseg.regions.conversion import to_rgb

_STILL_OPTIONS = (
    *(cv2.IMWRITE_JPEG_QUALITY, 95),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)
_PLAYBACK_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 85)
# During playback, an image of this fraction of the display width still looks sharp.
_MIN_PLAYBACK_SCALE = 0.6


def encode_jpeg(frame: Frame, width: int | None) -> bytes:
    """Encode at full size or, for playback at `width` pixels, downscaled by a power of two."""
    while width and frame.shape[1] / 2 >= max(_MIN_PLAYBACK_SCALE * width, 1):
        frame = _halve_frame(frame)
    image = cv2.cvtColor(to_rgb(select_backend("cpu"), frame), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", image, _PLAYBACK_OPTIONS if width else _STILL_OPTIONS)[1].tobytes()


def encode_outlines(labels: NDArray[np.uint8]) -> dict[int, list[list[int]]]:
    """Return, by object id, rings [x, y, x, y, ...] along pixel edges, for even-odd filling."""
    return {
        instance.id: [
            ((ring + 1) // 2).ravel().tolist()
            for ring, _ in trace_outlines(instance, labels.size, holes=True)
        ]
        for instance in extract_instances(labels)
    }


def _halve_frame(frame: Frame) -> Frame:
    size = [(length + 1) // 2 for length in reversed(frame.shape)]
    return replace(frame, planes=tuple(cv2.resize(plane, size) for plane in frame.planes))
