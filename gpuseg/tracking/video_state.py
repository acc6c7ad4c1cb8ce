"""One video's objects between two frames."""

from collections.abc import Callable
from operator import attrgetter
from weakref import WeakMethod

import numpy as np

from gpuseg.backend import Array, Backend, select_backend
from gpuseg.backend.protocol.frames import VideoSpec
from gpuseg.checks import find_ids
from gpuseg.frame import Frame
from gpuseg.tracking.config import TrackerConfig
from gpuseg.tracking.initialization import initialize_objects
from gpuseg.tracking.marking import FramePrompts, Labels
from gpuseg.tracking.results import FrameResult, TrackedObject, describe_mask, describe_object
from gpuseg.tracking.search import Search
from gpuseg.tracking.state import ObjectState, concatenate_states

type ReleaseSlots = Callable[["VideoState"], None]


class VideoState:
    """Slot k of `state`, and `objects[k]`, belong to object `ids[k]`. `searches` is keyed by id."""

    def __init__(
        self, backend: Backend, config: TrackerConfig, shape: tuple[int, int], host_labels: bool
    ) -> None:
        self.backend, self.config, self.shape = backend, config, shape
        self._host_labels = host_labels
        self.next_index = 0
        self.state = ObjectState()
        self.ids: list[int] = []
        self.objects: list[TrackedObject] = []
        self.searches: dict[int, Search] = {}
        # Objects that a prompt has removed, which have no slot.
        self.absent_ids: set[int] = set()
        # Weak, since the executor refers to this video, and a cycle would delay freeing its arrays.
        self._release_slots: WeakMethod[ReleaseSlots] | None = None

    @property
    def spec(self) -> VideoSpec:
        return VideoSpec(self.shape, len(self.ids), self._host_labels)

    def move_state(self, state: ObjectState, release_slots: ReleaseSlots | None = None) -> None:
        """Use `state` from now on. An executor passes views of its slots, and how to free them."""
        if self._release_slots and (release_previous := self._release_slots()):
            release_previous(self)
        self.state, self._release_slots = state, release_slots and WeakMethod(release_slots)

    def update_objects(self, extents: list[list[int]], confidence: list[float]) -> None:
        self.objects = list(map(describe_object, self.ids, extents, confidence))

    def finish_frame(self, frame: Frame, labels: Array | None) -> FrameResult:
        """The frame's result. `labels` is None if no object has a slot."""
        if labels is None:
            labels = self._move_to_frame(np.zeros(self.shape, np.uint8), frame)
        objects = [*self.objects, *(describe_object(k, [0] * 5, 0) for k in self.absent_ids)]
        self.next_index += 1
        return FrameResult(
            self.next_index - 1, labels, tuple(sorted(objects, key=attrgetter("id")))
        )

    def apply_prompts(self, frame: Frame, prompts: FramePrompts, tracked: Array | None) -> Array:
        """Add, reinitialize and remove the prompted objects, and return the frame's new labels."""
        host = select_backend("cpu").device
        tracked = np.zeros(self.shape, np.uint8) if tracked is None else host.view(tracked)
        marked = prompts.draw_labels(tracked)
        states = {
            k: it for k, it in _split_state(self.state, self.ids).items() if k not in prompts.ids
        }
        labels = marked.copy()
        for object_id in states:
            np.copyto(labels, tracked, where=(tracked == object_id) & (marked == 0))
        confidence = {it.id: it.confidence for it in self.objects if it.id in states}
        self.searches = {k: search for k, search in self.searches.items() if k in states}
        if new_ids := find_ids(marked):
            new_state = initialize_objects(self.backend, self.config, frame, marked, new_ids)
            states |= _split_state(new_state, new_ids)
        self.ids = sorted(states)
        ordered = [states[object_id] for object_id in self.ids]
        self.move_state(concatenate_states(self.backend.xp, ordered) if ordered else ObjectState())
        self.absent_ids = (self.absent_ids | prompts.ids) - states.keys()
        self.objects = [describe_mask(k, labels == k, confidence.get(k, 1.0)) for k in self.ids]
        return self._move_to_frame(labels, frame)

    def _move_to_frame(self, labels: Labels, frame: Frame) -> Array:
        """`labels` on the device of `frame`, unless the caller asked for them on the host."""
        is_on_host = frame.is_on_host or self._host_labels
        return labels if is_on_host else self.backend.device.adopt(labels)


def _split_state(state: ObjectState, ids: list[int]) -> dict[int, ObjectState]:
    return {object_id: state.select(slice(slot, slot + 1)) for slot, object_id in enumerate(ids)}
