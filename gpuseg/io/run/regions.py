"""A run's images of cluster ids and of connected regions."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from gpuseg.errors import InputError
from gpuseg.io.images import JPEG_FORMATS, open_image
from gpuseg.io.palette_png import encode_checksum_trailer

_PNG_END_BYTES = 12


def encode_regions(regions: NDArray[np.int32], name: str) -> bytes:
    """Encode (H, W) ids as an RGB PNG of R + 256 G + 65536 B, with a checksum for file `name`.

    That is COCO's panoptic convention. An HD frame can have more regions than 16 bits can number.
    """
    id_bytes = regions.astype("<i4", copy=False).view(np.uint8).reshape(*regions.shape, 4)
    _, encoded = cv2.imencode(".png", cv2.cvtColor(id_bytes, cv2.COLOR_RGBA2BGR))
    body = encoded[:-_PNG_END_BYTES].tobytes()
    return body + encode_checksum_trailer(body, name)


def read_labels(path: Path) -> NDArray[Any]:
    """Read (H, W) integers as stored, without the interpretation that `read_mask` applies."""
    with open_image(path) as image:
        if image.format in JPEG_FORMATS or image.mode == "F":
            raise InputError(f"{path} cannot hold exact labels: use a PNG file")
        if len(image.getbands()) == 1:
            return np.array(image)
        return np.asarray(image.convert("RGB")) @ np.array([1, 1 << 8, 1 << 16], np.int32)
