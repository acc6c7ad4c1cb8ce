"""The exports by name, and the files that each adds to a run directory."""

from collections.abc import Iterable
from dataclasses import dataclass

from gpuseg.errors import InputError
from gpuseg.io.run import STEM_PLACEHOLDER


@dataclass(frozen=True)
class Export:
    """`path` is the main file, relative to the run directory, published after `companions`."""

    path: str
    description: str
    companions: tuple[str, ...] = ()
    is_video: bool = False

    @property
    def files(self) -> tuple[str, ...]:
        return (*self.companions, self.path)


_CLICKABLE_FILES = "video.mp4", "outlines.vtt", "outlines.js", "player.js", "player.css"
# The module of each name has a generator `open_writer(path, run, label_map)`, a context manager.
# It yields a FrameWriter, and writes each of the export's files at its `get_temporary_path`.
EXPORTS = {
    "coco": Export("coco.json", "COCO annotations, with run-length masks"),
    "mots": Export("mots.txt", "MOTS tracks, with run-length masks"),
    "yolo": Export(
        "yolo/data.yaml", "YOLO polygons, a file a frame", (f"yolo/labels/{STEM_PLACEHOLDER}.txt",)
    ),
    "overlay": Export("overlay.mp4", "The video with its objects tinted", is_video=True),
    "alpha": Export("alpha.mov", "ProRes 4444 with a transparent background", is_video=True),
    "clickable": Export(
        "clickable/index.html",
        "A web page on which viewers can click the objects",
        tuple(f"clickable/{name}" for name in _CLICKABLE_FILES),
        is_video=True,
    ),
}


def check_exports(names: str | Iterable[str]) -> tuple[str, ...]:
    """Return `names` split at commas and deduplicated. Raise InputError for an unknown one.

    >>> check_exports("coco,overlay")
    ('coco', 'overlay')
    """
    entries = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    split_names = [name.strip() for entry in entries for name in str(entry).split(",")]
    for name in split_names:
        if name not in EXPORTS:
            raise InputError(f"unknown export {name!r:.40}: use {', '.join(EXPORTS)}")
    return tuple(dict.fromkeys(split_names))


def list_export_files(names: Iterable[str]) -> list[str]:
    return [file for name in names for file in EXPORTS[name].files]
