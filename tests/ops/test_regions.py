import numpy as np
import pytest
from scipy import ndimage

from gpuseg.frame import CONVERSION_BITS, Frame
from support.images import make_natural_image, make_noise_image
from support.operations import SHAPES, Updated, draw_integers, make_output, run_operation


@pytest.mark.parametrize("shift", [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("shape", [*SHAPES, (4, 67, 34)])
def test_convert_yuv_matches_the_integer_conversion(backend, shape, shift):
    batch, height, width = shape
    luma, u, v = np.moveaxis(make_noise_image(*shape), -1, 0)
    u, v = (plane[:, :: 1 + shift[0], :: 1 + shift[1]] for plane in (u, v))
    color_spaces = [("bt709", False), ("bt601", True), ("bt2020", False), ("bt601", False)][:batch]
    conversion = np.stack(
        [Frame((luma, u, v), *color_space).get_conversion_matrix() for color_space in color_spaces]
    )
    rgb = make_output(*shape, 3, dtype=np.uint8)
    rgb = run_operation(
        backend, "regions.convert_yuv", luma=luma, u=u, v=v, conversion=conversion, rgb=rgb
    )
    rows, columns = np.arange(height)[:, None] >> shift[0], np.arange(width) >> shift[1]
    yuv = np.stack([luma, u[:, rows, columns], v[:, rows, columns], np.ones(shape, int)], -1)
    expected = np.einsum("bij,byxj->byxi", conversion, yuv) >> CONVERSION_BITS
    np.testing.assert_array_equal(rgb, expected.clip(0, 255))


def number_regions(backend, labels):
    labels = np.uint8(labels)
    return run_operation(
        backend,
        "regions.number_regions",
        labels=labels,
        regions=make_output(*labels.shape, dtype=np.int32),
    )


def number_with_scipy(plane):
    regions = np.zeros(plane.shape, int)
    for value in np.unique(plane):
        components, _ = ndimage.label(plane == value, np.ones((3, 3)))
        regions += np.where(components, components + regions.max(), 0)
    _, first_indices, inverse_indices = np.unique(regions, return_index=True, return_inverse=True)
    return first_indices.argsort().argsort()[inverse_indices]


def test_number_regions_connects_diagonals_but_does_not_wrap_rows(backend):
    labels = [[7, 0, 0, 7], [0, 7, 0, 0], [7, 5, 5, 7]]
    assert number_regions(backend, [labels]).tolist() == [
        [[0, 1, 1, 2], [1, 0, 1, 1], [0, 3, 3, 4]]
    ]


@pytest.mark.parametrize("count", [1, 2, 3, 200])
@pytest.mark.parametrize("shape", [*SHAPES, (2, 35, 3)])
def test_number_regions_matches_scipy_on_noise(backend, shape, count):
    labels = draw_integers(count, *shape)
    np.testing.assert_array_equal(
        number_regions(backend, labels), [*map(number_with_scipy, labels)]
    )


def test_number_regions_matches_scipy_on_long_runs_and_winding_regions(backend):
    serpentine = np.zeros((41, 101), np.uint8)
    serpentine[:, 1::2], serpentine[0, 1::4], serpentine[-1, 3::4] = 1, 0, 0
    rings = np.hypot(*np.ogrid[-20:21, -50:51]) // 3 % 2
    labels = np.uint8([serpentine, rings, make_natural_image(41, 101)[..., 0] // 40])
    np.testing.assert_array_equal(
        number_regions(backend, labels), [*map(number_with_scipy, labels)]
    )


def test_sum_outline_contrast_adds_known_moments(backend):
    image, mask = np.zeros((1, 1, 5, 3), np.uint8), np.array([[[1, 0, 0, 0, 0]]], bool)
    image[0, 0, 0], image[0, 0, 3:] = (30, 0, 9), (0, 40, 9)
    initial = Updated(np.ones((1, 3, 3), np.int64))
    moments = run_operation(
        backend, "regions.sum_outline_contrast", image=image, mask=mask, moments=initial
    )
    expected = np.array([[900, -1200, 0], [-1200, 1600, 0], [0, 0, 0]]) * (2**24 // 2600)
    np.testing.assert_array_equal(moments[0], 1 + expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_sum_outline_contrast_is_invariant_to_transposition(backend, shape):
    image, mask = make_noise_image(*shape), draw_integers(2, *shape) > 0
    initial = Updated(np.zeros((len(image), 3, 3), np.int64))
    original, transposed = (
        run_operation(
            backend, "regions.sum_outline_contrast", image=pixels, mask=region, moments=initial
        )
        for pixels, region in ((image, mask), (image.swapaxes(1, 2), mask.swapaxes(1, 2)))
    )
    np.testing.assert_array_equal(original, transposed)
