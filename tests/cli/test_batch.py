import io
import json
import sys
from pathlib import Path

import pytest

from gpuseg.batch import BatchReport, JobReport
from gpuseg.cli.batch import display_batch_progress
from gpuseg.io import read_image
from tests.batch.clips import read_files, read_statuses, read_summary, write_clip, write_manifest

BATCH = "batch jobs.jsonl -o out"


def test_batch_matches_track_and_resumes(gpuseg):
    from tests.io.videos import make_video

    frames_job = write_clip("a", 4)
    make_video("a.mp4", [read_image(f"a/{index}.bmp") for index in range(4)])
    video = {"name": "day 1/v", "input": "a.mp4", "box": [11, 8, 22, 22], "frame": 1}
    write_manifest([frames_job, video, {**frames_job, "name": "late", "input": "late.mp4"}])

    outcome = gpuseg(f"{BATCH} --workers 2 --export coco")
    assert outcome.status == 3
    assert "Workers: 2 on cpu" in outcome.err
    assert "late failed: cannot read" in outcome.err
    assert "3 jobs: 2 complete, 1 failed\nTracked 8 frames" in outcome.out
    assert (read_summary()["status"], read_summary()["frames"]) == ("partial", 8)
    assert "late.mp4: No such file" in read_summary()["jobs"][2]["error"]
    gpuseg("track a.mp4 --box 11,8,22,22 --frame 1 -o reference --export coco")
    assert read_files("out/day 1/v") == read_files("reference")

    Path("late.mp4").write_bytes(Path("a.mp4").read_bytes())
    Path("out/batch.json").write_bytes(Path("out/batch.json").read_bytes()[:9])
    assert gpuseg(f"{BATCH} --workers 1 --export coco").status == 0
    assert read_statuses() == {"a": "skipped", "day 1/v": "skipped", "late": "complete"}
    assert read_summary()["status"] == "complete"


def test_set_overrides_the_quality_preset(gpuseg):
    write_manifest([write_clip("a", 3)])
    options = "--quality high --set color_weight=0.5 --set passes=1"
    assert gpuseg(f"{BATCH} {options}").status == 0
    gpuseg(f"track a --mask a-truth/0.png -o reference {options}")
    assert read_files("out/a") == read_files("reference")
    config = json.loads(Path("out/a/.gpuseg-job.json").read_text())["config"]
    assert (config["canvas"], config["color_weight"], config["passes"]) == (192, 0.5, 1)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("A", "", "jobs.jsonl, line 2: the name 'A' conflicts with the name 'a' of line 1"),
        ("../b", "", "outside the output directory"),
        ("b", " --workers 0", "workers must be"),
        ("b", " --videos 0", "videos must be"),
        ("b", " --quality best", "unknown quality"),
        ("b", " --set colour_weight=1", "unknown key 'colour_weight'"),
        ("b", " --set color_weight=-1", "color_weight is -1.0"),
        ("b", " --device gpu", "unknown device"),
        ("b", " --decoder fast", "unknown decoder"),
        ("b", " --export gif", "unknown export"),
        ("b", " --ray auto", "install gpuseg[ray]"),
        ("b", " -o jobs.jsonl", "is a file"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_output(
    gpuseg, monkeypatch, name, options, message
):
    monkeypatch.setitem(sys.modules, "ray", None)
    write_manifest({"name": item, "input": "a.mp4", "mask": "a.png"} for item in ("a", name))
    gpuseg(BATCH + options).assert_refused(message)
    assert not Path("out").exists()


def test_missing_ray_error_names_the_required_python_version(gpuseg, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr("platform.python_version", lambda: "3.15.0")
    write_manifest([{"name": "a", "input": "a.mp4", "mask": "a.png"}])
    gpuseg(f"{BATCH} --ray auto").assert_refused("Python 3.14 or older (this is 3.15.0)")


def test_summary_does_not_replace_a_manifest(gpuseg):
    write_manifest([{"name": "a", "input": "a.mp4", "mask": "a.png"}], "batch.json")
    gpuseg("batch batch.json -o .").assert_refused("not a batch summary")


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_is_a_bar_or_plain_lines(monkeypatch, is_terminal):
    stderr = io.StringIO()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    report = BatchReport(Path("out"), "abc")
    report.record_progress(600, [JobReport("a", "failed")])
    report.workers = 2
    with display_batch_progress() as update_display:
        for report.seconds in (1, 5.5, 6):
            update_display(report)
    if is_terminal:
        assert "1/3" in stderr.getvalue()
        assert "1 failed, 600 frames, 100 fps, 2 workers" in stderr.getvalue()
    else:
        assert stderr.getvalue() == "Jobs: 1 of 3, 1 failed, 600 frames, 109 fps, 2 workers\n"
