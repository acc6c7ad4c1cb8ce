"""An object's contours as closed rings of points."""

import cv2
import numpy as np
from numpy.typing import NDArray

from gpuseg.exports.frames import InstanceMask

# (N, 2) points in half pixels: x = 2 and 3 are the two halves of column 1. At this resolution a
# single pixel has a ring with a nonzero area.
type Ring = NDArray[np.int32]


def trace_outlines(instance: InstanceMask, limit: int, holes: bool) -> list[tuple[Ring, float]]:
    """Return up to `limit` rings and their pixel areas, largest first; inner ones if `holes`."""
    offset = 2 * instance.box.x, 2 * instance.box.y
    upsampled = cv2.resize(instance.mask, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    mode = cv2.RETR_LIST if holes else cv2.RETR_EXTERNAL
    rings, _ = cv2.findContours(upsampled, mode, cv2.CHAIN_APPROX_SIMPLE, offset=offset)
    areas = np.array([cv2.contourArea(ring) for ring in rings]) / 4
    largest = np.argsort(-areas, kind="stable")[:limit].tolist()
    return [(np.asarray(rings[index], np.int32).reshape(-1, 2), areas[index]) for index in largest]


def simplify_ring(ring: Ring, tolerance: float) -> Ring:
    """Approximate `ring` within `tolerance` pixels. A thinner ring becomes a rectangle."""
    points = np.asarray(cv2.approxPolyDP(ring, 2 * tolerance, True), np.int32).reshape(-1, 2)
    if len(points) >= 3:
        return points
    corners = np.rint(cv2.boxPoints(cv2.minAreaRect(ring))).astype(np.int32)
    return corners.clip(ring.min(axis=0), ring.max(axis=0))
