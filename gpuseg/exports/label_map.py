"""The name, category and color of each object in the exports."""

from collections.abc import Sequence
from typing import Any

from gpuseg.errors import InputError
from gpuseg.io import Run
from gpuseg.io.prompts_file import ObjectLabel

_DEFAULT_CATEGORY = "object"
# Bright colors that are rare in video. The palette of the mask files is too dark for overlays.
_COLORS = [
    (60, 255, 120),
    (255, 70, 220),
    (70, 220, 255),
    (255, 235, 60),
    (255, 110, 70),
    (170, 140, 255),
    (90, 140, 255),
    (200, 255, 70),
]


class LabelMap:
    """Objects with equal names share a category. Categories are ordered by lowest object id."""

    def __init__(self, run: Run, labels: Sequence[ObjectLabel] | None) -> None:
        labels = _read_labels(run) if labels is None else labels
        self._labels = {label.id: label for label in labels}
        self._categories: dict[str, int] = {}
        for object_id in sorted({*self._labels, *parse_confidences(next(iter(run)).line)}):
            self.get_category_index(object_id)

    def get_label(self, object_id: int) -> ObjectLabel:
        return self._labels.get(object_id) or ObjectLabel(object_id)

    def get_category_index(self, object_id: int) -> int:
        """Return the 0-based index. An id that was painted into the masks may add a category."""
        name = self.get_label(object_id).name or _DEFAULT_CATEGORY
        return self._categories.setdefault(name, len(self._categories))

    @property
    def categories(self) -> list[str]:
        return list(self._categories)


def get_color(object_id: int) -> tuple[int, int, int]:
    return _COLORS[(object_id - 1) % len(_COLORS)]


def get_css_color(object_id: int) -> str:
    return f"#{bytes(get_color(object_id)).hex()}"


def parse_confidences(line: dict[str, Any]) -> dict[int, float]:
    """Return the confidence of each object id in `line`, a record of frames.jsonl."""
    try:
        return {int(entry["id"]): float(entry["confidence"]) for entry in line["objects"]}
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f'frame {line["index"]} has invalid "objects", expected an id and a confidence in each'
        ) from error


def _read_labels(run: Run) -> list[ObjectLabel]:
    try:
        return [ObjectLabel(**entry) for entry in run.manifest.objects]
    except (TypeError, InputError) as error:
        cause = error if isinstance(error, InputError) else "expected the prompts file's format"
        path = run.directory.manifest_path
        raise InputError(f'{path} has invalid "objects": {cause}') from error
