"""A box and clicks: their validation, and the constraints that they put on evidence and masks."""

import math
import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseg.backend import Array
from gpuseg.errors import InputError
from gpuseg.geometry import Box, format_size
from gpuseg.stills.canvas import Canvas

# Log odds that outweigh any contour length term.
_HARD_LOG_ODDS = 50.0
# The radius of the square that a click constrains, as a fraction of the canvas's side.
_CLICK_RADIUS = 1 / 128


class Click(NamedTuple):
    x: int
    y: int
    inside: bool


class Falloff(NamedTuple):
    """How a click's evidence decays with geodesic distance. It halves at `half_distance`."""

    log_odds_at_click: float
    step_cost: float
    half_distance: float
    exponent: int


@dataclass(frozen=True)
class Constraints:
    """The object lies within `box`, and contains exactly those `clicks` that are `inside`."""

    box: Box
    clicks: tuple[Click, ...]

    def compute_offsets(self, canvas: Canvas) -> list[NDArray[Any]]:
        """Return the columns' and the rows' distances from the box's center, with its edge at 1."""
        steps, window, box = (np.arange(canvas.side) + 0.5) / canvas.side, canvas.window, self.box
        xs, ys = window.x + steps * window.width, window.y + steps * window.height
        return [np.abs(2 * (xs - box.x) / box.width - 1), np.abs(2 * (ys - box.y) / box.height - 1)]

    def create_box_mask(self, canvas: Canvas) -> Array:
        """Return a bool plane of the box."""
        columns, rows = (canvas.upload(it <= 1, np.bool_) for it in self.compute_offsets(canvas))
        return columns[None, None] & rows[None, :, None]

    def create_click_mask(self, canvas: Canvas, inside: bool) -> Array:
        """Return a bool plane of the clicks of one class."""
        mask = canvas.allocate(canvas.side, canvas.side, dtype=np.bool_)
        left, top, width, height = canvas.window
        radius = round(_CLICK_RADIUS * canvas.side)
        for click in self.clicks:
            x = math.floor((click.x + 0.5 - left) / width * canvas.side)
            y = math.floor((click.y + 0.5 - top) / height * canvas.side)
            if click.inside == inside and 0 <= x < canvas.side and 0 <= y < canvas.side:
                mask[
                    0, max(y - radius, 0) : y + radius + 1, max(x - radius, 0) : x + radius + 1
                ] = 1
        return mask

    def add_click_evidence(self, canvas: Canvas, falloffs: Sequence[Falloff], out: Array) -> None:
        """Add to the plane `out` each falloff's evidence for the class of the nearest clicks."""
        for inside in {click.inside for click in self.clicks}:
            for odds, step_cost, half_distance, exponent in falloffs:
                distance = canvas.compute_distance(
                    self.create_click_mask(canvas, inside), step_cost
                )
                out += (odds if inside else -odds) / (1 + (distance / half_distance) ** exponent)

    def constrain_evidence(self, canvas: Canvas, evidence: Array) -> Array:
        """Return `evidence`, overridden at the clicks and outside the box."""
        foreground = self.create_click_mask(canvas, True)
        background = self.create_click_mask(canvas, False) | ~self.create_box_mask(canvas)
        return evidence + _HARD_LOG_ODDS * (
            canvas.to_float32(foreground) - canvas.to_float32(background)
        )

    def constrain_mask(self, mask: Array) -> None:
        """Apply the constraints to a full-size `mask` exactly, which a coarser canvas cannot do."""
        x, y, width, height = self.box
        mask[:y] = mask[y + height :] = mask[:, :x] = mask[:, x + width :] = False
        for click in self.clicks:
            mask[click.y, click.x] = click.inside


def include_clicks(box: Box, clicks: Sequence[Click]) -> Box:
    """Return `box`, enlarged to contain every foreground click."""
    corners = [(box.x, box.y), (box.x + box.width - 1, box.y + box.height - 1)]
    points = np.array(corners + [click[:2] for click in clicks if click.inside])
    return Box(*points.min(axis=0).tolist(), *(np.ptp(points, axis=0) + 1).tolist())


def read_box(box: Any, shape: tuple[int, int]) -> Box:
    """Return the pixels that `box` (x, y, width, height) overlaps in an image of `shape`."""
    numbers = _parse_numbers(box, 4)
    if numbers is None:
        raise InputError(f"box must be four numbers (x, y, width, height), not {_abbreviate(box)}")
    x, y, width, height = numbers
    name = f"the box ({x:g}, {y:g}, {width:g}, {height:g})"
    if width <= 0 or height <= 0:
        raise InputError(f"{name} is empty: its width and height must be above 0")
    if x < 0 or y < 0 or x + width > shape[1] or y + height > shape[0]:
        raise InputError(f"{name} reaches outside the image, which is {format_size(shape)}")
    left, top = min(math.floor(x), shape[1] - 1), min(math.floor(y), shape[0] - 1)
    return Box(left, top, max(math.ceil(x + width) - left, 1), max(math.ceil(y + height) - top, 1))


def read_clicks(clicks: Any, shape: tuple[int, int]) -> tuple[Click, ...]:
    """Validate rows of (x, y, inside) for an image of `shape`. On one pixel, the last wins."""
    if not isinstance(clicks, Iterable):
        raise InputError(f"clicks must be a sequence of (x, y, inside), not {_abbreviate(clicks)}")
    click_by_pixel = {}
    for click in clicks:
        numbers = _parse_numbers(click, 3)
        if numbers is None or numbers[2] not in (0, 1):
            raise InputError(f"a click must be (x, y, inside: bool), not {_abbreviate(click)}")
        x, y, inside = numbers
        if not (0 <= x < shape[1] and 0 <= y < shape[0]):
            size = format_size(shape)
            raise InputError(f"the click ({x:g}, {y:g}) is outside the image, which is {size}")
        click_by_pixel[int(x), int(y)] = Click(int(x), int(y), bool(inside))
    return tuple(click_by_pixel.values())


def _parse_numbers(argument: Any, count: int) -> list[float] | None:
    try:
        values = list(argument.tolist() if hasattr(argument, "tolist") else argument)
        if len(values) == count and all(isinstance(value, Real | np.bool_) for value in values):
            numbers = [float(value) for value in values]
            return numbers if all(map(math.isfinite, numbers)) else None
    except (TypeError, OverflowError):
        pass
    return None


def _abbreviate(argument: Any) -> str:
    return " ".join(reprlib.repr(argument).split())
