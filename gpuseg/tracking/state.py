"""The arrays that one frame passes to the next."""

from collections.abc import Sequence
from typing import Any

from gpuseg.backend import Array


class ObjectState(dict[str, Array]):
    """Arrays by name, whose first axis is the slot: one object each."""

    def select(self, slots: slice) -> "ObjectState":
        """Views of some objects."""
        return ObjectState({name: array[slots] for name, array in self.items()})

    def take_snapshot(self) -> "ObjectState":
        return ObjectState({name: array.copy() for name, array in self.items()})

    def restore(self, snapshot: "ObjectState") -> None:
        for name, array in self.items():
            array[...] = snapshot[name]


def concatenate_states(xp: Any, states: Sequence[ObjectState]) -> ObjectState:
    return ObjectState({name: xp.concat([state[name] for state in states]) for name in states[0]})
