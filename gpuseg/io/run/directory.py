"""`RunDirectory`, through which every command locks, stages and commits its output."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from gpuseg.errors import OutputError
from gpuseg.io.files import TEMPORARY_NAME, PathLike, translate_write_errors
from gpuseg.io.palette_png import has_valid_checksum
from gpuseg.io.run import commit, ownership
from gpuseg.io.run.layout import LOCK, REPLACEMENT, RunLayout
from gpuseg.io.run.lock import OutputLock
from gpuseg.io.run.manifest import Manifest
from gpuseg.io.run.ownership import RunPlan, list_run_files, refuse_modified


class RunDirectory(RunLayout):
    """A directory that holds a run, or will. Constructing one touches no file.

    It is path-like, and `RunDirectory(other)` shares the lock of `other`. A job that holds the lock
    therefore passes this object, not its `path`, to `RunWriter`, `read_run` and `export`.
    Locking it or reading its manifest first finishes a commit whose process was killed.
    """

    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        self._lock: OutputLock = (
            path._lock
            if isinstance(path, RunDirectory)
            else OutputLock(self.path, self.path / LOCK)
        )

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Exclude other writers during the block, or raise OutputError. Blocks can be nested."""
        is_nested = self._lock.is_held
        with self._lock.hold():
            if not is_nested:
                commit.finish_commit(self)
            yield

    def read_manifest(self) -> Manifest | None:
        """Return None if there is no run.json that gpuseg wrote."""
        # If the commit is still running, or the directory is read-only, the run reads as partial.
        with suppress(OSError, OutputError):
            if commit.has_unfinished_commit(self):
                with self.lock():
                    pass
        return super().read_manifest()

    def check_extra_files(self, names: Iterable[str]) -> None:
        """Raise OutputError if writing `names` would replace a file that is the user's."""
        registered = self.list_extra_names()
        new_names = [name for name in names if name not in registered]
        with translate_write_errors(self.path):
            parents = filter(Path.is_file, self.list_parents(new_names))
            if path := min([*self.find_files(new_names), *parents], default=None):
                raise OutputError(f"{path} was not written by gpuseg: move it out of the way first")

    @contextmanager
    def stage_exports(self, exports: Mapping[str, Sequence[str]]) -> Iterator[None]:
        """Lock the run, and publish all of `exports` if the block succeeds, or else none.

        `exports` maps each export's name to its file names, the main file last. The block writes
        each file at its `get_temporary_path`. Files that the user wrote or edited are refused
        first. Publishing the last of the manifest's `pending_exports` completes the run.
        """
        names = [name for file_names in exports.values() for name in file_names]
        with self.lock():
            self.check_extra_files(names)
            original = self.read_manifest() or Manifest()
            with translate_write_errors(self.path):
                refuse_modified(ownership.find_modified_files(self, names))
                # Those of a killed export would be committed with the new ones.
                commit.remove_temporary_files(self, original.extra_files)
                # Marked in run.json, because the hidden checksum file is about to exist.
                unverifiable = dict.fromkeys(ownership.list_unverifiable_names(self), "")
            manifest = replace(
                original,
                extra_files=tuple(dict.fromkeys([*original.extra_files, *names])),
                checksums={**original.checksums, **unverifiable},
            )
            pending = tuple(name for name in original.pending_exports if name not in exports)
            committed = None
            try:
                self.write_manifest(manifest)
                with translate_write_errors(self.path):
                    for parent in self.list_parents(names):
                        parent.mkdir(parents=True, exist_ok=True)
                yield
                checksums = ownership.record_checksums(self, names, TEMPORARY_NAME)
                with translate_write_errors(self.path):
                    ownership.back_up_unverifiable_files(self, names)
                committed = replace(
                    manifest,
                    checksums={**manifest.checksums, **checksums},
                    pending_exports=pending,
                    is_complete=manifest.has_all_frames and not pending,
                )
                commit.commit_exports(self, committed)
            except BaseException:
                with suppress(OSError):  # The original error is the one to report.
                    is_staged = any(self.find_files(names, TEMPORARY_NAME))
                    is_committed = not is_staged and self.read_manifest() == committed
                    if not (is_committed or commit.has_unfinished_commit(self)):
                        commit.remove_temporary_files(self, names)
                        self.write_manifest(original)
                raise

    def check_writable(self, plan: RunPlan) -> None:
        """Raise the OutputError that `stage_run` would raise for `plan`, and change nothing."""
        with translate_write_errors(self.path):
            if self.path.exists() and not self.path.is_dir():
                raise OutputError(f"output {self} is a file, expected a directory")
            if self.read_manifest() is None and self.is_empty():
                return
            if not plan.overwrite:
                raise OutputError(f"{self} is not empty: choose another directory or --overwrite")
            list_run_files(self, plan)
            replacement = RunDirectory(self.path / REPLACEMENT)
            replacement.check_writable(plan)
            visible_files = filter(Path.is_file, replacement.path.rglob("[!.]*"))
            refuse_modified({*visible_files} - {*list_run_files(replacement, plan)})

    @contextmanager
    def stage_run(self, plan: RunPlan) -> Iterator["RunDirectory"]:
        """Lock the directory, and yield the one to which the block writes a new run.

        That is a replacement if the present run has all its frames, and otherwise this directory,
        cleared. The replacement is committed if it has all its frames and the block succeeds.
        Otherwise it stays where it is, unless it has no frame.
        """
        with self.lock():
            replacement = self.create_replacement(plan)
            manifest = self.read_manifest()
            if not (manifest and manifest.has_all_frames):
                if manifest:  # Fails before any removal if nothing can be written.
                    self.write_manifest(manifest)
                with translate_write_errors(self.path):
                    commit.remove_run(self, list_run_files(self, plan))
                yield self
                return
            try:
                with replacement.lock():
                    yield replacement
            except BaseException:
                with suppress(OSError):
                    if not (replacement.frames_path.exists() and replacement.list_stems()):
                        self.discard_replacement()
                raise
            if (replacement.read_manifest() or Manifest()).has_all_frames:
                self.commit_replacement(plan)

    def create_replacement(self, plan: RunPlan) -> "RunDirectory":
        """Return an empty directory for the run that is to replace this one. Hold the lock."""
        self.check_writable(plan)
        self.discard_replacement()
        with translate_write_errors(self.path):
            commit.remove_abandoned_runs(self)
        return RunDirectory(self.path / REPLACEMENT)

    def discard_replacement(self) -> None:
        replacement = RunDirectory(self.path / REPLACEMENT)
        with translate_write_errors(replacement.path):
            if replacement.path.exists():
                with replacement.lock():  # Refuses while it is being exported.
                    pass
                shutil.rmtree(replacement)

    def commit_replacement(self, plan: RunPlan) -> None:
        """Remove the present run and its exports, and move the replacement in. Hold the lock."""
        replacement = RunDirectory(self.path / REPLACEMENT)
        with replacement.lock():  # Refuses while it is being exported.
            pass
        commit.commit_run(self, replacement, plan)

    def remove_orphaned_files(self, extra_names: Sequence[str]) -> None:
        """If the manifest is unreadable, remove it, frames.jsonl and unedited `extra_names`."""
        with translate_write_errors(self.path):
            if self.read_manifest() is None:
                kept = {*ownership.find_unrecognized_files(self, extra_names)}
                paths = {*self.find_files(extra_names)} - kept
                for path in (*paths, self.frames_path, self.manifest_path):
                    path.unlink(missing_ok=True)

    def move_modified_masks(self, inputs: Iterable[Path]) -> Path | None:
        """Move edited or damaged masks, except `inputs`, to a new subdirectory, and return it."""
        with translate_write_errors(self.path):
            kept = {path.resolve() for path in inputs}
            masks = (path for path in self.list_masks() if path.resolve() not in kept)
            if not (modified := [path for path in masks if not has_valid_checksum(path)]):
                return None
            base = self.get_image_directory()
            return ownership.move_to_backup(self, modified, "changed-masks-", base)

    def restore_masks(self, backup: Path) -> bool:
        """Undo `move_modified_masks` unless a new run has replaced the old. Return if it did."""
        targets = {path: self.get_image_directory() / path.name for path in backup.iterdir()}
        manifest = self.read_manifest() or Manifest()
        if not manifest.has_all_frames or any(map(Path.exists, targets.values())):
            return False
        with translate_write_errors(self.path):
            for path, target in targets.items():
                shutil.move(path, target)
            backup.rmdir()
        return True
