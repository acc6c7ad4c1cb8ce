"""Reading the parts of a run that the page displays."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseg.checks import check_mask
from gpuseg.errors import InputError, OutputError
from gpuseg.io.run import MASKS, RunDirectory
from gpuseg.io.run.reader import read_run
from gpuseg.io.sources.indexed_clip import IndexedClip

LOST = -1


class TrackingResult:
    """`confidence` maps each object id to a percentage, or LOST, for each frame."""

    def __init__(self, directory: RunDirectory, shape: tuple[int, int]) -> None:
        run = read_run(directory)
        self.prompts, self.frame_count, self._shape = run.manifest.prompts, run.frame_count, shape
        self.confidence: dict[int, list[int]] = defaultdict(list)
        self._frames = []
        for frame in run:
            try:
                for entry in frame.line.pop("objects"):
                    self.confidence[int(entry["id"])].append(_get_confidence_percent(entry))
            except (LookupError, TypeError, ValueError) as error:
                raise InputError(f'{directory}: frame {frame.index} lacks "objects"') from error
            self._frames.append(frame)

    def read_labels(self, index: int) -> NDArray[np.uint8] | None:
        """Return the (H, W) object ids of frame `index`, or None if it was not tracked."""
        if index >= self.frame_count:
            return None
        labels = self._frames[index].labels()
        check_mask(labels, self._shape, str(self._frames[index].path), allow_empty=True)
        return labels


def load_result(directory: RunDirectory, clip: IndexedClip) -> TrackingResult | None:
    """Return the existing run, if any. Raises OutputError unless it is a tracking run of `clip`."""
    manifest = directory.read_manifest()
    if manifest is None or "input" not in manifest.metadata:
        return None
    is_same_input = manifest.get_input_field("fingerprint") == clip.fingerprint
    if not is_same_input or manifest.frame_directories != (MASKS,):
        raise OutputError(f"{directory} holds the results of another job: choose another -o")
    return TrackingResult(directory, clip.shape)


def find_export_files(directory: RunDirectory) -> dict[str, Path]:
    """Return the existing export files by name. No other file of `directory` is served."""
    root = directory.path.resolve()
    files = {name: root / name for name in directory.list_extra_names() if (root / name).is_file()}
    return {name: path for name, path in files.items() if path.resolve().is_relative_to(root)}


def _get_confidence_percent(entry: dict[str, Any]) -> int:
    return LOST if entry["state"] == "lost" else round(100 * entry["confidence"])
