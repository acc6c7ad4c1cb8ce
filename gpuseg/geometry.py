"""Rectangles in frame coordinates."""

from typing import NamedTuple


class Box(NamedTuple):
    """In pixels. `x` and `y` are the left column and the top row."""

    x: int
    y: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        """The index of its pixels in an (H, W) array."""
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)


def format_size(shape: tuple[int, ...]) -> str:
    """The `WIDTHxHEIGHT` of an array whose shape starts with (height, width)."""
    return f"{shape[1]}x{shape[0]}"
