"""Test frames in the layout that hardware decoders produce."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from gpuseg.frame import Frame


def convert_to_nv12(rgb: NDArray[np.uint8], upload: Callable[[Any], Any] = np.asarray) -> Frame:
    """Convert an (H, W, 3) image of even size. `upload` is applied to the Y and the UV plane."""
    height, width = rgb.shape[:2]
    planar = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)
    chroma = upload(np.dstack([*planar[height:].reshape(2, height // 2, width // 2)]))
    return Frame((upload(planar[:height]), chroma[..., 0], chroma[..., 1]), "bt601")
