import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from gpuseg.errors import InputError
from gpuseg.metrics import boundary_f, jaccard


def make_box(top, left, height, width, shape=(300, 400)):
    """At the default shape the diagonal is 500, so boundaries match within 4 pixels."""
    mask = np.zeros(shape, bool)
    mask[top : top + height, left : left + width] = True
    return mask


def test_jaccard_of_half_overlapping_squares_is_a_third():
    assert jaccard(make_box(0, 0, 10, 10), make_box(0, 5, 10, 10)) == pytest.approx(1 / 3)


@pytest.mark.parametrize("metric", [jaccard, boundary_f])
def test_empty_masks_match_only_each_other(metric):
    empty, square = make_box(0, 0, 0, 0), make_box(5, 5, 9, 9)
    assert [metric(empty, empty), metric(empty, square), metric(square, empty)] == [1, 0, 0]


@pytest.mark.parametrize(("shift", "expected"), [(4, 1), (5, 0)])
def test_boundaries_match_up_to_the_tolerance(shift, expected):
    assert boundary_f(make_box(0, 0, 300, 100), make_box(0, 0, 300, 100 + shift)) == expected


def test_a_false_positive_of_equal_size_halves_precision():
    truth = make_box(50, 50, 20, 20)
    assert boundary_f(truth | make_box(200, 200, 20, 20), truth) == pytest.approx(2 / 3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (37, 2), (61, 83), (300, 400), (241, 855)])
def test_agrees_with_vos_benchmark(shape):
    oracle = pytest.importorskip("vos_benchmark.evaluator")
    random = np.random.default_rng(1)
    for trial in range(6):
        first, second = ndimage.gaussian_filter(random.normal(size=(2, *shape)), (0, 7, 7))
        truth = first >= np.quantile(first, [0.5, 0.9, 0.995][trial % 3])
        predicted = first + 0.6 * second > first[truth].min()
        evaluator = oracle.Evaluator()
        evaluator.feed_frame(predicted.astype(np.uint8), truth.astype(np.uint8))
        assert jaccard(predicted, truth) == pytest.approx(evaluator.object_iou[1][0])
        assert boundary_f(predicted, truth) == pytest.approx(evaluator.boundary_f[1][0])


@pytest.mark.parametrize("metric", [jaccard, boundary_f])
def test_every_nonzero_value_is_foreground(metric):
    mask, other = make_box(50, 50, 20, 20), make_box(50, 57, 20, 20)
    expected = metric(mask, other)
    assert 0 < expected < 1
    from_pillow = np.asarray(Image.fromarray(mask))
    for variant in (from_pillow, mask * np.uint8(255), mask * 512, np.asfortranarray(mask)):
        assert metric(variant, other) == expected


def test_accepts_device_arrays(backend):
    masks = make_box(50, 50, 20, 20), make_box(50, 57, 20, 20)
    adopted = [backend.device.adopt(mask) for mask in masks]
    assert (jaccard(*adopted), boundary_f(*adopted)) == (jaccard(*masks), boundary_f(*masks))


@pytest.mark.parametrize("metric", [jaccard, boundary_f])
@pytest.mark.parametrize(
    ("predicted", "message"),
    [
        (np.zeros((4, 3), bool), "swapped"),
        (np.zeros((3, 4, 1), bool), "shape"),
        (np.zeros((3, 4)), "float64"),
    ],
)
def test_rejects_incompatible_masks(metric, predicted, message):
    with pytest.raises(InputError, match=message):
        metric(predicted, np.zeros((3, 4), bool))
