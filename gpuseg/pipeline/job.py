"""Tracking a clip into a run directory, for `track`, `batch` and `annotate`."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from threading import Event
from time import perf_counter
from typing import Any, Self

from gpuseg.backend import select_backend
from gpuseg.errors import DamagedInputError, InputError
from gpuseg.exports import check_export_paths, check_exports, export
from gpuseg.io import Clip, RunWriter, open_clip
from gpuseg.io.files import PathLike
from gpuseg.io.prompts_file import serialize_prompt
from gpuseg.io.run import MASKS
from gpuseg.io.sources.protocol import FrameInfo
from gpuseg.pipeline.passes import Passes
from gpuseg.pipeline.review import Review, ReviewItem
from gpuseg.pipeline.schedule import Schedule
from gpuseg.pipeline.serialization import serialize_object, serialize_review_item
from gpuseg.progress import FrameCallback, Progress, create_progress
from gpuseg.prompts import Prompt
from gpuseg.tracking import FrameResult
from gpuseg.tracking.config import PRESETS, TrackerConfig, resolve_config

DECODERS = ("auto", "software")


@dataclass(frozen=True)
class RunReport:
    """A finished run. `frames_lost` is by object id, and `review` lists the frames to check."""

    folder: Path
    frame_count: int
    shape: tuple[int, int]
    ids: tuple[int, ...]
    device: str
    decoder: str
    seconds: float
    frames_lost: dict[int, int]
    review: tuple[ReviewItem, ...]


def track_to_folder(
    source: PathLike,
    mask: Any,
    output: PathLike,
    device: str = "auto",
    quality: str = "standard",
    *,
    frame: int = 0,
    config: TrackerConfig | None = None,
    exports: str | Sequence[str] = (),
    decoder: str = "auto",
    overwrite: bool = False,
    progress: FrameCallback | None = None,
    cancel: Event | None = None,
) -> RunReport:
    """Track objects through a clip and write a run directory, as `gpuseg track` does.

    source: a video file or a directory of frames.
    mask, frame, device, quality, config: as for `track`.
    output: the run directory. It must be new or empty unless `overwrite` is set.
    exports: names for `export`.
    decoder: `auto`, or `software` to disable hardware decoding.
    progress: called as `progress(name, done, expected)` after each frame of each pass.
    cancel: once it is set, the next frame raises CancelledError.

    Bad input changes nothing in `output`. Cancellation, or damage later in the clip, leaves the
    finished frames as a partial run: in `output/partial-replacement` if `output` has a whole one.

    >>> track_to_folder("clip.mp4", "prompts.json", "out").frame_count  # doctest: +SKIP
    120
    """
    on_progress, exports = create_progress(progress, cancel), check_exports(exports)
    config = resolve_config(quality, config)
    with TrackingJob(source, Schedule(mask, frame), device, config, decoder) as job:
        writer = job.create_writer(output, overwrite, exports)
        job.prepare(on_progress)
        with writer.stage():
            with export_on_damage(writer.directory, exports, on_progress), writer:
                job.write_to(writer, on_progress)
            if exports:
                export(writer.directory, exports, progress=on_progress)
    return job.create_report()


@contextmanager
def export_on_damage(
    output: PathLike, exports: Sequence[str], progress: Progress
) -> Iterator[None]:
    """On DamagedInputError, export the frames written so far, and raise it again."""
    try:
        yield
    except DamagedInputError:
        if exports:
            export(output, exports, progress=progress)
        raise


class TrackingJob:
    """Construction checks the input, prompts and device. Then call `prepare` and `write_to`.

    A caller that steps many trackers at once uses `begin` in place of `write_to`. It then steps
    `tracker` with the rest of `clip` itself, and passes each result to `write`.
    """

    def __init__(
        self,
        source: PathLike | Clip,
        schedule: Schedule,
        device: str,
        config: TrackerConfig = PRESETS["standard"],
        decoder: str = "auto",
    ) -> None:
        with ExitStack() as stack:
            if not isinstance(source, Clip):
                source = stack.enter_context(open_source(source, schedule, device, decoder))
            self.clip, self._schedule = source, schedule
            passes = Passes(source, schedule, device, config, host_labels=True)
            self._passes = stack.enter_context(passes)
            self._exit_stack = stack.pop_all()
        self.tracker = self._passes.tracker
        self._review = Review(schedule, self.clip.count_hint)
        self._exports: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def create_writer(
        self, output: PathLike, overwrite: bool, exports: Sequence[str] = ()
    ) -> RunWriter:
        """Return a writer that has checked `output`, and has not modified it yet.

        The run stays partial until the caller has written the `exports`.
        """
        writer = RunWriter(
            output, overwrite=overwrite, inputs=[self.clip.path, *self._schedule.files]
        )
        writer.check()
        check_export_paths(output, exports)
        self._exports = [*exports]
        return writer

    def prepare(self, progress: Progress) -> None:
        """Track to the last prompt and back, which touches no output."""
        self._start_time = perf_counter()
        self._results = self._passes.run(progress)

    def write_to(self, writer: RunWriter, progress: Progress) -> None:
        """Track to the end of the clip."""
        with progress("Tracking", self.clip.count_hint) as advance:
            self.begin(writer, advance)
            for info, result in self._results:
                self.write(info, result)

    def begin(self, writer: RunWriter, advance: Callable[[], None]) -> None:
        """Describe the run, and write the frames up to the last prompt."""
        self._writer, self._advance = writer, advance
        writer.record(config=asdict(self.tracker.config), pending_exports=self._exports)
        writer.record(objects=[label.serialize() for label in self._schedule.objects])
        writer.describe(
            self.clip,
            device=self.tracker.device,
            settings=self.tracker.config.serialize_settings(),
            prompts=[_serialize_prompt(prompt) for prompt in self._schedule.prompts],
        )
        for info, result in islice(self._results, self._schedule.last_frame + 1):
            self.write(info, result)

    def write(self, info: FrameInfo, result: FrameResult) -> None:
        objects = [*map(serialize_object, result.objects)]
        self._writer.write_frame(info, {MASKS: result.labels}, objects=objects)
        self._review.add(result)
        # Updated on every frame, so that a partial run has it too.
        self._writer.record(review=[*map(serialize_review_item, self._review.list_items())])
        self._seconds = perf_counter() - self._start_time
        self._advance()

    def create_report(self) -> RunReport:
        """Call this after the writer's block has ended."""
        return RunReport(
            self._writer.folder,
            self._writer.frame_count,
            self._passes.shape,
            tuple(self._schedule.ids),
            self.tracker.device,
            self.clip.decoder,
            self._seconds,
            dict(sorted(self._review.frames_lost.items())),
            tuple(self._review.list_items()),
        )


def open_source(source: PathLike, schedule: Schedule, device: str, decoder: str) -> Clip:
    """Open the clip, with hardware decoding on the tracker's GPU if that is possible."""
    check_decoder(decoder)
    _, _, index = select_backend(device).device.name.partition(":")
    gpu = int(index) if index and decoder == "auto" else None
    return open_clip(source, reversible=schedule.last_frame > 0, gpu=gpu)


def check_decoder(decoder: str) -> None:
    if decoder not in DECODERS:
        raise InputError(f"unknown decoder {decoder!r}, expected {' or '.join(DECODERS)}")


def _serialize_prompt(prompt: Prompt) -> dict[str, Any]:
    """Return the prompt's entry in run.json, where an in-memory mask or model is `true`."""
    for kind in ("mask", "model"):
        if not isinstance(getattr(prompt, kind), str | os.PathLike | None):
            placeholder: dict[str, Any] = {kind: kind}
            return serialize_prompt(replace(prompt, **placeholder)) | {kind: True}
    return serialize_prompt(prompt)
