"""Transferring frames, resampling their windows to canvases, and painting labels.

windows: (B, 4) int32 rows (x, y, width, height), each inside its frame. A canvas covers its window
    exactly, so the two axes may be scaled differently.
canvas: (B, H, W, 3) uint8.
phi: (B, H, W) float32.
edge_models: (B, H, W, 4) float32, the a and b of `fit_edges`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from gpuseg.backend.protocol.device import Array
from gpuseg.frame import Frame

EDGE_RADIUS = 2
# Below this squared color distance, foreground and background are too alike to locate an edge.
MIN_EDGE_CONTRAST = 400.0
# The cap on an edge model's change to phi: under 1, so an edge stays between two canvas pixels.
MAX_EDGE_OFFSET = 0.9
# The number of 64-bit fields with which a CUDA transfer describes a frame to the kernels.
VIEW_FIELDS = 28


class VideoSpec(NamedTuple):
    """One video of a transfer. Its slots, one per object, follow those of the previous video."""

    shape: tuple[int, int]
    slots: int = 1
    # Whether labels go to the host even if the frame is on a GPU.
    host_labels: bool = False


class StepOutput(NamedTuple):
    """New arrays: each video's (H, W) uint8 labels, and on the host a row for each slot."""

    labels: list[Array]
    extents: NDArray[np.int32]
    confidence: NDArray[np.float32]


def get_slot_layout(specs: Sequence[VideoSpec]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the `videos` and `frame_shapes` of a `FrameTransfer` for `specs`."""
    videos = np.repeat(np.arange(len(specs), dtype=np.int32), [spec.slots for spec in specs])
    return videos, np.array([spec.shape for spec in specs], np.int32)[videos]


class FrameTransfer(Protocol):
    """The data exchanged between a caller and a captured step, in one transfer each way."""

    specs: Sequence[VideoSpec]
    # A handle to the frames last uploaded. It stays valid in a graph, and can be sliced by video.
    frames: Any
    # (B,) and (B, 2) int32: each slot's video, and that one's height and width.
    videos: Array
    frame_shapes: Array
    # (B,) float32, for the step to write.
    confidence: Array

    def upload(self, frames: Sequence[Frame]) -> None:
        """Point `self.frames` at `frames`, one per video. Keep them unchanged until `download`."""

    def download(self, ids: Sequence[int], upcoming: Sequence[Frame] = ()) -> StepOutput:
        """Wait for the step, and return what `paint_labels` wrote for `ids`. Once per `upload`.

        Labels are on their frame's device. The upload of `upcoming` starts meanwhile, which saves
        time if the same objects are passed to the next `upload`; they must not change until then.
        """


class FrameOps(Protocol):
    def open_transfer(self, *, specs: Sequence[VideoSpec]) -> FrameTransfer:
        """Allocate a transfer for the videos that `specs` describes."""

    def sample_windows(self, *, frames: Any, videos: Array, windows: Array, canvas: Array) -> None:
        """Resample each of `windows` into `canvas`, converting only those samples to RGB.

        A canvas pixel is the rounded mean of 2 x 2 rounded bilinear samples of each plane, put
        through `Frame.get_conversion_matrix`. Backends may round a near tie differently.

        frames: `FrameTransfer.frames`.
        videos: (B,) int32, the index in `frames` of each window's frame.
        """

    def fit_edges(self, *, canvas: Array, phi: Array, edge_models: Array) -> None:
        """Write `edge_models`: local linear maps from `canvas` color to foreground fraction.

        With <> the 5 x 5 binomial mean and p the soft mask, phi + 0.5 clipped to [0, 1], the two
        colors differ by D = (<p I> - <p><I>) / (<p> (1 - <p>) + 0.01). A color I has the foreground
        fraction 0.5 + a.I + b, where a = D / (D.D + MIN_EDGE_CONTRAST) and b = <p> - 0.5 - a.<I>.
        """

    def paint_labels(
        self, *, phi: Array, windows: Array, ids: Array, edge_models: Array | None, transfer: Any
    ) -> None:
        """Enlarge `phi` bilinearly to `windows`, and label pixels by the highest positive value.

        With `edge_models`, also interpolated, phi is first clipped to [-1, 1], and the frame's
        colors I move the outline: where |phi| < m, it gains 2m (a.I + b), clipped to [-m, m], with
        m = MAX_EDGE_OFFSET.

        ids: (B,) uint8, distinct within a video; a slot with id 0 is skipped.
        transfer: this backend's `FrameTransfer`. Its next `download` returns each pixel's id (the
            first slot wins ties) or 0, and each slot's extent in the format of `measure_masks`.
        """
