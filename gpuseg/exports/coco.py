"""`coco`: one image per frame, and one annotation per object on it."""

import json
import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from gpuseg import __version__
from gpuseg.exports.frames import ExportFrame, FrameWriter
from gpuseg.exports.label_map import LabelMap, parse_confidences
from gpuseg.io import Run
from gpuseg.io.files import get_temporary_path


def open_writer(path: Path, run: Run, label_map: LabelMap) -> Iterator[FrameWriter]:
    annotation_ids = count(1)

    def write_frame(frame: ExportFrame) -> None:
        record, (height, width) = frame.record, frame.labels.shape
        name = record.line.get("file", f"{record.stem}.jpg")
        image = {"id": record.index + 1, "file_name": name, "width": width, "height": height}
        if not run.are_stills:
            image |= {"frame_index": record.index, "time": record.time}
        _append_entry(file, image, record.index == 0)
        scores = parse_confidences(record.line)
        for instance, annotation_id in zip(frame.instances, annotation_ids, strict=False):
            # In still images, equal object ids do not denote the same object.
            track_id = annotation_id if run.are_stills else instance.id
            annotation = {
                "id": annotation_id,
                "image_id": image["id"],
                "category_id": label_map.get_category_index(instance.id) + 1,
                "track_id": track_id,
                "attributes": {"track_id": track_id},  # CVAT ignores the top-level key.
                "score": scores.get(instance.id, 1.0),
                "iscrowd": 0,
                "area": instance.area,
                "bbox": instance.box,
                "segmentation": {"size": [height, width], "counts": instance.rle},
            }
            _append_entry(annotations, annotation, annotation_id == 1)

    with get_temporary_path(path).open("wb") as file, TemporaryFile(dir=path.parent) as annotations:
        info = json.dumps({"description": f"Made by gpuseg {__version__}"})
        file.write(f'{{"info": {info},\n"licenses": [],\n"images": ['.encode())
        yield write_frame
        file.write(b'\n],\n"annotations": [')
        annotations.seek(0)
        shutil.copyfileobj(annotations, file)
        file.write(b'\n],\n"categories": [')
        for category_id, name in enumerate(label_map.categories, 1):
            category = {"id": category_id, "name": name, "supercategory": ""}
            _append_entry(file, category, category_id == 1)
        file.write(b"\n]}\n")


def _append_entry(file: IO[bytes], entry: dict[str, Any], is_first: bool) -> None:
    file.write((b"\n" if is_first else b",\n") + json.dumps(entry).encode())
