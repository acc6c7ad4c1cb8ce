"""`overlay`: the video with each object tinted, outlined and labeled."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np

from gpuseg.exports.color_conversion import Plane, create_h264_frame, get_plane_views
from gpuseg.exports.frames import ExportFrame, FrameWriter, InstanceMask
from gpuseg.exports.label_map import LabelMap, get_color
from gpuseg.exports.source_video import SourceVideo
from gpuseg.io import Run
from gpuseg.io.video.writer import WEB, convert_to_yuv

type Planes = Sequence[Plane]

_TINT_OPACITY = 0.3
_ROWS_PER_OUTLINE_PIXEL = 250
_ROWS_PER_FONT_PIXEL, _MIN_FONT_SIZE = 36, 12
_MAX_NAME_LENGTH = 40
_BLACK_YUV = (16, 128, 128)


def open_writer(path: Path, run: Run, label_map: LabelMap) -> Iterator[FrameWriter]:
    def write_frame(frame: ExportFrame) -> None:
        video_frame = create_h264_frame(frame)
        planes = get_plane_views(video_frame)
        for instance in frame.instances:
            _draw_object(planes, instance)
        for instance in frame.instances:
            if name := label_map.get_label(instance.id).name:
                _draw_name(planes, instance, name)
        video.write(video_frame, frame.record.time)

    with SourceVideo(run).open_writer(path, WEB, with_audio=True) as video:
        yield write_frame


def _draw_object(planes: Planes, instance: InstanceMask) -> None:
    """Tint the mask and make its border opaque. Pixels outside the mask do not change."""
    x, y, width, height = instance.box
    # Align to the chroma planes, which have one sample per 2x2 pixels.
    margins = y % 2, (y + height) % 2, x % 2, (x + width) % 2
    mask = cv2.copyMakeBorder(instance.mask, *margins, cv2.BORDER_CONSTANT, value=0)
    radius = -(-min(planes[0].shape) // _ROWS_PER_OUTLINE_PIXEL)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))
    eroded = cv2.erode(mask, disc, borderType=cv2.BORDER_CONSTANT, borderValue=0)
    alpha = cv2.addWeighted(mask, 255, eroded, -255 * (1 - _TINT_OPACITY), 0)
    _blend_color(planes, x - x % 2, y - y % 2, np.asarray(alpha), _get_yuv_color(instance.id))


def _draw_name(planes: Planes, instance: InstanceMask, name: str) -> None:
    """Draw `name` on a tag above the object, clamped to the frame."""
    rows, columns = planes[0].shape
    font_size = max(min(rows, columns) // _ROWS_PER_FONT_PIXEL, _MIN_FONT_SIZE)
    glyphs = _render_text(name, font_size)[:rows, :columns]
    (x, y, width, _), (tag_height, tag_width) = instance.box, glyphs.shape
    left = min(max(x + (width - tag_width) // 2, 0), columns - tag_width) & ~1
    top = max(y - tag_height - tag_height // 4, 0) & ~1
    _blend_color(planes, left, top, np.full_like(glyphs, 255), _get_yuv_color(instance.id))
    _blend_color(planes, left, top, glyphs, _BLACK_YUV)


def _blend_color(planes: Planes, x: int, y: int, alpha: Plane, yuv: Sequence[int]) -> None:
    """Blend `yuv` in at (`x`, `y`) by uint8 `alpha`. The position and size must be even."""
    chroma_alpha = cv2.resize(alpha, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    alphas = alpha, chroma_alpha, chroma_alpha
    for plane, level, weights, step in zip(planes, yuv, alphas, (1, 2, 2), strict=True):
        region = plane[y // step :, x // step :][: weights.shape[0], : weights.shape[1]]
        attenuated = cv2.multiply(region, 255 - weights, scale=1 / 255)
        region[:] = cv2.add(attenuated, cv2.convertScaleAbs(weights, alpha=level / 255))


@cache
def _get_yuv_color(object_id: int) -> list[int]:
    return convert_to_yuv(np.array([get_color(object_id)], np.float32))[0].tolist()


@lru_cache(maxsize=256)
def _render_text(name: str, size: int) -> Plane:
    """Return `name` as one line of white on black, with an even width and height."""
    text = "".join(character if character.isprintable() else " " for character in name)
    text = text if len(text) <= _MAX_NAME_LENGTH else f"{text[:_MAX_NAME_LENGTH]}..."
    margin = size // 2
    canvas = np.zeros((size * 3 // 4 * 2, 2 * size * (len(text) + 1)), np.uint8)
    origin = margin, size * 11 // 10
    (end, _), _ = cv2.putText(canvas, text, origin, (255,), cv2.FontFace("sans"), size, 500)
    return canvas[:, : max(end + margin, 2) & ~1].copy()
