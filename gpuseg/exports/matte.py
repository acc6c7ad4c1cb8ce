"""Alpha matting: a mask's edge is softened where, and as much as, the image's edge is soft.

A pixel near the edge is modeled as a blend of the local foreground and background colors, and the
blend factor is its alpha. Where the two are similar or vary widely, the blurred mask is used.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float32]

# Colors with a smaller squared distance are treated as equal.
_MIN_CONTRAST = 0.03**2
# A blend within this margin of 0 or 1 is treated as noise.
_NOISE_MARGIN = 0.1
_SIGMA_CELLS = 1.2


def compute_matte(colors: Sequence[Floats], mask: NDArray[np.bool_], radius: int) -> Floats:
    """Return (H, W) float32 alpha in [0, 1] for the (H, W) bool `mask`.

    colors: the image, as three (H, W) float32 planes in [0, 1].
    radius: alpha differs from `mask` only within this many pixels of its edge.
    """
    inside = mask.view(np.uint8)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))
    eroded, dilated = cv2.erode(inside, disc), cv2.dilate(inside, disc)
    band = np.divmod(np.flatnonzero(dilated != eroded), mask.shape[1])
    moments = [*colors, sum(plane * plane for plane in colors)]
    foreground, fg_variance = _estimate_color(moments, eroded, inside, radius, band)
    background, bg_variance = _estimate_color(moments, 1 - dilated, 1 - inside, radius, band)

    difference, pixels = foreground - background, np.array([plane[band] for plane in colors])
    contrast = np.square(difference).sum(axis=0)
    blend = ((pixels - background) * difference).sum(axis=0) / (contrast + 1e-9)
    blend = ((blend - _NOISE_MARGIN) / (1 - 2 * _NOISE_MARGIN)).clip(0, 1)
    confidence = contrast / (contrast + fg_variance + bg_variance + _MIN_CONTRAST)

    sigmas = radius / 4, radius / 2
    blurred, coverage = (cv2.GaussianBlur(255 * inside, (0, 0), s)[band] / 255 for s in sigmas)
    # The confidence falls to 0 at both borders of the band, so that alpha is continuous there.
    confidence *= (8 * np.minimum(coverage, 1 - coverage)).clip(0, 1)
    alpha = mask.astype(np.float32)
    alpha[band] = (blurred + confidence * (blend - blurred)).clip(0, 1)
    return alpha


def _estimate_color(
    moments: Sequence[Any], certain: Array, likely: Array, radius: int, band: tuple[Array, Array]
) -> tuple[Array, Array]:
    """Return the mean color and variance of the `certain` pixels around each pixel of `band`."""

    def average_locally(plane: Array) -> Array:
        # Downsample by `radius`. OpenCV has a fast path if the factor divides the size.
        bottom, right = (-side % radius for side in plane.shape)
        padded = cv2.copyMakeBorder(plane, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
        cells = cv2.resize(padded, None, None, 1 / radius, 1 / radius, cv2.INTER_AREA)
        return cv2.GaussianBlur(cells, (0, 0), _SIGMA_CELLS)[cell_indices]

    cell_indices = band[0] // radius, band[1] // radius
    # A thin part has no `certain` pixels, so the `likely` ones get a small weight.
    weights = cv2.addWeighted(certain, 1, likely, 0.01, 0, dtype=cv2.CV_32F)
    sums = np.array([average_locally(plane * weights) for plane in moments])
    means = sums / (average_locally(weights) + 1e-12)
    return means[:3], (means[3] - np.square(means[:3]).sum(axis=0)).clip(0)
