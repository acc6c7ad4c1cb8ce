"""The saliency operations of each backend, against SciPy or analytic values."""

import numpy as np
import pytest
from scipy import ndimage

from gpuseg.backend.protocol.saliency import (
    FEATURES,
    LEVEL_PAIRS,
    Pyramid,
    get_level_shape,
    get_pyramid_size,
)
from support.images import make_noise_image
from support.operations import draw_uniform, make_output, run_operation

BINOMIAL = np.array([1, 4, 6, 4, 1]) / 16
# Batch, height and width of the image. The last spans several tiles of every kernel.
SIZES = [(1, 1, 1), (3, 7, 18), (1, 150, 277)]


def halve_with_scipy(planes):
    for axis in (-1, -2):
        planes = ndimage.correlate1d(planes, BINOMIAL, axis, np.float64, mode="mirror")
    return planes[..., ::2, ::2]


def enlarge_with_scipy(plane, factor, shape):
    return ndimage.map_coordinates(plane, np.indices(shape) / factor, order=1, mode="nearest")


def make_random_pyramid(batch, height, width):
    shape = (batch, FEATURES, get_pyramid_size(height, width))
    return Pyramid(np.random.default_rng(0).random(shape, np.float32), height, width)


def copy_to_device(backend, pyramid):
    return Pyramid(backend.device.adopt(pyramid.planes.copy()), pyramid.height, pyramid.width)


def copy_to_host(backend, pyramid):
    return Pyramid(backend.device.to_host(pyramid.planes), pyramid.height, pyramid.width)


def merge_maps(backend, maps, group_sizes, squared=False, weighted=True):
    merged = backend.xp.empty((len(maps), len(group_sizes), *maps.shape[2:]), dtype=np.float32)
    backend.saliency.merge_maps(
        maps=backend.device.adopt(maps),
        group_sizes=group_sizes,
        squared=squared,
        weighted=weighted,
        merged=merged,
    )
    return backend.device.to_host(merged)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-6, equal_nan=False)


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 2, 3), (2, 19, 163), (1, 34, 324)])
@pytest.mark.parametrize("channels", [1, 3])
def test_halve_image_matches_scipy(backend, shape, channels):
    image = make_noise_image(*shape)[..., :channels]
    expected = np.floor(np.moveaxis(halve_with_scipy(np.moveaxis(image, 3, 1)), 1, 3) + 0.5)
    half = backend.xp.empty(expected.shape, dtype=np.uint8)
    backend.saliency.halve_image(image=backend.device.adopt(image), result=half)
    np.testing.assert_array_equal(backend.device.to_host(half), expected)


@pytest.mark.parametrize("shape", SIZES)
def test_halve_plane_matches_scipy(backend, shape):
    plane = draw_uniform(-1, 1, *shape)
    half = make_output(*halve_with_scipy(plane).shape)
    assert_close(
        run_operation(backend, "saliency.halve_plane", plane=plane, result=half, atol=1e-6),
        halve_with_scipy(plane),
    )


@pytest.mark.parametrize(
    ("shape", "result_shape"),
    [((1, 1, 1), (1, 1)), ((3, 5, 6), (9, 7)), ((2, 37, 150), (11, 41)), ((1, 8, 12), (2, 3))],
)
def test_shrink_centered_averages_the_reflected_image(backend, shape, result_shape):
    image = make_noise_image(*shape)
    padding = [
        (extra // 2, extra - extra // 2) for extra in np.multiply(result_shape, 4) - shape[1:]
    ]
    expected = np.pad(image.astype(int), [(0, 0), *padding, (0, 0)], mode="symmetric")
    for _ in range(2):
        expected = (sum(expected[:, y::2, x::2] for y, x in np.ndindex(2, 2)) + 2) // 4
    result = backend.xp.empty(expected.shape, dtype=np.uint8)
    backend.saliency.shrink_centered(image=backend.device.adopt(image), result=result)
    np.testing.assert_array_equal(backend.device.to_host(result), expected)


@pytest.mark.parametrize("shape", [(1, 1), (23, 19), (41, 67)])
def test_find_brightest_reduces_each_slot_separately(backend, shape):
    image = make_noise_image(4, *shape) // 4
    image[0, 0, 0, 0], image[1, -1, -1, 2], image[2, 0, 0, 0] = 90, 100, 200
    brightest = backend.device.adopt(np.int32([0, 0, 0, 70]))
    backend.saliency.find_brightest(image=backend.device.adopt(image), brightest=brightest)
    assert backend.device.to_host(brightest).tolist() == [90, 100, 200, 70]


def test_find_brightest_covers_the_whole_image(backend):
    image = np.zeros((64, 1, 341, 3), np.uint8)
    image[np.arange(64), 0, np.arange(64) * 5, 1] = np.arange(1, 65)
    brightest = backend.device.adopt(np.zeros(64, np.int32))
    backend.saliency.find_brightest(image=backend.device.adopt(image), brightest=brightest)
    assert backend.device.to_host(brightest).tolist() == list(range(1, 65))


def test_split_features_gives_known_values(backend):
    features_by_color = {
        (200, 0, 0): (200 / 765, 1, 0),
        (0, 100, 0): (100 / 765, -1, 0),
        (0, 0, 21): (21 / 765, 0, 1),
        (200, 200, 0): (400 / 765, 0, -1),
        (200, 100, 50): (350 / 765, 0.5, -0.25),
        (20, 0, 0): (20 / 765, 0, 0),
        (0, 0, 0): (0, 0, 0),
    }
    image = np.uint8([[list(features_by_color)]] * 2)
    before = make_random_pyramid(2, 4, 4 * len(features_by_color))
    pyramid, to_device = copy_to_device(backend, before), backend.device.adopt
    backend.saliency.split_features(
        image=to_device(image), brightest=to_device(np.int32([200, 0])), pyramid=pyramid
    )
    before.level(2)[:, :3, 0] = np.transpose(list(features_by_color.values()))
    before.level(2)[1, 1, 0, 5] = 1  # In the darker slot, the dark red has a hue.
    assert_close(copy_to_host(backend, pyramid).planes, before.planes)


@pytest.mark.parametrize("size", [*SIZES, (1, 370, 421)])
def test_build_pyramid_matches_scipy(backend, size):
    expected = make_random_pyramid(*size)
    pyramid = copy_to_device(backend, expected)
    backend.saliency.build_pyramid(pyramid=pyramid)
    for level in range(3, 9):
        expected.level(level)[:, :3] = halve_with_scipy(expected.level(level - 1)[:, :3])
    assert_close(copy_to_host(backend, pyramid).planes, expected.planes)


@pytest.mark.parametrize("size", SIZES)
def test_filter_orientations_matches_two_dimensional_gabor_filters(backend, size):
    expected = make_random_pyramid(*size)
    pyramid = copy_to_device(backend, expected)
    backend.saliency.filter_orientations(pyramid=pyramid)
    y, x = np.mgrid[-4:5, -4:5]
    envelope = np.exp(-(x * x + y * y) / (2 * 2.33**2))
    envelope /= envelope.sum()
    for feature, angle in enumerate(np.radians([0, 45, 90, 135]), start=3):
        gabor = envelope * np.exp(2j * np.pi / 7 * (x * np.cos(angle) + y * np.sin(angle)))
        gabor -= gabor.sum() * envelope
        for level in range(2, 9):
            for planes in expected.level(level):
                padded = np.pad(planes[0].astype(float), 4, mode="reflect")
                planes[feature] = np.abs(ndimage.correlate(padded, gabor))[4:-4, 4:-4]
    assert_close(copy_to_host(backend, pyramid).planes, expected.planes)


@pytest.mark.parametrize("size", SIZES)
def test_compute_contrast_maps_matches_scipy(backend, size):
    pyramid = make_random_pyramid(*size)
    maps = backend.xp.empty((size[0], 42, *get_level_shape(*size[1:], 4)), dtype=np.float32)
    backend.saliency.compute_contrast_maps(
        pyramid=copy_to_device(backend, pyramid), noise_floor=0.125, maps=maps
    )
    maps = backend.device.to_host(maps)
    for slot, feature, pair in np.ndindex(size[0], FEATURES, 6):
        fine, coarse = LEVEL_PAIRS[pair]
        center = pyramid.level(fine)[slot, feature]
        surround = enlarge_with_scipy(
            pyramid.level(coarse)[slot, feature], 2 ** (coarse - fine), center.shape
        )
        expected = np.maximum(np.abs(center - surround) - 0.125, 0)
        for _ in range(fine, 4):
            expected = halve_with_scipy(expected)
        assert_close(maps[slot, 6 * feature + pair], expected)


def test_merge_maps_weights_groups_by_their_peaks(backend):
    maps = np.zeros((1, 6, 5, 7), np.float32)
    maps[0, 0, 1:3, 2:5] = 3  # one plateau
    maps[0, 1, 0, 6] = maps[0, 2, 1, 0] = 2  # a group with two equal peaks, in different corners
    maps[0, 3, 4, ::2] = 8, 4, 2, 0.5  # the last is too low to be a peak
    maps[0, 5] = 4  # flat
    np.testing.assert_allclose(
        merge_maps(backend, maps, (1, 2, 1, 1, 1)).max(axis=(2, 3))[0],
        [1, (1 - 1 / 2) ** 2, (1 - 0.75 / 3) ** 2, 0, 1],
    )
    assert_close(
        merge_maps(backend, maps, (3, 3), squared=True, weighted=False)[0, 1, 4, :3],
        [1, 1 / 9, 4 / 9],
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (37, 61)])
@pytest.mark.parametrize("squared", [False, True])
def test_merge_maps_is_the_same_on_both_backends(cpu, cuda, shape, squared):
    maps = np.random.default_rng(0).random((2, 4, *shape), np.float32)
    assert_close(merge_maps(cuda, maps, (1, 3), squared), merge_maps(cpu, maps, (1, 3), squared))


@pytest.mark.parametrize(("shape", "factor"), [((1, 1), 16), ((37, 50), 16), ((9, 33), 1)])
def test_enlarge_map_matches_scipy(backend, shape, factor):
    small_shape = get_level_shape(*shape, factor.bit_length() - 1)
    small = np.random.default_rng(0).random((2, *small_shape), np.float32)
    large = backend.xp.empty((2, *shape), dtype=np.float32)
    backend.saliency.enlarge_map(small=backend.device.adopt(small), factor=factor, large=large)
    assert_close(
        backend.device.to_host(large), [enlarge_with_scipy(plane, factor, shape) for plane in small]
    )


def test_enlarge_map_replicates_the_border_above_top_and_before_left(backend):
    small = np.random.default_rng(0).random((2, 3, 4), np.float32)
    large = backend.xp.empty((2, 12, 19), dtype=np.float32)
    backend.saliency.enlarge_map(
        small=backend.device.adopt(small), factor=4, large=large, top=2, left=3
    )
    expected = [
        np.pad(enlarge_with_scipy(it, 4, (10, 16)), ((2, 0), (3, 0)), "edge") for it in small
    ]
    assert_close(backend.device.to_host(large), expected)
