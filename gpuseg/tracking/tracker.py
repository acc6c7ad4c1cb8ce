"""`Tracker` and `TrackerBatch`."""

from collections.abc import Mapping
from typing import Any

from gpuseg.backend import Array
from gpuseg.errors import InputError
from gpuseg.frame import Frame
from gpuseg.geometry import format_size
from gpuseg.inputs import choose_backend, read_frame
from gpuseg.tracking.config import TrackerConfig, resolve_config
from gpuseg.tracking.executor import BatchExecutor
from gpuseg.tracking.marking import FramePrompts, convert_to_prompts
from gpuseg.tracking.results import FrameResult
from gpuseg.tracking.video_state import VideoState


class Tracker:
    """Follows the objects that `mask` marks on `frame` through the frames given to `step`.

    frame: (H, W, 3) uint8 RGB, from NumPy, CuPy or DLPack, or a `Frame` of YUV planes.
    mask: (H, W) bool for one object, or integer ids from 1 to 255 with 0 for the background. A
        learned model, a `Prompt` or a list of them can be given instead.
    device: `auto`, `cpu`, `cuda` or `cuda:N`. The attribute `device` names the one selected.
    quality: the name of a preset: `standard`, `high` or `feature-relevance`.
    config: a `TrackerConfig`, in place of a preset. The attribute `config` has the one in use.
    host_labels: return labels as NumPy arrays even for frames on a GPU.

    `prompt_result` is the result of `frame`.

    >>> import numpy as np
    >>> frame = np.zeros((90, 120, 3), np.uint8)
    >>> frame[30:60, 40:70] = (220, 40, 40)
    >>> tracker = Tracker(frame, frame[..., 0] > 0, device="cpu")
    >>> tracker.step(np.roll(frame, 5, axis=1)).objects[0].box
    (45, 30, 30, 30)
    """

    def __init__(
        self,
        frame: Any,
        mask: Any,
        device: str = "auto",
        quality: str = "standard",
        *,
        config: TrackerConfig | None = None,
        host_labels: bool = False,
    ) -> None:
        self.config = resolve_config(quality, config)
        backend = choose_backend(device, frame)
        self.device = backend.device.name
        self._video = VideoState(
            backend, self.config, read_frame(backend, frame).shape, host_labels
        )
        self._own_batch = TrackerBatch()
        # The upcoming frame as given and as read, since a transfer recognizes it by identity.
        self._upcoming: tuple[Any, Frame] | None = None
        if not convert_to_prompts(mask):
            raise InputError(f"mask is {mask!r}: there is no prompt to say what to track")
        self.prompt_result = self.step(frame, mask)

    def step(self, frame: Any, prompts: Any = (), *, upcoming: Any = None) -> FrameResult:
        """Track into the next frame. The labels are a new array, on the GPU if `frame` is.

        frame: as for the constructor, and of the same size.
        prompts: in any form that `mask` takes. They add, correct or remove objects on this frame,
            whatever their own `frame` is, and a mask is returned unchanged. If a prompt is
            refused, the tracker stays as it was.
        upcoming: the `frame` of the next call. It is uploaded while the GPU works on this one, so
            it must not change in between.
        """
        video, frame, prompts = self._video, self._read_frame(frame), convert_to_prompts(prompts)
        with video.backend.device.activate():
            frame_prompts = FramePrompts(frame, prompts, {*video.ids, *video.absent_ids})
            labels = self._own_batch._advance({video: frame}, self._read_upcoming(upcoming)).get(
                video
            )
            if prompts:
                labels = video.apply_prompts(frame, frame_prompts, labels)
            return video.finish_frame(frame, labels)

    def _read_frame(self, given: Any, offset: int = 0) -> Frame:
        if self._upcoming is not None and given is self._upcoming[0]:
            return self._upcoming[1]
        video = self._video
        frame = read_frame(video.backend, given)
        if frame.shape != video.shape:
            size, expected = format_size(frame.shape), format_size(video.shape)
            raise InputError(
                f"frame {video.next_index + offset} has size {size}, expected {expected}"
            )
        return frame

    def _read_upcoming(self, given: Any) -> dict[VideoState, Frame]:
        self._upcoming = None
        if given is None:
            return {}
        self._upcoming = given, self._read_frame(given, offset=1)
        return {self._video: self._upcoming[1]}


class TrackerBatch:
    """Advances the trackers of many videos in one step, which on CUDA is one graph launch.

    They must share a device and a config. Results are exactly those of `Tracker.step`, which can
    still be called in between, as it must be for a frame with prompts.

    >>> import numpy as np
    >>> frame = np.zeros((90, 120, 3), np.uint8)
    >>> frame[30:60, 40:70] = (220, 40, 40)
    >>> one, other = (Tracker(frame, frame[..., 0] > 0, device="cpu") for _ in range(2))
    >>> results = TrackerBatch().step({one: frame, other: np.roll(frame, 5, axis=1)})
    >>> results[other].objects[0].box
    (45, 30, 30, 30)
    """

    def __init__(self) -> None:
        self._executor: BatchExecutor | None = None

    def step(
        self, frames: Mapping[Tracker, Any], *, upcoming: Mapping[Tracker, Any] | None = None
    ) -> dict[Tracker, FrameResult]:
        """Track each tracker into its frame. If a frame is refused, all stay as they were.

        frames: each tracker's next frame, as for `Tracker.step`. The trackers may differ from call
            to call. That costs least when a new one has the frame size and the number of objects
            of one that has left, whose slots it then takes.
        upcoming: the next call's frames, as for `Tracker.step`. It helps only if none is missing.
        """
        if not isinstance(frames, Mapping) or not all(isinstance(it, Tracker) for it in frames):
            raise InputError("frames must be a dict from each Tracker to its next frame")
        if not frames:
            return {}
        first = next(iter(frames))
        for tracker in frames:
            if (tracker.device, tracker.config) != (first.device, first.config):
                found = " and ".join(
                    f"{it.config.quality} on {it.device}" for it in (first, tracker)
                )
                raise InputError(f"the trackers have {found}, expected one config and one device")
        checked = {tracker._video: tracker._read_frame(frame) for tracker, frame in frames.items()}
        checked_upcoming: dict[VideoState, Frame] = {}
        for tracker in frames:
            checked_upcoming |= tracker._read_upcoming(upcoming.get(tracker) if upcoming else None)
        with first._video.backend.device.activate():
            labels = self._advance(checked, checked_upcoming)
            results = [it.finish_frame(frame, labels.get(it)) for it, frame in checked.items()]
        return dict(zip(frames, results, strict=True))

    def _advance(
        self, frames: dict[VideoState, Frame], upcoming: dict[VideoState, Frame]
    ) -> dict[VideoState, Array]:
        frames = {video: frame for video, frame in frames.items() if video.ids}
        if not frames:
            return {}
        if self._executor is None or not self._executor.can_run(frames):
            self._executor = BatchExecutor(frames)
        return self._executor.advance(frames, upcoming)
