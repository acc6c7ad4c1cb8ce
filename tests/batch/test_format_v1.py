"""Batch directories that commit 40a49ed wrote, in tests/data/batch-v1 with their inputs.

`out` was interrupted after the job `finished` and its COCO export, at frame 6 of `unfinished`.
`out-high` has the job `finished` at quality `high`. They were written in /data/example/batch.
"""

import json
import shutil
from pathlib import Path

import pytest

from gpuseg import export
from gpuseg.batch import BatchReport, JobReport, run_batch
from gpuseg.batch.report import write_summary
from gpuseg.tracking.config import TrackerConfig
from tests.batch.clips import assert_matches_track, read_files, read_statuses
from tests.batch.test_worker import run_job
from tests.cli.test_stored_runs import remove_coco_attributes

DATA_DIRECTORY = Path(__file__).parents[1] / "data/batch-v1"
FINISHED, UNFINISHED = map(json.loads, (DATA_DIRECTORY / "jobs.jsonl").read_text().splitlines())


@pytest.fixture(autouse=True)
def copy_stored_batch(tmp_path):
    shutil.copytree(DATA_DIRECTORY, tmp_path, dirs_exist_ok=True)


def test_resume_skips_the_finished_job_and_completes_the_other():
    stored_files = read_files("out/finished")
    assert run_batch("jobs.jsonl", "out", "cpu", exports=["coco"], workers=1).is_complete
    assert read_statuses() == {"finished": "skipped", "unfinished": "complete"}
    assert read_files("out/finished") == stored_files
    assert_matches_track(UNFINISHED, exports=["coco"])


def test_a_new_export_is_added_without_tracking():
    stored_files = read_files("out/finished")
    report = run_job(FINISHED, exports=("coco", "yolo", "overlay"))
    assert (report.status, report.frames) == ("complete", 0)
    files = read_files("out/finished")
    assert remove_coco_attributes(files["coco.json"]) == stored_files["coco.json"]
    assert "overlay.mp4" in files
    assert len([*Path("out/finished/yolo").rglob("[0-2].txt")]) == 3


def test_the_partial_run_can_be_exported():
    export("out/unfinished", ["coco"], source="unfinished.mp4")
    assert len(json.loads(Path("out/unfinished/coco.json").read_text())["images"]) == 6


def test_overwrite_reruns_both_jobs():
    assert run_batch("jobs.jsonl", "out", "cpu", workers=1, overwrite=True).counts["complete"] == 2
    assert_matches_track(FINISHED)
    assert_matches_track(UNFINISHED)


@pytest.mark.parametrize(
    ("directory", "quality", "expected_status"),
    [
        ("out", "standard", "skipped"),
        ("out", "high", "complete"),
        ("out-high", "high", "skipped"),
        ("out-high", "standard", "complete"),
    ],
)
def test_a_checkpoint_matches_only_its_quality(directory, quality, expected_status):
    config = TrackerConfig.from_preset(quality)
    report = run_job(FINISHED, output_directory=Path(directory).absolute(), config=config)
    assert report.status == expected_status


def test_a_new_checkpoint_has_the_stored_keys_and_digests():
    path = Path("out/finished/.gpuseg-job.json")
    stored = json.loads(path.read_text())
    run_job(FINISHED, exports=("coco",), overwrite=True)
    written = json.loads(path.read_text())
    assert written.keys() - {"config"} == stored.keys()
    for key in ("request", "device", "decoder", "frames", "files", "exports"):
        assert written[key] == stored[key]
    # The first digest of each pair covers paths and timestamps, which the copy has changed.
    assert written["inputs"][1] == stored["inputs"][1]


def test_the_summary_serializer_reproduces_the_stored_file():
    report = BatchReport(Path("written"), ["finished", "unfinished"])
    common = {"worker": "worker 1", "decoder": "software"}
    finished = JobReport("finished", "complete", frames=3, seconds=0.313, **common)
    unfinished = JobReport("unfinished", "pending", frames=6, seconds=0.53, **common)
    report.record_progress(9, [finished, unfinished])
    report.seconds = 2.077
    write_summary(report)
    assert Path("written/batch.json").read_bytes() == Path("out/batch.json").read_bytes()
