"""`alpha`: full frames with opaque objects and a transparent background."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from gpuseg.exports.color_conversion import create_prores_frame, get_plane_views
from gpuseg.exports.frames import ExportFrame, FrameWriter
from gpuseg.exports.label_map import LabelMap
from gpuseg.exports.matte import compute_matte
from gpuseg.exports.source_video import SourceVideo
from gpuseg.geometry import Box
from gpuseg.io import Run
from gpuseg.io.video.writer import PRORES_4444

_OPAQUE = 1023
_ROWS_PER_FEATHERED_PIXEL, _MIN_FEATHER_RADIUS = 270, 2


def open_writer(path: Path, run: Run, label_map: LabelMap) -> Iterator[FrameWriter]:
    def write_frame(frame: ExportFrame) -> None:
        video_frame = create_prores_frame(frame)
        *colors, alpha = get_plane_views(video_frame)
        radius = max(min(alpha.shape) // _ROWS_PER_FEATHERED_PIXEL, _MIN_FEATHER_RADIUS)
        for box in _select_boxes(frame):
            updated = _get_padded_slices(box, radius)
            context = _get_padded_slices(box, 5 * radius)
            planes = [np.divide(plane[context], _OPAQUE, dtype=np.float32) for plane in colors]
            matte = compute_matte(planes, frame.labels[context] != 0, radius)
            top, left = updated[0].start - context[0].start, updated[1].start - context[1].start
            rows, columns = alpha[updated].shape
            alpha[updated] = _OPAQUE * matte[top : top + rows, left : left + columns] + 0.5
        video.write(video_frame, frame.record.time)

    with SourceVideo(run).open_writer(path, PRORES_4444, with_audio=False) as video:
        yield write_frame


def _select_boxes(frame: ExportFrame) -> list[Box]:
    """Return the objects' boxes, or their union if its area is smaller than their sum."""
    boxes = [instance.box for instance in frame.instances]
    union = Box(*cv2.boundingRect(frame.labels))
    total_area = sum(box.width * box.height for box in boxes)
    return boxes if total_area <= union.width * union.height else [union]


def _get_padded_slices(box: Box, margin: int) -> tuple[slice, ...]:
    return tuple(slice(max(axis.start - margin, 0), axis.stop + margin) for axis in box.slices)
