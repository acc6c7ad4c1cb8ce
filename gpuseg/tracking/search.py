"""Re-detecting a lost object. This is rare, so it runs outside the captured step.

Before each frame, the search moves the object's window to the best match of a stored view, and
makes that view the previous canvas. The ordinary step then verifies the candidate.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseg.algorithms.canvas import ColorCanvas
from gpuseg.backend import Array
from gpuseg.geometry import Box
from gpuseg.tracking.cues.color import ColorCue
from gpuseg.tracking.step import TrackingStep

# (x, y) or (width, height), in frame pixels.
type Vector = NDArray[Any]
type Window = NDArray[np.int32]

# The side of the canvas to which the search area is resampled.
_SEARCH_SIDE = 96
# That area is at most this many windows across, so that the object's shape is still resolved.
_MAX_AREA_SCALE = 6
# Frames for which a candidate is followed before another is proposed.
_VERIFICATION_FRAMES = 3
# Color alone prefers any plain area of the object's most frequent color, so the layout counts more.
_COLOR_WEIGHT = 0.5
# Steps of this share of the frame cover it evenly: the plastic number's low-discrepancy sequence.
_AREA_STRIDE = np.array([0.7548776662, 0.5698402910])
# A candidate with more than this share of its mask on other objects is a duplicate detection.
_MAX_OVERLAP = 1 / 3


class _Strategy(NamedTuple):
    # The prompt's view is certain, and the last clear view is recent.
    uses_prompt: bool = False
    # Staying near the last position avoids a similar object elsewhere.
    is_local: bool = False
    zoom: float = 1.0


_STRATEGIES = (
    *(_Strategy(), _Strategy(is_local=True), _Strategy(uses_prompt=True), _Strategy(zoom=1.6)),
    *(_Strategy(), _Strategy(uses_prompt=True, is_local=True), _Strategy(zoom=0.65)),
)


class Search:
    """The search for one object, which was last seen in `last_window` of a frame of `shape`."""

    def __init__(self, shape: tuple[int, int], last_window: Window) -> None:
        self._frame_size, self._last_center = np.array(shape[::-1]), _get_center(last_window)
        self._proposal_count = self._global_count = 0
        self._frames_left = _VERIFICATION_FRAMES

    def prepare(self, step: TrackingStep, slot: int, occupied: Sequence[Box]) -> None:
        """Set `slot` up for the uploaded frame. A new candidate is in none of `occupied`."""
        if (
            self._frames_left
            and step.backend.device.to_host(step.buffers.status.is_following)[slot]
        ):
            self._frames_left -= 1
        else:
            self._propose_candidate(step, slice(slot, slot + 1), occupied)
            self._frames_left = _VERIFICATION_FRAMES - 1

    def measure_distance(self, window: Window) -> float:
        """From the position where the object was lost."""
        return float(np.hypot(*(_get_center(window) - self._last_center)))

    def _propose_candidate(self, step: TrackingStep, slots: slice, occupied: Sequence[Box]) -> None:
        buffers, state, to_host = (
            step.buffers,
            step.buffers.window_state,
            step.backend.device.to_host,
        )
        strategy = _STRATEGIES[self._proposal_count % len(_STRATEGIES)]
        self._proposal_count += 1
        for cue in step.cues:
            cue.restart(slots)
        for array in (buffers.exposure, buffers.shade, state.area_deficit, state.mean_speed):
            array[slots] = 0
        view, windows = buffers.prompt_view, buffers.prompt_windows
        if not strategy.uses_prompt:
            view, windows = buffers.clear_view, buffers.clear_windows
            buffers.exposure[slots] = buffers.clear_exposure[slots]
        buffers.previous[slots] = view[slots]
        mask = to_host(view[slots])[0, ..., 3]

        size = np.maximum(strategy.zoom * to_host(windows[slots])[0, 2:], 1)
        area = self._select_area(size, strategy.is_local)
        center = _find_best_match(step, slots, area, size, occupied)
        window = self._fit_window(center, size)
        # A window that was moved to stay inside the frame is offset from the view.
        scale = window[2:] / size
        shift = (window[:2] - center + size / 2) / size * len(mask) + (scale - 1) / 2
        buffers.fill(state.motions[slots], np.column_stack([np.diag(scale), shift]))
        buffers.fill(state.windows[slots], window)
        buffers.fill(state.last_windows[slots], window)
        buffers.fill(state.mean_area[slots], max(mask.mean() * size.prod(), 1))
        buffers.fill(buffers.mean_shape[slots], mask)

    def _select_area(self, size: Vector, is_local: bool) -> Window:
        if is_local:
            return self._fit_window(self._last_center, 1.5 * size)
        center = self._last_center + self._global_count * _AREA_STRIDE * self._frame_size
        self._global_count += 1
        return self._fit_window(center % self._frame_size, _MAX_AREA_SCALE * size)

    def _fit_window(self, center: Vector, size: Vector) -> Window:
        """The window inside the frame that is nearest to `center` and `size`."""
        size = np.clip(np.rint(size), 1, self._frame_size)
        corner = np.clip(np.rint(center - size / 2), 0, self._frame_size - size)
        return np.concatenate([corner, size]).astype(np.int32)


def _find_best_match(
    step: TrackingStep, slots: slice, area: Window, size: Vector, occupied: Sequence[Box]
) -> Vector:
    backend, buffers, side = step.backend, step.buffers, _SEARCH_SIDE

    def allocate(*shape: int, dtype: Any = np.float32) -> Array:
        return backend.xp.zeros((1, *shape), dtype=dtype)

    canvas, relit = ColorCanvas(backend, allocate, side), allocate(side, side, 3, dtype=np.uint8)
    canvas.sample(
        step.transfer.frames, step.transfer.videos[slots], backend.device.adopt(area[None])
    )
    exposure, shade = buffers.exposure[slots], buffers.shade[slots]
    backend.lighting.relight(image=canvas.sampled, exposure=exposure, shade=shade, relit=relit)
    canvas.convert(relit)
    fit, score = allocate(side, side), allocate(side, side)
    backend.evidence.add_bin_evidence(
        bins=canvas.bins,
        ratios=step.get_cue(ColorCue).ratios[slots],
        weights=None,
        pixel_weight=_COLOR_WEIGHT,
        patch_weight=0,
        evidence=fit,
    )
    template, span = buffers.previous[slots], tuple((size / area[2:] * side).tolist())
    backend.presence.match_template(
        color=canvas.color, fit=fit, template_image=template, span=span, score=score
    )

    scores = backend.device.to_host(score)[0]
    xs, ys = area[:2, None] + (np.arange(side) + 0.5) * area[2:, None] / side
    for x, y, width, height in occupied:
        scores[np.ix_((y <= ys) & (ys < y + height), (x <= xs) & (xs < x + width))] = -np.inf
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    return np.array([xs[column], ys[row]])


def find_duplicate_detections(
    searches: Mapping[int, Search],
    visible: Sequence[int],
    masks: NDArray[np.bool_],
    windows: Window,
) -> list[int]:
    """The indices of candidates that overlap another object. Of two, the one lost nearer stays.

    `searches` and `visible` have indices into `masks`, (N, side, side), and their (N, 4) `windows`.
    """
    accepted = [index for index in visible if index not in searches]
    candidates = [index for index in visible if index in searches]
    for index in sorted(candidates, key=lambda k: searches[k].measure_distance(windows[k])):
        own = masks[index], windows[index]
        if sum(_measure_overlap(*own, masks[k], windows[k]) for k in accepted) <= _MAX_OVERLAP:
            accepted.append(index)
    return [index for index in candidates if index not in accepted]


def _measure_overlap(
    mask: NDArray[np.bool_], window: Window, other: NDArray[np.bool_], other_window: Window
) -> float:
    """The share of `mask` that lies on `other`."""
    points = window[:2] + (np.argwhere(mask.T) + 0.5) / len(mask) * window[2:]
    pixels = np.floor((points - other_window[:2]) / other_window[2:] * len(other)).astype(int)
    columns, rows = pixels[((pixels >= 0) & (pixels < len(other))).all(axis=1)].T
    return np.count_nonzero(other[rows, columns]) / max(len(points), 1)


def _get_center(window: Window) -> Vector:
    return window[:2] + window[2:] / 2
