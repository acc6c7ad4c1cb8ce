import numpy as np
import pytest

from gpuseg.algorithms.palette import color_histogram, dominant_colors, image_seeds, salient_colors
from gpuseg.errors import InputError
from support.images import make_natural_image, make_noise_image


def make_row(counts):
    """Return a one-row image with `counts[color]` pixels of each color."""
    return np.repeat(np.uint8(list(counts)), list(counts.values()), axis=0)[None]


def make_full_mask(image):
    return np.ones(image.shape[:2], bool)


@pytest.mark.parametrize("bins", [5, 32, 64])
def test_histogram_of_strided_input_matches_numpy(backend, bins):
    image, mask, view = (
        make_noise_image(30, 41),
        make_noise_image(30, 41, seed=1)[..., 0] & 6,
        np.s_[::-1, ::2],
    )
    to_device = backend.device.adopt
    counts = backend.device.to_host(
        color_histogram(to_device(image)[view], bins, to_device(mask)[view])
    )
    expected, _ = np.histogramdd(image[view][mask[view] != 0], bins, [(0, 256)] * 3)
    np.testing.assert_array_equal(counts, expected)


def test_histogram_under_an_empty_mask_is_zero():
    assert not color_histogram(make_noise_image(4, 4), mask=np.zeros((4, 4), bool)).any()


@pytest.mark.parametrize(
    ("counts", "reds"),
    [
        pytest.param({0: 100, 100: 5, 200: 4}, [0, 100], id="under 5% of the highest"),
        pytest.param({100: 5, 108: 9, 116: 7, 124: 6}, [108], id="slopes"),
        pytest.param({100: 9, 116: 8, 140: 7}, [100, 140], id="maxima of the peaks"),
        pytest.param({100: 9, 108: 9, 116: 9, 124: 9}, [100], id="plateau"),
        pytest.param({96: 3, 100: 1}, [97], id="mean of a bin"),
    ],
)
def test_peaks_match_worked_examples(counts, reds):
    image = make_row({(red, 50, 0): count for red, count in counts.items()})
    assert dominant_colors(image, make_full_mask(image)).tolist() == [[red, 50, 0] for red in reds]


def test_a_small_contrasting_part_is_salient_but_not_dominant(backend):
    image = np.full((120, 150, 3), (0, 255, 0), np.uint8)
    mask = np.hypot(*(np.indices((120, 150)) - 60)) < 50
    image[mask], image[40:50, 70:80] = (90, 90, 110), (250, 20, 20)
    to_device, to_host = backend.device.adopt, backend.device.to_host
    assert to_host(dominant_colors(to_device(image), to_device(mask))).tolist() == [[90, 90, 110]]
    assert to_host(salient_colors(to_device(image), to_device(mask))).tolist() == [
        [90, 90, 110],
        [250, 20, 20],
    ]


def test_salient_colors_are_equal_across_backends_and_ignore_the_background(cuda):
    image, mask = make_natural_image(70, 90), np.hypot(*(np.indices((70, 90)) - 35)) < 30
    noisy_background = np.where(mask[..., None], image, make_noise_image(70, 90))
    flipped = cuda.device.adopt(noisy_background[::-1])[::-1]
    colors = cuda.device.to_host(salient_colors(flipped, mask))
    np.testing.assert_array_equal(colors, salient_colors(image, mask))


@pytest.mark.parametrize("find_colors", [dominant_colors, salient_colors])
@pytest.mark.parametrize(
    "image", [make_noise_image(300, 200), np.full((300, 200, 3), 77, np.uint8)]
)
@pytest.mark.parametrize(
    "selection", [np.s_[5, 5], np.s_[:2, :2], np.s_[7], np.s_[:, -1], np.s_[::299, ::199], np.s_[:]]
)
def test_any_mask_gives_1_to_64_separated_colors(find_colors, image, selection):
    mask = np.zeros((300, 200), np.uint8)
    mask[selection] = 255
    colors = find_colors(image, mask)
    assert colors.dtype == np.float32 and 1 <= len(colors) <= 64
    distances = np.linalg.norm(colors[:, None] - colors, axis=2)
    assert (distances[~np.eye(len(colors), dtype=bool)] > 15).all()


def test_image_seeds_merge_close_cells_and_then_rare_ones(backend):
    image = make_row({(120, 0, 0): 20, (135, 0, 0): 40, (0, 0, 250): 35, (0, 200, 250): 5})
    seeds = backend.device.to_host(image_seeds(backend.device.adopt(image)))
    assert seeds.tolist() == [[130, 0, 0], [0, 25, 250]]


@pytest.mark.parametrize("division", [1, 2, 3, 6])
def test_noise_has_a_seed_in_every_cell(division):
    assert len(image_seeds(make_noise_image(200, 200), division)) == division**3


def test_invalid_arguments_are_rejected():
    image = make_noise_image(4, 6)
    for find_colors in (dominant_colors, salient_colors):
        with pytest.raises(InputError, match="mask is empty"):
            find_colors(image, np.zeros((4, 6), bool))
    with pytest.raises(InputError, match="swapped"):
        color_histogram(image, mask=np.ones((6, 4), bool))
    with pytest.raises(InputError, match="bins must be an integer from 1 to 256, not 0"):
        color_histogram(image, 0)
    with pytest.raises(InputError, match="division"):
        image_seeds(image, 2.5)
    with pytest.raises(InputError, match="not list"):
        image_seeds(image.tolist())
