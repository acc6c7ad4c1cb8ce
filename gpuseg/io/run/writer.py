"""Writing a run: one or two images per frame, frames.jsonl and run.json."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gpuseg.errors import OutputError
from gpuseg.io.background import WriteBehind
from gpuseg.io.files import (
    PathLike,
    get_temporary_path,
    translate_write_errors,
    write_bytes_atomically,
)
from gpuseg.io.palette_png import encode_mask
from gpuseg.io.run.directory import RunDirectory
from gpuseg.io.run.manifest import MASKS, REGIONS, Manifest
from gpuseg.io.run.ownership import RunPlan, record_checksums
from gpuseg.io.run.regions import encode_regions
from gpuseg.io.sources.clip import Clip, SourceFrame
from gpuseg.io.sources.fingerprint import compute_input_checksum
from gpuseg.io.sources.protocol import FrameInfo
from gpuseg.io.sources.stills import Stills


class RunWriter:
    """Writes a run in a thread. The run is `partial` until the block ends without error.

    Entering locks `folder`. It raises OutputError if that is locked, or is not empty and
    `overwrite` is false, or if the run would replace one of `inputs`. `extra_files` names the files
    that the caller will write to `directory`, so that a later overwrite removes them too.
    `frame_folders` are the subdirectories that get one image per frame.

    >>> with open_clip("clip.mp4") as clip, RunWriter("out") as run:  # doctest: +SKIP
    ...     run.describe(clip, device="cpu", settings={}, prompts=[])
    ...     for item in clip:
    ...         run.write(item, np.zeros(item.frame.shape, np.uint8), objects=[])
    """

    def __init__(
        self,
        folder: PathLike,
        *,
        overwrite: bool = False,
        inputs: Sequence[Path] = (),
        extra_files: Sequence[str] = (),
        frame_folders: Sequence[str] = (MASKS,),
    ) -> None:
        self._destination = self._target = RunDirectory(folder)
        self.folder = self._destination.path
        self.frame_count = 0
        self._plan = RunPlan(
            overwrite=overwrite,
            inputs=inputs,
            extra_files=extra_files,
            frame_directories=frame_folders,
        )
        self._is_staged = False
        self._metadata: dict[str, Any] = {}
        self._checksums: dict[str, str] = {}
        self._write_queue = WriteBehind()

    @property
    def directory(self) -> RunDirectory:
        """Where the new run is now: `folder`, or the replacement of a complete run in `folder`."""
        return self._target if self._target.path.exists() else self._destination

    def check(self) -> None:
        """Raise the error that entering would raise, and change nothing."""
        self._destination.check_writable(self._plan)

    @contextmanager
    def stage(self) -> Iterator[None]:
        """Hold the lock and postpone the commit beyond the writer's block, to export `directory`.

        >>> with run.stage():  # doctest: +SKIP
        ...     with run:
        ...         ...
        ...     export(run.directory, "coco")
        """
        with self._destination.stage_run(self._plan) as self._target:
            self._is_staged = True
            yield

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if not self._is_staged:
                stack.enter_context(self.stage())
            self._write_manifest()
            with translate_write_errors(self._target.path):
                for kind in self._plan.frame_directories:
                    self._target.get_image_directory(kind).mkdir(exist_ok=True)
                self._frames_file = self._target.frames_path.open("wb", buffering=0)
            stack.push(self._finish_run)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._exit_stack.__exit__(*exception)

    def describe(
        self,
        clip: Clip | Stills,
        *,
        device: str,
        settings: Mapping[str, Any],
        prompts: Sequence[Mapping[str, Any]],
    ) -> None:
        """Write the input `clip`, the `device` name, `settings` and `prompts` to run.json now."""
        source = {
            "path": str(clip.path.absolute()),
            "fingerprint": clip.fingerprint,
            "checksum": compute_input_checksum(clip.path),
            "time_base": f"{clip.time_base.numerator}/{clip.time_base.denominator}",
        }
        self.record(
            device=device, decoder=clip.decoder, settings=settings, prompts=prompts, input=source
        )
        self._write_manifest()

    def record(self, **keys: Any) -> None:
        """Add `keys` to run.json, at the latest when the block ends.

        With `pending_exports`, the run stays `partial`. That key is dropped if the block fails.
        """
        self._metadata |= keys

    def write(
        self, source: SourceFrame | FrameInfo, labels: NDArray[np.uint8], objects: Iterable[Any]
    ) -> None:
        """Queue a frame's (H, W) uint8 ids, which must not change later, and its dataclasses."""
        self.write_frame(source, {MASKS: labels}, objects=[*map(vars, objects)])

    def write_frame(
        self, source: SourceFrame | FrameInfo, images: Mapping[str, NDArray[Any]], **fields: Any
    ) -> None:
        """Queue (H, W) ids for each of the `frame_folders`, and `fields` for frames.jsonl."""
        record = {"index": source.index, "time": source.time, "stem": source.stem}
        record |= ({"file": source.file} if source.file else {}) | fields
        self._write_queue.submit(partial(self._store_frame, f"{source.stem}.png", images, record))

    def _finish_run(self, error_type: type[BaseException] | None, *_: object) -> None:
        has_all_frames = False
        try:
            self._write_queue.finish()
            self._checksums = record_checksums(self._target, self._plan.extra_files)
            has_all_frames = error_type is None
        finally:
            self._frames_file.close()
            try:
                self._write_manifest(has_all_frames)
            except OutputError:
                with suppress(OSError):
                    self._target.patch_frame_count(self.frame_count)
                raise

    def _store_frame(
        self, name: str, images: Mapping[str, NDArray[Any]], record: dict[str, Any]
    ) -> None:
        for kind, ids in images.items():
            directory = self._target.get_image_directory(kind)
            content = encode_regions(ids, name) if kind == REGIONS else encode_mask(ids, name)
            # The temporary file is outside `directory`, which holds only images even after a kill.
            write_bytes_atomically(directory / name, content, get_temporary_path(directory))
        self._append_line(json.dumps(record).encode() + b"\n")
        self.frame_count += 1

    def _append_line(self, line: bytes) -> None:
        with translate_write_errors(self._target.frames_path):
            offset = self._frames_file.tell()
            try:
                while line:
                    line = line[self._frames_file.write(line) :]
            except OSError:
                self._frames_file.truncate(offset)  # A full disk must not leave half a line.
                raise

    def _write_manifest(self, has_all_frames: bool = False) -> None:
        metadata = dict(self._metadata)
        pending_exports = tuple(metadata.pop("pending_exports", ()))
        manifest = Manifest(
            is_complete=has_all_frames and not pending_exports,
            frame_count=self.frame_count,
            pending_exports=pending_exports if has_all_frames else (),
            frame_directories=tuple(self._plan.frame_directories),
            extra_files=tuple(self._plan.extra_files),
            checksums=self._checksums,
            metadata=metadata,
        )
        self._target.write_manifest(manifest)
