"""Learning a category. Each image is measured on its device, and the fits are on samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseg.algorithms.arrays import adopt_mask
from gpuseg.algorithms.mixtures import Floats
from gpuseg.algorithms.relevance import learn_features
from gpuseg.backend import Array, select_backend
from gpuseg.backend.protocol.evidence import AS_FRACTION, RATIO_LIMIT, RatioRule
from gpuseg.backend.protocol.features import COLOR_BINS, FEATURE_LEVELS
from gpuseg.errors import InputError
from gpuseg.stills.canvas import Canvas, upload_image
from gpuseg.stills.category import (
    CUE_NAMES,
    Category,
    compute_category_cues,
    compute_image_cues,
    get_feature_names,
    quantize_features,
    unmix_features,
)
from gpuseg.stills.features import (
    BUILT_IN_NAMES,
    MAX_PLANE_VALUE,
    measure_features,
    read_planes,
    select_planes,
)
from gpuseg.stills.ica import find_unmixing
from gpuseg.stills.shapes import THUMBNAIL_SIDE, compute_position_prior, select_shapes
from gpuseg.stills.weighting import Weighting, fit_weights

# The paper's locations: every third pixel of every third row of the canvas.
_LOCATIONS = np.s_[:, 1::3, 1::3]
# Their patches overlap, so about this many make one independent sample.
_LOCATIONS_PER_SAMPLE = 8
# Weights are fitted to cross-validated predictions, so an overfitted feature gets no weight.
_FOLD_COUNT = 4
_COLOR_COUNT_RULE = RatioRule((0.2, 0.2, 0.2), prior=1.0, normalize=False)
# Added to densities of mean 1, so that an unobserved color has a log ratio of 0.
_COLOR_PRIOR = 0.1
# The fraction of a plane's values, at each end, that may fall outside its range.
_OUTLIER_FRACTION = 0.001


@dataclass(frozen=True, eq=False)
class Example:
    """One masked image. `stack`, `cues` and `foreground` have a column for each location."""

    stack: NDArray[np.float32]
    cues: NDArray[np.float32]
    foreground: NDArray[np.float32]
    colors: NDArray[np.float32]
    thumbnail: NDArray[np.float32]
    canvas: Canvas


class Learner:
    """Accumulates masked images one at a time, and retains under a megabyte for each."""

    def __init__(self) -> None:
        self._examples: list[Example] = []
        self._plane_names: tuple[str, ...] = ()

    def add(self, image: Any, mask: Any, planes: Mapping[str, Any] | None = None) -> None:
        with upload_image(image) as source:
            canvas = Canvas(source, source.bounds)
            mask = adopt_mask(canvas.backend, mask, source.shape, allow_empty=True)
            foreground = canvas.resample(mask[None])
            custom = read_planes(source, canvas, planes)
            if not self._examples:
                self._plane_names = tuple(custom)
            stack = [measure_features(canvas), *select_planes(custom, self._plane_names)]
            to_host = source.backend.device.to_host
            example = Example(
                stack=_sample_locations(canvas, stack),
                cues=_sample_locations(canvas, compute_image_cues(canvas)),
                foreground=_sample_locations(canvas, [foreground])[0],
                colors=to_host(_count_colors(canvas, foreground))[0],
                thumbnail=to_host(canvas.resample(foreground, THUMBNAIL_SIDE))[0],
                canvas=canvas,
            )
        self._examples.append(example)

    def finish(
        self, ica: bool, weighting: Weighting = "regression", context: bool = True
    ) -> Category:
        examples = self._examples
        if not examples:
            raise InputError("there are no images to learn from: expected at least one")
        foreground = np.concatenate([example.foreground for example in examples], dtype=np.float64)
        if not (foreground > 0.5).any():
            raise InputError("the masks are empty, or their objects too small to learn from")
        if (foreground > 0.5).all():
            raise InputError("the masks leave no background to learn from")
        unmixing, ranges, levels = self._quantize_examples(ica)
        counts = _count_levels(levels, foreground.reshape(len(examples), -1))
        total = counts.sum(axis=0)
        ratios, cues = _cross_validate(examples, levels, counts)
        features = learn_features(total)
        weights = fit_weights(
            weighting, total, features.relevance, ratios, cues * context, foreground
        )
        mixtures = np.stack(features.mixtures, axis=1)
        thumbnails = [example.thumbnail for example in examples]
        return Category(
            plane_names=self._plane_names,
            uses_context=context,
            unmixing=unmixing,
            ranges=ranges,
            mixtures=mixtures.reshape(len(total), 2, 3, -1).astype(np.float32),
            log_ratios=features.log_ratios.astype(np.float32),
            relevance=features.relevance.astype(np.float32),
            weights=weights.astype(np.float32),
            color_ratios=_compute_color_ratios(examples),
            position=compute_position_prior(thumbnails),
            shapes=select_shapes(thumbnails),
        )

    def _quantize_examples(self, ica: bool) -> tuple[Array, Array, NDArray[np.uint8]]:
        """Return the unmixing matrix, the ranges, and the (D, images, locations) levels."""
        cpu = select_backend("cpu")
        stack = np.stack([example.stack for example in self._examples], axis=1)
        unmixing = np.empty((0, len(BUILT_IN_NAMES)), np.float32)
        if ica:
            samples = (
                stack[: len(BUILT_IN_NAMES)].reshape(len(BUILT_IN_NAMES), -1).astype(np.float64)
            )
            unmixing = find_unmixing(samples).astype(np.float32, order="C")
        names = get_feature_names(len(unmixing), self._plane_names) + CUE_NAMES
        for name in self._plane_names:
            if names.count(name) > 1:
                raise InputError(f"the plane {name!r} has the name of a built-in feature or cue")
        values = unmix_features(cpu, stack, unmixing)
        ranges = np.array([_estimate_range(feature) for feature in values], np.float32)
        if not ica:
            ranges[: len(BUILT_IN_NAMES)] = 0, FEATURE_LEVELS - 1
        return unmixing, ranges, quantize_features(cpu, values, ranges)


def _sample_locations(canvas: Canvas, stacks: list[Array]) -> NDArray[np.float32]:
    samples = canvas.backend.device.to_host(canvas.backend.xp.concat(stacks)[_LOCATIONS])
    return np.ascontiguousarray(samples).reshape(len(samples), -1)


def _count_colors(canvas: Canvas, foreground: Array) -> Array:
    counts, unused = canvas.allocate(2, *COLOR_BINS), canvas.allocate(*COLOR_BINS)
    canvas.backend.evidence.learn_ratios(
        bins=canvas.bins,
        score=foreground,
        softness=AS_FRACTION,
        weights=None,
        rule=_COLOR_COUNT_RULE,
        densities=counts,
        ratios=unused,
    )
    return counts


def _compute_color_ratios(examples: Sequence[Example]) -> NDArray[np.float32]:
    counts = np.sum([example.colors for example in examples], axis=0)
    foreground, background = (
        counts / (counts.mean(axis=(1, 2, 3), keepdims=True) + 1e-9) + _COLOR_PRIOR
    )
    return np.log(foreground / background).clip(-RATIO_LIMIT, RATIO_LIMIT)


def _estimate_range(values: NDArray[np.float32]) -> tuple[float, float]:
    """Return a range wide enough to quantize in float32, even if the feature is constant."""
    low, high = np.quantile(values, [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION]).tolist()
    return low, max(high, low + 1e-6 * abs(low) + 1 / MAX_PLANE_VALUE)


def _count_levels(levels: NDArray[np.uint8], foreground: Floats) -> Floats:
    """Return (images, D, 2, levels) counts of independent samples."""
    counts = np.zeros((len(foreground), len(levels), 2, FEATURE_LEVELS), np.int32)
    by_image = np.ascontiguousarray(levels.swapaxes(0, 1))[:, :, None]
    select_backend("cpu").features.count_features(
        features=by_image, foreground=foreground[:, None], counts=counts
    )
    return counts / _LOCATIONS_PER_SAMPLE


def _cross_validate(
    examples: Sequence[Example], levels: NDArray[np.uint8], counts: Floats
) -> tuple[Floats, Floats]:
    """Return the log ratios and the cues at every location, each by a model of the other folds."""
    ratios, cues = np.empty(levels.shape), np.empty((len(CUE_NAMES), *levels.shape[1:]))
    indices = np.arange(len(examples))
    # Folds are contiguous, since adjacent images in a directory are often near duplicates.
    for fold in np.array_split(indices, min(_FOLD_COUNT, len(examples))):
        others = np.setdiff1d(indices, fold)
        position = compute_position_prior([examples[index].thumbnail for index in others.tolist()])
        # With a single image, there is no other fold to train on.
        training = others if len(others) else fold
        log_ratios = learn_features(counts[training].sum(axis=0)).log_ratios
        colors = _compute_color_ratios([examples[index] for index in training.tolist()])
        for index in fold.tolist():
            canvas = examples[index].canvas
            ratios[:, index] = np.take_along_axis(log_ratios, levels[:, index], axis=1)
            with canvas.backend.device.activate():
                learned = _sample_locations(canvas, compute_category_cues(canvas, position, colors))
            cues[:, index] = np.concatenate([learned, examples[index].cues])
    return ratios.reshape(len(ratios), -1), cues.reshape(len(cues), -1)
