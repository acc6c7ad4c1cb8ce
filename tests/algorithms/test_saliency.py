import colorsys

import cv2
import numpy as np
import pytest

from gpuseg.algorithms.saliency import compute_image_saliency, saliency_map
from gpuseg.errors import InputError
from support.images import make_natural_image, make_noise_image

CELL_SIZE = 96
CELLS = 5
TARGET = (3, 1)


def find_salient_cell(draw, background):
    """Return the cell of maximum saliency, in a jittered grid of items drawn by `draw`."""
    rng = np.random.default_rng(0)
    image = np.full((CELL_SIZE * CELLS, CELL_SIZE * CELLS, 3), background, np.uint8)
    for cell in np.ndindex(CELLS, CELLS):
        draw(
            image,
            np.array(cell) * CELL_SIZE + CELL_SIZE // 2 + rng.integers(-3, 4, 2),
            cell == TARGET,
        )
    y, x = divmod(int(saliency_map(image).argmax()), len(image))
    return x // CELL_SIZE, y // CELL_SIZE


def make_disc_drawer(target_color, other_color):
    def draw(image, center, is_target):
        cv2.circle(image, center, 20, target_color if is_target else other_color, -1)

    return draw


@pytest.mark.parametrize("hue", range(0, 360, 30))
def test_every_hue_pops_out_from_equally_bright_grays(hue):
    color = [255 * level for level in colorsys.hsv_to_rgb(hue / 360, 1, 1)]
    assert find_salient_cell(make_disc_drawer(color, [sum(color) / 3] * 3), background=40) == TARGET


@pytest.mark.parametrize(
    ("target", "others"),
    [((255, 0, 0), (0, 255, 0)), ((0, 255, 0), (255, 0, 0)), ((255,) * 3, (90,) * 3)],
)
def test_opponent_colors_and_brightness_pop_out(target, others):
    assert find_salient_cell(make_disc_drawer(target, others), background=0) == TARGET


@pytest.mark.parametrize("degrees", range(0, 180, 15))
def test_every_orientation_pops_out(degrees):
    def draw(image, center, is_target):
        angle = np.radians(degrees if is_target else degrees + 90)
        half_length = np.rint(28 * np.array([np.cos(angle), np.sin(angle)])).astype(int)
        cv2.line(image, center - half_length, center + half_length, (255,) * 3, 9, cv2.LINE_AA)

    assert find_salient_cell(draw, background=0) == TARGET


def make_dot_grid(width, height, spacing, background):
    """Return gray dots, and the (x, y) of the one red dot among them."""
    image = np.full((height, width, 3), background, np.uint8)
    target = (spacing * 5 // 2,) * 2
    for y in range(spacing // 2, height, spacing):
        for x in range(spacing // 2, width, spacing):
            color = (255, 0, 0) if (x, y) == target else (128,) * 3
            cv2.circle(image, (x, y), spacing // 4, color, -1)
    return image, target


@pytest.mark.parametrize("grid", [(200, 150, 25, 255), (200, 150, 20, 200), (320, 240, 40, 30)])
def test_borders_of_a_small_image_are_not_salient(backend, grid):
    image, target = make_dot_grid(*grid)
    saliency = backend.device.to_host(saliency_map(backend.device.adopt(image)))
    y, x = np.unravel_index(saliency.argmax(), saliency.shape)
    assert np.abs(np.subtract((x, y), target)).max() <= 8
    assert max(saliency[[0, -1]].max(), saliency[:, [0, -1]].max()) < 0.25


@pytest.mark.parametrize("shape", [(150, 200), (240, 320), (271, 533)])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_mirrored_image_gives_the_mirrored_map(shape, axis):
    image = make_natural_image(*shape)
    difference = np.abs(np.flip(saliency_map(np.flip(image, axis)), axis) - saliency_map(image))
    assert difference.mean() < 0.015 and difference.max() < 0.15


@pytest.mark.parametrize("size", [31, 32, 33, 64, 65, 260, 261])
def test_the_maximum_is_one_at_any_alignment(size):
    assert saliency_map(make_noise_image(size, size + 1)).max() == 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (2, 3), (17, 15), (255, 257)])
def test_any_size_gives_a_map_in_range(shape):
    saliency = saliency_map(make_noise_image(*shape))
    assert saliency.shape == shape and saliency.dtype == np.float32
    assert saliency.min() >= 0 and saliency.max() in (0, 1)


@pytest.mark.parametrize("color", [(0, 0, 0), (255, 255, 255), (201, 77, 13)])
def test_a_uniform_image_gives_zeros(backend, color):
    image = backend.device.adopt(np.full((37, 70, 3), color, np.uint8))
    assert not backend.device.to_host(saliency_map(image)).any()


@pytest.mark.parametrize("shape", [(1, 1), (131, 190)])
def test_backends_agree_on_a_strided_image(cuda, shape):
    image = make_natural_image(shape[0], 2 * shape[1])
    view = np.s_[::-1, ::2, ::-1]
    saliency = cuda.device.to_host(saliency_map(cuda.device.adopt(image)[view]))
    np.testing.assert_allclose(saliency, saliency_map(image[view].copy()), atol=1e-3)


def test_images_in_a_batch_do_not_affect_each_other(cpu):
    images = np.stack([make_natural_image(90, 70), make_noise_image(90, 70) // 9])
    np.testing.assert_array_equal(
        compute_image_saliency(cpu, images), [saliency_map(i) for i in images]
    )


def test_a_gpu_gets_few_launches_and_no_transfers(cuda, cuda_counts):
    image = cuda.device.adopt(make_natural_image(64, 64))
    cuda_counts.reset()
    saliency_map(image)
    assert cuda_counts.launches <= 12
    assert cuda_counts.uploads == cuda_counts.downloads == cuda_counts.synchronizations == 0


def test_a_gray_image_is_rejected():
    with pytest.raises(InputError, match="must have shape"):
        saliency_map(np.zeros((8, 8), np.uint8))
