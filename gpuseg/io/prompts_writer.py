"""Writing the prompts file with one entry per line, so that it is easy to edit and to diff."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gpuseg.errors import OutputError
from gpuseg.io.files import atomic_write, create_parent_directory
from gpuseg.io.prompts_file import FORMAT, FORMAT_VERSION, MAX_BYTES, PromptsFile, serialize_prompt
from gpuseg.prompts import Prompt


def write_prompts(file: PromptsFile) -> None:
    """Write `file` atomically to `file.path`. Its masks and models must be paths."""
    directory = file.path.absolute().parent
    objects = (label.serialize() for label in file.objects)
    prompts = (_serialize_with_relative_path(prompt, directory) for prompt in file.prompts)
    text = (
        f'{{\n  "format": "{FORMAT}",\n  "format_version": {FORMAT_VERSION},\n'
        f'  "objects": {_format_list(objects)},\n'
        f'  "prompts": {_format_list(prompts)}\n}}\n'
    )
    content = text.encode(errors="backslashreplace")  # JSON's escape for a lone surrogate.
    if len(content) > MAX_BYTES:
        raise OutputError(f"cannot write {file.path}: it would be over {MAX_BYTES >> 20} MB")
    create_parent_directory(file.path)
    # Resolved, so that a symbolic link to the file is not replaced.
    with atomic_write(file.path.resolve()) as temporary_path, temporary_path.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())  # Unlike results, prompts cannot be recomputed after a crash.


def _serialize_with_relative_path(prompt: Prompt, directory: Path) -> dict[str, Any]:
    """Invert the reader, which joins a path to `directory` and preserves any `..` in it."""
    entry = serialize_prompt(prompt)
    for key in entry.keys() & {"mask", "model"}:
        path = Path(entry[key])
        path = path.relative_to(directory) if path.is_relative_to(directory) else path
        entry[key] = path.as_posix()
    return entry


def _format_list(entries: Iterable[dict[str, Any]]) -> str:
    lines = ",\n".join(f"    {json.dumps(entry, ensure_ascii=False)}" for entry in entries)
    return f"[\n{lines}\n  ]" if lines else "[]"
