"""Run directories written from known masks, without a tracker."""

import json
from contextlib import closing

import numpy as np
from PIL import Image

from gpuseg.io import RunWriter, open_clip
from gpuseg.tracking.results import describe_mask

CONFIDENCE = 0.75


def draw_moving_shapes(index, shape):
    """Return labels with a square ring (id 1) that moves right, and two corner dots (id 7)."""
    labels = np.zeros(shape, np.uint8)
    side = min(shape) // 2
    x, y = 2 * index % (shape[1] - side), side // 4
    labels[y : y + side, x : x + side] = 1
    labels[y + side // 3 : y + 2 * side // 3, x + side // 3 : x + 2 * side // 3] = 0
    labels[-side // 4 :, : side // 4] = labels[-side // 4 :, -side // 4 :] = 7
    return labels


def make_run(
    directory, source, draw_labels=draw_moving_shapes, stop=None, overwrite=False, **fields
):
    """Write a run over `source`. With `stop`, it is partial and has that many frames."""
    with closing(open_clip(source)) as clip, RunWriter(directory, overwrite=overwrite) as run:
        run.describe(clip, device="cpu", settings={}, prompts=[])
        run.record(**fields)
        for item in clip:
            if item.index == stop:
                break
            labels = draw_labels(item.index, item.frame.shape)
            ids = np.unique(labels[labels != 0]).tolist()
            run.write(
                item,
                labels,
                [describe_mask(object_id, labels == object_id, CONFIDENCE) for object_id in ids],
            )
    if stop is not None:
        (directory / "run.json").write_text(
            json.dumps(read_manifest(directory) | {"status": "partial"})
        )
    return directory


def make_frames(directory, count=3, shape=(48, 64), suffix="png"):
    directory.mkdir()
    for index in range(count):
        Image.new("RGB", shape[::-1], (200, 60, 40)).save(directory / f"f{index}.{suffix}")
    return directory


def read_manifest(directory):
    return json.loads((directory / "run.json").read_text())


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}
