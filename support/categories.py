"""Synthetic categories: each image has an ellipse that differs from the background in one way."""

import numpy as np

from gpuseg import Frame


def make_ellipse(shape, x, y, x_radius, y_radius) -> np.ndarray:
    rows, columns = np.indices(shape)
    return np.hypot((columns - x) / x_radius, (rows - y) / y_radius) < 1


def draw_image(shape, *regions, background=(60, 120, 70), noise_sigma=4.0) -> np.ndarray:
    """Draw `regions`, pairs of a mask and a color, on a uniform background, and add noise."""
    image = np.zeros((*shape, 3)) + background
    for mask, color in regions:
        image[mask] = color
    image += np.random.default_rng(0).normal(0, noise_sigma, image.shape)
    return image.clip(0, 255).astype(np.uint8)


def make_example(kind: str, seed: int, shape=(96, 128)) -> tuple[np.ndarray, np.ndarray]:
    """Return an image and its mask.

    `red` has a blue distractor, `striped` has stripes orthogonal to the background's, and `hidden`
    has no visible object.
    """
    rng = np.random.default_rng(seed)
    height, width = shape
    (x, distractor_x), y = rng.permutation([0.28, 0.72]) * width, rng.uniform(0.4, 0.6) * height
    radii = rng.uniform(0.16, 0.2) * width, rng.uniform(0.2, 0.3) * height
    mask = make_ellipse(shape, x, y, *radii)
    if kind == "red":
        distractor = make_ellipse(shape, distractor_x, y, *radii)
        background = rng.uniform((50, 100, 50), (90, 150, 90))
        return draw_image(
            shape, (mask, (200, 50, 40)), (distractor, (40, 60, 200)), background=background
        ), mask
    if kind == "striped":
        rows, columns = np.indices(shape) * 128 / max(shape)
        is_bright = np.sin(np.where(mask, columns, rows) + rng.uniform(0, 6)) > 0
        return draw_image(shape, (is_bright, (170, 170, 170)), background=(90, 90, 90)), mask
    return draw_image(shape), mask


def make_examples(kind: str, count: int, first: int = 0) -> tuple[tuple, tuple]:
    """Return a tuple of `count` images and a tuple of their masks."""
    return tuple(zip(*(make_example(kind, first + seed) for seed in range(count)), strict=True))


def make_depth(mask: np.ndarray) -> np.ndarray:
    """Return a noisy depth map in millimeters."""
    return np.where(mask, 1500, 2500) + np.random.default_rng(1).normal(0, 200, mask.shape)


def to_yuv(image: np.ndarray) -> Frame:
    """Full-range BT.601, 4:2:0."""
    matrix = [[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]]
    yuv = np.rint(image @ np.transpose(matrix) + (0, 128, 128)).clip(0, 255).astype(np.uint8)
    return Frame((yuv[..., 0], yuv[::2, ::2, 1], yuv[::2, ::2, 2]), "bt601", full_range=True)
