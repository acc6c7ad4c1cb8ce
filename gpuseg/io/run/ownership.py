"""Which files of a run directory are as gpuseg wrote them, and so may be replaced."""

import hashlib
import logging
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuseg.errors import OutputError
from gpuseg.io.files import (
    TEMPORARY_NAME,
    get_temporary_path,
    translate_write_errors,
    write_bytes_atomically,
)
from gpuseg.io.images import IMAGE_SUFFIXES
from gpuseg.io.palette_png import has_valid_checksum
from gpuseg.io.run.layout import CHECKSUMS, COMMITTED_MANIFEST, FRAMES, MANIFEST, RunLayout
from gpuseg.io.run.manifest import FRAME_DIRECTORIES, MASKS, Manifest

logger = logging.getLogger("gpuseg.io")


@dataclass(frozen=True, kw_only=True)
class RunPlan:
    """The `inputs` that a new run reads, which it must not replace, and the files it writes."""

    overwrite: bool = False
    inputs: Sequence[Path] = ()
    extra_files: Sequence[str] = ()
    frame_directories: Sequence[str] = (MASKS,)


def list_run_files(run: RunLayout, plan: RunPlan) -> list[Path]:
    """Return the files of `run`, or raise OutputError if `plan` may not remove them."""
    extra_names = run.list_extra_names()
    names = [*extra_names, CHECKSUMS, FRAMES, MANIFEST] if run.read_manifest() else [CHECKSUMS]
    temporary_names = {*FRAME_DIRECTORIES, MANIFEST, COMMITTED_MANIFEST, *names}
    temporary = run.find_files(temporary_names, TEMPORARY_NAME)
    files = [*map(get_temporary_path, temporary), *run.find_files(names)]
    directories = {*run.list_image_directories()}
    directories.update(map(run.get_image_directory, plan.frame_directories))
    images = [
        path
        for directory in directories
        for path in directory.glob("[!.]*")
        if path.suffix.lower() in IMAGE_SUFFIXES  # Other files cannot be mistaken for masks.
    ]
    file_ids = {_get_file_id(path) for path in (*directories, *images, *files) if path.exists()}
    for source in plan.inputs:
        if file_ids and _get_file_id(source) in file_ids:
            raise OutputError(f"writing to {run} would replace the input {source}")
    refuse_modified(
        [
            *{*run.find_files([MANIFEST, FRAMES, *plan.extra_files])} - {*files},
            *filter(Path.is_dir, files),
            *filter(Path.is_file, directories),
            *(path for path in images if not has_valid_checksum(path)),
            *find_modified_files(run, extra_names),
        ]
    )
    # The manifest is removed last, so that it identifies whatever a kill leaves.
    return sorted(files + images, key=lambda path: path == run.manifest_path)


def refuse_modified(paths: Iterable[Path]) -> None:
    if path := min(paths, default=None):
        raise OutputError(f"{path} is not as gpuseg wrote it: move it out of the way first")


def record_checksums(run: RunLayout, names: Iterable[str], template: str = "{}") -> dict[str, str]:
    """Record the files that `find_files` matches as gpuseg's. Return their `Manifest.checksums`."""
    with translate_write_errors(run.path):
        checksums = {
            name: " ".join(
                sorted(
                    _compute_checksum(path.name, path.with_name(template.format(path.name)))
                    for path in run.find_files([name], template)
                )
            )
            for name in names
        }
        # Earlier checksums stay, since a kill can leave the earlier files in place.
        recorded = _read_checksum_file(run)
    if (combined := recorded | _split_checksums(checksums)) != recorded:
        write_bytes_atomically(run.path / CHECKSUMS, "\n".join([*sorted(combined), ""]).encode())
    return checksums


def list_unverifiable_names(run: RunLayout) -> list[str]:
    """Return the extra names without checksums. An older run has them only in the hidden file."""
    manifest, has_file = run.read_manifest() or Manifest(), (run.path / CHECKSUMS).is_file()
    return [name for name in manifest.extra_files if not manifest.checksums.get(name, has_file)]


def find_unrecognized_files(run: RunLayout, names: Iterable[str]) -> Iterator[Path]:
    """Yield the non-empty files of `names` that match no recorded checksum."""
    manifest = run.read_manifest() or Manifest()
    recorded = _read_checksum_file(run) | _split_checksums(manifest.checksums)
    for path in filter(Path.is_file, run.find_files(names)):
        if path.stat().st_size and _compute_checksum(path.name, path) not in recorded:
            yield path


def find_modified_files(run: RunLayout, names: Iterable[str]) -> Iterator[Path]:
    """Yield the files of `names` that are known to have been edited."""
    return find_unrecognized_files(run, {*names} - {*list_unverifiable_names(run)})


def back_up_unverifiable_files(run: RunLayout, names: Iterable[str]) -> None:
    """Move the files of `names` that may have been edited to a new subdirectory."""
    if paths := [*find_unrecognized_files(run, {*names} & {*list_unverifiable_names(run)})]:
        destination = move_to_backup(run, paths, "earlier-exports-", run.path)
        logger.warning("exports without checksums, possibly edited, were moved to %s", destination)


def move_to_backup(run: RunLayout, paths: Iterable[Path], prefix: str, base: Path) -> Path:
    """Move `paths`, relative to `base`, to a new subdirectory of `run`, and return it."""
    destination = Path(tempfile.mkdtemp(prefix=prefix, dir=run.path))
    destination.chmod(run.path.stat().st_mode)
    for path in paths:
        target = destination / path.relative_to(base)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, target)
    return destination


def _read_checksum_file(run: RunLayout) -> set[str]:
    path = run.path / CHECKSUMS
    return {*path.read_text("ascii", "ignore").split()} if path.is_file() else set()


def _split_checksums(checksums: Mapping[str, str]) -> set[str]:
    return {checksum for text in checksums.values() for checksum in text.split()}


def _compute_checksum(name: str, path: Path) -> str:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.sha256(os.fsencode(name)))
    return digest.hexdigest()[:16]


def _get_file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
