"""Prompts: the user's specification of an object on a frame."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuseg.checks import check_integer
from gpuseg.errors import InputError

MAX_ID = 255


@dataclass(frozen=True, eq=False, kw_only=True)
class Prompt:
    """Specifies an object on a frame by exactly one of: mask, box and clicks, model, absence.

    frame, id: the frame index, from 0, and the object id, from 1 to 255 and 1 by default.
    mask: an (H, W) bool or integer array or, for `track`, an image file. With an `id`, the object
        is the pixels of that value if the mask has several, and otherwise all non-zero pixels.
        Without, each value is an object; a mask of bools, or of 0 and 255, is object 1.
    box: integer (x, y, width, height) in pixels, with or without clicks.
    clicks: rows of (x, y, inside). They correct the object's tracked mask, if it has one.
    model: a `Model` or, for `track`, its file. It segments the object.
    absent: the object is not on this frame, and no track of it passes through this frame.

    >>> Prompt(frame=30, id=2, box=(10, 20, 64, 48)).object_id
    2
    """

    frame: int = 0
    id: int | None = None
    mask: Any = None
    box: Sequence[int] | None = None
    clicks: Sequence[tuple[int, int, bool]] = ()
    model: Any = None
    absent: bool = False

    def __post_init__(self) -> None:
        check_integer(self.frame, "frame", 0)
        if self.id is not None:
            check_integer(self.id, "id", 1, MAX_ID)
        is_geometric = self.box is not None or len(self.clicks) > 0
        if (self.mask is not None) + is_geometric + (self.model is not None) + bool(
            self.absent
        ) != 1:
            raise InputError("a prompt is one of: a mask, a box and clicks, a model, or absent")
        if self.box is not None:
            _check_box(self.box)
        _check_clicks(self.clicks)

    @property
    def object_id(self) -> int:
        return 1 if self.id is None else int(self.id)


@contextmanager
def prefix_errors(name: str) -> Iterator[None]:
    """Prefix `name`, unless it is empty, to the message of an InputError raised in the block."""
    try:
        yield
    except InputError as error:
        if not name:
            raise
        raise InputError(f"{name}: {error}") from error


def _check_box(box: Any) -> None:
    if not (_has_length(box, 4) and all(map(_is_integer, box))):
        raise InputError(f"box must be (x, y, width, height) in whole pixels, not {box!s:.40}")
    if min(box[2:]) < 1:
        raise InputError(f"box width and height must be at least 1, not {box[2]}x{box[3]}")


def _check_clicks(clicks: Any) -> None:
    inside_by_position: dict[tuple[int, int], bool] = {}
    for click in clicks:
        if not (_has_length(click, 3) and click[2] in (True, False)):
            raise InputError(f"a click must be (x, y, inside), not {click!s:.40}")
        x, y, inside = click
        if not (_is_integer(x) and _is_integer(y)):
            raise InputError(f"a click must be at whole pixels, not {x!r:.20}, {y!r:.20}")
        if inside_by_position.setdefault((x, y), inside) != inside:
            raise InputError(f"the click at {x},{y} is both inside and outside")


def _has_length(items: Any, length: int) -> bool:
    return isinstance(items, Sequence | np.ndarray) and len(items) == length


def _is_integer(number: Any) -> bool:
    return isinstance(number, int | np.integer) and not isinstance(number, bool)
