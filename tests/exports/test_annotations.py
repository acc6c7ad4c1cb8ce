"""coco, mots and yolo, read back by pycocotools."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gpuseg.exports import export
from gpuseg.exports.frames import extract_instances
from gpuseg.io.prompts_file import ObjectLabel
from support import strategies
from tests.exports.runs import CONFIDENCE, draw_moving_shapes, make_frames, make_run

COCO = pytest.importorskip("pycocotools.coco").COCO
rle = pytest.importorskip("pycocotools.mask")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

SHAPE = (49, 67)
NAME = 'Zoë\'s "鱼": #1\\\n'


def draw_with_empty_frame(index, shape):
    return draw_moving_shapes(index, shape) * np.uint8(index != 1)


@pytest.fixture
def run(tmp_path):
    frames = make_frames(tmp_path / "frames", 3, SHAPE, "JPG")
    directory = make_run(
        tmp_path / "out", frames, draw_with_empty_frame, objects=[{"id": 7, "name": NAME}]
    )
    shutil.rmtree(frames)  # These exports do not read the input.
    return directory


def rasterize_polygon(line, shape):
    points = np.array(line.split()[1:], float).reshape(-1, 2)
    assert len(points) >= 3 and points.min() > 0 and points.max() < 1
    polygon = (points * shape[::-1]).ravel().tolist()
    return rle.decode(rle.frPyObjects([polygon], *shape))[..., 0] > 0


@given(st.data(), strategies.sizes(300))
def test_rle_matches_pycocotools_for_any_mask(data, size):
    first, second = (data.draw(strategies.masks(size)) for _ in range(2))
    labels = np.where(first, 255, 3 * second).astype(np.uint8, order="C")
    instances = extract_instances(labels)
    assert [instance.id for instance in instances] == np.unique(labels[labels != 0]).tolist()
    for instance in instances:
        expected = rle.encode(np.asfortranarray(labels == instance.id))
        assert instance.rle == expected["counts"].decode()
        assert (instance.area, instance.box) == (rle.area(expected), tuple(rle.toBbox(expected)))


@pytest.mark.parametrize("side", [4, 32, 1024, 5793])
def test_rle_keeps_sign_of_large_counts(side):
    labels = np.zeros((side, side), np.uint8)
    labels[[0, 2, -1], [0, 0, -2]] = labels[1, -1] = 1
    assert (
        extract_instances(labels)[0].rle == rle.encode(np.asfortranarray(labels))["counts"].decode()
    )


def test_coco_round_trips_masks_and_metadata(run):
    coco = COCO(*export(run, "coco"))
    assert [category["name"] for category in coco.loadCats([1, 2])] == ["object", NAME]
    assert len(coco.anns) == 4
    for index, image in enumerate(coco.dataset["images"]):
        assert (image["file_name"], image["time"]) == (f"f{index}.JPG", index / 25)
        labels = np.zeros((image["height"], image["width"]), np.uint8)
        for annotation in coco.imgToAnns[image["id"]]:
            labels += annotation["track_id"] * coco.annToMask(annotation)
            assert annotation["category_id"] == {1: 1, 7: 2}[annotation["track_id"]]
            assert annotation["attributes"] == {"track_id": annotation["track_id"]}
            assert annotation["bbox"] == rle.toBbox(annotation["segmentation"]).tolist()
            assert (annotation["area"], annotation["score"]) == (
                rle.area(annotation["segmentation"]),
                CONFIDENCE,
            )
        assert np.array_equal(labels, draw_with_empty_frame(index, SHAPE))


def test_mots_round_trips_masks_and_ids(run):
    (path,) = export(run, "mots")
    rows = [line.split(" ") for line in path.read_text().splitlines()]
    assert [row[:3] for row in rows] == [
        [frame, *track] for frame in "13" for track in (["1001", "1"], ["2007", "2"])
    ]
    for frame, track, _, height, width, counts in rows:
        mask = rle.decode({"size": [int(height), int(width)], "counts": counts})
        assert np.array_equal(
            mask, draw_with_empty_frame(int(frame) - 1, SHAPE) == int(track) % 1000
        )


def test_mots_shares_class_by_name_and_skips_ignored_class(tmp_path):
    frames = make_frames(tmp_path / "frames", 1, (1, 12))
    run = make_run(tmp_path / "out", frames, lambda *_: np.uint8([range(1, 13)]))
    objects = [ObjectLabel(n, name) for n, name in enumerate("aabcdefghijk", 1)]
    (path,) = export(run, "mots", objects=objects)
    classes = [int(line.split()[2]) for line in path.read_text().splitlines()]
    assert classes == [1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12]


def test_mots_uses_the_standard_classes(tmp_path):
    frames = make_frames(tmp_path / "frames", 1, (1, 4))
    run = make_run(tmp_path / "out", frames, lambda *_: np.uint8([[1, 2, 3, 255]]))
    objects = [ObjectLabel(1, "Pedestrian"), ObjectLabel(2, "dog"), ObjectLabel(255, "car")]
    (path,) = export(run, "mots", objects=objects)
    ids = [tuple(map(int, line.split()[1:3])) for line in path.read_text().splitlines()]
    assert ids == [(2001, 2), (3002, 3), (4003, 4), (1255, 1)]


def test_yolo_fills_holes_and_joins_components(run):
    (path,) = export(run, "yolo")
    assert path.read_text("utf-8").splitlines()[2:] == [
        "names:",
        '  0: "object"',
        '  1: "Zoë\'s \\U00000022鱼\\U00000022: #1\\U0000005c\\U0000000a"',
    ]
    files = sorted((run / "yolo/labels").iterdir())
    assert [file.name for file in files] == ["f0.txt", "f1.txt", "f2.txt"]
    assert files[1].read_text() == ""
    ring, dots = files[2].read_text().splitlines()
    assert (ring[:2], dots[:2]) == ("0 ", "1 ")
    square = np.zeros(SHAPE, bool)
    square[6:30, 4:28] = True
    assert np.array_equal(rasterize_polygon(ring, SHAPE), square)
    assert np.array_equal(rasterize_polygon(dots, SHAPE), draw_moving_shapes(2, SHAPE) == 7)


def test_yolo_preserves_disc_line_and_single_pixel(tmp_path):
    rows, columns = np.indices(SHAPE)
    labels = np.uint8(np.hypot(rows - 24, columns - 30) < 20)
    labels[0], labels[-1, -1] = 2, 3
    run = make_run(tmp_path / "out", make_frames(tmp_path / "in", 1, SHAPE), lambda *_: labels)
    export(run, "yolo")
    disc, *thin = (run / "yolo/labels/f0.txt").read_text().splitlines()
    assert (rasterize_polygon(disc, SHAPE) != (labels == 1)).sum() < 0.03 * (labels == 1).sum()
    for object_id, line in zip([2, 3], thin, strict=True):
        assert np.array_equal(rasterize_polygon(line, SHAPE), labels == object_id)


def test_export_uses_edited_mask(run):
    with Image.open(run / "masks/f1.png") as mask:
        mask.paste(9, (3, 5, 10, 7))
        mask.save(run / "masks/f1.png")
    (annotation,) = COCO(*export(run, "coco")).imgToAnns[2]
    assert (annotation["track_id"], annotation["bbox"], annotation["area"]) == (9, [3, 5, 7, 2], 14)
