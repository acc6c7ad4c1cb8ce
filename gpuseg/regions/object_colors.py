"""The object's colors, fixed at the prompt or updated along the clip."""

import numpy as np

from gpuseg.algorithms.palette import dominant_colors, salient_colors
from gpuseg.algorithms.peaks import select_separated
from gpuseg.backend import Array, Backend
from gpuseg.regions.settings import RegionSettings
from gpuseg.tracking import Tracker

# A fifth of a second of video. Lighting changes no faster, and saliency costs more than tracking.
_UPDATE_INTERVAL = 5


class ObjectColors:
    """`colors` is (n, 3) float32 on the host. n is constant, and 0 without object seeds."""

    def __init__(
        self, backend: Backend, settings: RegionSettings, image: Array, mask: Array | None
    ) -> None:
        self._device = backend.device
        self._find_colors = salient_colors if settings.method == "sokm" else dominant_colors
        self.colors = np.empty((0, 3), np.float32)
        if settings.has_object_seeds:
            self.colors = self._device.to_host(self._find_colors(image, mask))
        self._tracker = Tracker(image, mask, self._device.name) if settings.update else None

    def update(self, image: Array) -> None:
        """Process the next frame after the prompt's. `colors` is kept while the object is lost."""
        if self._tracker is None:
            return
        result = self._tracker.step(image)
        if result.index % _UPDATE_INTERVAL == 0 and result.objects[0].state == "tracked":
            # Pad with previous colors to keep n, since the cluster count alone changes the scores.
            colors = self._device.to_host(self._find_colors(image, result.labels))
            candidates = np.concatenate([colors, self.colors])
            distinct = select_separated(candidates)
            duplicates = np.delete(candidates, distinct, axis=0)
            self.colors = np.concatenate([candidates[distinct], duplicates])[: len(self.colors)]
