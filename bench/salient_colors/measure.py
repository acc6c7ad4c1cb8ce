"""Running every method over one clip."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.salient_colors import scores as names
from bench.salient_colors.scores import ClipScores, name_with_reference
from gpuseg.errors import InputError
from gpuseg.io import read_image, read_mask
from gpuseg.io.images import list_images
from gpuseg.metrics import region_count, region_scores
from gpuseg.regions import RegionResult, RegionSegmenter, RegionSettings
from gpuseg.regions.meanshift import find_modes, group_modes
from gpuseg.regions.settings import MAX_SEEDS


def measure_clip(
    frame_directory: Path, mask_directory: Path, every: int, device: str
) -> ClipScores:
    """Score every `every`-th frame that shows the object. All objects are merged into one."""
    frames, mask_paths = list(list_images(frame_directory).values()), list_images(mask_directory)
    annotated = {
        index: mask_paths[path.stem]
        for index, path in enumerate(frames)
        if path.stem in mask_paths and read_mask(mask_paths[path.stem]).any()
    }
    if not annotated:
        raise InputError(f"{mask_directory} marks no object on any frame of {frame_directory}")
    indices = list(annotated)
    scores = ClipScores([indices[0], indices[len(indices) // 2], indices[-1]])
    scores.frames = indices[min(every, len(indices)) // 2 :: every]
    prompts = [
        (read_image(frames[index]), read_mask(annotated[index])) for index in scores.references
    ]
    methods = _Methods(prompts, device)
    for index in range(indices[0], scores.frames[-1] + 1):
        image = read_image(frames[index])
        updated = methods.updating.step(image).labels  # Its tracker must see every frame.
        if index in scores.frames:
            truth = read_mask(annotated[index])
            for name, labels in [(names.UPDATED, updated), *methods.segment(image, truth)]:
                scores.rows.setdefault(name, []).append(region_scores(image, labels, truth))
    return scores


class _Methods:
    def __init__(self, prompts: list[tuple[np.ndarray, np.ndarray]], device: str) -> None:
        self._prompts, self._device = prompts, device
        self.updating = self._create_segmenter(update=True)
        self._fixed = {
            names.KM: self._create_segmenter(method="km"),
            names.OUTLINE: self._create_segmenter(distance="outline"),
            **{
                names.name_with_seeds(count): self._create_segmenter(method="km", seeds=count)
                for count in names.SEED_COUNTS
            },
            **{
                name_with_reference(name, reference_index): self._create_segmenter(
                    reference_index, method=name.lower()
                )
                for name in (names.OOKM, names.SOKM)
                for reference_index in range(len(prompts))
            },
        }

    def segment(self, image: np.ndarray, truth: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the name and labels of each method that keeps no state between frames."""
        results = {name: segmenter.step(image) for name, segmenter in self._fixed.items()}
        yield from ((name, result.labels) for name, result in results.items())
        sokm = results[names.SOKM]
        yield names.OOKM_CONTROL, self._run_control(image, results[names.OOKM], "rgb")
        yield names.SOKM_CONTROL, self._run_control(image, sokm, "rgb")
        yield names.OUTLINE_CONTROL, self._run_control(image, sokm, "outline")
        yield names.MEAN_SHIFT, _run_matched_mean_shift(image, truth, sokm)

    def _create_segmenter(self, reference: int = 0, **settings: object) -> RegionSegmenter:
        return RegionSegmenter(*self._prompts[reference], RegionSettings(**settings), self._device)

    def _run_control(self, image: np.ndarray, matched: RegionResult, distance: str) -> np.ndarray:
        return (
            self._create_segmenter(method="km", seeds=len(matched.centers), distance=distance)
            .step(image)
            .labels
        )


def _run_matched_mean_shift(
    image: np.ndarray, truth: np.ndarray, matched: RegionResult
) -> np.ndarray:
    """Mean shift with about as many clusters on the object, as in the paper's Table 3."""
    modes, count = find_modes(image), len(matched.centers)
    ratio = region_count(matched.labels, truth) / region_count(
        group_modes(modes, count).labels, truth
    )
    return group_modes(modes, min(max(round(count * ratio), 1), MAX_SEEDS)).labels
