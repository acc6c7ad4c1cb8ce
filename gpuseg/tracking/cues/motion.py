"""Whether a pixel moves with the foreground or with the background."""

from gpuseg.tracking.cues.base import Cue


class MotionCue(Cue):
    def add_evidence(self, pass_index: int) -> None:
        buffers, config = self.buffers, self.config
        self.backend.evidence.add_motion_evidence(
            flow=buffers.flow,
            motions=buffers.motions,
            mean_speed=buffers.window_state.mean_speed,
            motion_weight=config.motion_weight,
            lag_weight=config.lag_weight,
            evidence=buffers.evidence,
        )
