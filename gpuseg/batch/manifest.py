"""Parsing and validation of a manifest: a JSON Lines file, a DAVIS directory or a list of dicts."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from gpuseg.batch.jobs import Job
from gpuseg.batch.names import JobNameRegistry
from gpuseg.batch.report import logger
from gpuseg.errors import InputError
from gpuseg.io.dataset import FRAMES, Dataset, find_dataset
from gpuseg.io.files import translate_read_errors
from gpuseg.io.json_parser import parse_json
from gpuseg.io.prompts_schema import JsonModel, JsonPath, PromptEntry
from gpuseg.prompts import Prompt, prefix_errors

# Enough for a million jobs. The limit quickly rejects a long video that was passed by mistake.
MAX_BYTES = 256 << 20


class JobEntry(JsonModel):
    """A line of a manifest. `PromptEntry` validates the keys of type `Any`."""

    name: str = Field(description="a string")
    input: JsonPath
    prompts: JsonPath = None
    mask: Any = None
    box: Any = None
    clicks: Any = None
    model: Any = None
    frame: Any = None
    object: Any = None

    def to_job(self, base_directory: Path) -> Job:
        if not (self.name and self.input):
            raise InputError(f'"{"input" if self.name else "name"}" is empty')
        name, source = self.name.replace("\\", "/"), base_directory / self.input
        # A table that is saved as JSON Lines has every key on every line, so empty means unset.
        keys = PromptEntry.model_fields
        prompt = {key: value for key, value in self if key in keys and value not in (None, "", [])}
        if self.prompts:
            if prompt:
                raise InputError(f'"{next(iter(prompt))}" cannot be combined with "prompts"')
            return Job(name, source, base_directory / self.prompts)
        if prompt.keys() <= {"frame", "object"}:
            raise InputError('no prompt: expected "mask", "box", "clicks", "model" or "prompts"')
        return Job(name, source, PromptEntry.parse({"frame": 0} | prompt).to_prompt(base_directory))


def read_jobs(manifest: object, output_directory: Path) -> list[Job]:
    """Return the jobs with absolute paths, or raise InputError for the first invalid one."""
    # Each reader yields a job with its location in the manifest, such as "line 3".
    if isinstance(manifest, str | os.PathLike):
        path = Path(manifest)
        dataset = find_dataset(path)
        with translate_read_errors(path):
            entries = _read_dataset(path, dataset) if dataset or path.is_dir() else _read_file(path)
            source, jobs = str(path), dict(entries)
    elif isinstance(manifest, Iterable) and not isinstance(manifest, Mapping):
        source, jobs = "the manifest", dict(_read_dicts(manifest))
    else:
        raise InputError(f"manifest is {manifest!r:.40}, expected a path or a list of dicts")
    if not jobs:
        raise InputError(f"{source} has no jobs")
    registry = JobNameRegistry(output_directory)
    for location, job in jobs.items():
        with prefix_errors(f"{source}, {location}"):
            registry.add_name(job.name, location)
    return [*jobs.values()]


def _read_file(path: Path) -> Iterator[tuple[str, Job]]:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} exceeds the manifest size limit of {MAX_BYTES >> 20} MB")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 or UTF-16 text: save it as UTF-8") from error
    # `str.splitlines` would also split at characters that JSON allows in a string.
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if line.strip():
            with prefix_errors(f"{path}, line {number}"):
                yield f"line {number}", _parse_line(line).to_job(path.absolute().parent)


def _parse_line(line: str) -> JobEntry:
    if line.strip() == "{" or line.lstrip().startswith("["):
        raise InputError("expected JSON Lines: one complete {...} per line, with no enclosing list")
    try:
        return JobEntry.parse(parse_json(line.encode()))
    except InputError as error:
        raise InputError(str(error).replace("at line 1, column", "at column")) from error


def _read_dicts(entries: Iterable[Any]) -> Iterator[tuple[str, Job]]:
    for number, entry in enumerate(entries, 1):
        with prefix_errors(f"the manifest, job {number}"):
            value = dict(entry) if isinstance(entry, Mapping) else entry
            line = json.dumps(value, default=_convert_to_json)
            yield f"job {number}", JobEntry.parse(parse_json(line.encode())).to_job(Path.cwd())


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(f"a value has type {type(value).__name__}, expected path, str, number or list")


def _read_dataset(path: Path, dataset: Dataset | None) -> Iterator[tuple[str, Job]]:
    if dataset is None or not (dataset.root / FRAMES).is_dir():
        raise InputError(f"{path} is not in the DAVIS layout: expected JPEGImages/, Annotations/")
    if dataset.image_set:
        logger.info("Clips: those listed in %s", dataset.image_set)
    for name, clip in dataset.list_clips().items():
        prompt = Prompt(mask=clip.annotation_directory)
        yield f"clip {name}", Job(name, clip.frame_directory, prompt)
