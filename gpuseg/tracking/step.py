"""One frame of tracking, as a fixed sequence of operations."""

from collections.abc import Sequence
from dataclasses import replace

from gpuseg.backend import Backend
from gpuseg.backend.protocol.frames import VideoSpec
from gpuseg.backend.protocol.levelset import EvolutionRule
from gpuseg.backend.protocol.presence import StatusThresholds
from gpuseg.backend.protocol.windows import WindowRule
from gpuseg.tracking import cues
from gpuseg.tracking.buffers import StepBuffers
from gpuseg.tracking.config import TrackerConfig
from gpuseg.tracking.cues.base import Cue, PromptMasks
from gpuseg.tracking.cues.clusters import ClusterCue
from gpuseg.tracking.cues.color import ColorCue

EVOLUTION_RULE = EvolutionRule(steps=6, mu=1, time_step=0.5, delta_width=1, flatness=0.5, limit=8)
WINDOW_RULE = WindowRule(
    margin=0.3, min_side=64, growth=0.7, shrinkage=0.1, lead=0.8, area_rate=0.12, speed_rate=0.15
)
_THRESHOLDS = StatusThresholds(
    cut_flow_confidence=0.13,
    still_shift=0.2,
    still_change=0.015,
    min_score=0.3,
    min_area=0.15,
    keep_score=0.53,
    find_score=0.78,
    clear_score=0.92,
    find_area=0.3,
    clear_area=0.93,
    find_color_similarity=0.75,
    rise_rate=0.3,
    fall_rate=0.05,
)
_LENIENT_THRESHOLDS = replace(_THRESHOLDS, min_score=0, keep_score=0, min_area=1e-3)
# Where the mean shape is above this, the window keeps room for an occluded part.
_SHAPE_LEVEL = 0.4


class TrackingStep:
    """The buffers and the cues for all objects of the videos in `specs`."""

    def __init__(self, backend: Backend, config: TrackerConfig, specs: Sequence[VideoSpec]) -> None:
        self.backend, self.config = backend, config
        self.transfer = backend.frames.open_transfer(specs=specs)
        self.buffers = StepBuffers(backend, config, self.transfer)
        self._pooled_cues = [cue(self.buffers) for cue in cues.POOLED_CUES]
        self._unpooled_cues = [cue(self.buffers) for cue in cues.UNPOOLED_CUES]
        self.cues = self._pooled_cues + self._unpooled_cues

    def get_cue[Kind: Cue](self, kind: type[Kind]) -> Kind:
        return next(cue for cue in self.cues if isinstance(cue, kind))

    def run(self) -> None:
        """Track into the uploaded frames.

        On CUDA this is captured once as a graph. So it may not allocate, transfer, call `xp`, or
        branch on the contents of an array.
        """
        buffers, transfer = self.buffers, self.transfer
        buffers.canvas.sample(transfer.frames, transfer.videos, buffers.window_state.windows)
        self.backend.lighting.estimate_lighting(
            image=buffers.canvas.sampled,
            previous=buffers.previous,
            motions=buffers.motions,
            is_searching=buffers.status.is_searching,
            exposure=buffers.exposure,
            shade=buffers.shade,
        )
        self._convert_colors()
        for pass_index in range(self.config.passes):
            self._estimate_motion()
            self._accumulate_evidence(pass_index)
            self.backend.levelset.evolve_level_set(
                phi=buffers.initial_phi,
                force=buffers.evidence,
                edges=buffers.canvas.edges,
                rule=replace(EVOLUTION_RULE, mu=self.config.smoothness),
                evolved=buffers.phi,
            )
        self._update_status()
        self._paint_labels()
        self._advance_windows()
        for cue in self.cues:
            cue.update()
        self._store_view()

    def reset(self, masks: PromptMasks) -> None:
        """Learn every model from the uploaded frames, once the windows and `phi` are set."""
        buffers, transfer = self.buffers, self.transfer
        buffers.canvas.sample(transfer.frames, transfer.videos, buffers.window_state.windows)
        self._convert_colors()
        for cue in self.cues:
            cue.reset(masks)
        self._store_view()
        buffers.prompt_view[...] = buffers.clear_view

    def _convert_colors(self) -> None:
        buffers, relight = self.buffers, self.backend.lighting.relight
        image, relit = buffers.canvas.sampled, buffers.relit
        relight(image=image, exposure=buffers.exposure, shade=buffers.shade, relit=relit)
        buffers.canvas.convert(relit)

    def _estimate_motion(self) -> None:
        """Find the flow and the affine motions, and warp the last mask and the mean shape."""
        buffers, layers, motions = self.buffers, self.backend.layers, self.buffers.motions
        buffers.pyramid.update(motions)
        warped = {"foreground": buffers.foreground, "flow_confidence": buffers.flow_confidence}
        color, flow, speed = buffers.canvas.color, buffers.flow, buffers.relative_speed
        layers.warp_foreground(color=color, previous=buffers.previous, flow=flow, **warped)
        self.backend.flow.fit_motions(flow=flow, motions=motions, relative_speed=speed, **warped)
        layers.warp_shape(
            motions=motions, mean_shape=buffers.mean_shape, warped_shape=buffers.warped_shape
        )

    def _accumulate_evidence(self, pass_index: int) -> None:
        evidence, clusters = self.buffers.evidence, self.get_cue(ClusterCue).clusters
        for cue in self._pooled_cues:
            cue.add_evidence(pass_index)
        clusters.add_pooled_evidence(evidence, None, self.config.pooling_weight, evidence)
        for cue in self._unpooled_cues:
            cue.add_evidence(pass_index)

    def _update_status(self) -> None:
        """Decide whether each object has moved, is still or is lost."""
        buffers, windows, presence = self.buffers, self.backend.windows, self.backend.presence
        phi, measured = buffers.phi, buffers.measurements
        windows.measure_masks(plane=phi, level=0.0, extents=measured.extents)
        windows.estimate_iou(phi=phi, evidence=buffers.evidence, expected_iou=measured.expected_iou)
        self.get_cue(ColorCue).measure_similarity()
        presence.measure_change(
            flow=buffers.flow,
            foreground=buffers.foreground,
            flow_confidence=buffers.flow_confidence,
            windows=buffers.window_state.windows,
            last_windows=buffers.window_state.last_windows,
            change=measured.change,
        )
        presence.update_track_status(
            measurements=measured,
            window_state=buffers.window_state,
            thresholds=_THRESHOLDS if self.config.reject_weak_masks else _LENIENT_THRESHOLDS,
            foreground=buffers.foreground,
            phi=phi,
            status=buffers.status,
        )

    def _paint_labels(self) -> None:
        buffers, ops, phi = self.buffers, self.backend.frames, self.buffers.phi
        models = buffers.edge_models if self.config.refine_edges else None
        if models is not None:
            ops.fit_edges(canvas=buffers.canvas.sampled, phi=phi, edge_models=models)
        windows, ids = buffers.window_state.windows, buffers.status.visible_ids
        ops.paint_labels(
            phi=phi, windows=windows, ids=ids, edge_models=models, transfer=self.transfer
        )

    def _advance_windows(self) -> None:
        buffers, ops, extents = self.buffers, self.backend.windows, self.buffers.shape_extents
        ops.measure_masks(plane=buffers.warped_shape, level=_SHAPE_LEVEL, extents=extents)
        ops.advance_windows(
            extents=buffers.measurements.extents,
            shape_extents=extents,
            relative_speed=buffers.relative_speed,
            is_following=buffers.status.is_following,
            canvas_shape=(self.config.canvas, self.config.canvas),
            frame_shapes=self.transfer.frame_shapes,
            rule=WINDOW_RULE,
            state=buffers.window_state,
        )

    def _store_view(self) -> None:
        """Keep this canvas for the next frame and, if the view is clear, for a later search."""
        buffers, copy_slots = self.buffers, self.backend.presence.copy_slots
        self.backend.layers.update_foreground(
            color=buffers.canvas.color,
            phi=buffers.phi,
            warped_shape=buffers.warped_shape,
            is_following=buffers.status.is_following,
            shape_rates=buffers.shape_rates,
            previous=buffers.previous,
            mean_shape=buffers.mean_shape,
        )
        for source, target in (
            (buffers.previous, buffers.clear_view),
            (buffers.window_state.last_windows, buffers.clear_windows),
            (buffers.exposure, buffers.clear_exposure),
        ):
            copy_slots(is_selected=buffers.status.is_clear, source=source, target=target)
