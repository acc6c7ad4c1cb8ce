from functools import cache

import numpy as np
import pytest

import gpuseg
from gpuseg import InputError
from gpuseg.metrics import jaccard
from gpuseg.stills.ica import find_unmixing
from gpuseg.stills.shapes import ShapeBank, select_shapes
from gpuseg.stills.weighting import compute_variance_ratios, fit_weights
from support.categories import (
    draw_image,
    make_depth,
    make_ellipse,
    make_example,
    make_examples,
    to_yuv,
)


@cache
def learn_model(kind, **options):
    return gpuseg.learn(*make_examples(kind, 2), **options)


def compute_mean_iou(model, kind, make_planes=lambda mask: None):
    pairs = zip(*make_examples(kind, 4, first=100), strict=True)
    return np.mean(
        [jaccard(model.segment(image, make_planes(mask)), mask) for image, mask in pairs]
    )


def sum_relevance(model, *prefixes):
    return sum(value for name, value in model.relevance.items() if name.startswith(prefixes))


def test_color_is_learned_and_a_distractor_is_excluded():
    model = learn_model("red")
    assert compute_mean_iou(model, "red") > 0.93
    assert sum(model.relevance.values()) == pytest.approx(1, abs=1e-5)
    assert sum_relevance(model, "red-blue", "green-magenta") > 0.6


def test_orientation_is_learned_when_colors_are_equal():
    model = learn_model("striped")
    assert compute_mean_iou(model, "striped") > 0.85
    assert max(model.relevance, key=model.relevance.get).startswith("upright edges")
    assert sum_relevance(model, "red-blue", "green-magenta") < 0.02


@pytest.mark.parametrize(
    "options",
    [
        {"ica": True},
        {"weighting": "relevance", "context": False},
        {"weighting": "equal"},
        {"weighting": "variance-ratio"},
    ],
    ids=str,
)
def test_every_variant_segments(options):
    model = learn_model("red", **options)
    assert compute_mean_iou(model, "red") > 0.85
    assert ("component 1" in model.relevance) == ("ica" in options)
    assert (model.weights["joint colour"] == 0) == ("context" in options)


def test_the_only_informative_plane_gets_the_relevance():
    def make_planes(mask):
        coarse = np.dstack([np.ones(mask.shape), make_depth(mask)])[::2, ::2]
        return {"embedding": coarse, "depth": make_depth(mask)}

    images, masks = make_examples("hidden", 4)
    model = gpuseg.learn(images, masks, map(make_planes, masks))
    assert model.planes == ("embedding[0]", "embedding[1]", "depth")
    assert sum_relevance(model, "depth", "embedding[1]") > 0.8
    assert compute_mean_iou(model, "hidden", make_planes) > 0.9
    values, foreground, background = model.densities("depth")
    assert (values @ foreground, values @ background) == pytest.approx((1500, 2500), abs=40)
    with pytest.raises(InputError, match=r"needs the plane 'embedding\[0\]'"):
        model.segment(images[0])


def test_twenty_noise_planes_are_irrelevant_and_do_not_lower_iou():
    rng = np.random.default_rng(0)

    def make_planes(mask):
        return {"noise": rng.normal(size=(*mask.shape, 20))}

    images, masks = make_examples("striped", 2)
    model = gpuseg.learn(images, masks, map(make_planes, masks))
    assert 0 < sum_relevance(model, "noise") < 0.02
    assert (
        compute_mean_iou(model, "striped", make_planes)
        > compute_mean_iou(learn_model("striped"), "striped") - 0.01
    )


@pytest.mark.parametrize("shape", [(50, 31), (721, 1283)])
def test_masks_have_the_size_of_the_image(shape):
    image, truth = make_example("red", 7, shape)
    mask = learn_model("red").segment(image)
    assert (mask.shape, mask.dtype) == (shape, bool)
    assert jaccard(mask, truth) > (0.98 if shape[0] > 128 else 0.85)


def test_a_yuv_frame_is_segmented():
    image, truth = make_example("red", 7)
    assert jaccard(learn_model("red").segment(to_yuv(image)), truth) > 0.9


@pytest.mark.parametrize("shape", [(1, 1), (40, 60)])
def test_an_image_without_the_object_gives_an_empty_mask(shape):
    detection = learn_model("red").find(draw_image(shape))
    assert (detection.mask.any(), detection.confidence) == (False, 0)


def test_a_gpu_learns_and_segments_as_the_cpu_does(cuda):
    to_device, to_host = cuda.device.adopt, cuda.device.to_host
    images, masks = make_examples("red", 2)
    planes = [{"depth": make_depth(mask)} for mask in masks]
    on_cpu = gpuseg.learn(images, masks, planes)
    on_gpu = gpuseg.learn(map(to_device, images), map(to_device, masks), planes)
    assert on_gpu.relevance == pytest.approx(on_cpu.relevance, abs=0.01)
    image, truth = make_example("red", 9)
    depth = {"depth": make_depth(truth)}
    assert (
        jaccard(to_host(on_gpu.segment(to_device(image), depth)), on_cpu.segment(image, depth))
        > 0.99
    )


IMAGE, MASK = make_example("red", 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], []), "no images"),
        (([IMAGE] * 2, [MASK]), "masks has length 1"),
        (([IMAGE], [MASK] * 2), "images has length 1"),
        (([IMAGE], [MASK.T]), "example 0: mask is 96x128 .* swapped"),
        (([IMAGE / 255], [MASK]), "example 0: image must be uint8"),
        (([IMAGE], [MASK & False]), "masks are empty"),
        (([IMAGE], [MASK | True]), "no background"),
        (("images", "masks"), "images must be a sequence, not a str"),
        (([IMAGE], [MASK], {"d": MASK}), "planes must be a sequence, not a dict"),
        (([IMAGE], [MASK], [MASK]), "must map names to arrays"),
        (([IMAGE], [MASK], [{"d": np.where(MASK, np.nan, 0)}]), "'d' must be finite"),
        (([IMAGE], [MASK], [{"d": MASK.T}]), "swapped"),
        (([IMAGE], [MASK], [{"d": np.stack([MASK] * 2)}]), "channels to the last axis"),
        (([IMAGE], [MASK], [{"d": MASK[0]}]), "must have shape"),
        (([IMAGE], [MASK], [{"d": MASK * 1j}]), "real numbers"),
        (([IMAGE], [MASK], [{"a\nb": MASK}]), "printable"),
        (([IMAGE], [MASK], [{"d[0]": MASK, "d": IMAGE}]), "two planes"),
        (([IMAGE], [MASK], [{"contrast x1": MASK}]), "name of a built-in"),
        (([IMAGE] * 2, [MASK] * 2, [{}, {"d": MASK}]), "example 1: .* no plane 'd'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_examples_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        gpuseg.learn(*arguments)


def test_an_unknown_weighting_is_rejected():
    with pytest.raises(InputError, match="unknown weighting 'best'"):
        gpuseg.learn([IMAGE], [MASK], weighting="best")


def test_ica_unmixes_two_sources_and_drops_a_redundant_feature():
    sources = np.random.default_rng(0).laplace(size=(2, 4000))
    samples = np.array([[10, 6], [4, 12], [14, 18]]) @ sources
    unmixed = find_unmixing(samples) @ samples
    assert len(unmixed) == 2
    assert np.abs(np.corrcoef(unmixed, sources)[:2, 2:]).max(axis=0).min() > 0.99


def test_variance_ratios_match_a_worked_example():
    counts = np.zeros((2, 2, 8))
    counts[0, 0, [0, 2]] = counts[0, 1, [4, 6]] = 1  # Means 4 apart; variances 1, and 5 in all.
    counts[1, 0, [0, 4]] = counts[1, 1, [2, 6]] = 1  # Means 2 apart; variances 4, and 5 in all.
    first, second = compute_variance_ratios(counts)
    assert first / second == pytest.approx(2 * (4 + 1 / 12) / (1 + 1 / 12))


def test_regression_recovers_the_log_odds_with_non_negative_weights():
    inputs = np.random.default_rng(0).normal(size=(3, 4000))
    foreground = 1 / (1 + np.exp(0.5 - inputs[0] - 0.5 * inputs[2] + 0.2 * inputs[1]))
    weights = fit_weights("regression", None, np.full(2, 0.5), inputs[:2], inputs[2:], foreground)
    assert weights == pytest.approx([1, 0, 0.5, -0.5], abs=0.04)


def test_a_shape_is_matched_mirrored_and_shifted():
    wedge = np.pad(np.tri(16), 8)
    bank = ShapeBank(select_shapes([make_ellipse((32, 32), 16, 16, 9, 9), wedge, 0 * wedge]))
    observed = np.roll(wedge[:, ::-1], 2, axis=1) > 0
    assert jaccard(bank.match_shapes(np.float32(10 * observed - 5)) > 0.5, observed) > 0.8
