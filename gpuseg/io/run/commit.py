"""Commits that survive interrupts and kills. The caller of each function holds the lock.

One rename, to COMMITTED_RUN or COMMITTED_MANIFEST, decides a commit. The remaining steps are
idempotent and, within one file system, need no free space, so `finish_commit` can resume
them from any point.
"""

import errno
import filecmp
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gpuseg.errors import OutputError
from gpuseg.io.files import TEMPORARY_NAME, get_temporary_path, translate_write_errors
from gpuseg.io.run.layout import (
    COMMITTED_MANIFEST,
    COMMITTED_RUN,
    MANIFEST,
    RunLayout,
    read_manifest_file,
)
from gpuseg.io.run.manifest import Manifest
from gpuseg.io.run.ownership import (
    RunPlan,
    back_up_unverifiable_files,
    list_run_files,
    refuse_modified,
)


def commit_run(run: RunLayout, replacement: RunLayout, plan: RunPlan) -> None:
    """Remove the files of `run`, and move those of `replacement` in."""
    with translate_write_errors(run.path):
        obsolete = list_run_files(run, plan)
        refuse_modified(_find_conflicts(replacement.path, run.path) - {*obsolete})
        _relocate_input(replacement, run.path)
        if run.read_manifest() is None:  # `finish_commit` identifies the old files by it.
            remove_run(run, obsolete)
        try:
            replacement.path.rename(run.path / COMMITTED_RUN)
        finally:
            finish_commit(run)


def commit_exports(run: RunLayout, manifest: Manifest) -> None:
    """Rename the temporary files of the `extra_files` of `manifest`, and make it run.json."""
    try:
        run.write_manifest(manifest, COMMITTED_MANIFEST)
    finally:
        finish_commit(run)


def has_unfinished_commit(run: RunLayout) -> bool:
    return any((run.path / name).exists() for name in (COMMITTED_RUN, COMMITTED_MANIFEST))


def finish_commit(run: RunLayout) -> None:
    """Complete the commit that has been decided, if any. An interrupt is raised only afterwards."""
    interrupt = None
    while True:
        try:
            with translate_write_errors(run.path):
                _move_exports(run)
                _move_run(run)
            break
        except KeyboardInterrupt as error:
            interrupt = error
    if interrupt:
        raise interrupt


def remove_run(run: RunLayout, paths: Sequence[Path]) -> None:
    """Remove `paths`, from `list_run_files`, and the directories that they leave empty."""
    extra_names = run.list_extra_names()
    directories = {*run.list_parents(extra_names), *run.list_image_directories()}
    if (manifest := run.read_manifest()) and manifest.has_all_frames:
        with suppress(OutputError):  # On a full disk, only the removal frees space.
            run.write_manifest(replace(manifest, is_complete=False, pending_exports=()))
    back_up_unverifiable_files(run, extra_names)
    for path in paths:
        if path == run.manifest_path:  # It is last, and nothing names the directories after it.
            _remove_empty_directories(directories)
        path.unlink(missing_ok=True)


def remove_temporary_files(run: RunLayout, names: Sequence[str]) -> None:
    for path in run.find_files(names, TEMPORARY_NAME):
        get_temporary_path(path).unlink()
    _remove_empty_directories(run.list_parents(names))


def remove_abandoned_runs(run: RunLayout) -> None:
    """Remove the temporary directories that the annotator of earlier releases left on SIGHUP."""
    for directory in filter(Path.is_dir, run.path.glob(".tracking-????????")):
        has_run = any(map(read_manifest_file, directory.rglob(MANIFEST)))
        if has_run or not any(map(Path.is_file, directory.rglob("*"))):
            shutil.rmtree(directory)


def _move_exports(run: RunLayout) -> None:
    if (manifest := read_manifest_file(run.path / COMMITTED_MANIFEST)) is None:
        return
    # As strings, since there may be a file per frame, and a Path takes several times the memory.
    paths = [*map(str, run.find_files(manifest.extra_files, TEMPORARY_NAME))]
    # An export of several files has a subdirectory, and its main file is last. Removing that
    # first keeps other programs from reading a mixture of old and new files.
    for path in map(Path, reversed(paths)):
        if path.parent != run.path:
            path.unlink(missing_ok=True)
    for path in map(Path, paths):
        get_temporary_path(path).replace(path)
    (run.path / COMMITTED_MANIFEST).replace(run.manifest_path)


def _move_run(run: RunLayout) -> None:
    source = RunLayout(run.path / COMMITTED_RUN)
    if manifest := source.read_manifest():
        # The old manifest is removed last and the new one moved last, so this one is the old.
        if run.read_manifest():
            plan = RunPlan(frame_directories=manifest.frame_directories)
            remove_run(run, list_run_files(run, plan))
        refuse_modified(_find_conflicts(source.path, run.path))
        _move_contents(source.path, run.path)
    _remove_empty_directories([source.path, *source.path.rglob("*/")])


def _relocate_input(run: RunLayout, destination: Path) -> None:
    """An input inside the run directory, such as the demo's clip, moves with it."""
    manifest = run.read_manifest() or Manifest()
    path = Path(manifest.get_input_field("path") or "")
    if path.parent == run.path.absolute():
        source = manifest.metadata["input"] | {"path": str(destination.absolute() / path.name)}
        run.write_manifest(replace(manifest, metadata={**manifest.metadata, "input": source}))


def _find_conflicts(source: Path, destination: Path) -> set[Path]:
    """Return the paths in `destination` that the files of `source` would change."""
    files = filter(Path.is_file, source.rglob("*"))
    pairs = ((path, destination / path.relative_to(source)) for path in files)
    return {
        target
        for path, target in pairs
        if target.exists() and not filecmp.cmp(path, target, shallow=False)
    }


def _move_contents(source: Path, destination: Path) -> None:
    """Move the manifest last, so that it never describes files that are not there yet."""
    for path in sorted(source.iterdir(), key=lambda path: path.name == MANIFEST):
        if (target := destination / path.name).is_dir():
            _move_contents(path, target)
            continue
        try:
            path.replace(target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            # `destination` is a link to another file system, or a mount point.
            if path.is_dir():
                target.mkdir()
                _move_contents(path, target)
            else:
                shutil.copy2(path, get_temporary_path(target))
                get_temporary_path(target).replace(target)
                path.unlink()


def _remove_empty_directories(directories: Iterable[Path]) -> None:
    for directory in sorted(directories, reverse=True):
        with suppress(OSError, ValueError):  # A name in run.json may not be a valid path.
            directory.rmdir()
