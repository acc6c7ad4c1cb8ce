"""Runs in format version 1, written by commit 40a49ed from the inputs stored beside them."""

import json
import re
import shutil
from pathlib import Path

import pytest

from gpuseg.io import read_run

STORED = Path(__file__).parents[1] / "data/run-v1"
TRACK = "track frames --prompts prompts.json -o run --device cpu --overwrite"
REGIONS = "regions frames --mask mask.png -o regions --device cpu --no-video --seeds 3 --overwrite"


def remove_coco_attributes(content):
    """Return an export without the `attributes` key, which the stored coco.json lacks."""
    return re.sub(rb'"attributes": \{[^}]*\}, ', b"", content)


@pytest.fixture(autouse=True)
def _copy_stored_runs(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize("name", ["run", "regions"])
def test_run_opens_and_manifest_round_trips(tmp_path, name):
    run = read_run(tmp_path / name, tmp_path / "frames")
    assert [labels.shape for _, labels, _ in run.with_input()] == [(32, 48)] * 4
    assert run.manifest.serialize() == json.loads((STORED / name / "run.json").read_text())


def test_exports_replace_stored_exports(gpuseg):
    assert gpuseg("export run coco,mots,yolo,overlay,clickable --input frames").status == 0
    for name in ("coco.json", "mots.txt", "yolo/labels/00003.txt"):
        content = remove_coco_attributes(Path("run", name).read_bytes())
        assert content == (STORED / "run" / name).read_bytes()


def test_stored_checksums_detect_edited_export(gpuseg):
    Path("run/mots.txt").write_text("edited")
    gpuseg(TRACK).assert_refused("mots.txt is not as gpuseg wrote it")


def test_track_overwrites_run_and_writes_same_keys(gpuseg):
    assert gpuseg(TRACK).status == 0
    assert {path.name for path in Path("run").iterdir()} == {"masks", "frames.jsonl", "run.json"}
    stored, run = read_run(STORED / "run"), read_run("run")
    expected, actual = stored.manifest.metadata, run.manifest.metadata
    assert actual.keys() == {*expected, "config"}
    assert actual["settings"] == expected["settings"]
    assert [*actual["review"][0]] == [*expected["review"][0]]
    first, stored_first = (next(iter(each)).line for each in (run, stored))
    assert json.dumps(first) == json.dumps(stored_first)


def test_regions_overwrites_run_and_writes_same_settings(gpuseg):
    assert gpuseg(REGIONS).status == 0
    expected = read_run(STORED / "regions").manifest.metadata["settings"]
    assert read_run("regions").manifest.metadata["settings"] == expected


@pytest.mark.parametrize("line", [TRACK, "export run mots,yolo"])
def test_export_without_checksums_is_backed_up(gpuseg, caplog, line):
    Path("run/.gpuseg-checksums").unlink()
    Path("run/mots.txt").write_text("edited")
    Path("run/coco.json").unlink()
    # This creates a checksum file that does not cover mots.txt.
    assert gpuseg("export run coco").status == 0
    assert not [*Path("run").glob("earlier-exports-*")]
    assert gpuseg(line).status == 0
    (backup,) = Path("run").glob("earlier-exports-*")
    assert (backup / "mots.txt").read_text() == "edited"
    assert backup.name in caplog.text
