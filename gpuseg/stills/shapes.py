"""A category's position prior and shape templates, from thumbnails of its masks."""

from itertools import product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

THUMBNAIL_SIDE = 32

# More shapes would enlarge the file and slow matching, for little gain.
_MAX_SHAPES = 32
# Each shape is matched mirrored, at these scales, and shifted by these thumbnail pixels.
_SCALES = (0.8, 1.0, 1.25)
_X_SHIFTS = (-4, -2, 0, 2, 4)
_Y_SHIFTS = (-2, 0, 2)
_MATCH_COUNT = 12
# In thumbnail pixels: a mean of a few masks shows their outlines unless it is smoothed.
_POSITION_SIGMA = 1.25
_MATCH_SIGMA = 0.7
# The center prior is a Gaussian whose standard deviation is this fraction of the side.
_CENTER_SIGMA = 0.25
# Added to both probabilities, which bounds the log odds to about +-3.5.
_PSEUDOCOUNT = 0.03


def to_log_odds(probability: NDArray[Any]) -> NDArray[Any]:
    return np.log((probability + _PSEUDOCOUNT) / (1 + _PSEUDOCOUNT - probability))


def compute_position_prior(masks: list[NDArray[Any]]) -> NDArray[np.float32]:
    """Return the smoothed mean of `masks`, the center prior, and their mirror images."""
    profile = np.exp(-0.5 * np.square(np.linspace(-0.5, 0.5, THUMBNAIL_SIDE) / _CENTER_SIGMA))
    mean = np.mean([np.outer(profile, profile), *masks], axis=0)
    return _blur_probability((mean + mean[:, ::-1]) / 2, _POSITION_SIGMA)


def select_shapes(masks: list[NDArray[Any]]) -> NDArray[np.uint8]:
    """Return evenly spaced non-empty `masks` as uint8."""
    masks = [mask for mask in masks if mask.any()]
    selected = masks[:: -(-len(masks) // _MAX_SHAPES)]
    return np.rint(255 * np.array(selected)).astype(np.uint8)


class ShapeBank:
    """Every shape in every pose."""

    def __init__(self, shapes: NDArray[np.uint8]) -> None:
        center, size = (THUMBNAIL_SIDE - 1) / 2, (THUMBNAIL_SIDE, THUMBNAIL_SIDE)
        poses = [
            np.array([[sign * z, 0, center * (1 - sign * z) + x], [0, z, center * (1 - z) + y]])
            for sign, z, x, y in product((1, -1), _SCALES, _X_SHIFTS, _Y_SHIFTS)
        ]
        templates = [
            cv2.warpAffine(shape, pose, size, borderMode=cv2.BORDER_REPLICATE).ravel()
            for shape, pose in product(shapes.astype(np.float32) / 255, poses)
        ]
        self._templates = np.array(templates)
        self._areas = self._templates.sum(axis=1)

    def match_shapes(self, evidence: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the mean of the shapes of highest expected IoU with a thumbnail of log odds."""
        probability = 0.5 + 0.5 * np.tanh(evidence.ravel() / 2)
        # Not a matrix product, for which BLAS would start threads that cost more than they save.
        intersections = np.einsum("ij,j->i", self._templates, probability)
        ious = intersections / (self._areas + probability.sum() - intersections + 1e-6)
        best = np.argsort(-ious, kind="stable")[:_MATCH_COUNT]
        return _blur_probability(
            self._templates[best].mean(axis=0).reshape(evidence.shape), _MATCH_SIGMA
        )


def _blur_probability(probability: NDArray[Any], sigma: float) -> NDArray[np.float32]:
    blurred = cv2.GaussianBlur(probability, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)
    return blurred.clip(0, 1).astype(np.float32)
