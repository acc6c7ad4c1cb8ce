import cv2
import numpy as np
from hypothesis import given

from gpuseg.exports import matte
from support import strategies

RED, BLUE = np.float32([0.9, 0.2, 0.1]), np.float32([0.1, 0.3, 0.8])


def compute_matte(image, mask, radius):
    return matte.compute_matte(cv2.split(image), mask, radius)


def test_alpha_matches_position_and_softness_of_image_edge():
    columns = np.tile(np.arange(60, dtype=np.float32), (30, 1))
    for softness in (1, 4):
        expected = ((30 - columns) / softness + 0.5).clip(0, 1)
        image = BLUE + expected[..., None] * (RED - BLUE)
        mask = columns < 32
        blurred = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 1)
        error = np.abs(compute_matte(image, mask, 4) - expected).sum()
        assert error < 0.3 * np.abs(blurred - expected).sum()


def test_alpha_follows_mask_without_image_edge():
    mask = np.hypot(*np.indices((40, 40)) - 20) < 12
    noise = np.random.default_rng(0).random((40, 40, 3), np.float32)
    for image in (noise, np.zeros_like(noise)):
        assert np.array_equal(compute_matte(image, mask, 2) > 0.5, mask)


def test_line_thinner_than_radius_is_preserved():
    mask = np.zeros((40, 40), bool)
    mask[20] = True
    alpha = compute_matte(np.where(mask[..., None], RED, BLUE), mask, 4)
    assert alpha[mask].min() > 0.9 and alpha[~mask].max() < 0.1


@given(strategies.images_with_masks())
def test_alpha_changes_only_in_edge_band(pair):
    image, mask = map(np.ascontiguousarray, pair)
    alpha = compute_matte(image / np.float32(255), mask, 2)
    assert ((alpha >= 0) & (alpha <= 1)).all()
    square = np.ones((5, 5), np.uint8)
    is_outside_band = cv2.erode(mask.view(np.uint8), square) == cv2.dilate(
        mask.view(np.uint8), square
    )
    assert np.array_equal(alpha[is_outside_band], mask[is_outside_band])
