"""The demo's scene: the camera pans over a reef while a clownfish passes a similar fish."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from gpuseg.demo.artwork import ORANGE, YELLOW, render_fish, render_reef, render_water

FRAME_RATE = 30


@dataclass(frozen=True)
class _Pose:
    x: float
    y: float
    length: float
    heading: float
    tail_phase: float  # Of the wave that travels along the body.
    facing: int = 1  # 1 for right, -1 for left.


def render_clip(
    size: tuple[int, int] = (540, 960), length: int = 120, seed: int = 0
) -> Iterator[tuple[NDArray[np.uint8], NDArray[np.bool_]]]:
    """Yield `length` pairs of an (H, W, 3) uint8 RGB frame and the (H, W) bool mask of the fish.

    `size` is (H, W). `seed` determines the background and the trajectory. A shorter clip is a
    prefix of a longer one, and the fish stays in view for any `length`.

    >>> frame, mask = next(render_clip(size=(90, 160), length=1))
    """
    height, width = size
    rng = np.random.default_rng(seed)
    sway_phase, dive_phase = rng.uniform(-0.5, 0.5, 2)
    fish_length = min(0.3 * width, 0.6 * height)
    water = render_water(size, rng)
    reef = render_reef(size, rng)
    fish = render_fish(fish_length, ORANGE, rng)
    distractor = render_fish(0.7 * fish_length, YELLOW, rng)

    for index in range(length):
        seconds = index / FRAME_RATE
        # Parallax: the water moves more slowly than the reef, so the background has two motions.
        frame = np.roll(water, -round(0.04 * width * seconds), axis=1)
        _composite_layer(frame, _scroll_layer(reef, 0.13 * width * seconds))

        x = width * (1.25 - (0.35 + 0.24 * seconds) % 1.5)
        y = height * (0.36 + 0.05 * math.sin(1.7 * seconds))
        _draw_fish(frame, distractor, _Pose(x, y, 0.7 * fish_length, 0.1, 9 * seconds, -1))

        dive = 1.9 * seconds + dive_phase
        pose = _Pose(
            x=width * (0.5 - 0.24 * math.cos(0.75 * seconds + sway_phase)),
            y=height * (0.53 + 0.17 * math.sin(dive)),
            length=fish_length * (0.95 + 0.13 * math.sin(1.1 * seconds)),
            heading=0.5 * math.cos(dive),
            tail_phase=8 * seconds,
        )
        yield frame, _draw_fish(frame, fish, pose)


def _scroll_layer(layer: NDArray[np.uint8], distance: float) -> NDArray[np.uint8]:
    height, width = layer.shape[:2]
    shift = np.array([[1, 0, -(distance % width)], [0, 1, 0]], np.float64)
    return np.asarray(cv2.warpAffine(layer, shift, (width, height), borderMode=cv2.BORDER_WRAP))


def _composite_layer(image: NDArray[np.uint8], layer: NDArray[np.uint8]) -> None:
    """Composite the premultiplied RGBA `layer` over `image`, in place."""
    transparency = cv2.cvtColor(255 - layer[..., 3], cv2.COLOR_GRAY2RGB)
    background = cv2.multiply(image, transparency, scale=1 / 255)
    image[:] = cv2.add(background, cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB))


def _draw_fish(
    frame: NDArray[np.uint8], sprite: NDArray[np.uint8], pose: _Pose
) -> NDArray[np.bool_]:
    """Bend, rotate and draw `sprite`, and return the mask of pixels with alpha > 1/2."""
    height, width = frame.shape[:2]
    mask = np.zeros((height, width), bool)
    radius = 0.6 * pose.length + 1
    top, bottom = max(int(pose.y - radius), 0), min(int(pose.y + radius) + 1, height)
    left, right = max(int(pose.x - radius), 0), min(int(pose.x + radius) + 1, width)
    if top >= bottom or left >= right:
        return mask

    dy = (np.arange(top, bottom, dtype=np.float32)[:, None] - pose.y) / pose.length
    dx = (np.arange(left, right, dtype=np.float32) - pose.x) / pose.length
    cosine, sine = math.cos(pose.heading), math.sin(pose.heading)
    along = pose.facing * (cosine * dx + sine * dy)
    sideways = cosine * dy - sine * dx
    from_head = 0.5 - along
    sideways += 0.075 * from_head**2 * np.sin(pose.tail_phase - 5 * from_head)

    side = sprite.shape[0]
    columns, rows = (along + 0.5) * side - 0.5, (sideways + 0.5) * side - 0.5
    layer = np.asarray(cv2.remap(sprite, columns, rows, cv2.INTER_LINEAR), np.uint8)
    _composite_layer(frame[top:bottom, left:right], layer)
    mask[top:bottom, left:right] = layer[..., 3] > 127
    return mask
