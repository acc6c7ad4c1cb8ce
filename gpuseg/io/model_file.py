"""A model as a file: a zip archive of `model.json` and one `.npy` for each array. No pickle."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseg.errors import InputError
from gpuseg.io.files import atomic_write, create_parent_directory, translate_read_errors

FORMAT = "gpuseg-model"
FORMAT_VERSION = 1

_HEADER_NAME = "model.json"
# The position of the first member's name in a zip archive.
_FIRST_NAME_SLICE = slice(30, 30 + len(_HEADER_NAME))
# Holds about 50,000 features. A corrupt size field must not exhaust memory.
_MAX_BYTES = 1 << 26
_COMPRESSION_TYPES = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
# What zipfile, zlib, json and NumPy raise for damaged bytes.
_DECODE_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, LookupError),
    *(MemoryError, OSError, RuntimeError, ValueError),
    *(TokenError, SyntaxError, TypeError, OverflowError),
)


def write_model(path: Path, header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write the JSON `header` and the named `arrays` to `path`, atomically and reproducibly."""
    metadata = {"format": FORMAT, "format_version": FORMAT_VERSION, **header}
    members = {_HEADER_NAME: json.dumps(metadata, indent=2).encode()}
    for name, array in arrays.items():
        content = io.BytesIO()
        np.save(content, array.astype(array.dtype.newbyteorder("<"), order="C"), allow_pickle=False)
        members[f"{name}.npy"] = content.getvalue()
    create_parent_directory(path)
    with atomic_write(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def read_model(path: Path) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Return the header and the arrays by name, or raise InputError if `path` is not a model."""
    if not is_model_file(path):
        raise InputError(f"{path} is not a gpuseg model")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
                raise InputError(
                    f"{path} is too large: a model unpacks to at most {_MAX_BYTES >> 20} MB"
                )
            # zipfile's other decompressors depend on the Python version, and so do their errors.
            if any(member.compress_type not in _COMPRESSION_TYPES for member in archive.infolist()):
                raise create_damage_error(
                    path, "a member is neither stored nor compressed with deflate"
                )
            header = json.loads(archive.read(_HEADER_NAME))
            _check_header(path, header)
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            return header, {name[:-4]: _read_array(archive.read(name)) for name in names}
    except InputError:
        raise
    except _DECODE_ERRORS as error:
        raise create_damage_error(path, "it is truncated or altered") from error


def is_model_file(path: Path) -> bool:
    """Whether `path` starts with a model's signature. The rest of the file is not checked."""
    with translate_read_errors(path), path.open("rb") as file:
        start = file.read(_FIRST_NAME_SLICE.stop)
    return start.startswith(b"PK") and start[_FIRST_NAME_SLICE] == _HEADER_NAME.encode()


def create_damage_error(path: Path, cause: object) -> InputError:
    return InputError(f"the model {path} is damaged: {cause}")


def _check_header(path: Path, header: Any) -> None:
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError(f"{path} is not a gpuseg model")
    version = header.get("format_version")
    if type(version) is not int or version < 1:
        raise create_damage_error(path, "it has no format version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"the model {path} has format version {version}, which is newer than this gpuseg's"
            f" {FORMAT_VERSION}: upgrade gpuseg"
        )


def _read_array(content: bytes) -> NDArray[Any]:
    array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), order="C")
