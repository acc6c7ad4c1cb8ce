"""Learn from the first 20 images at even positions, and score those at odd positions."""

from collections.abc import Callable

import numpy as np

import gpuseg
from bench.stills.data import (
    COMPARISON_COLUMNS,
    Group,
    Rows,
    format_comparison,
    grabcut,
    measure_case,
    wrap_with_transfers,
)

# GrabCut has no training masks, so its box leaves this fraction of each side as background.
_INSET = 0.1
_NOISE_PLANE_COUNT = 20
# Upsampled to the image size, planes this small are blobs, which are much easier to overfit.
_BLOB_SHAPE = (12, 12)
_WEIGHTINGS = ("relevance", "equal", "variance-ratio", "regression")
_VARIANTS = [
    *({"context": False, "weighting": weighting} for weighting in _WEIGHTINGS),
    {"context": False, "weighting": "relevance", "ica": True},
    *({"context": True, "weighting": weighting} for weighting in _WEIGHTINGS),
    {"context": True, "weighting": "regression", "ica": True},
]


def tabulate_accuracy(groups: list[Group], device) -> Rows:
    scores = [_score_model(group, device, _learn_model(group, device)) for group in groups]
    yield [*(group.name for group in groups), "mean"]
    yield [*scores, np.mean(scores)]


def tabulate_grabcut(groups: list[Group], device) -> Rows:
    yield ["category", *COMPARISON_COLUMNS]
    means = []
    for group in groups:
        segment, cases = (
            wrap_with_transfers(device, _learn_model(group, device).segment),
            group.read_test_cases(),
        )
        segment(cases[0].image)  # Warm-up: builds the shape priors, and on a GPU compiles.
        results = [
            (measure_case(case, segment), measure_case(case, _run_centered_grabcut))
            for case in cases
        ]
        means.append(np.mean(results, axis=0))
        yield [group.name, *format_comparison(results)]
    yield ["mean", *format_comparison(means)]


def tabulate_weightings(groups: list[Group], device) -> Rows:
    yield ["context", "weighting", *(group.name for group in groups), "mean"]
    for options in _VARIANTS:
        scores = [
            _score_model(group, device, _learn_model(group, device, **options)) for group in groups
        ]
        name = options["weighting"] + (", after ICA" if "ica" in options else "")
        yield ["yes" if options["context"] else "no", name, *scores, np.mean(scores)]


def tabulate_noise(groups: list[Group], device) -> Rows:
    rng = np.random.default_rng(0)

    def make_noise(shape: tuple[int, ...]) -> dict:
        return {f"noise {k}": rng.random(shape, np.float32) for k in range(_NOISE_PLANE_COUNT)}

    kinds = {
        "none": lambda _: {},
        "white": lambda image: make_noise(image.shape[:2]),
        "blobs": lambda _: make_noise(_BLOB_SHAPE),
    }
    yield ["noise", *(group.name for group in groups), "mean", "relevance of all 20, at most"]
    for kind, make_planes in kinds.items():
        scores, relevances = [], []
        for group in groups:
            model = _learn_model(group, device, make_planes)
            scores.append(_score_model(group, device, model, make_planes))
            relevances.append(sum(model.relevance[name] for name in model.planes))
        yield [kind, *scores, np.mean(scores), max(relevances)]


def _learn_model(
    group: Group, device, make_planes: Callable = lambda _: {}, **options
) -> gpuseg.Model:
    images, masks = zip(
        *((case.image, case.truth) for case in group.read_training_cases()), strict=True
    )
    return gpuseg.learn(map(device.adopt, images), masks, map(make_planes, images), **options)


def _score_model(
    group: Group, device, model: gpuseg.Model, make_planes: Callable = lambda _: {}
) -> float:
    segment = wrap_with_transfers(device, model.segment)
    return np.mean(
        [
            case.score(segment(case.image, make_planes(case.image)))
            for case in group.read_test_cases()
        ]
    )


def _run_centered_grabcut(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    x, y = round(_INSET * width), round(_INSET * height)
    return grabcut(image, (x, y, width - 2 * x, height - 2 * y))
