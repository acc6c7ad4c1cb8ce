import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuseg
from gpuseg import InputError
from gpuseg.io import prompts_writer
from tests.web.conftest import Tab

MODEL = Path(__file__).parents[1] / "stills" / "models" / "striped-version-1.model"


def write_prompts_file(path, prompts, **fields):
    path.write_text(json.dumps({"format_version": 1, "prompts": prompts, **fields}), "utf-16")


def read_saved_prompts(directory):
    return json.loads((directory / "prompts.json").read_bytes())


def test_annotations_and_result_are_reloaded(open_tab, clip):
    first = open_tab()
    first.apply_edit("box", frame=1, box=clip.get_box(1))
    first.apply_edit("label", name=" Nemo <b> ", link="https://example.com/?a=1&b=2")
    first.apply_edit("brush", 2, frame=3, points=[[140, 70]], size=15)
    first.run_task("track")
    second = open_tab()
    assert second.marks == first.marks
    assert second.state["objects"][0] == {
        "id": 1,
        "name": "Nemo <b>",
        "link": "https://example.com/?a=1&b=2",
    }
    assert not second.state["isStale"]
    np.testing.assert_equal(second.render_labels(6), first.render_labels(6))


def test_undo_and_redo_are_saved(tab, tmp_path):
    tab.apply_edit("brush", frame=2, points=[[40, 40]], size=9)
    first = read_saved_prompts(tmp_path)
    tab.apply_edit("brush", frame=4, points=[[80, 40]], size=9)
    second = read_saved_prompts(tmp_path)
    assert tab.post("history/undo").json()["changedFrame"] == 4
    assert (read_saved_prompts(tmp_path), tab.render_labels(4).any()) == (first, False)
    tab.post("history/redo")
    assert (read_saved_prompts(tmp_path), tab.render_labels(4).any()) == (second, True)
    assert not tab.state["canRedo"]


def test_unused_masks_are_deleted_on_exit(tab, tmp_path):
    for x in (40, 60, 80):
        tab.apply_edit("brush", frame=2, points=[[x, 40]], size=9)
    tab.post("history/undo")
    tab.session.__exit__()
    (entry,) = read_saved_prompts(tmp_path)["prompts"]
    assert [*(tmp_path / "prompts.masks").iterdir()] == [tmp_path / entry["mask"]]


def test_editing_preserves_the_entries_of_a_handwritten_file(open_tab, tmp_path, clip):
    ids = clip.masks[0] * np.uint8(3)
    ids[70:85, 130:150] = 7
    Image.fromarray(ids).save(tmp_path / "ids.png")
    shutil.copy(MODEL, tmp_path / "fish.model")
    entries = [
        {"frame": 4, "object": 3, "clicks": [[*clip.get_center(4), "out"]]},
        {"frame": 0, "mask": "ids.png"},
        {"frame": 6, "object": 9, "model": "fish.model"},
        {"frame": 5, "absent": True},
    ]
    labels = [{"id": 20, "name": "Unused"}, {"id": 3, "link": "HTTP://example.com"}]
    write_prompts_file(tmp_path / "prompts.json", entries, objects=labels)
    tab = open_tab()
    assert [label["id"] for label in tab.state["objects"]] == [1, 3, 7, 9, 20]
    np.testing.assert_equal(tab.render_labels(0), ids)

    tab.apply_edit("absent", 7, frame=7)
    assert read_saved_prompts(tmp_path)["prompts"][:-1] == entries
    assert read_saved_prompts(tmp_path)["objects"] == labels
    assert "frame 4 correct this track" in tab.post_edit("clear", 3, frame=0).json()["error"]

    tab.apply_edit("eraser", 7, frame=0, points=[[140, 77]], size=1)
    expected_entry = {"frame": 0, "object": 3, "mask": "ids.png"}
    assert read_saved_prompts(tmp_path)["prompts"][1] == expected_entry
    np.testing.assert_equal(Image.open(tmp_path / "ids.png"), ids)
    ids[77, 140] = 0
    first = next(gpuseg.track(tmp_path / "clip.mp4", tmp_path / "prompts.json", "cpu"))
    np.testing.assert_equal(np.where(ids > 0, first.labels, 0), ids)
    assert first.labels[77, 140] != 7


@pytest.mark.parametrize(
    "text",
    [
        '{"format_version": 1, "prompts": [',
        '{"format_version": 2, "prompts": []}',
        '{"format_version": 1, "prompts": [{"frame": 0, "mask": "gone.png"}]}',
    ],
)
def test_invalid_prompts_file_is_never_overwritten(open_tab, tmp_path, text):
    tab = open_tab()
    tab.apply_edit("absent", frame=0)
    (tmp_path / "prompts.json").write_text(text)
    assert "prompts.json" in tab.refresh_state()["errorMessage"]
    assert tab.post_edit("absent", frame=1).status_code == 400
    assert tab.post("history/undo").status_code == 400
    with pytest.raises(InputError, match=r"prompts\.json"):
        open_tab()
    assert (tmp_path / "prompts.json").read_text() == text

    write_prompts_file(tmp_path / "prompts.json", [{"frame": 2, "absent": True}])
    assert tab.refresh_state()["errorMessage"] is None
    assert tab.marks == [(2, 1, "absent")]


@pytest.mark.parametrize("has_separate_server", [False, True], ids=["two tabs", "two servers"])
def test_outdated_revision_is_rejected_until_refresh(open_tab, has_separate_server):
    first = open_tab()
    second = open_tab() if has_separate_server else Tab(first.session, first.client)
    first.apply_edit("absent", frame=1)
    assert second.post_edit("absent", frame=2).status_code == 409
    second.refresh_state()
    second.apply_edit("absent", frame=2)
    assert first.post("history/undo").status_code == 409
    first.refresh_state()
    assert first.marks == second.marks == [(1, 1, "absent"), (2, 1, "absent")]


def test_request_with_another_session_id_is_rejected(open_tab):
    old, new = open_tab(), open_tab()
    old.client = new.client
    assert "restarted" in old.post_edit("absent", frame=0).json()["error"]


def test_failed_save_leaves_the_state_unchanged(tab, tmp_path, monkeypatch):
    tab.apply_edit("absent", frame=0)
    before = read_saved_prompts(tmp_path)
    monkeypatch.setattr(prompts_writer, "MAX_BYTES", 0)
    assert "cannot write" in tab.post_edit("absent", frame=1).json()["error"]
    assert (tab.refresh_state()["marks"][-1]["frame"], read_saved_prompts(tmp_path)) == (0, before)


def test_existing_run_opens_with_its_recorded_prompts(open_tab, tmp_path, clip):
    Image.fromarray(clip.masks[0]).save(tmp_path / "first.png")
    gpuseg.track_to_folder(tmp_path / "clip.mp4", tmp_path / "first.png", tmp_path / "out", "cpu")
    tab = open_tab()
    assert (tab.marks, tab.state["isStale"]) == ([(0, 1, "mask")], False)
    assert tab.render_labels(5).any() and not (tmp_path / "prompts.json").exists()
    tab.apply_edit("box", frame=4, box=clip.get_box(4))
    assert tab.run_task("track")["status"] == "done"
    assert open_tab().marks == [(0, 1, "mask"), (4, 1, "box")]


def test_run_without_recorded_prompts_is_rejected(open_tab, tmp_path, clip):
    gpuseg.track_to_folder(tmp_path / "clip.mp4", clip.masks[0], tmp_path / "out", "cpu")
    with pytest.raises(InputError, match=r"cannot be reopened.*-o"):
        open_tab()
