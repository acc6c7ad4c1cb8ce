"""The passes over a clip: forward to the last prompt, back to frame 0, and on to the end.

Forward comes first because clicks correct the mask that was tracked onto their frame. The backward
pass then starts each object from the same mask as the forward pass continued with.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain, islice
from typing import Self

from gpuseg.backend import get_array_backend
from gpuseg.errors import DamagedInputError, InputError
from gpuseg.frame import Frame
from gpuseg.inputs import choose_backend, read_frame
from gpuseg.io.file_stack import FileStack
from gpuseg.io.sources.protocol import FrameInfo
from gpuseg.pipeline.frame_source import FrameSource, check_mask_is_not_frame
from gpuseg.pipeline.merge import merge_directions
from gpuseg.pipeline.packed_masks import PackedMask, pack_masks, unpack_masks
from gpuseg.pipeline.schedule import Schedule
from gpuseg.progress import Progress, no_progress
from gpuseg.prompts import Prompt
from gpuseg.tracking import FrameResult, Tracker
from gpuseg.tracking.config import TrackerConfig

type Results = Iterator[tuple[FrameInfo, FrameResult]]
type SpooledFrame = tuple[FrameInfo, list[PackedMask]]


class Passes:
    """One run over `frame_source`. Construction checks the prompts, device and first frame."""

    def __init__(
        self,
        frame_source: FrameSource,
        schedule: Schedule,
        device: str,
        config: TrackerConfig,
        host_labels: bool = False,
    ) -> None:
        self._frame_source, self.schedule = frame_source, schedule
        self._config = config
        self._host_labels = host_labels
        for path in schedule.files:
            check_mask_is_not_frame(frame_source, path)
        first = next(frame_source, None)
        if first is None:
            raise InputError("there are no frames to track")
        self.shape = read_frame(choose_backend(device, first.frame), first.frame).shape
        with frame_source.explain_pixel_aspect(self.shape):
            schedule.check(self.shape)
        self.tracker = self._create_tracker(
            first.frame, 0, schedule.load_prompts(0, self.shape), device
        )
        self._first = first.info
        self._stacks = ExitStack()

    def run(self, progress: Progress = no_progress) -> Results:
        """Track to the last prompt and back, and return a lazy iterator over all results."""
        forward = self._track_forward()
        if self.schedule.last_frame == 0:
            return forward
        device, count = self.tracker.device, self.schedule.last_frame + 1
        merged_stack = self._stacks.enter_context(FileStack[SpooledFrame]())
        with FileStack[SpooledFrame]() as forward_stack:
            with progress(f"Tracking forward on {device}", count) as advance:
                self._spool_forward(forward, forward_stack, advance)
            with progress(f"Tracking backward on {device}", count) as advance:
                self._track_backward(forward_stack, merged_stack, advance)
        return chain(self._read_stack(merged_stack), forward)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stacks.close()

    def _create_tracker(
        self, frame: Frame, index: int, prompts: Sequence[Prompt], device: str
    ) -> Tracker:
        """Create a tracker that lists every object, as lost until it reaches a prompt for it."""
        unprompted = [
            Prompt(id=object_id, absent=True)
            for object_id in self.schedule.ids
            if not self.schedule.is_prompted(object_id, index)
        ]
        return Tracker(
            frame,
            [*prompts, *unprompted],
            device,
            config=self._config,
            host_labels=self._host_labels,
        )

    def _track_forward(self) -> Results:
        yield self._first, self.tracker.prompt_result
        for item in self._frame_source:
            prompts = self.schedule.load_prompts(item.index, self.shape)
            # On the CPU there is no upload to overlap, and no reason to wait for the decoder.
            upcoming = None if self.tracker.device == "cpu" else self._frame_source.peek_frame()
            yield item.info, self.tracker.step(item.frame, prompts, upcoming=upcoming)

    def _spool_forward(
        self, forward: Results, forward_stack: FileStack[SpooledFrame], advance: Callable[[], None]
    ) -> None:
        required_count, count = self.schedule.last_frame + 1, 0
        try:
            # A mistyped frame number should not cost a whole pass of tracking.
            if (self._frame_source.count_hint or 0) < required_count:
                self._check_length(self._frame_source.count_up_to(required_count))
            for info, result in islice(forward, required_count):
                forward_stack.push((info, pack_masks(result)))
                count += 1
                advance()
        except DamagedInputError as error:
            self.schedule.reject_last_prompt(f"cannot be reached: {error}")
        self._check_length(count)

    def _check_length(self, count: int) -> None:
        if count <= self.schedule.last_frame:
            self.schedule.reject_last_prompt(f"is past the last frame, {count - 1}")

    def _track_backward(
        self,
        forward_stack: FileStack[SpooledFrame],
        merged_stack: FileStack[SpooledFrame],
        advance: Callable[[], None],
    ) -> None:
        tracker = None
        with closing(self._frame_source.backward(self.schedule.last_frame + 1)) as frames:
            for frame, (info, packed_masks) in zip(frames, forward_stack, strict=True):
                prompts = self._convert_to_mask_prompts(info.index, packed_masks)
                if tracker is None:
                    tracker = self._create_tracker(frame, info.index, prompts, self.tracker.device)
                    result = tracker.prompt_result
                else:
                    result = tracker.step(frame, prompts)
                chosen = merge_directions(
                    info.index, packed_masks, pack_masks(result), self.schedule
                )
                merged_stack.push((info, chosen))
                advance()

    def _convert_to_mask_prompts(
        self, index: int, packed_masks: Sequence[PackedMask]
    ) -> list[Prompt]:
        """Return the frame's prompts as the masks that they produced in the forward pass."""
        prompted = [
            item for item in packed_masks if self.schedule.is_prompted(item.tracked.id, index)
        ]
        if not prompted:
            return []
        labels, objects = unpack_masks(prompted, self.shape)
        return [
            Prompt(id=item.id, mask=labels == item.id)
            if item.area
            else Prompt(id=item.id, absent=True)
            for item in objects
        ]

    def _read_stack(self, merged_stack: FileStack[SpooledFrame]) -> Results:
        device = get_array_backend(self.tracker.prompt_result.labels).device
        for info, packed_masks in merged_stack:
            labels, objects = unpack_masks(packed_masks, self.shape)
            yield info, FrameResult(info.index, device.adopt(labels), objects)
