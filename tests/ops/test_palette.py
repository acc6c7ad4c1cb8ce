import numpy as np
import pytest

from gpuseg.backend.cuda import operations
from support.images import make_natural_image, make_noise_image


def count_and_sum_colors(backend, image, mask, bins):
    """Return the increments to counts and sums, which are initialized to 7."""
    to_device, to_host = backend.device.adopt, backend.device.to_host
    shape = (len(image), bins, bins, bins)
    counts = to_device(np.full(shape, 7, np.int64))
    sums = to_device(np.full((*shape, 4), 7, np.int64))
    mask = None if mask is None else to_device(mask)
    backend.palette.count_colors(image=to_device(image), mask=mask, counts=counts)
    backend.palette.sum_colors(image=to_device(image), mask=mask, sums=sums)
    return to_host(counts) - 7, to_host(sums) - 7


def assert_matches_histogramdd(backend, image, mask, bins):
    counts, sums = count_and_sum_colors(backend, image, mask, bins)
    np.testing.assert_array_equal(sums[..., 3], counts)
    for slot, pixels in enumerate(image):
        colors = pixels.reshape(-1, 3) if mask is None else pixels[mask[slot]]
        for field, weights in enumerate([*colors.T, None]):
            expected, _ = np.histogramdd(colors, bins, [(0, 256)] * 3, weights=weights)
            np.testing.assert_array_equal(sums[slot, ..., field], expected)


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize(
    ("shape", "bins"),
    [((1, 1, 1), 32), ((3, 7, 5), 1), ((2, 37, 61), 32), ((2, 40, 52), 8), ((1, 33, 35), 7)],
)
def test_count_colors_and_sum_colors_match_histogramdd(backend, shape, bins, is_masked):
    mask = make_noise_image(*shape, seed=1)[..., 0] > 100 if is_masked else None
    assert_matches_histogramdd(backend, make_noise_image(*shape), mask, bins)


@pytest.mark.parametrize("make_image", [make_noise_image, make_natural_image])
def test_count_colors_and_sum_colors_handle_table_overflow_and_runs(
    backend, monkeypatch, make_image
):
    monkeypatch.setattr(operations, "_RESIDENT_BLOCKS", 3)
    assert_matches_histogramdd(backend, make_image(199, 171)[None], None, 32)


def test_count_colors_is_exact_beyond_float32_precision(cpu):
    count = 2**24 + 3
    for bins in (32, 3):
        counts = np.zeros((1, bins, bins, bins), np.int64)
        cpu.palette.count_colors(
            image=np.zeros((1, 1, count, 3), np.uint8), mask=None, counts=counts
        )
        assert counts[0, 0, 0, 0] == count


@pytest.mark.parametrize(("shape", "zoom"), [((1, 1, 1), 16), ((3, 7, 5), 1), ((2, 9, 45), 4)])
def test_cut_out_fills_the_background_and_repeats_pixels(backend, shape, zoom):
    to_device = backend.device.adopt
    image, mask, fill = (
        make_noise_image(*shape),
        make_noise_image(*shape, seed=1)[..., 0] > 100,
        make_noise_image(shape[0], seed=2),
    )
    expected = np.where(mask[..., None], image, fill[:, None, None]).repeat(zoom, 1).repeat(zoom, 2)
    canvas = backend.xp.empty(expected.shape, dtype=np.uint8)
    backend.palette.cut_out(
        image=to_device(image), mask=to_device(mask), fill=to_device(fill), canvas=canvas
    )
    np.testing.assert_array_equal(backend.device.to_host(canvas), expected)


@pytest.mark.parametrize("bins", [8, 32])
@pytest.mark.parametrize("is_masked", [False, True])
def test_count_colors_matches_sum_colors_on_a_large_image(cpu, bins, is_masked):
    image = make_noise_image(1, 401, 403)
    mask = image[..., 0] % 3 > 0 if is_masked else None
    counts, sums = np.zeros((1, *[bins] * 3), np.int64), np.zeros((1, *[bins] * 3, 4), np.int64)
    cpu.palette.count_colors(image=image, mask=mask, counts=counts)
    cpu.palette.sum_colors(image=image, mask=mask, sums=sums)
    np.testing.assert_array_equal(counts, sums[..., 3])
