"""A job's checkpoint: digests of its request, inputs and outputs, which decide if it is skipped."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gpuseg.backend import parse_device
from gpuseg.batch.jobs import BatchOptions, Job
from gpuseg.errors import OutputError
from gpuseg.io import Clip
from gpuseg.io.files import get_temporary_path, translate_read_errors, write_bytes_atomically
from gpuseg.io.prompts_file import serialize_prompt
from gpuseg.io.run import Manifest, RunDirectory
from gpuseg.io.run.reader import is_recorded_input
from gpuseg.io.sources.fingerprint import compute_file_digest, list_input_files
from gpuseg.pipeline.schedule import Schedule
from gpuseg.tracking.config import TrackerConfig

CHECKPOINT_NAME = ".gpuseg-job.json"


class JobCheckpoint:
    """Its file is created before any result, so it also marks `directory` as owned by a batch.

    `on_progress` is called for each block of a file that is hashed.
    """

    def __init__(
        self, job: Job, schedule: Schedule, options: BatchOptions, on_progress: Callable[[], None]
    ) -> None:
        self._on_progress = on_progress
        self.directory = RunDirectory(options.output_directory / job.name)
        self._path, self._options = self.directory.path / CHECKPOINT_NAME, options
        frames = list_input_files(job.source)
        prompts = [Path(path) for it in schedule.prompts for path in (it.mask, it.model) if path]
        self._inputs = [path for path in (*frames, *prompts) if path.exists() and not path.is_dir()]
        self._request = _hash_request(schedule, options.config)
        self._config = asdict(options.config)
        try:
            self._stored = dict(json.loads(self._path.read_bytes()))
        except (OSError, ValueError, TypeError):
            self._stored = {}

    def has_valid_masks(self) -> bool:
        """Whether the directory has this job's complete result. `auto` matches any device."""
        stored, options = self._stored, self._options
        manifest = self.directory.read_manifest() or Manifest()
        return (
            not options.overwrite
            and stored.get("request") == self._request
            # An older checkpoint has no config, but then its request names a preset.
            and stored.get("config", self._config) == self._config
            and parse_device(options.device)[0] in ("auto", stored.get("device"))
            and options.decoder in ("auto", stored.get("decoder"))
            and manifest.has_all_frames
            and {*manifest.pending_exports} <= {*options.exports}
            and manifest.frame_count == stored.get("frames")
            and self._matches_digests(self._list_results(), stored.get("results"))
            and self._matches_digests(self._inputs, stored.get("inputs"))
        )

    def has_valid_exports(self) -> bool:
        return not self._options.exports or (
            {*self._options.exports} <= {*self._get_names("exports")}
            and self._matches_digests(self._list_exports(), self._stored.get("exported"))
        )

    def prepare(self) -> None:
        """Check the directory, and hash the inputs now so that a later change invalidates them."""
        is_writable = self._options.overwrite or self._path.exists()
        if not (is_writable or self.directory.is_empty([get_temporary_path(self._path)])):
            raise OutputError(f"{self.directory} is not a batch job's: move it, or use --overwrite")
        self._input_digests = self._compute_digests(self._inputs)

    def check_input(self, clip: Clip) -> None:
        """Raise OutputError if the run in the directory has another input path and content."""
        manifest = self.directory.read_manifest() or Manifest()
        recorded_path = manifest.get_input_field("path")
        if self._options.overwrite or recorded_path is None:
            return
        is_same_path = os.path.realpath(recorded_path) == os.path.realpath(clip.path)
        if not (is_same_path or is_recorded_input(manifest, clip)):
            raise OutputError(
                f"{self.directory} holds the run of another input, {recorded_path}:"
                " rename the job, or use --overwrite"
            )

    def repair_run(self) -> Path | None:
        """Make a batch's damaged run replaceable. Return the directory of any moved masks."""
        if not self._path.exists():
            return None
        self.directory.remove_orphaned_files(self._get_names("files"))
        return self.directory.move_modified_masks(self._inputs)

    def record_masks(self, frame_count: int, device: str) -> None:
        kind, _ = parse_device(device)
        self._write(
            request=self._request,
            config=self._config,
            device=kind,
            decoder="software" if kind == "cpu" else self._options.decoder,
            frames=frame_count,
            inputs=self._input_digests,
            results=self._compute_digests(self._list_results()),
        )

    def record_exports(self) -> None:
        self._stored["files"] = [*self.directory.list_extra_names()]
        exported = self._compute_digests(self._list_exports())
        self._write(**self._stored | {"exports": [*self._options.exports], "exported": exported})

    def create_file(self) -> None:
        """An existing checkpoint stays, so that its run can still be skipped if the rerun fails."""
        if not self._path.exists():
            self._write()

    def _write(self, /, **content: Any) -> None:
        self._stored = content
        write_bytes_atomically(self._path, json.dumps(content).encode() + b"\n")

    def _get_names(self, key: str) -> list[str]:
        names = self._stored.get(key)
        return [*map(str, names)] if isinstance(names, list) else []

    def _list_results(self) -> list[Path]:
        return [*self.directory.list_masks(), self.directory.frames_path]

    def _list_exports(self) -> list[Path]:
        return sorted(self.directory.find_files(self._get_names("files")))

    def _compute_digests(self, paths: Sequence[Path]) -> list[str]:
        return [_hash_metadata(paths), self._hash_content(paths)]

    def _matches_digests(self, paths: Sequence[Path], digests: Any) -> bool:
        """The content is read only if a path, size or timestamp has changed."""
        match digests:
            case [metadata, content] if all(path.is_file() for path in paths):
                return metadata == _hash_metadata(paths) or content == self._hash_content(paths)
        return False

    def _hash_content(self, paths: Sequence[Path]) -> str:
        digest = hashlib.sha256()
        for path in paths:
            digest.update(os.fsencode(path.name) + compute_file_digest(path, self._on_progress))
        return digest.hexdigest()


def _hash_request(schedule: Schedule, config: TrackerConfig) -> str:
    """Hash the request as in format version 1. Paths are omitted, so that data can be moved."""
    prompts = [
        {key: key in ("mask", "model") or value for key, value in serialize_prompt(prompt).items()}
        for prompt in schedule.prompts
    ]
    objects = [{"id": it.id, "name": it.name, "link": it.link} for it in schedule.objects]
    request = json.dumps([prompts, objects, config.serialize_settings()])
    return hashlib.sha256(request.encode()).hexdigest()


def _hash_metadata(paths: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with translate_read_errors(path):
            stat = path.stat()
        digest.update(os.fsencode(f"{path} {stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns}"))
    return digest.hexdigest()
