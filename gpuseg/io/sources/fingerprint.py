"""Digests of an input: a fingerprint of samples, and a checksum of the whole content."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

from gpuseg.io.files import translate_read_errors
from gpuseg.io.images import list_images

_SAMPLE_COUNT = 16
_SAMPLE_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 20
_MAX_CACHED_FILES = 1 << 16
# A job's checkpoint, its manifest and its exports each need the digests, which are read once.
_digests: dict[tuple[int, ...], bytes] = {}


def list_input_files(path: Path) -> list[Path]:
    return [*list_images(path).values()] if path.is_dir() else [path]


def compute_input_checksum(path: Path, on_block: Callable[[], None] = lambda: None) -> str:
    """Return a digest of the file or directory of frames at `path`, independent of any name."""
    digests = (compute_file_digest(file, on_block) for file in list_input_files(path))
    return hashlib.sha256(b"".join(digests)).hexdigest()


def compute_file_digest(path: Path, on_block: Callable[[], None]) -> bytes:
    """Return the SHA-256 of the file `path`, and call `on_block` after each block that is read."""
    with translate_read_errors(path):
        stat = path.stat()
        key = hash(path), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        if cached := _digests.get(key):
            return cached
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                digest.update(block)
                on_block()
    if len(_digests) >= _MAX_CACHED_FILES:
        _digests.clear()
    _digests[key] = digest.digest()
    return digest.digest()


def compute_fingerprint(files: Sequence[Path]) -> str:
    """Return a digest of every file's size, and of evenly spaced blocks of evenly spaced files."""
    digest = hashlib.sha256()
    sampled = set(_sample_indices(len(files) - 1))
    for index, path in enumerate(files):
        with translate_read_errors(path):
            size = path.stat().st_size
            digest.update(size.to_bytes(8))
            if index in sampled:
                with path.open("rb") as file:
                    for block in _sample_indices(size // _SAMPLE_BYTES):
                        file.seek(block * _SAMPLE_BYTES)
                        digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:32]


def _sample_indices(last: int) -> list[int]:
    return sorted({last * step // (_SAMPLE_COUNT - 1) for step in range(_SAMPLE_COUNT)})
