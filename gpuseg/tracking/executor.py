"""One captured step that advances all objects of several videos."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np

from gpuseg.backend import Array
from gpuseg.backend.protocol.frames import StepOutput
from gpuseg.frame import Frame
from gpuseg.geometry import Box
from gpuseg.tracking.search import Search, find_duplicate_detections
from gpuseg.tracking.step import TrackingStep
from gpuseg.tracking.video_state import VideoState


class BatchExecutor:
    """The owner of the slots. A graph is frozen, so each slot range is for one `VideoSpec`."""

    def __init__(self, videos: Collection[VideoState]) -> None:
        first, self._specs = next(iter(videos)), [video.spec for video in videos]
        self._step = TrackingStep(first.backend, first.config, self._specs)
        self._buffers, self._to_host = self._step.buffers, first.backend.device.to_host
        ends = accumulate((spec.slots for spec in self._specs), initial=0)
        self._slot_ranges = [slice(*pair) for pair in pairwise(ends)]
        # The videos whose state is in these slots, with the index of their slot range.
        self._assigned: dict[VideoState, int] = {}
        self._launch_graph = first.backend.device.capture_graph(self._step.run)

    def can_run(self, videos: Collection[VideoState]) -> bool:
        first, step = next(iter(videos)), self._step
        is_alike = (first.backend, first.config) == (step.backend, step.config)
        return is_alike and Counter(video.spec for video in videos) == Counter(self._specs)

    def advance(
        self, frames: Mapping[VideoState, Frame], upcoming: Mapping[VideoState, Frame]
    ) -> dict[VideoState, Array]:
        """Track videos that `can_run` accepts into their frames, and return each one's labels."""
        self._assign_slots(frames.keys())
        videos, transfer = sorted(frames, key=self._assigned.__getitem__), self._step.transfer
        ordered_frames = [frames[video] for video in videos]
        ids = [object_id for video in videos for object_id in video.ids]
        transfer.upload(ordered_frames)
        for video, slots in zip(videos, self._slot_ranges, strict=True):
            for object_id, search in video.searches.items():
                occupied = [Box(*it.box) for it in video.objects if it.box is not None]
                search.prepare(self._step, slots.start + video.ids.index(object_id), occupied)
        if any(video.searches and len(video.ids) > 1 for video in videos):
            output = self._run_without_duplicates(videos, ordered_frames, ids)
        else:
            self._launch_graph()
            is_complete = upcoming.keys() >= frames.keys()
            output = transfer.download(ids, [upcoming[it] for it in videos] if is_complete else ())
        extents, confidence = output.extents.tolist(), output.confidence.tolist()
        for video, slots in zip(videos, self._slot_ranges, strict=True):
            video.update_objects(extents[slots], confidence[slots])
            self._update_searches(video, slots, confidence[slots])
        return dict(zip(videos, output.labels, strict=True))

    def release_slots(self, video: VideoState) -> None:
        """Called by `VideoState.move_state`, once the video's state is somewhere else."""
        del self._assigned[video]

    def _assign_slots(self, videos: Collection[VideoState]) -> None:
        for video in self._assigned.keys() - videos:
            video.move_state(video.state.take_snapshot())
        for video in [video for video in videos if video not in self._assigned]:
            used = {*self._assigned.values()}
            index = next(
                k for k, it in enumerate(self._specs) if it == video.spec and k not in used
            )
            views = self._buffers.state.select(self._slot_ranges[index])
            views.restore(video.state)
            video.move_state(views, self.release_slots)
            self._assigned[video] = index

    def _update_searches(self, video: VideoState, slots: slice, confidence: list[float]) -> None:
        for index, tracked in enumerate(video.objects):
            is_lost, slot = not (confidence[index] or tracked.area), slots.start + index
            if is_lost == (tracked.id in video.searches):
                continue
            self._buffers.status.is_searching[slot : slot + 1] = int(is_lost)
            if is_lost:
                last_window = self._to_host(self._buffers.window_state.last_windows[slot])
                video.searches[tracked.id] = Search(video.shape, last_window)
            else:
                del video.searches[tracked.id]

    def _run_without_duplicates(
        self, videos: Sequence[VideoState], frames: Sequence[Frame], ids: Sequence[int]
    ) -> StepOutput:
        """Run the step, and repeat it without any candidate that was found on another object."""
        buffers, transfer = self._buffers, self._step.transfer
        snapshot, is_rejected = buffers.state.take_snapshot(), np.zeros(len(ids), bool)
        self._launch_graph()
        output = transfer.download(ids)
        for video, slots in zip(videos, self._slot_ranges, strict=True):
            searches = {video.ids.index(k): search for k, search in video.searches.items()}
            visible = np.flatnonzero(output.confidence[slots]).tolist()
            if not searches.keys().isdisjoint(visible):
                masks = self._to_host(buffers.phi[slots]) > 0
                windows = self._to_host(snapshot["windows"][slots])
                duplicates = find_duplicate_detections(searches, visible, masks, windows)
                is_rejected[slots][duplicates] = True
        if is_rejected.any():
            buffers.state.restore(snapshot)
            buffers.fill(buffers.status.is_rejected, is_rejected)
            transfer.upload(frames)
            self._launch_graph()
            buffers.status.is_rejected[...] = 0
            output = transfer.download(ids)
        return output
