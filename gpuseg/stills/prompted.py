"""Segmentation of an object in one image, from a box or from clicks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.backend import Array
from gpuseg.backend.protocol.evidence import AS_FRACTION, AS_ODDS
from gpuseg.errors import InputError
from gpuseg.geometry import Box
from gpuseg.stills.canvas import Canvas, DeviceImage, upload_image
from gpuseg.stills.constraints import Constraints, Falloff, include_clicks, read_box, read_clicks
from gpuseg.stills.contour import evolve_level_set, paint_refined_mask, remove_small_regions

# The background margin around a box: a fraction of its mean side, plus a number of pixels.
_MARGIN = 0.2
_MIN_MARGIN = 4
# With less of the canvas outside the box than this, the border is used as background too.
_MIN_BACKGROUND = 0.05
_BORDER_WIDTH = 3

# Weights of the initial log odds: color ratio of box to outside, geodesic distance from the
# background, and closeness to the box's center.
_BOX_COLOR_WEIGHT = 1.3
_BOX_DISTANCE_WEIGHT = 1.5
_BOX_CENTER_WEIGHT = 0.6
_BIAS = -3.2

# Each iteration learns from the previous log odds, and sums terms with these weights.
_ITERATION_COUNT = 3
_PRIOR_WEIGHT = 0.2
_PATCH_WEIGHT = 0.5
_POOLED_WEIGHT = 0.5
_DISTANCE_WEIGHT = 0.8
# Geodesic distances are measured from the pixels whose log odds are beyond these.
_FOREGROUND_THRESHOLD = 1.5
_BACKGROUND_THRESHOLD = -2.0
# Added to geodesic distances, so that small ones give little evidence.
_DISTANCE_OFFSET = 20.0

# A click gives strong evidence nearby, and weak evidence up to the nearest color edge.
_CLICK_FALLOFFS = (Falloff(6.0, 2.0, 30.0, exponent=4), Falloff(2.5, 0.1, 10.0, exponent=4))
# With no box: the step cost and the weight of the initial distance contrast.
_STEP_COST = 2.0
_CLICK_WEIGHT = 10.0
# The result is recomputed in a window with this margin, if that is under this fraction of the
# image.
_CROP_MARGIN = 0.6
_MAX_CROP_AREA = 0.5


def segment_box(image: Any, box: Sequence[float], clicks: Sequence[Any] = ()) -> Array:
    """Return the (H, W) bool mask of the object in `box`, on the image's device.

    image: (H, W, 3) uint8 RGB, or a `Frame`.
    box: (x, y, width, height) in pixels. If it has no distinct object, the mask is the box.
    clicks: rows of (x, y, inside). Each fixes its pixel's class and biases the surrounding region.

    >>> image = np.zeros((60, 80, 3), np.uint8)
    >>> image[20:40, 30:50] = (200, 60, 40)
    >>> int(segment_box(image, (25, 15, 30, 30)).sum())
    400
    """
    with upload_image(image) as source:
        bounds, clicks = read_box(box, source.shape), read_clicks(clicks, source.shape)
        constraints = Constraints(include_clicks(bounds, clicks), clicks)
        canvas = Canvas(source, pad_box(constraints.box, source, _MARGIN))
        phi = _fit_level_set(canvas, constraints, _compute_box_prior(canvas, constraints))
        if not canvas.backend.xp.any(phi > 0):
            phi = canvas.allocate_plane() + 1
        return paint_constrained_mask(source, canvas, constraints, phi)


def segment_clicks(image: Any, clicks: Sequence[Any]) -> Array:
    """Return the (H, W) bool mask of the regions that contain a foreground click.

    `image` and `clicks` are as for `segment_box`, and at least one click must be `inside`.

    >>> image = np.zeros((60, 80, 3), np.uint8)
    >>> image[20:40, 10:30] = image[20:40, 50:70] = (200, 60, 40)
    >>> int(segment_clicks(image, [(60, 30, True)]).sum())
    400
    """
    with upload_image(image) as source:
        constraints = Constraints(source.bounds, read_clicks(clicks, source.shape))
        if not any(click.inside for click in constraints.clicks):
            raise InputError("with no box, at least one click must be inside the object")
        canvas = Canvas(source, source.bounds)
        phi = _fit_clicks(canvas, constraints)
        # Segment a small object again, on a canvas cropped to it.
        window = pad_box(_find_bounds(canvas, phi), source, _CROP_MARGIN)
        if window.width * window.height < _MAX_CROP_AREA * math.prod(source.shape):
            canvas = Canvas(source, window)
            phi = _fit_clicks(canvas, constraints)
        return paint_constrained_mask(source, canvas, constraints, phi)


def _compute_box_prior(canvas: Canvas, constraints: Constraints) -> Array:
    dx, dy = constraints.compute_offsets(canvas)
    background = ~constraints.create_box_mask(canvas)
    if (dx <= 1).mean() * (dy <= 1).mean() > 1 - _MIN_BACKGROUND:
        background |= canvas.create_border_mask(_BORDER_WIDTH)
    inside = canvas.to_float32(~background)
    prior = canvas.compute_color_evidence(
        canvas.learn_color_ratios(inside, AS_FRACTION), 0, _BOX_COLOR_WEIGHT
    )
    distance, xp = canvas.compute_distance(background), canvas.backend.xp
    prior += (
        _BOX_DISTANCE_WEIGHT
        * (distance / (xp.sum(distance) / xp.sum(inside) + _DISTANCE_OFFSET / 4)) ** 0.5
    )
    prior += (
        _BOX_CENTER_WEIGHT * (canvas.upload(1 - dx**2)[None] - canvas.upload(dy**2)[:, None])
        + _BIAS
    )
    return prior


def _fit_clicks(canvas: Canvas, constraints: Constraints) -> Array:
    to_foreground = canvas.compute_distance(constraints.create_click_mask(canvas, True), _STEP_COST)
    to_background = canvas.compute_distance(
        constraints.create_click_mask(canvas, False) | canvas.create_border_mask(1), _STEP_COST
    )
    return _fit_level_set(
        canvas,
        constraints,
        _CLICK_WEIGHT * _compare_distances(to_foreground, to_background),
        only_clicked=True,
    )


def _fit_level_set(
    canvas: Canvas, constraints: Constraints, prior: Array, only_clicked: bool = False
) -> Array:
    """Return the level set after iteratively fitting both classes' appearance to the image."""
    click_evidence = canvas.allocate_plane()
    constraints.add_click_evidence(canvas, _CLICK_FALLOFFS, click_evidence)
    click_evidence = constraints.constrain_evidence(canvas, click_evidence)
    evidence = prior + click_evidence
    for _ in range(_ITERATION_COUNT):
        to_foreground = canvas.compute_distance(evidence > _FOREGROUND_THRESHOLD)
        to_background = canvas.compute_distance(evidence < _BACKGROUND_THRESHOLD)
        ratios = canvas.learn_color_ratios(evidence, AS_ODDS)
        evidence = (
            canvas.compute_color_evidence(ratios, 0, _PATCH_WEIGHT)
            + _POOLED_WEIGHT * canvas.pool_evidence(evidence)
            + _DISTANCE_WEIGHT * _compare_distances(to_foreground, to_background)
            + _PRIOR_WEIGHT * prior
            + click_evidence
        )
    phi = evolve_level_set(canvas, canvas.to_float32(evidence > 0) - 0.5, evidence)
    clicks = constraints.create_click_mask(canvas, True) | constraints.create_click_mask(
        canvas, False
    )
    return remove_small_regions(canvas, phi, clicks, only_clicked)


def _compare_distances(to_foreground: Array, to_background: Array) -> Array:
    """Return the distance contrast: from -1 near the background to 1 near the foreground."""
    return (to_background - to_foreground) / (to_background + to_foreground + 2 * _DISTANCE_OFFSET)


def paint_constrained_mask(
    source: DeviceImage, canvas: Canvas, constraints: Constraints, phi: Array
) -> Array:
    mask = paint_refined_mask(source, canvas, phi, constraints.constrain_evidence)
    constraints.constrain_mask(mask)
    return mask


def _find_bounds(canvas: Canvas, phi: Array) -> Box:
    """Return the bounding box of `phi` in image pixels, for a canvas of the whole image."""
    extents = canvas.allocate(5, dtype=np.int32)
    canvas.backend.windows.measure_masks(plane=phi, level=0.0, extents=extents)
    area, *sides = canvas.backend.device.to_host(extents)[0]
    if not area:
        return canvas.window
    low, high = np.reshape(sides, (2, 2)) / canvas.side * canvas.window[2:]
    return Box(*map(int, low), *map(math.ceil, high - low))


def pad_box(box: Box, source: DeviceImage, margin: float) -> Box:
    padding = int(margin * math.sqrt(box.width * box.height)) + _MIN_MARGIN
    left, top = max(box.x - padding, 0), max(box.y - padding, 0)
    right = min(box.x + box.width + padding, source.bounds.width)
    bottom = min(box.y + box.height + padding, source.bounds.height)
    return Box(left, top, right - left, bottom - top)
