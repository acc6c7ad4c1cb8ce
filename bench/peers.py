"""A baseline tracker built from OpenCV's functions."""

import cv2
import numpy as np

_BAND_WIDTH = 15
_CROP_MARGIN = _BAND_WIDTH + _BAND_WIDTH // 2


class FlowAndGrabCut:
    """Warp the mask by DIS flow, then run GrabCut in a band around its outline.

    It is tuned for speed: the fast preset, one flow field for all objects, one GrabCut iteration,
    and a crop around each object.
    """

    def __init__(self, frame: np.ndarray, labels: np.ndarray) -> None:
        self._flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._gray = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        self._labels = labels.astype(np.uint8)
        self._ids = np.unique(self._labels[labels > 0])
        self._grid = np.dstack(np.indices(labels.shape, np.float32)[::-1])
        self._disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_BAND_WIDTH, _BAND_WIDTH))

    def step(self, frame: np.ndarray) -> np.ndarray:
        gray = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        origins = self._grid + self._flow.calc(gray, self._gray, None)
        warped = cv2.remap(self._labels, origins, None, cv2.INTER_NEAREST)
        self._gray, self._labels = gray, np.zeros_like(warped)
        for object_id in self._ids:
            mask = (warped == object_id).view(np.uint8)
            x, y, width, height = cv2.boundingRect(mask)
            left, top = max(x - _CROP_MARGIN, 0), max(y - _CROP_MARGIN, 0)
            crop = np.s_[top : y + height + _CROP_MARGIN, left : x + width + _CROP_MARGIN]
            self._labels[crop][self._refine_mask(frame[crop], mask[crop]) > 0] = object_id
        return self._labels

    def _refine_mask(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        if not 0 < np.count_nonzero(mask) < mask.size:
            return mask  # GrabCut requires both foreground and background pixels.
        trimap = cv2.dilate(mask, self._disc) * np.uint8(cv2.GC_PR_BGD)
        trimap[mask > 0] = cv2.GC_PR_FGD
        trimap[cv2.erode(mask, self._disc) > 0] = cv2.GC_FGD
        cv2.grabCut(image, trimap, None, None, None, 1, cv2.GC_INIT_WITH_MASK)
        return trimap & 1
