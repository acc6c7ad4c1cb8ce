"""Generated images for testing and timing the whole-frame stages."""

import cv2
import numpy as np


def make_noise_image(*shape: int, seed: int = 0) -> np.ndarray:
    """Uniform RGB noise with these leading axes."""
    return np.random.default_rng(seed).integers(0, 256, (*shape, 3), np.uint8)


def make_natural_image(height: int, width: int, seed: int = 0) -> np.ndarray:
    """Return multi-scale luminance noise with low saturation, similar to a real frame's colors."""
    rng = np.random.default_rng(seed)

    def make_smooth_noise(side: int, channels: int) -> np.ndarray:
        coarse = rng.normal(size=(side, side, channels)).astype(np.float32)
        return np.atleast_3d(cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC))

    luminance = sum(make_smooth_noise(side, 1) * 60 / side**0.5 for side in (4, 16, 64, 256))
    return np.clip(120 + luminance + 7 * make_smooth_noise(6, 3), 0, 255).astype(np.uint8)
