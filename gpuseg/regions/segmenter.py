"""Algorithm 2 and its baselines, one frame at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseg.algorithms.arrays import adopt_mask
from gpuseg.algorithms.clustering import Clusters, run_lloyd
from gpuseg.algorithms.connectivity import connected_regions
from gpuseg.algorithms.palette import OCTANT_DIVISION, PEAK_BINS, merge_seeds, select_seeds
from gpuseg.backend import Array, select_backend
from gpuseg.checks import check_integer
from gpuseg.errors import InputError
from gpuseg.geometry import format_size
from gpuseg.inputs import choose_backend, read_frame
from gpuseg.regions.conversion import to_rgb
from gpuseg.regions.distance import compute_outline_metric
from gpuseg.regions.meanshift import find_modes, group_modes
from gpuseg.regions.object_colors import ObjectColors
from gpuseg.regions.settings import RegionSettings


@dataclass(frozen=True, eq=False)
class RegionResult:
    """One frame's clusters. The arrays are on the GPU if the frame was, except `object_colors`.

    labels: (H, W) uint8, rows of `centers`.
    centers: (K, 3) float32 RGB, so `centers[labels]` is the mean-color image.
    object_colors: (n, 3) float32, the seeds of the first n clusters.
    regions: (H, W) int32 numbers of connected regions, or None without `connected`.
    """

    index: int
    labels: Array
    centers: Array
    object_colors: NDArray[np.float32]
    regions: Array | None


class RegionSegmenter:
    """Segments the frames given to `step` into regions, with seeds from one object.

    frame: (H, W, 3) uint8 RGB or a `Frame`, on which `mask` is defined.
    mask: (H, W) bool or integer, non-zero on the object. `km` and `meanshift` accept None.
    settings, device: the method, and `auto`, `cpu` or `cuda[:N]`. Mean shift runs on the CPU.
    prompt_index: the index of `frame` among the frames given to `step`. Updating starts after it.

    >>> frame = np.zeros((8, 8, 3), np.uint8)
    >>> frame[2:4, 2:4] = (90, 0, 0)
    >>> RegionSegmenter(frame, frame[..., 0] > 0).step(frame).centers.tolist()
    [[90.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
    """

    def __init__(
        self,
        frame: Any,
        mask: Any,
        settings: RegionSettings | None = None,
        device: str = "auto",
        prompt_index: int = 0,
    ) -> None:
        check_integer(prompt_index, "prompt_index", 0)
        self.settings = settings = settings or RegionSettings()
        self._frame_backend = choose_backend(device, frame)
        is_cpu_only = settings.method == "meanshift"
        self._backend = backend = select_backend("cpu") if is_cpu_only else self._frame_backend
        self.device = backend.device.name
        self._prompt_index, self._next_index = prompt_index, 0
        frame = read_frame(self._frame_backend, frame)
        self._shape = frame.shape
        with backend.device.activate():
            image, mask = to_rgb(backend, frame), self._read_mask(mask)
            self._object_colors = ObjectColors(backend, settings, image, mask)
            self._metric = None
            if settings.distance == "outline":
                self._metric = backend.device.adopt(
                    compute_outline_metric(backend, image, mask)[None]
                )

    def step(self, frame: Any) -> RegionResult:
        """Segment the next `frame`, which has the prompt frame's size, into new arrays."""
        backend, index = self._backend, self._next_index
        frame = read_frame(self._frame_backend, frame)
        if frame.shape != self._shape:
            size, expected = format_size(frame.shape), format_size(self._shape)
            raise InputError(f"frame {index} has size {size}, expected {expected}")
        to_output = backend.device.to_host if frame.is_on_host else self._frame_backend.device.adopt
        with backend.device.activate():
            image = to_rgb(backend, frame)
            if index > self._prompt_index:
                self._object_colors.update(image)
            clusters = self._cluster_image(image)
            labels, centers = to_output(clusters.labels), to_output(clusters.centers)
            regions = None
            if self.settings.connected:
                regions = to_output(connected_regions(clusters.labels))
        self._next_index += 1
        return RegionResult(index, labels, centers, self._object_colors.colors.copy(), regions)

    def _read_mask(self, mask: Any) -> Array | None:
        if mask is not None:
            return adopt_mask(self._backend, mask, self._shape)
        if self.settings.has_object_seeds:
            raise InputError(f"method {self.settings.method} needs a mask of the object, not None")
        if self.settings.distance == "outline":
            raise InputError("the outline distance needs a mask of the object, not None")
        return None

    def _cluster_image(self, image: Array) -> Clusters:
        backend, count = self._backend, self.settings.seeds
        if self.settings.method == "meanshift":
            return group_modes(find_modes(image), count)
        pixels = backend.clustering.gather_pixels(image=image[None], metric=self._metric)
        bins = OCTANT_DIVISION if count is None else PEAK_BINS
        sums = backend.xp.zeros((1, bins, bins, bins, 4), dtype=backend.xp.int64)
        pixels.sum_colors(sums)
        sums = backend.device.to_host(sums)[0]
        seeds = merge_seeds(sums) if count is None else select_seeds(sums, count)
        # Object seeds come first, so that their cluster ids are the same on every frame.
        return run_lloyd(
            backend, pixels, self._shape, np.concatenate([self._object_colors.colors, seeds])
        )
