"""Matching predicted masks or regions to ground truth, and scoring them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gpuseg.backend import select_backend
from gpuseg.checks import check_mask, find_ids
from gpuseg.errors import InputError
from gpuseg.inputs.mask_levels import Ids
from gpuseg.io import Clip, open_clip, read_mask, read_run
from gpuseg.io.dataset import Dataset, find_dataset
from gpuseg.io.files import translate_read_errors
from gpuseg.io.images import list_images
from gpuseg.io.masks import read_mask_sequence
from gpuseg.io.run import LABELS, MASKS, REGIONS, Manifest, RunDirectory
from gpuseg.io.run.regions import read_labels
from gpuseg.metrics import RegionScores, region_scores
from gpuseg.pipeline.scoring import ClipScorer
from gpuseg.progress import Progress
from gpuseg.prompts import MAX_ID
from gpuseg.regions.conversion import to_rgb

# A clip's image files by stem, in frame order.
type MaskPaths = dict[str, Path]

# The resolution that davis2017-evaluation scores.
_DEFAULT_RESOLUTION = "480p"


@dataclass(frozen=True)
class ClipPair:
    """A clip's predicted and true masks. `source` holds its frames, if the caller named them."""

    predicted: MaskPaths
    truth: MaskPaths
    source: Path | None

    @property
    def directory(self) -> Path:
        return _get_directory(self.predicted)

    def is_regions(self) -> bool:
        return (
            self.source is not None or _read_manifest(self.predicted, LABELS, REGIONS) is not None
        )

    def is_stills(self) -> bool:
        """Whether `segment` wrote the masks, so that none is a prompt and all are scored."""
        return (_read_manifest(self.predicted, MASKS) or Manifest()).is_stills

    def check_frames(self) -> None:
        stems, truth_directory = list(self.truth), _get_directory(self.truth)
        skips_ends = not (self.is_regions() or self.is_stills())
        if skips_ends and len(stems) < 3:
            raise InputError(
                f"{truth_directory} has only {len(stems)} masks, expected at least 3:"
                " the first and the last are not scored"
            )
        scored_stems = stems[1:-1] if skips_ends else stems
        if missing := [stem for stem in scored_stems if stem not in self.predicted]:
            raise InputError(
                f"{self.directory} lacks {len(missing)} of the frames of {truth_directory},"
                f" starting with '{missing[0]}'"
            )
        # Frames numbered from 0 on one side and from 1 on the other would match with an offset.
        if len(self.predicted) == len(stems) and self.predicted.keys() != self.truth.keys():
            raise InputError(
                f"the frames are numbered differently: {self.directory} starts at"
                f" '{next(iter(self.predicted))}' and {truth_directory} at '{stems[0]}'"
            )

    def score_masks(self, progress: Progress) -> ClipScorer:
        scorer, is_stills = ClipScorer(), self.is_stills()
        stems = list(self.truth) if is_stills else list(self.truth)[:-1]
        with progress("Scoring", len(stems)) as advance:
            for stem, predicted, truth in self._read_pairs(stems, is_stills):
                if stem == stems[0] and not is_stills:
                    scorer.register_objects(truth)
                else:
                    check_mask(predicted, truth.shape, str(self.predicted[stem]), allow_empty=True)
                    scorer.add_frame(predicted, truth)
                advance()
        if not scorer.compute_scores():
            raise InputError(f"the true masks in {_get_directory(self.truth)} are empty")
        return scorer

    def score_regions(self, progress: Progress) -> NDArray[np.float64]:
        """Return one row of `RegionScores` for each frame whose true mask has an object."""
        remaining, scores = dict(self.truth), list[RegionScores]()
        with self._open_input() as clip, progress("Scoring", len(remaining)) as advance:
            for item in (item for item in clip if item.stem in remaining):
                paths = self.predicted[item.stem], remaining.pop(item.stem)
                labels, truth = read_labels(paths[0]), read_mask(paths[1])
                for path, plane in zip(paths, (labels, truth), strict=True):
                    check_mask(plane, item.frame.shape, str(path), allow_empty=True)
                if truth.any():
                    image = to_rgb(select_backend("cpu"), item.frame)
                    scores.append(region_scores(image, labels, truth))
                advance()
                if not remaining:
                    break
        if remaining:
            raise InputError(f"{clip.path} has no frame named '{next(iter(remaining))}'")
        if not scores:
            raise InputError(f"the true masks in {_get_directory(self.truth)} are empty")
        return np.array(scores)

    def _read_pairs(self, stems: list[str], is_stills: bool) -> Iterator[tuple[str, Ids, Ids]]:
        """Yield each stem with its predicted and true ids. An unscored one needs no prediction."""
        if is_stills:
            for stem in stems:
                yield stem, read_mask(self.predicted[stem]), read_mask(self.truth[stem]).clip(max=1)
            return
        predicted_paths = {stem: self.predicted[stem] for stem in stems if stem in self.predicted}
        # A binary true mask is object 1, unless a run tracked it as object 255.
        first_ids = next(filter(None, map(find_ids, _read_clip(predicted_paths))), [])
        true_masks = _read_clip(self.truth, binary_id=MAX_ID if first_ids == [MAX_ID] else 1)
        predicted_masks = _read_clip(predicted_paths)
        for stem, truth in zip(stems, true_masks, strict=False):
            yield stem, next(predicted_masks) if stem in predicted_paths else truth, truth

    def _open_input(self) -> Clip:
        if self.source:
            return open_clip(self.source)
        with suppress(InputError):
            if isinstance(clip := read_run(self.directory.resolve().parent).open_input(), Clip):
                return clip
        raise InputError(f"the input of {self.directory} has moved or changed: pass --frames")


def match_clips(
    predicted: Path, truth: Path, frames: Path | None
) -> tuple[dict[str, ClipPair], list[str]]:
    """Return the checked pairs by clip name, and the true clips that have no prediction."""
    dataset = find_dataset(truth)
    predicted_masks, true_masks = _list_masks(predicted), {} if dataset else _list_masks(truth)
    if dataset and not predicted_masks:
        predicted_clips, true_clips = _list_dataset_clips(predicted, dataset)
    else:
        predicted_clips = {} if predicted_masks else _list_clips(predicted)
        true_clips = {} if true_masks or dataset else _list_clips(truth)
    if bool(predicted_masks) != bool(true_masks):
        single, multiple = (predicted, truth) if predicted_masks else (truth, predicted)
        raise InputError(f"{single} is one clip but {multiple} is a directory of clips")
    if unknown := sorted(predicted_clips.keys() - true_clips.keys()):
        raise InputError(f"{truth} has no masks for the clip '{unknown[0]}'")
    pairs = {
        name: ClipPair(masks, true_clips[name], frames and frames / name)
        for name, masks in predicted_clips.items()
    } or {truth.resolve().name: ClipPair(predicted_masks, true_masks, frames)}
    if (
        len({ClipPair(pair.predicted, pair.truth, None).is_regions() for pair in pairs.values()})
        > 1
    ):
        raise InputError(f"{predicted} holds both masks and regions: score them separately")
    for pair in pairs.values():
        pair.check_frames()
    return pairs, sorted(true_clips.keys() - predicted_clips.keys())


def _list_dataset_clips(
    predicted: Path, dataset: Dataset
) -> tuple[dict[str, MaskPaths], dict[str, MaskPaths]]:
    """Return the predicted and the true masks of the data set's clips, by clip name."""
    clips = dataset.list_clips()
    resolutions = {name.rpartition("/")[0] for name in clips}
    predicted_resolutions = {it for it in resolutions if (predicted / it).is_dir()}
    if predicted_resolutions:
        clips = {
            name: clip
            for name, clip in clips.items()
            if name.rpartition("/")[0] in predicted_resolutions
        }
    else:
        prefix = f"{_DEFAULT_RESOLUTION}/"
        clips = {
            name.removeprefix(prefix): clips[name] for name in clips if name.startswith(prefix)
        }
    predicted_clips = _list_nonempty_clips({name: predicted / name for name in clips})
    if dataset.image_set and (missing := [name for name in clips if name not in predicted_clips]):
        raise InputError(
            f"{predicted} lacks {len(missing)} of the clips in {dataset.image_set},"
            f" starting with '{missing[0]}'"
        )
    if not predicted_clips:
        raise InputError(f"{predicted} holds no masks for the clips of {dataset.root}")
    true_directories = {name: clip.annotation_directory for name, clip in clips.items()}
    return predicted_clips, _list_nonempty_clips(true_directories)


def _list_nonempty_clips(directories: dict[str, Path]) -> dict[str, MaskPaths]:
    return {
        name: masks
        for name, directory in directories.items()
        if directory.is_dir() and (masks := _list_masks(directory))
    }


def _read_clip(masks: MaskPaths, binary_id: int = 1) -> Iterator[Ids]:
    """Yield the ids of each mask. A run has no void label, even in a mask that was edited."""
    if _read_manifest(masks, MASKS):
        return (read_mask(path, keep_void=True) for path in masks.values())
    return read_mask_sequence([*masks.values()], binary_id)


def _read_manifest(masks: MaskPaths, *kinds: str) -> Manifest | None:
    """Return the run's manifest if `masks` are in one of its subdirectories `kinds`."""
    directory = _get_directory(masks).resolve()
    return RunDirectory(directory.parent).read_manifest() if directory.name in kinds else None


def _list_masks(directory: Path) -> MaskPaths:
    with translate_read_errors(directory):
        candidates = map(RunDirectory(directory).get_image_directory, (MASKS, LABELS))
        return list_images(next(filter(Path.is_dir, candidates), directory))


def _list_clips(directory: Path) -> dict[str, MaskPaths]:
    with translate_read_errors(directory):
        children = sorted(filter(Path.is_dir, directory.glob("[!.]*")))
    clips = _list_nonempty_clips({child.name: child for child in children})
    if not clips:
        raise InputError(f"{directory} holds no masks")
    return clips


def _get_directory(masks: MaskPaths) -> Path:
    return next(iter(masks.values())).parent
