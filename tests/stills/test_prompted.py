import numpy as np
import pytest

from gpuseg import InputError, segment_box, segment_clicks
from gpuseg.metrics import jaccard
from support.categories import draw_image, make_ellipse, to_yuv
from support.images import make_noise_image

SHAPE = (120, 160)
RED, BLUE = (200, 50, 40), (50, 60, 210)
LEFT, RIGHT = make_ellipse(SHAPE, 55, 60, 25, 25), make_ellipse(SHAPE, 112, 60, 20, 20)
ONE_DISC, TWO_DISCS = draw_image(SHAPE, (LEFT, RED)), draw_image(SHAPE, (LEFT | RIGHT, RED))
LEFT_BOX, WIDE_BOX = (25, 30, 60, 60), (24, 28, 114, 64)


@pytest.mark.parametrize("box", [(31, 36, 49, 49), LEFT_BOX, (0, 0, 88, 120), (0, 0, 160, 120)])
def test_tight_and_loose_boxes_give_the_object(box):
    mask = segment_box(ONE_DISC, box)
    assert (mask.shape, mask.dtype) == (SHAPE, bool)
    assert jaccard(mask, LEFT) > 0.95


def test_an_object_in_the_corner_is_found():
    corner = make_ellipse(SHAPE, 0, 0, 60, 70)
    assert jaccard(segment_box(draw_image(SHAPE, (corner, RED)), (0, 0, 62, 72)), corner) > 0.95


def test_the_mask_is_clipped_exactly_to_the_box():
    shape = (900, 1200)
    disc = make_ellipse(shape, 600, 450, 300, 300)
    mask = segment_box(draw_image(shape, (disc, RED), noise_sigma=0), (280, 130, 601, 640))
    disc[:, 881:] = False
    assert not mask[:, 881:].any()
    assert jaccard(mask, disc) > 0.98


def test_small_components_are_removed_and_small_holes_filled():
    small_component, hole = make_ellipse(SHAPE, 110, 45, 4, 4), make_ellipse(SHAPE, 50, 60, 2, 2)
    mask = segment_box(draw_image(SHAPE, ((LEFT | small_component) & ~hole, RED)), WIDE_BOX)
    assert mask[hole].all() and not mask[small_component].any()


@pytest.mark.parametrize("box", [(40, 30, 50, 20), (0, 0, 160, 120), (7, 9, 1, 1), (158, 0, 2, 3)])
def test_a_uniform_image_gives_the_box(box):
    x, y, width, height = box
    expected = np.zeros(SHAPE, bool)
    expected[y : y + height, x : x + width] = True
    assert (segment_box(draw_image(SHAPE, noise_sigma=0), box) == expected).all()


def test_an_image_of_one_pixel_works():
    assert segment_box(make_noise_image(1, 1), (0, 0, 1, 1)).all()
    assert segment_clicks(make_noise_image(1, 1), [(0, 0, True)]).all()


@pytest.mark.parametrize("noise_sigma", [0, 10])
def test_a_background_click_removes_an_identical_object(noise_sigma):
    image = draw_image(SHAPE, (LEFT | RIGHT, RED), noise_sigma=noise_sigma)
    assert jaccard(segment_box(image, WIDE_BOX), LEFT | RIGHT) > 0.95
    assert jaccard(segment_box(image, WIDE_BOX, [(105, 60, False)]), LEFT) > 0.95


def test_a_foreground_click_outside_the_box_enlarges_it():
    assert jaccard(segment_box(ONE_DISC, (25, 30, 30, 60), [(78, 60, True)]), LEFT) > 0.9


def test_segment_clicks_keeps_only_clicked_regions():
    assert jaccard(segment_clicks(TWO_DISCS, [(55, 60, True)]), LEFT) > 0.95
    both = np.array([(55, 60, 1), (112, 60, 1)])
    assert jaccard(segment_clicks(TWO_DISCS, both), LEFT | RIGHT) > 0.95


def test_a_background_click_separates_two_touching_objects():
    image = draw_image(SHAPE, (make_ellipse(SHAPE, 95, 60, 22, 22), BLUE), (LEFT, RED))
    assert jaccard(segment_clicks(image, [(55, 60, True), (100, 60, False)]), LEFT) > 0.93


def test_a_click_finds_a_small_object_in_a_large_image():
    small = make_ellipse((720, 1280), 900, 200, 14, 10)
    image = draw_image(small.shape, (small, RED), noise_sigma=0)
    assert jaccard(segment_clicks(image, [(900, 200, True)]), small) > 0.93


def test_adjacent_clicked_pixels_keep_their_classes():
    image = make_noise_image(400, 600)
    clicks = [(300, 200, True), (301, 200, False), (0, 0, False), (599, 399, True), (0, 0, True)]
    for mask in (segment_clicks(image, clicks), segment_box(image, (250, 150, 99, 99), clicks)):
        assert [mask[y, x] for x, y, _ in clicks] == [True, False, True, True, True]


def test_yuv_frames_are_accepted():
    assert jaccard(segment_box(to_yuv(ONE_DISC), LEFT_BOX), LEFT) > 0.93
    assert jaccard(segment_clicks(to_yuv(ONE_DISC), [(55, 60, True)]), LEFT) > 0.93


def test_gpu_masks_match_cpu_masks(cuda):
    image = TWO_DISCS.repeat(3, axis=0).repeat(3, axis=1)
    box, clicks = np.multiply(WIDE_BOX, 3), [(165, 180, True), (330, 180, False)]
    mask = cuda.device.to_host(segment_box(cuda.device.adopt(image), box, clicks))
    assert jaccard(mask, segment_box(image, box, clicks)) > 0.99
    mask = cuda.device.to_host(segment_clicks(cuda.device.adopt(image), clicks))
    assert jaccard(mask, segment_clicks(image, clicks)) > 0.99


@pytest.mark.parametrize(
    ("box", "clicks", "message"),
    [
        ((150, 10, 11, 5), (), r"box \(150, 10, 11, 5\) reaches outside the image.* 160x120"),
        ((5, -1, 11, 5), (), r"box \(5, -1, 11, 5\) reaches outside"),
        ((5, 5, 0, 5), (), r"box \(5, 5, 0, 5\) is empty"),
        ((5, 5, 5), (), r"four numbers .* not \(5, 5, 5\)"),
        ((5, 5, 5, np.nan), (), "four numbers"),
        ("1234", (), "four numbers"),
        (None, (), "four numbers"),
        (LEFT_BOX, [(160, 3, True)], r"click \(160, 3\) is outside the image.* 160x120"),
        (LEFT_BOX, [(3, -1, False)], r"click \(3, -1\) is outside"),
        (LEFT_BOX, [(3, 4)], r"a click must be \(x, y, inside: bool\), not \(3, 4\)"),
        (LEFT_BOX, [(3, 4, "out")], "a click must be"),
        (LEFT_BOX, 3, "clicks must be a sequence"),
    ],
)
def test_an_invalid_box_or_click_is_rejected(box, clicks, message):
    with pytest.raises(InputError, match=message):
        segment_box(ONE_DISC, box, clicks)


def test_segment_clicks_requires_a_foreground_click():
    with pytest.raises(InputError, match="at least one click must be inside"):
        segment_clicks(ONE_DISC, [(3, 4, False)])
