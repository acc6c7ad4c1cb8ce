"""Boxes, clicks and learned categories, and the commands for still images."""

from functools import partial

import cv2
import numpy as np
import pytest

import gpuseg
from bench.frame_source import SIZES
from bench.stills.data import grabcut
from bench.timing import run_gpuseg
from gpuseg.io import read_image, read_mask
from gpuseg.io.images import write_image
from gpuseg.metrics import jaccard

# A category is learned from this many shifted copies of one image.
EXAMPLE_COUNT = 8

parametrize_sizes = pytest.mark.parametrize("sample", SIZES, indirect=True)


def make_iou_check(truth, min_iou=0.4):
    """Some masks are rough, so this only rules out a miss. Accuracy has its own benchmark."""
    return lambda mask: jaccard(mask, truth) > min_iou


def get_box(mask):
    return cv2.boundingRect(mask.view(np.uint8))


def make_examples(sample):
    shifts = range(0, 3 * EXAMPLE_COUNT, 3)
    return [[np.roll(array, shift, axis=1) for shift in shifts] for array in sample[1:]]


@parametrize_sizes
def test_segment_box(time_on_backend, sample):
    case, image, mask = sample
    time_on_backend(
        "`segment_box`",
        case,
        partial(gpuseg.segment_box, box=get_box(mask)),
        [image],
        make_iou_check(mask),
    )


@parametrize_sizes
def test_segment_box_peer(measure, sample):
    """On a crop of twice the box's size, since GrabCut's time grows with the image."""
    case, image, mask = sample
    x, y, width, height = get_box(mask)
    left, top = max(x - width // 2, 0), max(y - height // 2, 0)
    crop = np.s_[top : y + height * 3 // 2, left : x + width * 3 // 2]
    call = partial(grabcut, image[crop].copy(), (x - left, y - top, width, height))
    measure("`segment_box`", case, call, make_iou_check(mask[crop]), peer="GrabCut", rounds=1)


@parametrize_sizes
def test_segment_clicks(time_on_backend, sample):
    case, image, mask = sample
    depth = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)
    y, x = np.unravel_index(depth.argmax(), mask.shape)
    segment = partial(gpuseg.segment_clicks, clicks=[(x, y, True)])
    time_on_backend(
        "`segment_clicks`", case, segment, [image], lambda result: result[y, x] and not result.all()
    )


@parametrize_sizes
def test_learn(measure, sample):
    case, image, mask = sample
    call = partial(gpuseg.learn, *make_examples(sample))

    def check(model):
        return make_iou_check(mask)(model.segment(image))

    measure("`learn`, an image", case, call, check, items=EXAMPLE_COUNT, rounds=1)


@parametrize_sizes
def test_model_segment(time_on_backend, sample):
    model = gpuseg.learn(*make_examples(sample))
    time_on_backend(
        "`Model.segment`",
        sample.case,
        model.segment,
        [sample.image],
        make_iou_check(sample.mask),
    )


@pytest.fixture(scope="module")
def directory(frame_source, tmp_path_factory):
    """Return a directory with images/, masks/ and the `model` learned from them."""
    directory, examples = (
        tmp_path_factory.mktemp("stills"),
        make_examples(frame_source.get_image("480p")),
    )
    for kind, arrays in zip(("images", "masks"), examples, strict=True):
        (directory / kind).mkdir()
        for index, array in enumerate(arrays):
            write_image(directory / kind / f"{index}.png", array.view(np.uint8))
    gpuseg.learn(*examples).save(directory / "model")
    return directory


def test_load_model(measure, frame_source, directory):
    _, image, mask = frame_source.get_image("480p")
    call = partial(gpuseg.load_model, directory / "model")
    measure(
        "`load_model`",
        "one category",
        call,
        lambda model: make_iou_check(mask)(model.segment(image)),
    )


def test_learn_command(measure, frame_source, directory, tmp_path):
    case, image, mask = frame_source.get_image("480p")
    call = partial(
        run_gpuseg, "learn", directory / "images", directory / "masks", "-o", tmp_path / "m"
    )

    def check(_):
        return make_iou_check(mask)(gpuseg.load_model(tmp_path / "m").segment(image))

    measure(f"`gpuseg learn`, {EXAMPLE_COUNT} images", case, call, check, rounds=1)


def test_segment_command(measure, frame_source, directory, tmp_path):
    case, _, mask = frame_source.get_image("480p")
    options = "--model", directory / "model", "-o", tmp_path, "--overwrite"
    call = partial(run_gpuseg, "segment", directory / "images", *options)

    def check(_):
        return make_iou_check(mask)(read_mask(tmp_path / "masks" / "0.png"))

    measure(f"`gpuseg segment`, {EXAMPLE_COUNT} images", case, call, check, rounds=2)


def test_saliency_command(measure, frame_source, directory, tmp_path):
    case, output = frame_source.get_image("480p").case, tmp_path / "saliency.png"
    call = partial(run_gpuseg, "saliency", directory / "images" / "0.png", "-o", output)
    measure("`gpuseg saliency`", case, call, lambda _: read_image(output).max() == 255, rounds=1)
