import numpy as np
import pytest

from gpuseg.checks import check_image, check_mask
from gpuseg.errors import InputError


@pytest.mark.parametrize(
    ("shape", "dtype", "message"),
    [
        ((4, 6), np.uint8, r"frame must have shape \(height, width, 3\), not \(4, 6\)$"),
        ((3, 4, 6), np.uint8, "move the channels to the last axis"),
        ((4, 6, 4), np.uint8, "drop the alpha channel"),
        ((4, 6, 3), np.float32, "must be uint8 .* not float32"),
        ((0, 6, 3), np.uint8, "has no pixels"),
    ],
)
def test_check_image_rejects_invalid_images(shape, dtype, message):
    with pytest.raises(InputError, match=message):
        check_image(np.zeros(shape, dtype), "frame")


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.ones((4, 6, 1), bool), r"must have shape \(height, width\)"),
        (np.ones((4, 6)), "must be bool or integer, not float64"),
        (np.ones((5, 6), bool), "mask is 6x5 but the image is 6x4$"),
        (np.ones((6, 4), bool), "mask is 4x6 but the image is 6x4: width and height are swapped"),
        (np.zeros((4, 6), np.uint8), "mask is empty"),
    ],
)
def test_check_mask_rejects_invalid_masks(backend, mask, message):
    with pytest.raises(InputError, match=message):
        check_mask(backend.device.adopt(mask), (4, 6, 3), xp=backend.xp)


def test_check_mask_accepts_an_empty_mask_if_allowed():
    check_mask(np.zeros((4, 6), bool), (4, 6), allow_empty=True)
