"""The jobs of a batch, and the options that they share."""

from dataclasses import dataclass, replace
from pathlib import Path

from gpuseg.checks import find_ids
from gpuseg.errors import InputError
from gpuseg.io import read_prompts
from gpuseg.io.images import list_images
from gpuseg.io.masks import read_mask_sequence
from gpuseg.pipeline.schedule import Schedule
from gpuseg.prompts import Prompt
from gpuseg.tracking.config import TrackerConfig

# An H100 has seven video decoders, and one video uses only one of them.
VIDEOS_PER_GPU = 8


@dataclass(frozen=True)
class Job:
    """A manifest entry, whose files are not yet opened. `prompt` may be a prompts file's path."""

    name: str
    source: Path
    prompt: Prompt | Path

    def create_schedule(self) -> Schedule:
        """Load the prompts. A mask directory gives each object's first mask from `prompt.frame`."""
        prompt = self.prompt
        if isinstance(prompt, Path):
            return Schedule(read_prompts(prompt))
        if not (prompt.mask and prompt.mask.is_dir() and self.source.is_dir()):
            return Schedule(prompt)
        masks = list_images(prompt.mask)
        mask_paths = {
            index: masks[stem]
            for index, stem in enumerate(list_images(self.source))
            if stem in masks and index >= prompt.frame
        }
        if not mask_paths:
            raise InputError(f"no mask in {prompt.mask} has the stem of a frame in {self.source}")
        return Schedule(_create_first_prompts(prompt, mask_paths))


def _create_first_prompts(template: Prompt, mask_paths: dict[int, Path]) -> list[Prompt]:
    """Prompt each object where it is first annotated. Its later masks are only ground truth."""
    prompts: list[Prompt] = []
    known_ids: set[int] = set()
    previous_index = None
    masks = read_mask_sequence([*mask_paths.values()])
    for (index, path), labels in zip(mask_paths.items(), masks, strict=True):
        if new_ids := [it for it in find_ids(labels) if it not in known_ids]:
            if not prompts:
                prompts.append(replace(template, frame=index, mask=path))
            else:
                prompts += [Prompt(frame=index, id=it, mask=path) for it in new_ids]
            if template.id is not None:
                break
            if previous_index is not None:
                # The previous annotation lacks these objects, so their backward tracks end there.
                prompts += [Prompt(frame=previous_index, id=it, absent=True) for it in new_ids]
            known_ids.update(new_ids)
        previous_index = index
    if not prompts:
        raise InputError(f"the masks in {template.mask} are empty, expected at least one object")
    return prompts


@dataclass(frozen=True)
class BatchOptions:
    """The validated arguments of `run_batch`. `output_directory` is absolute."""

    output_directory: Path
    device: str
    config: TrackerConfig
    decoder: str
    exports: tuple[str, ...]
    overwrite: bool
    worker_count: int | None = None
    slot_count: int | None = None
