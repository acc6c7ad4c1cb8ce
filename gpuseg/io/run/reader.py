"""Reading a run, one frame at a time."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseg.checks import check_mask
from gpuseg.errors import InputError
from gpuseg.frame import Frame
from gpuseg.io.files import PathLike, as_path, translate_read_errors
from gpuseg.io.images import list_images, read_image
from gpuseg.io.masks import read_edited_mask
from gpuseg.io.palette_png import decode_gpuseg_mask
from gpuseg.io.run.directory import RunDirectory
from gpuseg.io.run.manifest import FORMAT_VERSION, LABELS, MASKS, Manifest
from gpuseg.io.sources.clip import Clip, open_clip
from gpuseg.io.sources.fingerprint import compute_input_checksum
from gpuseg.io.sources.stills import Stills


@dataclass(frozen=True)
class RunFrame:
    """A frame's line of frames.jsonl, and the path of its label image."""

    index: int
    time: float
    stem: str
    line: dict[str, Any]
    path: Path

    def labels(self) -> NDArray[np.uint8]:
        """Read the (H, W) uint8 ids from the file. They are not cached."""
        with translate_read_errors(self.path):
            content = self.path.read_bytes()
        labels = decode_gpuseg_mask(content, self.path.name)
        return read_edited_mask(self.path) if labels is None else labels


def read_run(folder: PathLike, source: PathLike | None = None) -> "Run":
    """Open the run directory `folder`, complete or not, or raise InputError.

    `source` is the path of the run's input, if that has moved.

    >>> for item in read_run("out"):  # doctest: +SKIP
    ...     print(item.stem, item.line["objects"], item.labels().shape)
    """
    directory = RunDirectory(folder)
    with translate_read_errors(directory.path):
        directory.path.stat()
    if (manifest := directory.read_manifest()) is None:
        raise InputError(f"{directory} is not a run directory: it has no run.json from gpuseg")
    if manifest.format_version != FORMAT_VERSION:
        raise InputError(
            f"{directory} has format version {manifest.format_version!r},"
            f" expected {FORMAT_VERSION}: upgrade gpuseg"
        )
    return Run(directory, manifest, None if source is None else as_path(source))


def is_recorded_input(manifest: Manifest, source: Clip | Stills) -> bool:
    """Whether `source` has the content of the run's input. An older run has only a fingerprint."""
    if source.fingerprint != manifest.get_input_field("fingerprint"):
        return False
    checksum = manifest.get_input_field("checksum")
    return checksum is None or checksum == compute_input_checksum(source.path)


class Run:
    """A run's `directory`, and run.json as `manifest` and `summary`. Iterating yields frames."""

    def __init__(self, directory: RunDirectory, manifest: Manifest, source: Path | None) -> None:
        self.directory, self.manifest, self._source = directory, manifest, source
        self.folder, self.summary = directory.path, manifest.serialize()
        self.is_complete, self.are_stills = manifest.is_complete, manifest.is_stills
        self._image_path = directory.get_image_directory(MASKS if manifest.has_masks else LABELS)
        # The manifest of a killed run lacks the count.
        self.frame_count = sum(1 for _ in self._read_lines())
        if self.is_complete and self.frame_count != manifest.frame_count:
            raise InputError(
                f"{directory.frames_path} has {self.frame_count} frames,"
                f" expected frame_count {manifest.frame_count!r}"
            )

    def __iter__(self) -> Iterator[RunFrame]:
        for index, text in zip(range(self.frame_count), self._read_lines(), strict=False):
            try:
                line = json.loads(text)
                stem = line["stem"] if "stem" in line else self._image_stems[index]
                name, time = stem + ".png", float(line["time"])
                if line["index"] != index or Path(name).name != name:
                    raise ValueError(index)
            except (ValueError, TypeError, LookupError) as error:
                path = self.directory.frames_path
                raise InputError(f"{path} is damaged at line {index + 1}") from error
            yield RunFrame(index, time, stem, line, self._image_path / name)

    @property
    def input_path(self) -> Path:
        return self._source or Path(self._require_input_field("path"))

    def open_input(self) -> Clip | Stills:
        """Open the input, which the caller closes. Raise InputError if it has changed."""
        source = Stills(self.input_path) if self.are_stills else open_clip(self.input_path)
        with ExitStack() as on_failure:
            on_failure.callback(source.close)
            self._require_input_field("fingerprint")
            if not is_recorded_input(self.manifest, source):
                raise InputError(f"{source.path} is not the input that {self.folder} was made from")
            on_failure.pop_all()
        return source

    def with_input(self) -> Iterator[tuple[RunFrame, NDArray[np.uint8], Frame]]:
        """Yield each frame's record, its (H, W) uint8 labels and the input frame of that size."""
        with closing(self.open_input()) as source:
            if isinstance(source, Stills):
                frames = (Frame((read_image(path),)) for path in source.files.values())
            else:
                frames = (item.frame for item in source)
            for item in self:
                frame, labels = next(frames, None), item.labels()
                if frame is None:
                    raise InputError(f"{self.input_path} ends before frame {item.index}")
                check_mask(labels, frame.shape, str(item.path), allow_empty=True)
                yield item, labels, frame

    def _read_lines(self) -> Iterator[bytes]:
        path = self.directory.frames_path
        with translate_read_errors(path):
            if self.is_complete or path.exists():
                with path.open("rb") as file:
                    yield from (line for line in file if line.endswith(b"\n"))

    @cached_property
    def _image_stems(self) -> list[str]:
        """For the earliest runs of format version 1, whose lines have no `stem`."""
        return list(list_images(self._image_path))

    def _require_input_field(self, key: str) -> str:
        if (value := self.manifest.get_input_field(key)) is None:
            raise InputError(f"{self.directory.manifest_path} lacks the {key} of its input")
        return value
