"""An annotator directory written in format version 1 opens, exports and can be tracked again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from gpuseg.io import read_mask, read_run

STORED = Path(__file__).parents[1] / "data" / "annotator-v1"
STORED_RUN = STORED / "clip.mp4.gpuseg" / "run"
MARKS = [(0, 1, "box"), (1, 2, "mask"), (4, 2, "absent")]
FRAME_COUNT = 6


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(STORED, tmp_path / "v1") / "clip.mp4.gpuseg"


@pytest.fixture
def tab(open_tab, directory):
    return open_tab("v1/clip.mp4", directory / "prompts.json", directory / "run")


def read_run_mask(run_directory, index):
    return read_mask(run_directory / "masks" / f"{index:05}.png")


def test_marks_labels_result_and_export_are_loaded(tab):
    assert tab.marks == MARKS
    assert tab.state["objects"] == [
        {"id": 1, "name": "Fish", "link": "https://example.com/fish"},
        {"id": 2, "name": "Patch", "link": None},
    ]
    box_shape = tab.client.get("/api/overlays/0").json()["shapes"][0]
    assert (box_shape["box"], box_shape["clicks"]) == ([22, 27, 42, 33], [[47, 46, True]])
    # Frame 0 is rendered from its box prompt, not read from the stored run.
    for index in range(1, FRAME_COUNT):
        np.testing.assert_equal(tab.render_labels(index), read_run_mask(STORED_RUN, index))
    confidence = tab.client.get("/api/confidence").json()
    assert confidence["2"][:2] + confidence["2"][4:] == [65, 100, -1, -1]
    assert [export["name"] for export in tab.state["exports"] if export["isWritten"]] == ["coco"]
    assert tab.client.get("/results/coco.json").content == (STORED_RUN / "coco.json").read_bytes()


def test_stored_run_is_exported(tab, directory):
    tab.apply_edit("label", 2, name="Sand")
    for name in ("coco", "clickable"):
        assert tab.run_task("export", name=name)["status"] == "done"
    assert sum(export["isWritten"] for export in tab.state["exports"]) == 2
    coco = json.loads((directory / "run" / "coco.json").read_bytes())
    stored_coco = json.loads((STORED_RUN / "coco.json").read_bytes())
    assert [category["name"] for category in coco["categories"]] == ["Fish", "Sand"]
    assert coco["annotations"] == [
        entry | {"attributes": {"track_id": entry["track_id"]}}
        for entry in stored_coco["annotations"]
    ]


def test_tracking_again_overwrites_the_stored_run(tab, directory):
    run_directory = directory / "run"
    assert read_run_mask(run_directory, 5).any()
    tab.apply_edit("absent", frame=5)
    assert tab.run_task("track")["status"] == "done"
    assert (tab.marks, tab.state["isStale"]) == ([*MARKS, (5, 1, "absent")], False)
    assert read_run(run_directory).is_complete
    assert {path.name for path in run_directory.iterdir()} == {"masks", "frames.jsonl", "run.json"}
    assert not read_run_mask(run_directory, 5).any()
    drawn_mask = read_mask(next((directory / "prompts.masks").iterdir()))
    np.testing.assert_equal(read_run_mask(run_directory, 1) == 2, drawn_mask > 0)
