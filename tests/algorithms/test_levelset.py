import numpy as np
import pytest

from gpuseg import chan_vese, evolve_contour
from gpuseg.errors import InputError
from gpuseg.metrics import jaccard

pytestmark = pytest.mark.filterwarnings("error")

Y, X = np.mgrid[:45, :62]
NOISE = np.random.default_rng(0).normal(size=(45, 62, 3))


def make_disc(x, y, radius):
    return np.hypot(X - x, Y - y) < radius


def make_box(left, top, right, bottom):
    return (left <= X) & (right > X) & (top <= Y) & (bottom > Y)


def make_force(mask):
    return np.where(mask, 1.0, -1.0)


DISC, SEED, CORNER = make_disc(30, 22, 16), make_disc(30, 22, 4), make_disc(3, 3, 2)
PAIR, RING = make_disc(15, 22, 9) | make_disc(46, 22, 10), DISC & ~make_disc(30, 22, 8)
LOOSE, FULL = make_box(6, 3, 58, 42), X >= 0


@pytest.fixture
def segment(backend):
    """Call a function on the backend, and check the result's type and that inputs are unchanged."""

    def call(function, image, mask, view=lambda array: array, **options):
        device_image, start = backend.device.adopt(image.copy()), backend.device.adopt(mask.copy())
        result = function(view(device_image), view(start), **options)
        assert type(result) is type(device_image) and result.dtype == bool
        np.testing.assert_array_equal(backend.device.to_host(device_image), image)
        np.testing.assert_array_equal(backend.device.to_host(start), mask)
        return backend.device.to_host(result)

    return call


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        pytest.param(SEED, DISC, id="grow"),
        pytest.param(LOOSE, DISC, id="shrink"),
        pytest.param(LOOSE, PAIR, id="split"),
        pytest.param(PAIR, LOOSE, id="merge"),
        pytest.param(DISC, RING, id="open a hole"),
        pytest.param(CORNER, DISC, id="distant start"),
        pytest.param(FULL, DISC, id="whole image"),
        pytest.param(SEED, X < 33, id="reach the border"),
        pytest.param(DISC, X < 0, id="vanish"),
    ],
)
def test_the_contour_ends_where_the_force_changes_sign(segment, start, expected):
    np.testing.assert_array_equal(segment(evolve_contour, make_force(expected), start), expected)


@pytest.mark.parametrize(("strength", "min_iou"), [(0.2, 0.93), (1e6, 1)])
def test_weak_and_strong_forces(segment, strength, min_iou):
    assert jaccard(segment(evolve_contour, strength * make_force(DISC), SEED), DISC) >= min_iou


def test_noise_is_removed_and_only_the_ratio_to_smoothness_matters(segment):
    force = make_force(DISC) + NOISE[..., 0]
    mask = segment(evolve_contour, force, SEED)
    assert jaccard(force > 0, DISC) < 0.7 and jaccard(mask, DISC) > 0.95
    scaled = segment(evolve_contour, force / 1024, SEED, smoothness=1 / 1024)
    np.testing.assert_array_equal(scaled, mask)
    unsmoothed = segment(evolve_contour, force / 1024, SEED, smoothness=0)
    np.testing.assert_array_equal(unsmoothed, force > 0)


def test_a_disc_remains_only_above_the_critical_radius(segment):
    # pi r^2 against 2 pi r mu: the critical radius is twice the smoothness.
    small, large = make_disc(12, 22, 4), make_disc(40, 22, 11)
    mask = segment(evolve_contour, make_force(small | large), small | large, smoothness=3)
    assert not mask[small].any() and jaccard(mask, large) > 0.9


def test_zero_force_rounds_corners_and_keeps_straight_edges(segment):
    square, zero_force = make_box(15, 7, 45, 37), np.zeros(X.shape)
    rounded = segment(evolve_contour, zero_force, square, max_iter=43)
    assert not rounded[7, 15] and (rounded <= square).all() and jaccard(rounded, square) > 0.85
    np.testing.assert_array_equal(segment(evolve_contour, zero_force, X < 31, max_iter=43), X < 31)
    np.testing.assert_array_equal(segment(evolve_contour, zero_force, square, smoothness=0), square)


def test_zero_iterations_return_the_binarized_mask(segment):
    mask = segment(evolve_contour, make_force(DISC), PAIR * np.int16(256), max_iter=0)
    np.testing.assert_array_equal(mask, PAIR)


@pytest.mark.parametrize(
    ("foreground", "background"),
    [
        pytest.param(np.uint8(200), np.uint8(40), id="bright"),
        pytest.param(np.uint8(100), np.uint8(101), id="dark and faint"),
        pytest.param(np.float32(1e-6), np.float32(-1e-6), id="float"),
        pytest.param(np.float16(6e4), np.float16(-6e4), id="half"),
        pytest.param(np.uint16(300), np.uint16(60000), id="16 bits"),
        pytest.param(np.uint8([150, 100, 50]), np.uint8([50, 100, 150]), id="equally bright"),
    ],
)
def test_chan_vese_keeps_corners_and_thin_lines_of_a_clean_image(segment, foreground, background):
    shape = make_box(25, 10, 50, 35) | make_box(8, 20, 25, 22)
    image = np.array([background, foreground])[shape.astype(int)]
    np.testing.assert_array_equal(segment(chan_vese, image, DISC), shape)


@pytest.mark.parametrize("start", [SEED, LOOSE, FULL], ids=["inside", "around", "whole"])
def test_chan_vese_smooths_noise_as_strong_as_the_contrast(segment, start):
    image = np.uint8(np.where(DISC[..., None], (130, 140, 110), 110) + 36 * NOISE.clip(-3, 3))
    assert jaccard(segment(chan_vese, image, start), DISC) > 0.92


def test_chan_vese_started_on_the_background_returns_the_background(segment):
    np.testing.assert_array_equal(segment(chan_vese, np.uint8(DISC), CORNER), ~DISC)


def test_chan_vese_agrees_with_scikit_image(segment):
    segmentation = pytest.importorskip("skimage.segmentation")
    image, start = PAIR + 0.3 * NOISE[..., 0], make_box(8, 14, 54, 30)
    peer = segmentation.chan_vese(image, mu=0.1, init_level_set=make_force(start), tol=1e-4)
    assert jaccard(segment(chan_vese, image, start), peer) > 0.97


@pytest.mark.parametrize("function", [evolve_contour, chan_vese])
def test_strided_views(segment, function):
    def view(array):
        return array.T[::-1, ::2]

    mask = segment(function, np.float32(make_force(PAIR)), LOOSE, view)
    assert jaccard(mask, view(PAIR)) > 0.97


@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (4, 1), (5, 5)])
def test_tiny_uniform_images(segment, shape):
    ones = np.ones(shape, np.uint8)
    assert segment(evolve_contour, ones, ones).all()
    assert not segment(evolve_contour, -np.float32(ones), ones).any()
    assert segment(chan_vese, np.float32(ones), ones).all()
    assert segment(chan_vese, np.dstack([ones] * 3), ones).all()


@pytest.mark.parametrize("function", [evolve_contour, chan_vese])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": np.zeros(62)}, "must have shape"),
        ({"image": np.zeros((0, 62))}, "must have shape"),
        ({"image": np.zeros((45, 62, 4), np.uint8)}, "must have shape"),
        ({"image": NOISE}, "must have shape|must be uint8"),
        ({"image": 1j * X}, "real numbers"),
        ({"image": np.where(SEED, np.nan, 0)}, "finite"),
        ({"image": np.where(SEED, -np.inf, 0)}, "finite"),
        ({"mask": DISC.T}, "swapped"),
        ({"mask": X < 0}, "empty"),
        ({"mask": 1.0 * DISC}, "bool or integer"),
        ({"smoothness": -1}, "smoothness"),
        ({"smoothness": np.nan}, "smoothness"),
        ({"smoothness": "1"}, "smoothness"),
        ({"max_iter": -1}, "max_iter"),
        ({"max_iter": 2.5}, "max_iter"),
    ],
)
def test_invalid_arguments_are_rejected(segment, function, change, message):
    with pytest.raises(InputError, match=message):
        segment(function, **{"image": make_force(DISC), "mask": SEED, **change})


# Large enough to be solved at a smaller size first.
WIDE_Y, WIDE_X = np.mgrid[:131, :150]
BLOB = np.hypot(WIDE_X - 60, WIDE_Y - 70) < 40
# Thinner than a coarse pixel, and far from any contour.
THIN_LINE = (WIDE_X > 120) & (WIDE_X < 123)


def test_a_large_image_keeps_detail_below_the_coarse_resolution(segment):
    start = np.hypot(WIDE_X - 50, WIDE_Y - 60) < 12
    image = np.uint8(90 + 100 * (BLOB | THIN_LINE))
    np.testing.assert_array_equal(segment(chan_vese, image, start), BLOB | THIN_LINE)
    result = segment(evolve_contour, 2 * make_force(BLOB | THIN_LINE), start)
    np.testing.assert_array_equal(result, BLOB | THIN_LINE)


def test_a_large_mask_is_unchanged_without_force_and_smoothness(cpu):
    mask = BLOB ^ (WIDE_X % 7 == 0)
    np.testing.assert_array_equal(evolve_contour(0.0 * mask, mask, smoothness=0), mask)


def test_chan_vese_rejects_a_coarse_estimate_that_loses_thin_lines():
    lines = WIDE_X % 8 < 2
    image = np.uint8(100 * lines + WIDE_Y / 4)
    np.testing.assert_array_equal(chan_vese(image, lines & (WIDE_X < 50)), lines)


def test_most_cells_of_a_large_image_are_inactive(cpu, monkeypatch):
    fractions, evolve_cells = [], cpu.levelset.evolve_cells

    def record_active_fraction(**arguments):
        fractions.append(arguments["is_active"].mean() * (arguments["phi"].shape[1] == 480))
        evolve_cells(**arguments)

    monkeypatch.setattr(cpu.levelset, "evolve_cells", record_active_fraction)
    radius = np.hypot(*(np.indices((480, 640)) - 240))
    image = np.random.default_rng(0).normal(90 + 70 * (radius < 150), 15).astype(np.uint8)
    assert jaccard(chan_vese(image, radius < 60), radius < 150) > 0.999
    assert 0 < sum(fractions) < 0.5


@pytest.mark.parametrize("strength", [3e38, 1e300])
@pytest.mark.parametrize("smoothness", [0, 1, 1e12])
def test_a_force_beyond_the_float32_range_is_clamped(strength, smoothness):
    result = evolve_contour(strength * make_force(BLOB), ~BLOB, smoothness)
    np.testing.assert_array_equal(result, BLOB)
