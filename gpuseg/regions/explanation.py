"""The visualization of a prompt, after the paper's Figure 10."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from gpuseg.algorithms.palette import dominant_colors, find_focus_zones, salient_colors
from gpuseg.backend import select_backend
from gpuseg.inputs import read_frame
from gpuseg.regions.conversion import to_rgb

type Image = NDArray[np.uint8]

_PANEL_SIDE = 320
_MARGIN = 12
_TITLE_HEIGHT = 30
_TEXT_SCALE = 0.55
_SWATCH_SIDE = 40
_FILL_COLOR, _TEXT_COLOR = (255, 255, 255), (30, 30, 30)
# A checkerboard background, which cannot be mistaken for the object.
_CHECKER_SIDE, _CHECKER_LEVELS = 8, np.array([205, 235], np.uint8)


def explain_prompt(frame: Any, mask: Any, device: str = "cpu") -> Image:
    """Return a host RGB image of the object, its saliency, its focus zones and its colors."""
    backend = select_backend(device)
    to_host = backend.device.to_host
    with backend.device.activate():
        image = to_rgb(backend, read_frame(backend, frame))
        crop, inside, saliency, low, high = map(to_host, find_focus_zones(backend, image, mask))
        salient, dominant = (to_host(f(image, mask)) for f in (salient_colors, dominant_colors))
    levels = np.rint(255 * saliency).astype(np.uint8)
    heat_map = np.asarray(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO), np.uint8)[..., ::-1]
    panels = np.hstack(
        [
            _add_title("Object", _draw_panel(crop, inside)),
            _add_title("Saliency", _draw_panel(heat_map, inside)),
            _add_title(f"High focus: {high.sum() / inside.sum():.0%}", _draw_panel(crop, high)),
            _add_title(f"Low focus: {low.sum() / inside.sum():.0%}", _draw_panel(crop, low)),
        ]
    )
    width = panels.shape[1] - 2 * _MARGIN
    return np.vstack(
        [
            panels,
            _add_title(f"Salient colours (soKM): {len(salient)}", _draw_swatches(salient, width)),
            _add_title(
                f"Dominant colours (ooKM): {len(dominant)}", _draw_swatches(dominant, width)
            ),
        ]
    )


def _draw_panel(pixels: Image, mask: NDArray[np.bool_]) -> Image:
    scale = _PANEL_SIDE / max(mask.shape)
    height, width = (max(round(scale * side), 1) for side in mask.shape)
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST
    panel = np.empty((height, _PANEL_SIDE, 3), np.uint8)
    rows, columns = np.indices(panel.shape[:2]) // _CHECKER_SIDE
    panel[:] = _CHECKER_LEVELS[(rows + columns) % 2, None]
    resized_mask = cv2.resize(
        mask.astype(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST
    )
    left = (_PANEL_SIDE - width) // 2
    resized = cv2.resize(pixels, (width, height), interpolation=interpolation)
    np.copyto(panel[:, left : left + width], resized, where=resized_mask[..., None] > 0)
    return panel


def _draw_swatches(colors: NDArray[np.float32], width: int) -> Image:
    strip = np.full((_SWATCH_SIDE, width, 3), _FILL_COLOR, np.uint8)
    pitch = min(_SWATCH_SIDE, width // len(colors))
    for index, color in enumerate(np.rint(colors).tolist()):
        corners = (index * pitch, 0), ((index + 1) * pitch - 1, _SWATCH_SIDE - 1)
        cv2.rectangle(strip, *corners, color, cv2.FILLED)
        cv2.rectangle(strip, *corners, _TEXT_COLOR)
    return strip


def _add_title(title: str, content: Image) -> Image:
    borders = _TITLE_HEIGHT, _MARGIN, _MARGIN, _MARGIN
    padded = cv2.copyMakeBorder(content, *borders, cv2.BORDER_CONSTANT, value=_FILL_COLOR)
    origin = _MARGIN, _TITLE_HEIGHT - _MARGIN
    cv2.putText(
        padded, title, origin, cv2.FONT_HERSHEY_SIMPLEX, _TEXT_SCALE, _TEXT_COLOR, 1, cv2.LINE_AA
    )
    return np.asarray(padded, np.uint8)
