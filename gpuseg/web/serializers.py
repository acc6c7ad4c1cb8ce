"""The JSON representations of a session that the page receives."""

from dataclasses import asdict
from typing import Any

from gpuseg.errors import InputError
from gpuseg.exports import EXPORTS
from gpuseg.exports.label_map import get_css_color
from gpuseg.io.prompts_file import serialize_prompt
from gpuseg.prompts import MAX_ID
from gpuseg.web.encoding import encode_outlines
from gpuseg.web.result import find_export_files
from gpuseg.web.session import Session

type Json = dict[str, Any]

# Indexed by object id. The exports use the same colors.
_COLORS = [get_css_color(object_id) for object_id in range(MAX_ID + 1)]


def serialize_state(session: Session) -> Json:
    """Return the state that the page polls, which therefore excludes per-frame data."""
    clip, history, result = session.clip, session.history, session.result
    is_counted, error_message = clip.is_counted.is_set(), clip.damage
    try:
        history.reload_if_changed()
    except InputError as error:
        error_message = str(error)
    annotations = history.annotations
    prompts = [serialize_prompt(mark.prompt) for mark in annotations.marks]
    return {
        "session": session.id,
        "name": clip.path.resolve().name,
        "height": clip.shape[0],
        "width": clip.shape[1],
        "pixelAspect": session.pixel_aspect,
        "seekableCount": len(clip.times),
        "frameCount": max(len(clip.times), 0 if is_counted else clip.count_hint or 0),
        "isCounted": is_counted,
        "errorMessage": error_message,
        "promptsPath": str(session.store.path),
        "outputPath": str(session.directory),
        "revision": history.revision,
        "canUndo": bool(history.undo_stack),
        "canRedo": bool(history.redo_stack),
        "objects": [asdict(label) for label in annotations.objects.values()],
        "freeId": session.find_free_id(),
        "colors": _COLORS,
        "marks": [
            {"object": object_id, "frame": mark.prompt.frame, "kind": mark.kind}
            for mark in sorted(annotations.marks, key=lambda mark: mark.prompt.frame)
            for object_id in mark.ids
        ],
        "runNumber": session.run_count if result else None,
        "isStale": bool(result and result.prompts != prompts),
        "task": session.task and session.task.serialize(),
        "exports": _serialize_exports(session),
    }


def serialize_overlay(session: Session, index: int) -> Json:
    """Return the outlines, boxes and clicks to draw over frame `index`."""
    with session.lock:  # Prevents a new run from replacing the masks during the read.
        annotations = session.history.annotations
        labels = session.renderer.render_labels(annotations, session.result, index)
    marks = {object_id: mark for mark in annotations.get_marks(index) for object_id in mark.ids}
    outlines, shapes = encode_outlines(labels), []
    for object_id in annotations.objects:
        shape: Json = {"id": object_id, "rings": outlines.get(object_id, [])}
        if mark := marks.get(object_id):
            shape |= {"box": mark.prompt.box, "clicks": mark.clicks}
            shape["isCorrection"] = annotations.is_correction(mark)
        shapes.append(shape)
    return {"index": index, "time": session.clip.times[index], "shapes": shapes}


def _serialize_exports(session: Session) -> list[Json]:
    files = find_export_files(session.directory)
    labels = session.history.annotations.nonempty_labels
    return [
        {
            "name": name,
            "path": export.path,
            "description": export.description,
            "isVideo": export.is_video,
            "isOneFile": not export.companions,
            "isWritten": export.path in files,
            "isOutdated": session.exported_labels[name] != labels,
        }
        for name, export in EXPORTS.items()
    ]
