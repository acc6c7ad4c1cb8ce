"""Penalizes pixels that another object of the same video is expected to cover."""

from gpuseg.tracking.cues.base import Cue


class OtherObjectCue(Cue):
    def add_evidence(self, pass_index: int) -> None:
        buffers = self.buffers
        if buffers.slot_count > len(buffers.transfer.specs):
            self.backend.cohesion.add_other_object_evidence(
                foreground=buffers.foreground,
                videos=buffers.transfer.videos,
                windows=buffers.window_state.windows,
                is_searching=buffers.status.is_searching,
                cost=self.config.other_object_weight,
                evidence=buffers.evidence,
            )
