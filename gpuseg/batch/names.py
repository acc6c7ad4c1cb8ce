"""Validation of job names: each must map to a distinct directory inside the output directory."""

import os
import unicodedata
from pathlib import Path, PureWindowsPath

from gpuseg.batch.report import SUMMARY_NAME
from gpuseg.errors import InputError
from gpuseg.io.files import get_temporary_path

_MAX_COMPONENT_BYTES = 255


class JobNameRegistry:
    """Compares names as macOS and Windows do, so that a manifest is valid on any file system."""

    def __init__(self, output_directory: Path) -> None:
        self._root = Path(os.path.realpath(output_directory))
        # Both map normalized path components to a description of the path's owner.
        self._leaf_owners: dict[tuple[str, ...], str] = {
            (name,): f"the summary, {SUMMARY_NAME}"
            for name in (SUMMARY_NAME, get_temporary_path(Path(SUMMARY_NAME)).name)
        }
        self._parent_owners: dict[tuple[str, ...], str] = {}

    def add_name(self, name: str, location: str) -> None:
        """Raise InputError if `name` is invalid, or equals, contains or is inside an added one."""
        _check_syntax(name)
        directory = Path(os.path.realpath(self._root / name))
        if self._root not in directory.parents:
            raise InputError(f"the name {name!r} is outside the output directory, via a symlink")
        key = tuple(map(_normalize_component, directory.relative_to(self._root).parts))
        parents = [key[:length] for length in range(1, len(key))]
        for owner in (self._parent_owners.get(key), *map(self._leaf_owners.get, [key, *parents])):
            if owner:
                raise InputError(f"the name {name!r} conflicts with {owner}")
        self._leaf_owners[key] = f"the name {name!r} of {location}"
        self._parent_owners |= dict.fromkeys(parents, self._leaf_owners[key])


def _check_syntax(name: str) -> None:
    components = name.split("/")
    if PureWindowsPath(name).anchor or ".." in components:
        raise InputError(f"the name {name!r} is outside the output directory")
    if any(unicodedata.category(char) in ("Cc", "Cs") for char in name):
        raise InputError(f"the name {name!r} has a control character or is not Unicode")
    if not all(map(_normalize_component, components)):
        raise InputError(f"the name {name!r} has a component that is empty or only dots and spaces")
    try:
        max_length = max(len(os.fsencode(component)) for component in components)
    except UnicodeError as error:
        raise InputError(f"the name {name!r} cannot be encoded: set PYTHONUTF8=1") from error
    if max_length > _MAX_COMPONENT_BYTES:
        raise InputError(f"the name {name[:40]!r}... is longer than {_MAX_COMPONENT_BYTES} bytes")


def _normalize_component(component: str) -> str:
    return unicodedata.normalize("NFC", component).casefold().rstrip(". ")
