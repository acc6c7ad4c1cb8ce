"""An object's state from its prompt. This is rare, so it may allocate, and fit on the host."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from gpuseg.backend import Backend, select_backend
from gpuseg.backend.protocol.frames import VideoSpec
from gpuseg.backend.protocol.state import WindowState
from gpuseg.frame import Frame
from gpuseg.geometry import Box
from gpuseg.tracking.config import TrackerConfig
from gpuseg.tracking.results import measure_mask
from gpuseg.tracking.state import ObjectState
from gpuseg.tracking.step import WINDOW_RULE, TrackingStep

_IDENTITY = np.eye(2, 3, dtype=np.float32)
# Low enough for a difficult object to stay tracked. An easy one soon raises it.
_INITIAL_TRACK_SCORE = 0.6


def initialize_objects(
    backend: Backend, config: TrackerConfig, frame: Frame, labels: NDArray[np.uint8], ids: list[int]
) -> ObjectState:
    """A state whose slot k is object `ids[k]`, as the (H, W) `labels` mark it on `frame`."""
    step = TrackingStep(backend, config, [VideoSpec(frame.shape, len(ids), host_labels=True)])
    step.transfer.upload([frame])
    extents = np.array([measure_mask(labels == object_id) for object_id in ids], np.int32)
    windows = _get_initial_windows(extents, frame.shape)
    crops = (labels[Box(*window).slices] == k for k, window in zip(ids, windows, strict=True))
    masks = np.stack([_resample_mask(crop, config.canvas) for crop in crops])

    buffers, window_state, status = step.buffers, step.buffers.window_state, step.buffers.status
    for array in (window_state.windows, window_state.last_windows, buffers.prompt_windows):
        buffers.fill(array, windows)
    for array in (status.is_following, status.is_clear, buffers.shape_rates):
        array[...] = 1
    buffers.fill(status.ids, ids)
    buffers.fill(status.mean_track_score, _INITIAL_TRACK_SCORE)
    buffers.fill(window_state.motions, _IDENTITY)
    buffers.fill(window_state.mean_area, extents[:, 0])
    buffers.fill(buffers.foreground, masks)
    buffers.fill(buffers.phi, masks - 0.5)
    step.reset(masks)
    step.transfer.download(ids)  # The upload must end before its buffer is freed.
    return buffers.state


def _get_initial_windows(extents: NDArray[np.int32], shape: tuple[int, int]) -> NDArray[np.int32]:
    """The windows that would follow a window of the whole frame, if they moved at once."""
    count, (height, width) = len(extents), shape
    windows = np.tile(np.array([0, 0, width, height], np.int32), (count, 1))
    area, deficit, speed, relative_speed = np.ones((4, count), np.float32)
    motions = np.tile(_IDENTITY, (count, 2, 1, 1))
    select_backend("cpu").windows.advance_windows(
        extents=extents,
        shape_extents=extents,
        relative_speed=relative_speed,
        is_following=np.ones(count, np.int32),
        canvas_shape=shape,
        frame_shapes=np.tile(shape, (count, 1)),
        rule=replace(WINDOW_RULE, growth=1, shrinkage=1),
        state=WindowState(windows, windows.copy(), motions, area, deficit, speed),
    )
    return windows


def _resample_mask(crop: NDArray[np.bool_], side: int) -> NDArray[np.float32]:
    """The share of each canvas pixel that `crop` covers, scaled to a maximum of 1."""
    mask, (height, width) = crop.astype(np.float32), crop.shape
    # Averaging works only on an axis that shrinks, so the axes are resized one at a time.
    for size, shrinks in (((side, height), width > side), ((side, side), height > side)):
        interpolation = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        mask = np.asarray(cv2.resize(mask, size, interpolation=interpolation), np.float32)
    return mask / mask.max()
