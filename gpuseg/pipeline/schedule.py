"""A clip's prompts, checked and sorted by frame."""

import os
from bisect import bisect_left
from collections import defaultdict
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, TypeGuard

from gpuseg.checks import check_mask
from gpuseg.errors import InputError
from gpuseg.inputs.mask_levels import VOID_LABEL
from gpuseg.io import read_mask
from gpuseg.io.files import PathLike
from gpuseg.io.masks import ColorIdMap
from gpuseg.io.prompts_file import PromptsFile, read_prompts
from gpuseg.models import load_model
from gpuseg.prompts import Prompt, prefix_errors
from gpuseg.tracking.marking import DecodedMask, check_prompt, convert_to_prompts


class Schedule:
    """`prompts` and `frame` are `track`'s `mask` and `frame`.

    Object ids are known only after `check`.
    A mask file is read for the check and again on its frame, so that few are in memory at once.
    """

    def __init__(self, prompts: Any, frame: int = 0) -> None:
        if _is_path(prompts) and Path(prompts).suffix.lower() == ".json":
            prompts = read_prompts(prompts)
        self._file = prompts.path if isinstance(prompts, PromptsFile) else None
        self.objects = prompts.objects if isinstance(prompts, PromptsFile) else ()
        if isinstance(prompts, PromptsFile):
            prompts = prompts.prompts
        self.prompts = [Prompt(mask=prompts)] if _is_path(prompts) else convert_to_prompts(prompts)
        if not self.prompts:
            raise InputError(f"there is no prompt in {self._file or 'the list'}")
        if frame != 0:
            if isinstance(prompts, Prompt | list | tuple):
                raise InputError("frame is for a plain mask: prompts name their own frames")
            self.prompts = [replace(self.prompts[0], frame=frame)]
        self.last_frame = int(max(prompt.frame for prompt in self.prompts))
        self._color_ids = ColorIdMap()
        self._prompts_by_frame: dict[int, list[Prompt]] = defaultdict(list)
        self._frames_by_id: dict[int, list[int]] = defaultdict(list)

    @property
    def files(self) -> list[Path]:
        """The prompts file, the masks and the models."""
        paths = [
            self._file,
            *(part for prompt in self.prompts for part in (prompt.mask, prompt.model)),
        ]
        return [Path(path) for path in paths if _is_path(path)]

    @property
    def ids(self) -> list[int]:
        return sorted(self._frames_by_id)

    def check(self, shape: tuple[int, int]) -> None:
        """Raise InputError naming the earliest prompt that cannot be used on frames of `shape`."""
        latest: dict[int, tuple[int, Prompt]] = {}
        for number, prompt in sorted(enumerate(self.prompts, 1), key=lambda item: item[1].frame):
            with self._prefix_prompt_errors(number):
                loaded = load_prompt_files(prompt, shape, self._color_ids)
                for object_id in check_prompt(loaded, shape):
                    _check_prompt_order(prompt, object_id, latest.get(object_id))
                    latest[object_id] = number, prompt
                    self._frames_by_id[object_id].append(prompt.frame)
            self._prompts_by_frame[prompt.frame].append(prompt if prompt.frame else loaded)

    def reject_last_prompt(self, reason: str) -> NoReturn:
        """Raise InputError for the last prompt, whose frame the clip does not reach."""
        frames = [prompt.frame for prompt in self.prompts]
        with self._prefix_prompt_errors(frames.index(self.last_frame) + 1):
            raise InputError(f"frame {self.last_frame} {reason}")

    def load_prompts(self, index: int, shape: tuple[int, int]) -> list[Prompt]:
        """Return the prompts on frame `index`, with their files loaded."""
        return [
            load_prompt_files(prompt, shape, self._color_ids)
            for prompt in self._prompts_by_frame.get(index, [])
        ]

    def find_adjacent_prompts(self, object_id: int, index: int) -> tuple[int | None, int | None]:
        """Return the object's prompted frames before and after `index`, or `index` twice."""
        frames = self._frames_by_id[object_id]
        position = bisect_left(frames, index)
        after = frames[position] if position < len(frames) else None
        if after == index:
            return index, index
        return frames[position - 1] if position else None, after

    def is_prompted(self, object_id: int, index: int) -> bool:
        return self.find_adjacent_prompts(object_id, index) == (index, index)

    def _prefix_prompt_errors(self, number: int) -> AbstractContextManager[None]:
        if self._file:
            return prefix_errors(f"{self._file}: prompt {number}")
        return prefix_errors(f"prompt {number}" if len(self.prompts) > 1 else "")


def _is_path(value: Any) -> TypeGuard[PathLike]:
    return isinstance(value, str | os.PathLike)


def load_prompt_files(
    prompt: Prompt, shape: tuple[int, int], color_ids: ColorIdMap | None = None
) -> Prompt:
    if _is_path(prompt.model):
        return replace(prompt, model=load_model(prompt.model))
    if not _is_path(prompt.mask):
        return prompt
    mask = read_mask(prompt.mask, color_ids, keep_void=prompt.id == VOID_LABEL)
    name = f"the mask {prompt.mask}"
    check_mask(mask, shape, name, allow_empty=True)
    if not mask.any():
        raise InputError(f"{name} is empty: all {shape[1]}x{shape[0]} pixels are 0")
    return replace(prompt, mask=DecodedMask(mask))


def _check_prompt_order(prompt: Prompt, object_id: int, latest: tuple[int, Prompt] | None) -> None:
    if latest and latest[1].frame == prompt.frame:
        raise InputError(
            f"prompt {latest[0]} already marks object {object_id} on frame {prompt.frame}"
        )
    only_removes = prompt.box is None and {inside for _, _, inside in prompt.clicks} == {False}
    if only_removes and (latest is None or latest[1].absent):
        raise InputError(
            f"no earlier prompt gives object {object_id} a mask to correct on frame"
            f" {prompt.frame}: add a box or a click inside it"
        )
