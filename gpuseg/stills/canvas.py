"""An image on its device, and the tracker's stages on a window of it.

A plane is (1, side, side) float32. Evidence is a plane of log odds, positive for foreground. Ratios
are learned with the edge weights, since a pixel on an edge is a blend of both classes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuseg.algorithms.canvas import ColorCanvas, LocalClusters
from gpuseg.backend import Array, Backend
from gpuseg.backend.protocol.evidence import RatioRule
from gpuseg.backend.protocol.features import COLOR_BINS
from gpuseg.backend.protocol.frames import VideoSpec
from gpuseg.backend.protocol.stills import MAX_GEODESIC_DISTANCE
from gpuseg.frame import Frame
from gpuseg.geometry import Box
from gpuseg.inputs import get_frame_backend, read_frame

# The tracker's size: a larger canvas gave no better masks.
SIDE = 128

_COLOR_RULE = RatioRule((0.12, 0.12, 0.12), prior=0.03, normalize=True)
_CLUSTER_COUNT = 24
_CELL_COUNT = 8
_LLOYD_ITERATIONS = 3
# Seeds and noise are estimated from every eighth pixel of every eighth row, and its right neighbor.
_SAMPLES = np.s_[0, 4::8, 4::8]
_NEIGHBORS = np.s_[0, 4::8, 5::8]
# Color differences below the noise floor cost a path nothing. The floor is a multiple of a low
# quantile of the differences.
_NOISE_QUANTILE = 0.25
_NOISE_GAIN = 2.5
_MIN_NOISE_FLOOR = 8
_SWEEP_ROUNDS = 3


class DeviceImage:
    """A frame that has been uploaded to its device."""

    def __init__(self, backend: Backend, frame: Frame) -> None:
        self.backend, self.shape = backend, frame.shape
        self.bounds = Box(0, 0, frame.shape[1], frame.shape[0])
        self.transfer = backend.frames.open_transfer(specs=[VideoSpec(frame.shape)])
        self.transfer.upload([frame])


@contextmanager
def upload_image(image: Any) -> Iterator[DeviceImage]:
    """Validate an RGB array or a Frame, and activate the device that holds it."""
    backend = get_frame_backend(image)
    with backend.device.activate():
        yield DeviceImage(backend, read_frame(backend, image, "image"))


class Canvas(ColorCanvas):
    """A window of an image, resampled to a square. It holds no reference to the image."""

    def __init__(self, source: DeviceImage, window: Box, side: int = SIDE) -> None:
        self.window, self.side = window, side
        self.backend = backend = source.backend
        self._windows = self.upload([window], np.int32)
        super().__init__(backend, self.allocate, side)
        self.sample(source.transfer.frames, source.transfer.videos, self._windows)
        self.convert(self.sampled)

    def allocate(self, *shape: int, dtype: Any = np.float32) -> Array:
        """Return zeros with a batch axis of length 1."""
        return self.backend.xp.zeros((1, *shape), dtype=dtype)

    def allocate_plane(self) -> Array:
        return self.allocate(self.side, self.side)

    def upload(self, values: ArrayLike, dtype: Any = np.float32) -> Array:
        return self.backend.device.adopt(np.array(values, dtype))

    def to_float32(self, array: Array) -> Array:
        return self.backend.device.adopt(self.backend.xp.astype(array, np.float32, copy=False))

    def resample(self, planes: Array, side: int | None = None) -> Array:
        """Resize (N, h, w) `planes` to (N, side, side) float32, by default the canvas's side."""
        side = side or self.side
        resampled = self.backend.xp.empty((len(planes), side, side), dtype=np.float32)
        self.backend.stills.resample_planes(planes=self.to_float32(planes), resampled=resampled)
        return resampled

    def learn_color_ratios(self, score: Array, softness: tuple[float, float]) -> Array:
        """Return the log ratio of each joint color bin, given the foreground `score` plane."""
        ratios = self.allocate(*COLOR_BINS)
        self.backend.evidence.learn_ratios(
            bins=self.bins,
            score=score,
            softness=softness,
            weights=self.edges,
            rule=_COLOR_RULE,
            ratios=ratios,
        )
        return ratios

    def compute_color_evidence(
        self, ratios: Array, pixel_weight: float, patch_weight: float
    ) -> Array:
        """Return `pixel_weight` * each pixel's log ratio + `patch_weight` * its patch mean."""
        evidence = self.allocate_plane()
        self.backend.evidence.add_bin_evidence(
            bins=self.bins,
            ratios=ratios,
            weights=None,
            pixel_weight=pixel_weight,
            patch_weight=patch_weight,
            evidence=evidence,
        )
        return evidence

    def pool_evidence(self, evidence: Array) -> Array:
        """Return `evidence` pooled over nearby pixels of one cluster, preserving color edges."""
        pooled = self.allocate_plane()
        self._clusters.add_pooled_evidence(evidence, self.edges, 1.0, pooled)
        return pooled

    def compute_distance(self, seeds: Array, step_cost: float = 0.0) -> Array:
        """Return the geodesic color distance from bool `seeds`, plus `step_cost` per pixel."""
        distance = self.to_float32(~seeds) * MAX_GEODESIC_DISTANCE
        self.backend.stills.sweep_distances(
            color=self.color,
            floor=self._noise_floor,
            step_cost=step_cost,
            rounds=_SWEEP_ROUNDS,
            distance=distance,
        )
        return distance

    def create_border_mask(self, width: int) -> Array:
        """Return a bool plane of the pixels within `width` of the canvas's border."""
        mask = ~self.allocate(self.side, self.side, dtype=np.bool_)
        mask[:, width:-width, width:-width] = False
        return mask

    def paint_mask(self, source: DeviceImage, phi: Array) -> Array:
        """Return the (H, W) bool mask of `source` for the level set `phi` on this canvas."""
        transfer, ids = source.transfer, self.upload([1], np.uint8)
        self.backend.frames.paint_labels(
            phi=phi, windows=self._windows, ids=ids, edge_models=None, transfer=transfer
        )
        return transfer.download([1]).labels[0].view(np.bool_)

    @cached_property
    def _noise_floor(self) -> float:
        """The color distance that counts as noise. It is an integer, so that sums stay exact."""
        left, right = map(
            self.backend.device.to_host, (self.color[_SAMPLES], self.color[_NEIGHBORS])
        )
        noise = np.quantile(np.abs(left - right).sum(axis=-1), _NOISE_QUANTILE)
        return float(max(round(_NOISE_GAIN * noise), _MIN_NOISE_FLOOR))

    @cached_property
    def _clusters(self) -> LocalClusters:
        clusters = LocalClusters(
            self.backend, self.allocate, self.side, _CLUSTER_COUNT, _CELL_COUNT
        )
        samples = self.backend.device.to_host(self.sampled[_SAMPLES]).reshape(-1, 3)
        clusters.centers[...] = self.upload([_select_seeds(samples.astype(np.float32))])
        clusters.iterate(self.sampled, _LLOYD_ITERATIONS)
        return clusters


def _select_seeds(colors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Greedily select the `colors` that most reduce the squared error of the earlier seeds."""
    distances = sum(np.square(channel[:, None] - channel) for channel in colors.T)
    errors = np.full(len(colors), np.max(distances))
    seeds = np.empty((_CLUSTER_COUNT, 3), np.float32)
    for seed in seeds:
        left = np.minimum(errors, distances)
        best = left.sum(axis=1).argmin()
        seed[:], errors = colors[best], left[best]
    return seeds
