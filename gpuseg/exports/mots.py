"""`mots`: one line per object per frame."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import count
from pathlib import Path

from gpuseg.exports.frames import ExportFrame, FrameWriter
from gpuseg.exports.label_map import LabelMap
from gpuseg.io import Run
from gpuseg.io.files import get_temporary_path

# MOTS reserves this class for regions that evaluation ignores.
_IGNORED_CLASS = 10
# The classes that KITTI MOTS and MOTSChallenge define, by lowercase category name.
_STANDARD_CLASSES = {"car": 1, "pedestrian": 2, "person": 2}


def open_writer(path: Path, run: Run, label_map: LabelMap) -> Iterator[FrameWriter]:
    def write_frame(frame: ExportFrame) -> None:
        height, width = frame.labels.shape
        for instance in frame.instances:
            category_index = label_map.get_category_index(instance.id)
            class_id = _assign_class_ids(tuple(label_map.categories))[category_index]
            track_id = 1000 * class_id + instance.id
            fields = frame.record.index + 1, track_id, class_id, height, width, instance.rle
            file.write(f"{' '.join(map(str, fields))}\n".encode())

    with get_temporary_path(path).open("wb") as file:
        yield write_frame


@lru_cache(maxsize=1)
def _assign_class_ids(categories: tuple[str, ...]) -> list[int]:
    """Return each category's class. Beside a standard class, the others start after those."""
    standard_ids = [_STANDARD_CLASSES.get(name.strip().lower()) for name in categories]
    first_id = max(_STANDARD_CLASSES.values()) + 1 if any(standard_ids) else 1
    free_ids = (class_id for class_id in count(first_id) if class_id != _IGNORED_CLASS)
    return [class_id or next(free_ids) for class_id in standard_ids]
