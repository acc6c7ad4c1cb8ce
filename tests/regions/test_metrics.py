import math

import numpy as np
import pytest

from gpuseg import InputError, connected_regions
from gpuseg.metrics import borsotti, obc, region_count, region_scores
from support.images import make_natural_image


def make_red_row(*levels):
    return np.uint8([[(level, 0, 0) for level in levels]])


def test_obc_counts_object_pixels_of_regions_at_least_5_percent_outside():
    labels = np.repeat([[0], [1], [2]], 40, axis=1)
    mask = np.ones((3, 40), bool)
    mask[1, :1], mask[2, :2] = False, False
    assert obc(labels, mask) == 38 / 117
    assert obc(labels, mask, threshold=0.025) == 77 / 117


def test_obc_uses_8_connected_regions():
    mask = np.array([[1, 0, 0], [0, 0, 0]])
    assert obc(np.array([[-7, 0, -7], [0, 0, 0]]), mask) == 0
    assert obc(np.array([[-7, 0, 0], [0, -7, 0]]), mask) == 1
    assert obc(np.array([[256, 0, 0], [0, 0, 0]]), mask) == 0


def test_borsotti_matches_a_worked_example():
    # Ten pixels 3 from their mean, and two regions of one pixel.
    image, labels = make_red_row(*5 * [10, 16], 90, 200), np.array([[0] * 10 + [1, 2]])
    scale, small = math.sqrt(3) / (10_000 * 12), (1 / 10) ** 2 + 2 * 2**2
    assert borsotti(image, labels) == pytest.approx(scale * (10 * 3**2 / 2 + small))
    assert borsotti(image, labels, literal=True) == pytest.approx(scale * (30**2 / 2 + small))


def test_borsotti_scores_only_the_mask_and_sums_the_channels():
    image = np.uint8([[(0, 0, 0), (2, 4, 6), (255, 0, 0), (9, 9, 9)]])
    score = borsotti(image, np.array([[5, 5, 5, 6]]), np.array([[255, 255, 0, 0]]))
    assert score == pytest.approx((2 * 14 / (1 + math.log10(2)) + 1 / 4) / 20_000)


def test_connected_regions_are_counted_separately():
    image, labels, mask = (
        make_red_row(0, 9, 50, 9),
        np.array([[1, 0, 1, 3]]),
        np.array([[1, 1, 1, 0]]),
    )
    assert borsotti(image, labels, mask, connected=True) == pytest.approx(3**0.5 * 27 / 30_000)
    assert (region_count(labels, mask), region_count(labels, mask, connected=True)) == (2, 3)
    assert region_count(labels) == 3


def test_only_literal_borsotti_grows_with_resolution():
    image = make_natural_image(60, 80)
    large = image.repeat(3, axis=0).repeat(3, axis=1)
    default, literal = (
        np.divide(*(borsotti(it, it[..., 0] // 64, literal=literal) for it in (large, image)))
        for literal in (False, True)
    )
    assert 0.7 < default < 1 and literal > 6


def test_region_scores_matches_the_single_metrics_on_any_device(backend):
    image = make_natural_image(20, 30)
    labels, mask = image[..., 0] // 32, np.tri(20, 30, dtype=bool)
    assert region_scores(*map(backend.device.adopt, (image, labels, mask))) == (
        obc(labels, mask),
        borsotti(image, labels, mask),
        region_count(labels, mask),
        borsotti(image, labels, mask, connected=True),
        region_count(labels, mask, connected=True),
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: obc(np.zeros((2, 3), int), np.zeros((2, 3), int)), "mask is empty"),
        (lambda: obc(np.zeros((2, 3), int), np.ones((3, 2), int)), "swapped"),
        (lambda: obc(np.zeros((2, 3)), np.ones((2, 3), int)), "labels must be bool or integer"),
        (lambda: obc(np.ones((2, 3), int), np.ones((2, 3), int), 5), "threshold"),
        (lambda: borsotti(make_red_row(1, 2), np.zeros((1, 3), int)), "labels is 3x1"),
        (lambda: connected_regions(np.zeros((0, 3), np.uint8)), "no pixels"),
    ],
)
def test_invalid_arguments_are_rejected(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_gpu_connected_regions_rejects_wide_labels(cuda):
    with pytest.raises(InputError, match="bool or uint8, not int32"):
        connected_regions(cuda.device.adopt(np.zeros((2, 2), np.int32)))
