"""Segmentation of a category's object in a new image."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gpuseg.backend import Array
from gpuseg.backend.protocol.evidence import AS_ODDS
from gpuseg.stills.canvas import Canvas, upload_image
from gpuseg.stills.category import Category, compute_category_evidence
from gpuseg.stills.contour import evolve_level_set, paint_refined_mask
from gpuseg.stills.features import measure_features, read_planes, select_planes
from gpuseg.stills.shapes import THUMBNAIL_SIDE, ShapeBank, to_log_odds

# Each iteration matches shapes to the evidence, and learns this image's colors from it.
_ITERATION_COUNT = 2
# The weights of the log ratios. They are correlated, so each is below 1.
_CATEGORY_WEIGHT = 0.7
_SHAPE_WEIGHT = 0.6
_PIXEL_WEIGHT = 0.3
_PATCH_WEIGHT = 0.15
_POOLED_WEIGHT = 0.7
# The category's and the shape's log odds both include the class prior. This cancels one of them.
_BIAS = 0.4


@dataclass(frozen=True, eq=False)
class Detection:
    """An (H, W) bool `mask`, and its `confidence`: the expected IoU, from 0 to 1."""

    mask: Array
    confidence: float


def find_object(
    category: Category, shapes: ShapeBank, image: Any, planes: Mapping[str, Any] | None
) -> Detection:
    with upload_image(image) as source:
        backend, canvas = source.backend, Canvas(source, source.bounds)
        custom = select_planes(read_planes(source, canvas, planes), category.plane_names)
        stack = backend.xp.concat([measure_features(canvas), *custom])
        evidence = compute_category_evidence(canvas, category, stack)
        if category.uses_context:
            evidence = _adapt_evidence(canvas, shapes, evidence)
        # The contour starts at the paper's center of attention: where the position prior is high.
        phi = canvas.resample(canvas.upload([category.position - category.position.max() / 2]))
        phi = evolve_level_set(canvas, phi, evidence)
        confidence = canvas.allocate()
        backend.windows.estimate_iou(phi=phi, evidence=evidence, expected_iou=confidence)
        mask = paint_refined_mask(source, canvas, phi)
        return Detection(mask, float(backend.device.to_host(confidence)[0]))


def _adapt_evidence(canvas: Canvas, shapes: ShapeBank, prior: Array) -> Array:
    evidence = prior
    for _ in range(_ITERATION_COUNT):
        thumbnail = canvas.backend.device.to_host(canvas.resample(evidence, THUMBNAIL_SIDE))[0]
        shape = canvas.resample(canvas.upload([to_log_odds(shapes.match_shapes(thumbnail))]))
        ratios = canvas.learn_color_ratios(evidence, AS_ODDS)
        evidence = canvas.compute_color_evidence(ratios, _PIXEL_WEIGHT, _PATCH_WEIGHT)
        evidence += _CATEGORY_WEIGHT * prior + _SHAPE_WEIGHT * shape + _BIAS
        evidence += _POOLED_WEIGHT * canvas.pool_evidence(evidence)
    return evidence
