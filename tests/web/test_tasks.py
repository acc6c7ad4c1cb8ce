"""Tracking and exporting from the page."""

import json
from threading import Event

import pytest

from gpuseg import OutputError
from gpuseg.io import read_run
from gpuseg.io.run import RunDirectory
from gpuseg.metrics import jaccard
from gpuseg.web.tasks import Task
from tests.io.videos import get_packet_spans, make_video


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.fixture
def tracked_tab(tab, clip):
    tab.apply_edit("box", frame=0, box=clip.get_box(0))
    assert tab.run_task("track")["status"] == "done"
    return tab


def test_tracking_again_replaces_the_run_and_keeps_user_files(tracked_tab, tmp_path, clip):
    assert jaccard(tracked_tab.render_labels(7), clip.masks[7]) > 0.6
    tracked_tab.run_task("export", name="coco")
    (tmp_path / "out" / "notes.txt").write_text("mine")
    tracked_tab.apply_edit("absent", frame=5)
    tracked_tab.run_task("track")
    (values,) = tracked_tab.client.get("/api/confidence").json().values()
    assert (values[0], min(values[:5]) > 0, values[5:]) == (100, True, [-1] * 3)
    assert read_run(tmp_path / "out").is_complete
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert names == {"masks", "frames.jsonl", "run.json", "notes.txt"}


def test_cancelled_tracking_keeps_the_previous_run(tracked_tab, tmp_path, monkeypatch):
    before, reached, report = read_tree(tmp_path / "out"), Event(), Task.report_progress

    def block_at_frame_3(task, stage, done, expected):
        report(task, stage, done, expected)
        if done == 3:
            reached.set()
            task.cancel_event.wait(30)

    monkeypatch.setattr(Task, "report_progress", block_at_frame_3)
    tracked_tab.apply_edit("brush", 2, frame=0, points=[[140, 70]], size=15)
    tracked_tab.post("track")
    reached.wait(30)
    task = tracked_tab.refresh_state()["task"]
    assert (task["status"], task["done"], task["expected"]) == ("running", 3, 8)
    assert tracked_tab.render_labels(7).any()
    assert tracked_tab.post("export", name="coco").status_code == 409
    tracked_tab.post("cancel")
    assert tracked_tab.wait_for_task()["status"] == "cancelled"
    assert read_tree(tmp_path / "out") == before


def test_failed_tracking_keeps_the_previous_run(tracked_tab, tmp_path):
    before = read_tree(tmp_path / "out")
    tracked_tab.apply_edit("brush", frame=2, points=[[140, 70]], size=15)
    next((tmp_path / "prompts.masks").iterdir()).unlink()
    task = tracked_tab.run_task("track")
    assert (task["status"], "cannot read" in task["message"]) == ("failed", True)
    assert read_tree(tmp_path / "out") == before


def test_tracking_fails_while_another_job_holds_the_lock(tracked_tab, tmp_path):
    before = read_tree(tmp_path / "out")
    with RunDirectory(tmp_path / "out").lock():
        task = tracked_tab.run_task("track")
    assert (task["status"], "is locked" in task["message"]) == ("failed", True)
    assert read_tree(tmp_path / "out") == before


def test_truncated_clip_is_tracked_to_its_last_valid_frame(open_tab, tmp_path, clip):
    path = make_video(tmp_path / "cut.mkv", clip.frames, options={"bf": "0"})
    path.write_bytes(path.read_bytes()[: get_packet_spans(path)[5][0] + 20])
    tab = open_tab("cut.mkv")
    assert (tab.state["frameCount"], "truncated" in tab.state["errorMessage"]) == (5, True)
    tab.apply_edit("box", frame=0, box=clip.get_box(0))
    assert "Tracked 5 frames, then stopped" in tab.run_task("track")["message"]
    assert tab.render_labels(4).any()


def test_run_directory_of_another_clip_is_rejected(tracked_tab, open_tab, tmp_path, clip):
    make_video(tmp_path / "other.mp4", clip.frames[::-1])
    with pytest.raises(OutputError, match="another job"):
        open_tab("other.mp4")


def test_every_export_has_the_latest_name_and_is_served(tracked_tab, tmp_path):
    tracked_tab.apply_edit("label", name="Nemo")
    for export in tracked_tab.state["exports"]:
        assert not export["isWritten"]
        assert tracked_tab.run_task("export", name=export["name"])["status"] == "done"
        served = tracked_tab.client.get(f"/results/{export['path']}").content
        assert served == (tmp_path / "out" / export["path"]).read_bytes()
    assert all(export["isWritten"] for export in tracked_tab.state["exports"])
    coco = json.loads((tmp_path / "out" / "coco.json").read_bytes())
    assert [category["name"] for category in coco["categories"]] == ["Nemo"]


def test_renaming_marks_an_export_outdated_until_it_is_rewritten(tracked_tab):
    def is_outdated():
        exports = {export["name"]: export for export in tracked_tab.state["exports"]}
        return exports["coco"]["isOutdated"]

    tracked_tab.run_task("export", name="coco")
    assert not is_outdated()
    tracked_tab.apply_edit("label", name="Nemo")
    assert is_outdated()
    tracked_tab.run_task("export", name="coco")
    assert not is_outdated()


def test_tracking_requires_marks_and_export_requires_a_run(tab):
    assert "mark an object" in tab.post("track").json()["error"]
    assert "track first" in tab.post("export", name="coco").json()["error"]
