"""Converting prompts to masks."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseg.backend.dlpack import as_numpy
from gpuseg.checks import check_mask, find_ids
from gpuseg.errors import InputError
from gpuseg.frame import Frame
from gpuseg.inputs.mask_levels import (
    MAX_UNBLENDED_COLORS,
    VOID_LABEL,
    clear_void,
    has_soft_edges,
    is_limited_range,
    threshold_at_half,
)
from gpuseg.prompts import MAX_ID, Prompt, prefix_errors
from gpuseg.stills.constraints import read_box, read_clicks
from gpuseg.stills.correction import correct_mask
from gpuseg.stills.prompted import segment_box, segment_clicks

type Labels = NDArray[np.uint8]

# Filtering can take a probability slightly outside the range from 0 to 1.
_PROBABILITY_TOLERANCE = 0.01


@dataclass(frozen=True)
class DecodedMask:
    """The (H, W) ids read from a prompt's mask file, which has no soft edges or void left."""

    labels: Labels


def convert_to_prompts(given: Any) -> list[Prompt]:
    """A mask, a model, a prompt or a sequence of prompts, as a list of prompts."""
    if isinstance(given, Prompt):
        return [given]
    if isinstance(given, Sequence) and all(isinstance(item, Prompt) for item in given):
        return list(given)
    return [Prompt(model=given) if hasattr(given, "segment") else Prompt(mask=given)]


def check_prompt(prompt: Prompt, shape: tuple[int, int]) -> list[int]:
    """The ids of the objects that it marks. Raises InputError unless it fits such a frame."""
    if prompt.model is not None and not hasattr(prompt.model, "segment"):
        kind = type(prompt.model).__name__
        raise InputError(f"model is a {kind}, expected one that comes from `learn` or `load_model`")
    if prompt.box is not None:
        read_box(prompt.box, shape)
    read_clicks(prompt.clicks, shape)
    return [prompt.object_id] if prompt.mask is None else find_ids(_get_mask_labels(prompt, shape))


class FramePrompts:
    """One frame's prompts, for a video that already has `known_ids`. `ids` are those they name.

    Everything that can raise InputError happens here, before the tracker has changed. Only clicks
    on a known object wait for the step, since they correct its tracked mask.
    """

    def __init__(self, frame: Frame, prompts: Sequence[Prompt], known_ids: Collection[int]) -> None:
        self.ids = {found for prompt in prompts for found in check_prompt(prompt, frame.shape)}
        self._frame, self._masks = frame, [it for it in prompts if it.mask is not None]
        self._segmented: list[tuple[Prompt, NDArray[np.bool_] | None]] = []
        for prompt in prompts:
            if prompt.model is not None:
                mask = prompt.model.segment(frame)
            elif prompt.box is not None:
                mask = segment_box(frame, prompt.box, prompt.clicks)
            elif len(prompt.clicks):
                is_known = prompt.object_id in known_ids
                mask = None if is_known else segment_clicks(frame, prompt.clicks)
            else:
                continue
            self._segmented.append((prompt, None if mask is None else as_numpy(mask)))

    def draw_labels(self, tracked: Labels) -> Labels:
        """The (H, W) ids that the prompts assign. Masks are drawn last, in their order."""
        labels = np.zeros(self._frame.shape, np.uint8)
        for prompt, mask in self._segmented:
            labels[self._apply_clicks(prompt, tracked) if mask is None else mask] = prompt.object_id
        for prompt in self._masks:
            marked = _get_mask_labels(prompt, labels.shape)
            np.copyto(labels, marked, where=marked > 0)
        return labels

    def _apply_clicks(self, prompt: Prompt, tracked: Labels) -> NDArray[np.bool_]:
        if (mask := tracked == prompt.object_id).any():
            return as_numpy(correct_mask(self._frame, mask, prompt.clicks))
        if any(is_inside for _, _, is_inside in prompt.clicks):
            return as_numpy(segment_clicks(self._frame, prompt.clicks))
        return mask  # The object is lost, so there is nothing for outside clicks to remove.


def _get_mask_labels(prompt: Prompt, shape: tuple[int, int]) -> Labels:
    is_decoded = isinstance(prompt.mask, DecodedMask)
    mask = prompt.mask.labels if is_decoded else _decode_array(prompt, shape)
    values = find_ids(mask)
    if len(values) == 1 and (prompt.id is not None or values[0] in (1, MAX_ID)):
        return (mask != 0) * np.uint8(prompt.object_id)
    if values[0] < 0 or values[-1] > MAX_ID:
        found = f"{values[0]} to {values[-1]}"
        raise InputError(f"mask has the ids {found}, expected ids from 1 to {MAX_ID}")
    if prompt.id is None:
        return mask.astype(np.uint8)
    if prompt.id not in values:
        raise InputError(f"mask has several objects, but none with id {prompt.id}")
    return (mask == prompt.id) * np.uint8(prompt.id)


def _decode_array(prompt: Prompt, shape: tuple[int, int]) -> NDArray[Any]:
    """Return the prompt's array with soft edges thresholded and void cleared, as for a file."""
    mask = as_numpy(prompt.mask)
    if mask.dtype.kind == "f" and mask.size:
        mask = _threshold_probabilities(mask)
    check_mask(mask, shape)
    values = find_ids(mask)
    white = 65535 if mask.dtype == np.uint16 and values[-1] > MAX_ID else 255
    if values[0] < 0 or not white // 2 < values[-1] <= white:
        return mask
    # A few levels that do not reach white are ids, however thin their regions are.
    may_be_soft = values[-1] == white or len(values) > MAX_UNBLENDED_COLORS
    is_binary = values == [white] or is_limited_range(mask, values, white)
    if is_binary or (may_be_soft and has_soft_edges(mask, values, white)):
        with prefix_errors("mask has neither object ids nor one soft-edged object"):
            return threshold_at_half(mask)
    has_void = values[-1] == VOID_LABEL and prompt.id != VOID_LABEL
    return clear_void(mask) if has_void else mask


def _threshold_probabilities(mask: NDArray[Any]) -> NDArray[np.bool_]:
    minimum, maximum = mask.min(), mask.max()
    if not (minimum >= -_PROBABILITY_TOLERANCE and 0.5 < maximum <= 1 + _PROBABILITY_TOLERANCE):
        raise InputError(
            f"mask is {mask.dtype} from {minimum:g} to {maximum:g}, expected bool or integer ids,"
            " or probabilities from 0 to 1 with some above 0.5"
        )
    return mask > 0.5
