"""`clickable`: a static directory with the video, a WebVTT track of outlines, and a player."""

import html
import json
from collections.abc import Iterator
from fractions import Fraction
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import IO, Any

import numpy as np

from gpuseg.exports.color_conversion import create_h264_frame
from gpuseg.exports.frames import ExportFrame, FrameWriter, InstanceMask
from gpuseg.exports.label_map import LabelMap, get_css_color
from gpuseg.exports.outlines import Ring, simplify_ring, trace_outlines
from gpuseg.exports.source_video import SourceVideo
from gpuseg.io import Run
from gpuseg.io.files import get_temporary_path
from gpuseg.io.video.writer import WEB

_PLAYER_DIRECTORY = files("gpuseg.exports") / "player"
# With the cue's timestamps and keys, this keeps an object under 1,000 bytes per frame.
_MAX_PATH_BYTES = 880
# In pixels. The minimum preserves a small object's corners, and the maximum removes a large
# object's pixel staircase. The tolerance then grows until the path fits in _MAX_PATH_BYTES.
_MIN_TOLERANCE, _MAX_TOLERANCE, _TOLERANCE_GROWTH = 0.7, 1.4, 1.25
_RELATIVE_TOLERANCE = 1 / 100
# A point takes at least 2 bytes of a path, and a ring at least 12.
_MAX_POINTS, _MAX_RINGS = _MAX_PATH_BYTES // 2, _MAX_PATH_BYTES // 12


def open_writer(path: Path, run: Run, label_map: LabelMap) -> Iterator[FrameWriter]:
    object_ids: set[int] = set()
    size: dict[str, int] = {}

    def write_frame(frame: ExportFrame) -> None:
        video_frame = create_h264_frame(frame)
        size.update(width=video_frame.width, height=video_frame.height)
        time = video.write(video_frame, frame.record.time)
        objects = [
            {"id": instance.id, "path": encode_svg_path(instance)} for instance in frame.instances
        ]
        cue_writer.add_cue(time, {"frame": frame.record.index, "objects": objects})
        object_ids.update(instance.id for instance in frame.instances)

    with (
        SourceVideo(run).open_writer(path.with_name("video.mp4"), WEB, with_audio=True) as video,
        get_temporary_path(path.with_name("outlines.vtt")).open("wb") as vtt_file,
        get_temporary_path(path.with_name("outlines.js")).open("wb") as js_file,
    ):
        cue_writer = _CueWriter(vtt_file, js_file)
        yield write_frame
        cue_writer.finish(video.duration)

    objects = [_describe_object(label_map, object_id) for object_id in sorted(object_ids)]
    scene = _encode_script_json(size | {"objects": objects})
    template = Template((_PLAYER_DIRECTORY / "index.html").read_text("utf-8"))
    text = template.substitute(title=html.escape(run.input_path.stem), scene=scene)
    get_temporary_path(path).write_bytes(text.encode(errors="replace"))
    for name in ("player.js", "player.css"):
        content = (_PLAYER_DIRECTORY / name).read_bytes()
        get_temporary_path(path.with_name(name)).write_bytes(content)


class _CueWriter:
    """Writes one cue per frame as WebVTT, and as a script for pages loaded from file: URLs."""

    def __init__(self, vtt_file: IO[bytes], js_file: IO[bytes]) -> None:
        self._vtt_file, self._js_file = vtt_file, js_file
        self._start, self._text = 0, ""
        vtt_file.write(b"WEBVTT\n")
        js_file.write(b"window.gpusegCues = [\n")

    def add_cue(self, seconds: Fraction, content: dict[str, Any]) -> None:
        self._flush_cue(seconds)
        self._text = json.dumps(content, separators=(",", ":"))

    def finish(self, seconds: Fraction) -> None:
        self._flush_cue(seconds)
        self._js_file.write(b"];\n")

    def _flush_cue(self, seconds: Fraction) -> None:
        if self._text:
            # Rounded down, so that a frame's timestamp lies within its cue.
            start, end = self._start, max(int(1000 * seconds), self._start + 1)
            interval = f"{_format_timestamp(start)} --> {_format_timestamp(end)}"
            self._vtt_file.write(f"\n{interval}\n{self._text}\n".encode())
            self._js_file.write(f"{{startTime:{start / 1000},text:'{self._text}'}},\n".encode())
            self._start = int(1000 * seconds)


def encode_svg_path(instance: InstanceMask) -> str:
    """Return the outline of `instance` as even-odd SVG path data of at most `_MAX_PATH_BYTES`."""
    (largest, _), *others = trace_outlines(instance, _MAX_RINGS, holes=True)
    side = max(instance.box.width, instance.box.height)
    tolerance = min(max(_RELATIVE_TOLERANCE * side, _MIN_TOLERANCE), _MAX_TOLERANCE)
    while True:
        candidates = [largest, *(ring for ring, area in others if area >= tolerance**2 - 1)]
        rings = [simplify_ring(ring, tolerance) for ring in candidates]
        if sum(map(len, rings)) <= _MAX_POINTS:
            path = "".join(map(_encode_ring, rings))
            if len(path) <= _MAX_PATH_BYTES:
                return path
        tolerance *= _TOLERANCE_GROWTH


def _encode_ring(ring: Ring) -> str:
    corners = (ring + 1) // 2
    steps = " ".join(map(str, np.diff(corners, axis=0).ravel().tolist())).replace(" -", "-")
    return f"M{corners[0, 0]} {corners[0, 1]}l{steps}z"


def _format_timestamp(milliseconds: int) -> str:
    minutes, remainder = divmod(milliseconds, 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{remainder / 1000:06.3f}"


def _describe_object(label_map: LabelMap, object_id: int) -> dict[str, Any]:
    label = label_map.get_label(object_id)
    return {
        "id": object_id,
        "name": label.name or f"Object {object_id}",
        "link": label.link,
        "color": get_css_color(object_id),
    }


def _encode_script_json(content: Any) -> str:
    """Return JSON with `<` escaped, so that no string can close its script element."""
    return json.dumps(content, indent=2, ensure_ascii=False).replace("<", "\\u003c")
