"""From evidence to a mask at the image's resolution: level sets, cleanup and refinement."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpuseg.algorithms.connectivity import connected_regions
from gpuseg.backend import Array
from gpuseg.backend.protocol.evidence import AS_ODDS
from gpuseg.backend.protocol.features import FEATURE_LEVELS
from gpuseg.backend.protocol.levelset import MAX_STEPS, EvolutionRule
from gpuseg.stills.canvas import Canvas, DeviceImage

_COARSE_RULE = EvolutionRule(
    steps=MAX_STEPS, mu=4.0, time_step=1.0, delta_width=1.0, flatness=1.0, limit=2.0
)
_COARSE_ROUNDS = 3
_FINE_RULE = replace(_COARSE_RULE, steps=4, mu=2.0)
# A window is refined if that enlarges the side by this factor. The maximum side bounds the cost.
_MIN_UPSAMPLING = 2.25
_MAX_FINE_SIDE = 320
# On the fine canvas, the weights of the coarse level set and of a pixel's color log ratio.
_PHI_WEIGHT = 1.5
_COLOR_WEIGHT = 0.8
# As fractions of the foreground's area: smaller holes are filled, smaller components removed.
_MIN_HOLE = 0.01
_MIN_COMPONENT = 0.04
# The magnitude of phi in a flipped region, large enough that refinement does not flip it back.
_FLIPPED_PHI = 2.0


def evolve_level_set(canvas: Canvas, phi: Array, evidence: Array) -> Array:
    """Return `phi` after evolution with `evidence` as the force."""
    for _ in range(_COARSE_ROUNDS):
        phi = _run_steps(canvas, phi, evidence, _COARSE_RULE)
    return phi


def remove_small_regions(canvas: Canvas, phi: Array, clicks: Array, only_clicked: bool) -> Array:
    """Fill small holes of `phi`, then remove small components, or with `only_clicked` all.

    A region that overlaps the bool plane `clicks` is never changed.
    """
    backend, xp = canvas.backend, canvas.backend.xp
    for fills_holes in (True, False):
        foreground = phi > 0
        # Region indices are used as a feature's levels. Regions past the last level are skipped.
        indices = xp.minimum(connected_regions(foreground[0]), FEATURE_LEVELS - 1)
        regions = xp.astype(indices, np.uint8)[None, None]
        counts = xp.zeros((2, 1, 2, FEATURE_LEVELS), dtype=np.int32)
        for row, plane in enumerate((foreground, clicks)):
            backend.features.count_features(
                features=regions, foreground=canvas.to_float32(plane), counts=counts[row : row + 1]
            )
        (areas, hole_areas), (clicked, _) = backend.device.to_host(counts)[:, 0]
        if fills_holes:
            is_flipped = (hole_areas > 0) & (hole_areas < _MIN_HOLE * areas.sum())
        else:
            min_area = min(_MIN_COMPONENT * areas.sum(), areas.max())
            is_flipped = (areas > 0) & (only_clicked | (areas < min_area))
        is_flipped[clicked != 0] = is_flipped[-1] = False
        flips, tables = canvas.allocate_plane(), canvas.upload([[is_flipped]])
        backend.features.add_feature_evidence(features=regions, tables=tables, evidence=flips)
        phi = xp.where(
            flips > 0, _FLIPPED_PHI - 2 * _FLIPPED_PHI * canvas.to_float32(foreground), phi
        )
    return phi


def paint_refined_mask(
    source: DeviceImage,
    canvas: Canvas,
    phi: Array,
    constrain_evidence: Callable[[Canvas, Array], Array] | None = None,
) -> Array:
    """Return the mask of `source`, with the contour refined on a finer canvas if it is large.

    `constrain_evidence` takes a canvas and its evidence, and applies hard constraints to that.
    """
    side = min(math.isqrt(canvas.window.width * canvas.window.height), _MAX_FINE_SIDE)
    if side < _MIN_UPSAMPLING * canvas.side:
        return canvas.paint_mask(source, phi)
    fine = Canvas(source, canvas.window, side)
    ratios = canvas.learn_color_ratios(phi, AS_ODDS)
    phi = fine.resample(phi)
    evidence = fine.compute_color_evidence(ratios, _COLOR_WEIGHT, 0) + _PHI_WEIGHT * phi
    if constrain_evidence:
        evidence = constrain_evidence(fine, evidence)
    return fine.paint_mask(source, _run_steps(fine, phi, evidence, _FINE_RULE))


def _run_steps(canvas: Canvas, phi: Array, evidence: Array, rule: EvolutionRule) -> Array:
    evolved = canvas.allocate_plane()
    canvas.backend.levelset.evolve_level_set(
        phi=phi, force=evidence, edges=canvas.edges, rule=rule, evolved=evolved
    )
    return evolved
