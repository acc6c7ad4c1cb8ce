"""Reading the prompts file. Every later release must open version 1: see docs/prompts.md."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuseg.checks import check_integer
from gpuseg.errors import InputError
from gpuseg.io.files import PathLike, translate_read_errors
from gpuseg.io.json_parser import find_duplicates, parse_json
from gpuseg.prompts import MAX_ID, Prompt, prefix_errors

FORMAT = "gpuseg-prompts"
FORMAT_VERSION = 1
# Holds 100,000 entries, and rejects a video that was given by mistake without reading all of it.
MAX_BYTES = 16 << 20
# The third element of a click, and whether it means inside the object.
SIDES = {"in": True, "out": False}


@dataclass(frozen=True)
class ObjectLabel:
    """The display `name` and the http or https `link` of object `id` (1 to 255), for exports."""

    id: int
    name: str | None = None
    link: str | None = None

    def __post_init__(self) -> None:
        check_integer(self.id, '"id"', 1, MAX_ID)
        for key, value in (("name", self.name), ("link", self.link)):
            if not isinstance(value, str | None):
                raise InputError(f'"{key}" must be a string, not {value!r:.40}')
        if self.link is not None and not self.link.lower().startswith(("http://", "https://")):
            raise InputError(f'"link" must start with http:// or https://, not {self.link!r:.40}')

    def serialize(self) -> dict[str, Any]:
        """Serialize to an entry of "objects", omitting an empty name or link."""
        entry = {"id": self.id, "name": self.name, "link": self.link}
        return {key: value for key, value in entry.items() if value}


@dataclass(frozen=True)
class PromptsFile:
    """The masks and models of `prompts` are paths, which have not been opened."""

    path: Path
    prompts: tuple[Prompt, ...]
    objects: tuple[ObjectLabel, ...]


def serialize_prompt(prompt: Prompt) -> dict[str, Any]:
    """Serialize `prompt`, whose mask or model must be a path, with that path made absolute."""
    entry = {
        "object": prompt.id,
        "mask": prompt.mask and str(Path(prompt.mask).absolute()),
        "box": None if prompt.box is None else [int(number) for number in prompt.box],
        "clicks": [[int(x), int(y), "in" if inside else "out"] for x, y, inside in prompt.clicks],
        "model": prompt.model and str(Path(prompt.model).absolute()),
        "absent": prompt.absent,
    }
    return {"frame": prompt.frame} | {key: value for key, value in entry.items() if value}


def read_prompts(path: PathLike) -> PromptsFile:
    """Read the prompts file at `path`, or raise InputError that names the malformed entry."""
    path = Path(path)
    with translate_read_errors(path), path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    with prefix_errors(str(path)):
        if len(content) > MAX_BYTES:
            raise InputError(f"a prompts file can be at most {MAX_BYTES >> 20} MB")
        document = parse_json(content)
        _check_format(document)
        return _parse_document(document, path)


def read_recorded_prompts(path: Path) -> PromptsFile:
    """Read the prompts and object labels that a run recorded in its run.json at `path`."""
    with translate_read_errors(path):
        content = path.read_bytes()
    with prefix_errors(str(path)):
        manifest = parse_json(content)
        entries = {key: manifest.get(key) for key in ("prompts", "objects")}
        return _parse_document({"format_version": FORMAT_VERSION, **entries}, path)


def _check_format(document: Any) -> None:
    """Runs before schema validation, as a later version may have other keys."""
    if not isinstance(document, dict) or document.get("format", FORMAT) != FORMAT:
        raise InputError('not a prompts file: expected {"format_version": 1, "prompts": [...]}')
    version = document.get("format_version", FORMAT_VERSION)
    check_integer(version, "format_version", 1)
    if version > FORMAT_VERSION:
        raise InputError(f"format version {version} needs a newer gpuseg")


def _parse_document(content: Any, path: Path) -> PromptsFile:
    from gpuseg.io.prompts_schema import ObjectEntry, PromptEntry, PromptsDocument

    document, prompts, labels = PromptsDocument.parse(content), [], []
    for number, entry in enumerate(document.prompts or [], 1):
        with prefix_errors(f"prompt {number}"):
            prompts.append(PromptEntry.parse(entry).to_prompt(path.parent))
    for number, entry in enumerate(document.objects or [], 1):
        with prefix_errors(f'"objects" entry {number}'):
            label = ObjectEntry.parse(entry)
            labels.append(ObjectLabel(label.id, label.name or None, label.link or None))
    if duplicate_ids := find_duplicates(label.id for label in labels):
        raise InputError(f'"objects" lists object {duplicate_ids[0]} twice')
    return PromptsFile(path, tuple(prompts), tuple(labels))
