"""Persistence of annotations: the prompts file, and a sibling directory of drawn masks."""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gpuseg.errors import InputError
from gpuseg.io import read_prompts
from gpuseg.io.files import create_parent_directory, translate_read_errors, write_bytes_atomically
from gpuseg.io.palette_png import encode_mask
from gpuseg.io.prompts_file import PromptsFile, read_recorded_prompts
from gpuseg.io.prompts_writer import write_prompts
from gpuseg.pipeline.schedule import Schedule, load_prompt_files
from gpuseg.prompts import Prompt
from gpuseg.tracking.marking import check_prompt
from gpuseg.web.annotations import Annotations, Mark


class AnnotationStore:
    """While `path` does not exist, annotations come from the run at `manifest_path`, if any."""

    def __init__(self, path: Path, shape: tuple[int, int], manifest_path: Path | None) -> None:
        self.path, self._shape, self._manifest_path = path.absolute(), shape, manifest_path
        self._mask_directory = self.path.with_name(f"{path.stem}.masks")
        self._created_masks: set[Path] = set()
        self._file_version = self._read_file_version()

    @property
    def has_changed(self) -> bool:
        """Whether another program has written the file since it was loaded or saved."""
        return self._read_file_version() not in (self._file_version, None)

    def load(self) -> Annotations:
        """Raises InputError for a file that `gpuseg track` would refuse, unless it is empty."""
        version = self._read_file_version()
        if version is None:
            annotations = self._load_recorded()
        else:
            annotations = self._create_annotations(read_prompts(self.path))
        self._file_version = version
        return annotations

    def save(self, annotations: Annotations) -> None:
        write_prompts(self.to_prompts_file(annotations))
        self._file_version = self._read_file_version()

    def to_prompts_file(self, annotations: Annotations) -> PromptsFile:
        prompts = tuple(mark.prompt for mark in annotations.marks)
        return PromptsFile(self.path, prompts, annotations.labels)

    def save_mask(self, mask: NDArray[np.bool_], object_id: int, frame: int) -> Path:
        """Write `mask` under its content hash, so that files in the undo history never change."""
        digest = hashlib.sha256(np.packbits(mask).data).hexdigest()[:12]
        path = self._mask_directory / f"frame{frame}-object{object_id}-{digest}.png"
        if not path.exists():
            create_parent_directory(path)
            write_bytes_atomically(path, encode_mask(mask * np.uint8(object_id), path.name))
            self._created_masks.add(path)
        return path

    def delete_unused_masks(self, annotations: Annotations) -> None:
        """Delete the masks that this store created and that `annotations` does not refer to."""
        if self.has_changed:
            return
        with suppress(OSError):
            for path in self._created_masks - {mark.prompt.mask for mark in annotations.marks}:
                path.unlink()
            self._mask_directory.rmdir()

    def _load_recorded(self) -> Annotations:
        if self._manifest_path is None:
            return Annotations()
        try:
            return self._create_annotations(read_recorded_prompts(self._manifest_path))
        except InputError as error:
            raise InputError(
                f"the earlier run's prompts cannot be reopened ({error}): choose another -o"
            ) from error

    def _create_annotations(self, file: PromptsFile) -> Annotations:
        if file.prompts:
            Schedule(file).check(self._shape)
        return Annotations(tuple(map(self._create_mark, file.prompts)), file.objects)

    def _create_mark(self, prompt: Prompt) -> Mark:
        if prompt.mask is None or prompt.id is not None:
            return Mark.from_prompt(prompt)
        ids = check_prompt(load_prompt_files(prompt, self._shape), self._shape)
        return Mark(prompt, tuple(ids))

    def _read_file_version(self) -> tuple[int, int, int] | None:
        with translate_read_errors(self.path):
            if not self.path.exists():
                return None
            status = self.path.stat()
        return status.st_ino, status.st_mtime_ns, status.st_size
