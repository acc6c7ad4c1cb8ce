"""`gpuseg.preview`."""

from typing import Any

import numpy as np

from gpuseg.backend import select_backend
from gpuseg.checks import check_mask, find_ids
from gpuseg.inputs import get_frame_backend, read_frame
from gpuseg.pipeline.schedule import load_prompt_files
from gpuseg.prompts import Prompt
from gpuseg.tracking.marking import FramePrompts, Labels


def preview(frame: Any, prompt: Prompt, tracked: Any = None) -> Labels:
    """Return the (H, W) uint8 ids that tracking computes from `prompt`, as a NumPy array.

    frame: the prompt's frame, in any form that `Tracker.step` takes.
    tracked: the (H, W) ids that were tracked onto it. Clicks with no box correct their object's
        mask in it, if it has one.

    >>> frame = np.zeros((60, 80, 3), np.uint8)
    >>> frame[20:40, 30:50] = (200, 60, 40)
    >>> int((preview(frame, Prompt(id=3, box=(25, 15, 30, 30))) == 3).sum())
    400
    """
    frame = read_frame(get_frame_backend(frame), frame)
    prompt = load_prompt_files(prompt, frame.shape)
    if tracked is None:
        tracked = np.zeros(frame.shape, np.uint8)
    tracked = select_backend("cpu").device.view(tracked)
    check_mask(tracked, frame.shape, "tracked", allow_empty=True)
    return FramePrompts(frame, [prompt], find_ids(tracked)).draw_labels(tracked)
