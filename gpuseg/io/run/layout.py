"""The names of the files in a run directory, and access to its manifest."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gpuseg.io.files import PathLike, as_path, translate_write_errors, write_bytes_atomically
from gpuseg.io.run.manifest import FRAME_DIRECTORIES, MASKS, Manifest

# In the name of an extra file, this expands to the stem of each frame.
STEM_PLACEHOLDER = "{stem}"

MANIFEST = "run.json"
FRAMES = "frames.jsonl"
CHECKSUMS = ".gpuseg-checksums"
LOCK = ".gpuseg-lock"
REPLACEMENT = "partial-replacement"
# These two exist only during a commit: the new run, and the manifest with the new exports.
COMMITTED_RUN = "gpuseg-commit"
COMMITTED_MANIFEST = ".run.json.gpuseg-commit"


class RunLayout:
    """Locates the files of the run in `path`. It takes no lock.

    Extra files are named relative to the directory, with `/` and optionally STEM_PLACEHOLDER.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = as_path(path)
        self.manifest_path, self.frames_path = self.path / MANIFEST, self.path / FRAMES

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    def read_manifest(self) -> Manifest | None:
        """Return None if there is no run.json that gpuseg wrote."""
        return read_manifest_file(self.manifest_path)

    def write_manifest(self, manifest: Manifest, name: str = MANIFEST) -> None:
        content = json.dumps(manifest.serialize(), indent=2).encode() + b"\n"
        write_bytes_atomically(self.path / name, content)

    def patch_frame_count(self, frame_count: int) -> None:
        """Set `frame_count` within the bytes that run.json occupies, which needs no free space."""
        if manifest := self.read_manifest():
            # Dropping the indentation frees more bytes than the digits take.
            content = json.dumps(replace(manifest, frame_count=frame_count).serialize()).encode()
            with self.manifest_path.open("r+b") as file:
                file.write(content.ljust(self.manifest_path.stat().st_size))

    def is_empty(self, ignored_paths: Iterable[Path] = ()) -> bool:
        """Whether it is absent, or holds nothing but the lock file and `ignored_paths`."""
        with translate_write_errors(self.path):
            return _list_names(self.path) <= {LOCK, *(path.name for path in ignored_paths)}

    def get_image_directory(self, kind: str = MASKS) -> Path:
        """Return the subdirectory for `kind`, which is MASKS, LABELS or REGIONS."""
        return self.path / kind

    def list_masks(self) -> list[Path]:
        return sorted(self.get_image_directory().glob("[!.]*.png"))

    def list_extra_names(self) -> tuple[str, ...]:
        """Return the names of the extra files that the manifest registers as gpuseg's."""
        return (self.read_manifest() or Manifest()).extra_files

    def find_files(self, names: Iterable[str], template: str = "{}") -> Iterator[Path]:
        """Yield the path of each of `names` for which `template.format(file name)` exists."""
        for name in names:
            *parents, pattern = name.split("/")
            # Matched against listings, so that a name in run.json cannot leave the directory.
            parent, entries = self.path, _list_names(self.path)
            for part in parents:
                parent /= part
                entries = _list_names(parent) if part in entries else set()
            stems = self.list_stems() if STEM_PLACEHOLDER in pattern else [""]
            file_names = (pattern.replace(STEM_PLACEHOLDER, stem) for stem in stems)
            yield from (parent / each for each in file_names if template.format(each) in entries)

    def list_image_directories(self) -> list[Path]:
        kinds = manifest.frame_directories if (manifest := self.read_manifest()) else ()
        return [self.get_image_directory(kind) for kind in FRAME_DIRECTORIES if kind in kinds]

    def list_parents(self, names: Iterable[str]) -> set[Path]:
        """Return the subdirectories on the way to `names`. Names outside `path` are ignored."""
        paths = (path for path in map(Path, names) if not (path.anchor or ".." in path.parts))
        return {self.path / parent for path in paths for parent in path.parents[:-1]}

    def list_stems(self) -> set[str]:
        """Return the stems of the images, and of the lines in frames.jsonl that lack an image."""
        directories = map(self.get_image_directory, FRAME_DIRECTORIES)
        stems = {Path(name).stem for directory in directories for name in _list_names(directory)}
        with (
            suppress(OSError, ValueError, LookupError, TypeError),
            self.frames_path.open("rb") as file,
        ):
            stems.update(str(json.loads(line)["stem"]) for line in file)
        return stems


def read_manifest_file(path: Path) -> Manifest | None:
    try:
        return Manifest.deserialize(json.loads(path.read_bytes())) if path.is_file() else None
    except (OSError, ValueError, RecursionError):
        return None


def _list_names(directory: Path) -> set[str]:
    return {path.name for path in directory.iterdir()} if directory.is_dir() else set()
