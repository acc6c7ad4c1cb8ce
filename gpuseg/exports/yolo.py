"""`yolo`: one file per frame, with a line of class and polygon per object."""

from collections.abc import Iterator
from functools import reduce
from pathlib import Path

import numpy as np

from gpuseg.exports.frames import ExportFrame, FrameWriter, InstanceMask
from gpuseg.exports.label_map import LabelMap
from gpuseg.exports.outlines import Ring, simplify_ring, trace_outlines
from gpuseg.io import Run
from gpuseg.io.files import get_temporary_path

# In pixels: enough to remove the pixel staircase.
_TOLERANCE = 0.5
_MAX_COMPONENTS = 100


def open_writer(path: Path, run: Run, label_map: LabelMap) -> Iterator[FrameWriter]:
    def write_frame(frame: ExportFrame) -> None:
        text = "".join(
            f"{label_map.get_category_index(instance.id)} {_format_polygon(instance)}\n"
            for instance in frame.instances
        )
        label_path = path.parent / "labels" / f"{frame.record.stem}.txt"
        get_temporary_path(label_path).write_bytes(text.encode())

    yield write_frame
    names = (f"  {index}: {_quote_yaml(name)}\n" for index, name in enumerate(label_map.categories))
    text = "train: images\nval: images\nnames:\n" + "".join(names)
    get_temporary_path(path).write_bytes(text.encode())


def _format_polygon(instance: InstanceMask) -> str:
    outlines = trace_outlines(instance, _MAX_COMPONENTS, holes=False)
    polygon = reduce(_join_rings, (simplify_ring(ring, _TOLERANCE) for ring, _ in outlines))
    points = (polygon + 0.5) / 2 / instance.labels.shape[::-1]
    return " ".join([f"{number:.6f}" for number in points.ravel().tolist()])


def _join_rings(polygon: Ring, ring: Ring) -> Ring:
    """Join `ring` to `polygon` by a zero-width bridge, as the format has one polygon per object."""
    start = np.square(polygon - ring.mean(axis=0)).sum(axis=1).argmin()
    entry = np.hypot(*(ring - polygon[start]).T).argmin()
    return np.concatenate([polygon[: start + 1], ring[entry:], ring[: entry + 1], polygon[start:]])


def _quote_yaml(name: str) -> str:
    """Return `name` as a double-quoted YAML scalar."""
    characters = (c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in name)
    return f'"{"".join(characters)}"'
