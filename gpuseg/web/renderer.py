"""The displayed label image of a frame: the tracking result, overridden by its prompts."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gpuseg import preview
from gpuseg.geometry import Box
from gpuseg.io.sources.indexed_clip import IndexedClip
from gpuseg.prompts import Prompt
from gpuseg.web.annotations import Annotations
from gpuseg.web.result import TrackingResult

# At one bit per pixel, this many 1080p masks take 66 MB.
_MASK_CACHE_SIZE = 256


class LabelRenderer:
    def __init__(self, clip: IndexedClip) -> None:
        self.clip = clip
        self._get_packed_mask = lru_cache(_MASK_CACHE_SIZE)(self._compute_packed_mask)
        # Warm-up: the first call builds lookup tables, and is several times slower.
        preview(clip.get_frame(0), Prompt(box=Box(0, 0, 1, 1)))

    def render_labels(
        self, annotations: Annotations, result: TrackingResult | None, index: int
    ) -> NDArray[np.uint8]:
        """Return the (H, W) object ids of frame `index`. Raises InputError if out of range."""
        self.clip.check_index(index)
        labels = result.read_labels(index) if result else None
        if labels is None:
            labels = np.zeros(self.clip.shape, np.uint8)
        # Mask prompts are applied last, as in tracking.
        marks = sorted(annotations.get_marks(index), key=lambda mark: mark.kind == "mask")
        marks = [mark for mark in marks if not annotations.is_correction(mark)]
        marked_ids = {object_id for mark in marks for object_id in mark.ids}
        removed_ids = result.confidence.keys() - annotations.objects.keys() if result else set()
        for object_id in marked_ids | removed_ids:
            labels[labels == object_id] = 0
        for mark in marks:
            for object_id in mark.ids:
                labels[self.render_mask(mark.prompt, object_id)] = object_id
        return labels

    def render_mask(self, prompt: Prompt, object_id: int) -> NDArray[np.bool_]:
        """Return the object's (H, W) mask from `prompt` alone. Raises InputError if invalid."""
        packed = self._get_packed_mask(prompt, object_id)
        return np.unpackbits(packed, axis=1, count=self.clip.shape[1]).view(np.bool_)

    def _compute_packed_mask(self, prompt: Prompt, object_id: int) -> NDArray[np.uint8]:
        return np.packbits(preview(self.clip.get_frame(prompt.frame), prompt) == object_id, axis=1)
