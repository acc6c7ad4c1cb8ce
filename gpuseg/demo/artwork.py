"""The layers of the demo's scene. They are premultiplied RGBA, and tile horizontally."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

ORANGE = (250, 118, 24)
YELLOW = (244, 180, 44)

_CORAL_COLORS = [(222, 96, 128), (150, 98, 196), (226, 140, 84), (74, 186, 156), (214, 196, 120)]
_OUTLINE_COLOR = (26, 22, 30)
# OpenCV draws in fixed point. Subpixel precision preserves the shapes at small frame sizes.
_FRACTION_BITS = 4


def render_water(size: tuple[int, int], rng: Generator) -> NDArray[np.uint8]:
    """Return (H, W, 3) water of `size` (H, W), darker with depth, with light shafts and ridges."""
    height, width = size
    depth = np.linspace(0, 1, height, dtype=np.float32)[:, None]
    water = _lerp((58, 172, 208), (8, 52, 104), np.broadcast_to(depth**0.7, size))
    shafts = _generate_noise((1, width), 22, rng)[0]
    slanted = (np.arange(width) + 0.35 * np.arange(height)[:, None]).astype(int) % width
    light = 13 * shafts[slanted] * (1 - depth) ** 2 + 5 * _generate_texture(size, 12, rng)
    water += light[..., None]
    for level, color in ((0.5, (16, 78, 122)), (0.62, (12, 60, 98))):
        ridge = level + 0.06 * _generate_texture((1, width), 5, rng)
        rock = np.array(color) * (1 + 0.1 * _generate_texture(size, 30, rng)[..., None])
        water = _lerp(water, rock, 0.8 * np.clip((depth - ridge) * 90, 0, 1))
    return _to_uint8(water)


def render_reef(size: tuple[int, int], rng: Generator) -> NDArray[np.uint8]:
    """Return (H, W, 4) sand, weed, boulders, branching coral and bubbles of `size` (H, W)."""
    height, width = size
    # Drawn at twice the width and folded, so that shapes wrap around the left and right edges.
    layer = np.zeros((height, 2 * width, 4), np.uint8)
    unit = min(height, width)

    def sample_point(min_y: float, max_y: float) -> NDArray[np.float64]:
        return np.array([rng.uniform(0.5, 1.5) * width, rng.uniform(min_y, max_y) * height])

    for _ in range(34):
        rise = np.linspace(0, 1, 14)
        wave = 0.018 * np.sin(8 * rise + rng.uniform(0, 6)) + rng.normal(0, 0.03) * rise
        root, length = sample_point(0.88, 0.95), rng.uniform(0.2, 0.5)
        spine = root + unit * np.column_stack([wave, -length * rise])
        half_width = unit * 0.011 * np.sqrt(1 - rise)[:, None] * [1, 0]
        green = np.array([36, 138, 96]) * rng.uniform(0.6, 1.2)
        _fill_polygon(layer, np.vstack([spine - half_width, (spine + half_width)[::-1]]), green)
    for _ in range(16):
        stone = np.array([78, 88, 116]) * rng.uniform(0.7, 1.2)
        center, radii = sample_point(0.84, 0.92), rng.uniform(0.05, 0.12, 2)
        _fill_polygon(layer, center + unit * _create_ellipse(*radii), stone)
    for index in range(15):
        color = _CORAL_COLORS[index % len(_CORAL_COLORS)]
        root, length = sample_point(0.9, 1), unit * rng.uniform(0.05, 0.09)
        _draw_branch(layer, root, -math.pi / 2, length, color, rng)
    for _ in range(40):
        bubble = sample_point(0.03, 0.7) + unit * rng.uniform(0.003, 0.009) * _create_ellipse(1, 1)
        _fill_polygon(layer, bubble, (70, 86, 92), opacity=95)

    depth = np.linspace(0, 1, height, dtype=np.float32)[:, None]
    dune = 0.93 + 0.015 * _generate_noise((1, width), 6, rng)
    reef = _composite(layer[:, :width].astype(np.float32), layer[:, width:].astype(np.float32))
    reef = _lerp(reef, (176, 168, 136, 255), np.clip((depth - dune) * height, 0, 1))
    reef[..., :3] *= 0.92 + 0.1 * _generate_texture(size, 40, rng)[..., None]
    return _to_uint8(reef)


def render_fish(length: float, color: tuple[int, int, int], rng: Generator) -> NDArray[np.uint8]:
    """Return an (N, N, 4) sprite of a striped fish that faces right, with N = 1.25 * `length`."""
    side = max(round(1.25 * length), 8)
    x, y = np.meshgrid(*[np.linspace(-0.5, 0.5, side, dtype=np.float32)] * 2)
    fish = np.zeros((side, side, 4), np.float32)

    def get_distance(cx: float, cy: float, a: float, b: float, shear: float = 0) -> NDArray[Any]:
        """Return the approximate signed distance to an ellipse, positive inside."""
        return (1 - np.hypot((x - cx + shear * (y - cy)) / a, (y - cy) / b)) * min(a, b)

    def fill(inside: NDArray[Any], rgb: ArrayLike) -> None:
        opaque = np.full_like(fish, 255)
        opaque[..., :3] = rgb
        fish[:] = _lerp(fish, opaque, np.clip(inside * side + 0.5, 0, 1))

    def draw_fin(inside: NDArray[Any], ribs: NDArray[Any]) -> None:
        fill(inside, _OUTLINE_COLOR)
        fill(inside - 0.012, np.array(color) * (0.88 + 0.1 * np.sin(ribs))[..., None])

    draw_fin(get_distance(-0.37, 0, 0.115, 0.135), 26 * np.arctan2(y, -0.2 - x))
    draw_fin(get_distance(0.1, -0.17, 0.15, 0.09, 0.4), 170 * (x - 0.5 * y))
    draw_fin(get_distance(-0.13, -0.13, 0.1, 0.1, -0.4), 170 * (x - 0.8 * y))
    draw_fin(get_distance(-0.12, 0.13, 0.085, 0.085, 0.4), 170 * (x + 0.8 * y))
    draw_fin(get_distance(0.11, 0.19, 0.06, 0.085, 0.4), 170 * (x + 0.5 * y))

    body = np.maximum(get_distance(0.11, 0, 0.37, 0.19), get_distance(-0.14, 0, 0.22, 0.085))
    texture = _generate_texture(x.shape, 24, rng)
    shade = (0.8 + 1.5 * np.clip(body, 0, 0.13) + 0.035 * texture)[..., None]
    fill(body, np.array(color) * shade)
    for center, half_width in ((0.26, 0.036), (0.02, 0.046), (-0.25, 0.024)):
        band = half_width - np.abs(x - center - 0.022 * np.cos(17 * y))
        fill(np.minimum(body, band + 0.011), _OUTLINE_COLOR)
        fill(np.minimum(body, band), np.array([246, 246, 240]) * shade)
    draw_fin(get_distance(0.14, 0.06, 0.065, 0.045, 0.5), 22 * np.arctan2(y - 0.03, 0.24 - x))
    fill(get_distance(0.38, -0.035, 0.031, 0.031), (255, 226, 170))
    fill(get_distance(0.383, -0.035, 0.021, 0.021), _OUTLINE_COLOR)
    fill(get_distance(0.39, -0.043, 0.007, 0.007), (255, 255, 255))
    return _to_uint8(fish)


def _draw_branch(
    layer: NDArray[np.uint8],
    root: NDArray[np.float64],
    angle: float,
    length: float,
    color: tuple[int, int, int],
    rng: Generator,
    depth: int = 4,
) -> None:
    tip = root + length * np.array([math.cos(angle), math.sin(angle)])
    shade = [*(np.array(color) * (1 - 0.09 * depth)), 255]
    thickness = max(round(0.22 * length), 1)
    segment = _to_fixed_point([root, tip])
    cv2.polylines(layer, [segment], False, shade, thickness, cv2.LINE_AA, _FRACTION_BITS)
    if depth:
        for rotation in (-rng.uniform(0.2, 0.6), rng.uniform(0.2, 0.6)):
            _draw_branch(layer, tip, angle + rotation, 0.76 * length, color, rng, depth - 1)


def _fill_polygon(
    layer: NDArray[np.uint8], outline: ArrayLike, rgb: ArrayLike, opacity: int = 255
) -> None:
    rgba = np.append(rgb, opacity).tolist()
    cv2.fillPoly(layer, [_to_fixed_point(outline)], rgba, cv2.LINE_AA, _FRACTION_BITS)


def _to_fixed_point(points: ArrayLike) -> NDArray[np.int32]:
    return np.rint(np.asarray(points) * (1 << _FRACTION_BITS)).astype(np.int32)


def _create_ellipse(half_width: float, half_height: float) -> NDArray[np.float64]:
    angles = np.linspace(0, 2 * math.pi, 40, endpoint=False)
    return np.column_stack([half_width * np.cos(angles), half_height * np.sin(angles)])


def _generate_noise(size: tuple[int, ...], cells: int, rng: Generator) -> NDArray[Any]:
    """Return smooth noise of about unit variance, `cells` cells wide, that tiles horizontally."""
    height, width = size
    knots = rng.standard_normal((round(cells * height / width) + 2, cells), np.float32)
    columns = np.linspace(0, cells, width, endpoint=False, dtype=np.float32)
    rows = np.linspace(0, len(knots) - 1, height, dtype=np.float32)
    return cv2.remap(knots, *np.meshgrid(columns, rows), cv2.INTER_CUBIC, None, cv2.BORDER_WRAP)


def _generate_texture(size: tuple[int, ...], cells: int, rng: Generator) -> NDArray[Any]:
    """Return the sum of three octaves of noise."""
    octaves = [0.6**level * _generate_noise(size, cells * 3**level, rng) for level in range(3)]
    return np.sum(octaves, axis=0)


def _lerp(start: ArrayLike, end: ArrayLike, weight: NDArray[Any]) -> NDArray[Any]:
    start, end = np.asarray(start, np.float32), np.asarray(end, np.float32)
    return start + (end - start) * weight[..., None].astype(np.float32)


def _composite(front: NDArray[Any], back: NDArray[Any]) -> NDArray[Any]:
    return front + back * (1 - front[..., 3:] / 255)


def _to_uint8(image: NDArray[Any]) -> NDArray[np.uint8]:
    return np.clip(image + 0.5, 0, 255).astype(np.uint8)
