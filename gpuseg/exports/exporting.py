"""One pass over a run, which passes each frame to every requested export."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, closing, contextmanager
from importlib import import_module
from pathlib import Path

from gpuseg.errors import InputError, OutputError
from gpuseg.exports.frames import ExportFrame, FrameWriter
from gpuseg.exports.label_map import LabelMap
from gpuseg.exports.registry import EXPORTS, check_exports, list_export_files
from gpuseg.io import Run, read_run
from gpuseg.io.background import read_ahead
from gpuseg.io.files import PathLike, translate_read_errors, translate_write_errors
from gpuseg.io.prompts_file import ObjectLabel
from gpuseg.io.run import RunDirectory
from gpuseg.progress import Progress, no_progress


def export(
    folder: PathLike,
    names: str | Iterable[str],
    *,
    source: PathLike | None = None,
    objects: Sequence[ObjectLabel] | None = None,
    progress: Progress | None = None,
) -> list[Path]:
    """Add exports to the run directory `folder`, and return the main file of each.

    names: any of coco, mots, yolo, overlay, alpha and clickable.
    source: the path of the run's input, if it has moved.
    objects: names and links to use instead of those in run.json.
    progress: takes a label and the frame count, and returns a context manager. That yields a
        callback, which runs after each frame and may raise to cancel.

    Earlier exports are replaced only when all new ones are complete, and never if edited.

    >>> export("out", ["coco", "overlay"])  # doctest: +SKIP
    [PosixPath('out/coco.json'), PosixPath('out/overlay.mp4')]
    """
    names = check_exports(names)
    directory = read_run(folder).directory
    # Read again under the lock, since another job may have replaced the run in between.
    with directory.lock():
        return _export_run(read_run(directory, source), names, bool(source), objects, progress)


def _export_run(
    run: Run,
    names: Sequence[str],
    has_explicit_source: bool,
    objects: Sequence[ObjectLabel] | None,
    progress: Progress | None,
) -> list[Path]:
    if not run.manifest.has_masks:
        raise InputError(f"{run.directory} holds regions, expected a run of track or segment")
    if not run.frame_count:
        raise InputError(f"{run.directory} has no frames to export")
    if has_video := any(EXPORTS[name].is_video for name in names):
        run = _resolve_input(run, names, is_explicit=has_explicit_source)
    label_map = LabelMap(run, objects)
    paths = [run.directory.path / EXPORTS[name].path for name in names]
    with ExitStack() as stack:
        stack.enter_context(run.directory.stage_exports({n: EXPORTS[n].files for n in names}))
        advance = stack.enter_context((progress or no_progress)("Exporting", run.frame_count))
        writers: dict[Path, FrameWriter] = {}
        for name, path in zip(names, paths, strict=True):
            stack.enter_context(translate_write_errors(path))
            # Imported on demand, so that exports without video do not load PyAV.
            open_writer = contextmanager(import_module(f"{__package__}.{name}").open_writer)
            writers[path] = stack.enter_context(open_writer(path, run, label_map))
        for frame in stack.enter_context(closing(_read_frames(run, has_video))):
            for path, write_frame in writers.items():
                with translate_write_errors(path):
                    write_frame(frame)
            advance()
    return paths


def check_export_paths(directory: PathLike, names: str | Iterable[str]) -> None:
    """Raise OutputError if the exports `names` would replace a user's file in `directory`."""
    RunDirectory(directory).check_extra_files(list_export_files(check_exports(names)))


def _resolve_input(run: Run, names: Sequence[str], *, is_explicit: bool) -> Run:
    """Return `run` with an input that exists, is unchanged, and is not an export's file."""
    # An input inside the run directory, such as the demo's clip, moves with the directory.
    local_path = run.directory.path / run.input_path.name
    with translate_read_errors(run.input_path):
        if not run.input_path.exists():
            if is_explicit or not local_path.exists():
                raise InputError(
                    f"a video is made from the run's input, and there is no {run.input_path}:"
                    " give its path with --input (in Python, source=)"
                )
            run = read_run(run.directory, local_path)
    run.open_input().close()
    with translate_write_errors(run.directory.path):
        for path in run.directory.find_files(list_export_files(names)):
            if path.exists() and path.samefile(run.input_path):
                raise OutputError(f"writing {path} would replace the input {run.input_path}")
    return run


def _read_frames(run: Run, has_video: bool) -> Generator[ExportFrame, None, None]:
    if not has_video:
        # No read-ahead: decoding a mask is faster than passing it between threads.
        yield from (ExportFrame(record, record.labels()) for record in run)
        return
    from gpuseg.exports.source_video import SourceVideo

    with closing(SourceVideo(run).read_frames()) as frames:
        yield from read_ahead(frames)
