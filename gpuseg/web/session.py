"""The state of one annotated clip: frames, annotations, tracking result and running task."""

import secrets
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from threading import RLock
from typing import Self

from gpuseg import export, track_to_folder
from gpuseg.errors import DamagedInputError, InputError
from gpuseg.exports import EXPORTS
from gpuseg.io.prompts_file import ObjectLabel, PromptsFile
from gpuseg.io.run import RunDirectory, RunPlan
from gpuseg.io.run.reader import read_run
from gpuseg.io.sources.indexed_clip import IndexedClip
from gpuseg.io.video.pixel_aspect import read_pixel_aspect
from gpuseg.pipeline.schedule import Schedule
from gpuseg.progress import create_progress
from gpuseg.prompts import MAX_ID
from gpuseg.web.annotations import Annotations
from gpuseg.web.editor import Editor
from gpuseg.web.edits import Edit, FrameEdit
from gpuseg.web.history import ConflictError, History
from gpuseg.web.renderer import LabelRenderer
from gpuseg.web.result import TrackingResult, load_result
from gpuseg.web.store import AnnotationStore
from gpuseg.web.tasks import Task


class Session:
    """The constructor validates its inputs and writes nothing. Hold `lock` to call a method."""

    def __init__(
        self, source: Path, prompts: Path, output: Path, device: str, quality: str
    ) -> None:
        self.id, self.lock = secrets.token_hex(8), RLock()
        self.directory = RunDirectory(output.absolute())
        self._track_to_folder = partial(track_to_folder, source, device=device, quality=quality)
        self.clip = IndexedClip(source)
        with ExitStack() as on_failure:
            on_failure.callback(self.clip.close)
            self.result = load_result(self.directory, self.clip)
            manifest_path = self.directory.manifest_path if self.result else None
            self.store = AnnotationStore(prompts, self.clip.shape, manifest_path)
            self.history = History(self.store)
            self.directory.check_writable(RunPlan(overwrite=True, inputs=[source]))
            on_failure.pop_all()
        self.renderer = LabelRenderer(self.clip)
        self.pixel_aspect = float(read_pixel_aspect(source))
        self.run_count = 0
        # The labels that each export was written with. Existing exports are assumed current.
        self.exported_labels = dict.fromkeys(EXPORTS, self.history.annotations.nonempty_labels)
        self.task: Task | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.task:
            self.task.stop()
        with self.lock:
            self.clip.close()
            self.store.delete_unused_masks(self.history.annotations)

    def apply_edit(self, edit: Edit) -> None:
        annotations = self.history.annotations
        if edit.object not in annotations.objects:
            annotations = annotations.with_label(ObjectLabel(edit.object))
        editor = Editor(annotations, edit.object, self.renderer, self.result, self.store)
        with self.clip.lock:  # Pauses background indexing while the mask is computed.
            edited = edit.apply(editor)
        self.history.commit(edited, edit.frame if isinstance(edit, FrameEdit) else None)

    def find_free_id(self) -> int | None:
        """Return the lowest unused id. A removed object's id is in use while it has masks."""
        tracked_ids = self.result.confidence if self.result else ()
        used_ids = {*self.history.annotations.objects, *tracked_ids}
        return min({*range(1, MAX_ID + 1)} - used_ids, default=None)

    def start_tracking(self) -> None:
        if not self.history.annotations.marks:
            raise InputError("mark an object first: drag a box around it")
        prompts = self.store.to_prompts_file(self.history.annotations)
        self._start_task("Tracking", partial(self._run_tracking, prompts))

    def start_export(self, name: str) -> None:
        if self.result is None:
            raise InputError("there is nothing to export yet: track first")
        self._start_task("Exporting", partial(self._run_export, name, self.history.annotations))

    def _start_task(self, name: str, job: Callable[[Task], str]) -> None:
        if self.task and self.task.is_running:
            raise ConflictError("a task is running: wait for it to finish, or cancel it")
        self.task = Task(self.task.number + 1 if self.task else 1, name, job)

    def _run_tracking(self, prompts: PromptsFile, task: Task) -> str:
        """Track into a replacement, so that a failure or cancellation keeps the previous run."""
        inputs = [path for path in (self.clip.path, *Schedule(prompts).files) if path.exists()]
        plan = RunPlan(overwrite=True, inputs=inputs)
        with self.directory.lock(), ExitStack() as on_exit:
            replacement = self.directory.create_replacement(plan)
            on_exit.callback(self.directory.discard_replacement)
            try:
                report = self._track_to_folder(
                    prompts, replacement, progress=task.report_progress, cancel=task.cancel_event
                )
                message = f"Tracked {report.frame_count} frames in {report.seconds:.1f} s"
            except DamagedInputError as error:
                # A partial run is accepted, as the clip has no more decodable frames.
                frame_count = read_run(replacement).frame_count
                if self.result and frame_count < self.result.frame_count:
                    raise
                message = f"Tracked {frame_count} frames, then stopped: {error}"
            with self.lock:
                self.directory.commit_replacement(plan)
                self.result = TrackingResult(self.directory, self.clip.shape)
                self.run_count += 1
        return message

    def _run_export(self, name: str, annotations: Annotations, task: Task) -> str:
        progress = create_progress(task.report_progress, task.cancel_event)
        labels = annotations.labels
        export(self.directory, [name], source=self.clip.path, objects=labels, progress=progress)
        self.exported_labels[name] = annotations.nonempty_labels
        return f"Exported {name}"
