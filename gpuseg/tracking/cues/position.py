"""Where the object is expected: near its warped mask, and within its mean shape."""

from dataclasses import fields

from gpuseg.backend.protocol.evidence import PositionWeights
from gpuseg.tracking.cues.base import Cue


class PositionCue(Cue):
    def allocate(self) -> None:
        self._distance = self.buffers.allocate(self.config.canvas, self.config.canvas)
        names = (field.name for field in fields(PositionWeights))
        self._weights = PositionWeights(**{name: getattr(self.config, name) for name in names})

    def add_evidence(self, pass_index: int) -> None:
        buffers = self.buffers
        plane, level = (buffers.phi, 0.0) if pass_index else (buffers.foreground, 0.5)
        self.backend.levelset.signed_distance(plane=plane, level=level, distance=self._distance)
        self.backend.evidence.initialize_evidence(
            foreground=buffers.foreground,
            flow_confidence=buffers.flow_confidence,
            distance=self._distance,
            shape=buffers.warped_shape,
            area_deficit=buffers.window_state.area_deficit,
            weights=self._weights,
            evidence=buffers.evidence,
            phi=buffers.initial_phi,
        )
