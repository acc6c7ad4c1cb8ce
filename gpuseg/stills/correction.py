"""Local correction of a mask with clicks."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from gpuseg.geometry import Box
from gpuseg.stills.canvas import Canvas, upload_image
from gpuseg.stills.constraints import Click, Constraints, Falloff, include_clicks, read_clicks
from gpuseg.stills.contour import evolve_level_set
from gpuseg.stills.prompted import pad_box, paint_constrained_mask

type Mask = NDArray[np.bool_]

_MARGIN = 0.25
# The log odds that the existing mask is correct.
_MASK_LOG_ODDS = 2.0
_CLICK_FALLOFF = Falloff(log_odds_at_click=8.0, step_cost=3.0, half_distance=30.0, exponent=2)
_KERNEL = np.ones((3, 3), np.uint8)


def correct_mask(image: Any, mask: Mask, clicks: Sequence[Any]) -> Mask:
    """Assign each click (x, y, inside), and the geodesically near pixels, to the click's class.

    A background click also removes its connected component, unless that is the largest. `mask` is
    non-empty (H, W) bool on the host, as is the result.
    """
    with upload_image(image) as source:
        constraints = Constraints(source.bounds, read_clicks(clicks, source.shape))
        mask = _remove_clicked_components(mask, constraints.clicks)
        bounds = Box(*cv2.boundingRect(mask.view(np.uint8)))
        points = tuple(click._replace(inside=True) for click in constraints.clicks)
        canvas = Canvas(source, pad_box(include_clicks(bounds, points), source, _MARGIN))
        initial_phi = canvas.resample(canvas.upload(mask[canvas.window.slices][None])) - 0.5
        evidence = 2 * _MASK_LOG_ODDS * initial_phi
        constraints.add_click_evidence(canvas, [_CLICK_FALLOFF], evidence)
        phi = evolve_level_set(
            canvas, initial_phi, constraints.constrain_evidence(canvas, evidence)
        )
        repainted = source.backend.device.to_host(
            paint_constrained_mask(source, canvas, constraints, phi)
        )
    # Resampling shifts the whole contour slightly, so keep only changes connected to a click.
    changed = cv2.morphologyEx((repainted != mask).view(np.uint8), cv2.MORPH_OPEN, _KERNEL)
    accepted = cv2.dilate(
        _select_components(changed > 0, constraints.clicks).view(np.uint8), _KERNEL
    )
    corrected = np.where(accepted, repainted, mask)
    constraints.constrain_mask(corrected)
    return corrected


def _remove_clicked_components(mask: Mask, clicks: Sequence[Click]) -> Mask:
    _, components, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    minor = mask & (components != 1 + stats[1:, cv2.CC_STAT_AREA].argmax())
    removed = _select_components(minor, [click for click in clicks if not click.inside])
    retained = _select_components(minor, [click for click in clicks if click.inside])
    return mask & (retained | ~removed)


def _select_components(mask: Mask, clicks: Sequence[Click]) -> Mask:
    _, components = cv2.connectedComponents(mask.view(np.uint8))
    return mask & np.isin(components, [components[click.y, click.x] for click in clicks])
