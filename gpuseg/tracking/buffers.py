"""The arrays of a step that are not a cue's own. The first axis of each is the slot."""

from typing import Any

import numpy as np

from gpuseg.algorithms.canvas import ColorCanvas
from gpuseg.algorithms.flow import FlowPyramid
from gpuseg.backend import Array, Backend
from gpuseg.backend.protocol.frames import FrameTransfer
from gpuseg.backend.protocol.lighting import LIGHT_CELLS
from gpuseg.backend.protocol.state import MaskMeasurements, TrackStatus, WindowState
from gpuseg.tracking.config import TrackerConfig
from gpuseg.tracking.state import ObjectState


class StepBuffers:
    """Those in `state` persist from frame to frame. The operations' protocols describe each."""

    def __init__(self, backend: Backend, config: TrackerConfig, transfer: FrameTransfer) -> None:
        self.backend, self.config, self.transfer = backend, config, transfer
        self.slot_count = len(transfer.videos)
        self.state = ObjectState()
        allocate, persist, side = self.allocate, self.allocate_state, config.canvas

        self.exposure = persist("exposure", 2)
        self.shade = persist("shade", LIGHT_CELLS, LIGHT_CELLS)
        self.relit = allocate(side, side, 3, dtype=np.uint8)
        self.pyramid = FlowPyramid(backend, self.slot_count, side, side)
        self.canvas = ColorCanvas(backend, allocate, side, self.pyramid.color)
        self.previous = self.state["previous"] = self.pyramid.previous
        self.window_state = WindowState(
            windows=persist("windows", 4, dtype=np.int32),
            last_windows=persist("last_windows", 4, dtype=np.int32),
            motions=persist("motions", 2, 2, 3),
            mean_area=persist("mean_area"),
            area_deficit=persist("area_deficit"),
            mean_speed=persist("mean_speed"),
        )
        self.flow, self.motions = self.pyramid.flow, self.window_state.motions
        self.relative_speed = allocate()

        # The last mask and the mean of recent masks, warped onto this canvas.
        self.foreground, self.flow_confidence = allocate(side, side), allocate(side, side)
        self.mean_shape, self.warped_shape = persist("mean_shape", side, side), allocate(side, side)
        self.shape_extents, self.shape_rates = allocate(5, dtype=np.int32), allocate()

        self.evidence, self.initial_phi, self.phi = (allocate(side, side) for _ in range(3))
        self.edge_models = allocate(side, side, 4)
        self.measurements = MaskMeasurements(
            extents=allocate(5, dtype=np.int32),
            expected_iou=allocate(),
            color_similarity=allocate(),
            change=allocate(3),
        )
        self.status = TrackStatus(
            ids=persist("ids", dtype=np.uint8),
            is_searching=persist("is_searching", dtype=np.int32),
            is_rejected=allocate(dtype=np.int32),
            mean_track_score=persist("mean_track_score"),
            confidence=transfer.confidence,
            visible_ids=allocate(dtype=np.uint8),
            is_following=persist("is_following", dtype=np.int32),
            is_learning=allocate(dtype=np.int32),
            is_clear=allocate(dtype=np.int32),
        )

        # A lost object is searched for by its last clear view, and by its prompt's.
        self.clear_view, self.prompt_view = (
            persist(it, side, side, 4) for it in ("clear_view", "prompt_view")
        )
        self.clear_windows = persist("clear_windows", 4, dtype=np.int32)
        self.prompt_windows = persist("prompt_windows", 4, dtype=np.int32)
        self.clear_exposure = persist("clear_exposure", 2)

    def allocate(self, *shape: int, dtype: Any = np.float32) -> Array:
        """Zeros of `shape` for each slot, for use within one frame."""
        return self.backend.xp.zeros((self.slot_count, *shape), dtype=dtype)

    def allocate_state(self, name: str, *shape: int, dtype: Any = np.float32) -> Array:
        """The same for an array that persists, and that moves with its object between slots."""
        array = self.state[name] = self.allocate(*shape, dtype=dtype)
        return array

    def fill(self, array: Array, values: Any) -> None:
        """Overwrite `array` with `values` from the host. This cannot be captured in a graph."""
        array[...] = self.backend.device.adopt(np.asarray(values, array.dtype))
