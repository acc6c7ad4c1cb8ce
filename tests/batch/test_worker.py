"""An in-process worker: tracking on both backends, and skipping by checkpoint."""

import json
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

from gpuseg import DeviceError, TrackerBatch
from gpuseg.batch.jobs import BatchOptions
from gpuseg.batch.manifest import read_jobs
from gpuseg.batch.worker import Worker
from gpuseg.io.run import RunDirectory
from gpuseg.tracking.config import TrackerConfig
from tests.batch.clips import assert_matches_track, read_files, write_clip, write_corrected_clip

DEFAULTS = dict(device="cpu", config=TrackerConfig(), decoder="auto", exports=(), overwrite=False)


def run_jobs(entries, videos=1, **settings):
    """Run the manifest `entries` on one worker, and return their reports by name."""
    options = BatchOptions(**DEFAULTS | {"output_directory": Path("out").absolute()} | settings)
    worker, reports = Worker(), {}
    new_jobs = read_jobs(entries, options.output_directory)
    worker.open_device(options.device)
    worker.start(options, videos)
    try:
        while len(reports) < len(entries):
            reports |= {report.name: report for report in worker.submit_and_wait(new_jobs).reports}
            new_jobs = []
    finally:
        worker.stop()
    return reports


def run_job(job, **settings):
    return run_jobs([job], **settings)[job["name"]]


def run_for_status(job, **settings):
    return run_job(job, **settings).status


@pytest.fixture
def recorded_steps(monkeypatch):
    """A list that receives the trackers of each shared step."""
    steps = []

    def step(batch, frames, step=TrackerBatch.step, **keywords):
        steps.append([*frames])
        return step(batch, frames, **keywords)

    monkeypatch.setattr(TrackerBatch, "step", step)
    return steps


def test_videos_share_steps_and_failures_are_isolated(device, recorded_steps):
    valid_jobs = [
        write_clip("long", 7, (48, 80)),
        write_clip("short", 2),
        write_corrected_clip("two"),
    ]
    damaged, missing = (
        write_clip("damaged", 3),
        {**valid_jobs[0], "name": "missing", "input": "none"},
    )
    Path("damaged/2.bmp").write_text("damaged")
    reports = run_jobs([*valid_jobs, damaged, missing], videos=2, device=device)

    assert {name: (item.status, item.frames) for name, item in reports.items()} == {
        "long": ("complete", 7),
        "short": ("complete", 2),
        "two": ("complete", 5),
        "damaged": ("failed", 2),
        "missing": ("failed", 0),
    }
    assert "frame 2" in reports["damaged"].error
    assert "No such file" in reports["missing"].error
    assert json.loads(Path("out/damaged/run.json").read_text())["status"] == "partial"
    assert not Path("out/missing").exists()
    assert max(map(len, recorded_steps)) == 2
    # A slot was refilled while the other slot's job continued.
    pairs = {frozenset(step) for step in recorded_steps if len(step) == 2}
    assert any(one & other for one in pairs for other in pairs - {one})
    for job in valid_jobs:
        assert_matches_track(job, device=device)


def test_failed_step_raises_device_error(jobs, monkeypatch):
    monkeypatch.setattr(TrackerBatch, "step", lambda *_, **__: 1 / 0)
    with pytest.raises(DeviceError, match="shared step failed: ZeroDivisionError"):
        run_jobs(jobs, videos=2)


def rewrite_file(path, change):
    """Apply `change` to the content and restore the timestamps, as `cp -p` would."""
    before = Path(path).stat()
    Path(path).write_bytes(change(Path(path).read_bytes()))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def flip_bit(content):
    return content[:-40] + bytes([content[-40] ^ 1]) + content[-39:]


CHANGES = {
    "a flipped bit in a frame": lambda: rewrite_file("a/1.bmp", flip_bit),
    "an added frame": lambda: shutil.copy("a/1.bmp", "a/2.bmp"),
    "a renamed frame": lambda: Path("a/1.bmp").rename("a/7.bmp"),
    "the mask file": lambda: shutil.copy("a-truth/1.png", "a-truth/0.png"),
    "a missing mask": lambda: Path("out/a/masks/1.png").unlink(),
    "no masks": lambda: shutil.rmtree("out/a/masks"),
    "a truncated frames.jsonl": lambda: rewrite_file(
        "out/a/frames.jsonl", lambda content: content[:-9]
    ),
    "a truncated run.json": lambda: rewrite_file("out/a/run.json", lambda content: content[:-9]),
    "no run.json": lambda: Path("out/a/run.json").unlink(),
    "a partial run": lambda: rewrite_file(
        "out/a/run.json", lambda item: item.replace(b"complete", b"no")
    ),
    "an empty checkpoint": lambda: Path("out/a/.gpuseg-job.json").write_text(""),
}


@pytest.mark.parametrize("change", CHANGES)
def test_changed_input_or_output_reruns_the_job(change):
    job = write_clip("a", 2)
    run_job(job, exports=("coco",))
    assert run_for_status(job, exports=("coco",)) == "skipped"
    CHANGES[change]()
    assert run_for_status(job, exports=("coco",)) == "complete"
    assert_matches_track(job, exports=["coco"])


def test_changed_prompts_or_settings_rerun_the_job():
    job = write_clip("a", 2)
    assert [run_for_status(job), run_for_status(job)] == ["complete", "skipped"]
    assert run_for_status(job, overwrite=True) == "complete"
    assert run_for_status(job | {"frame": 1}) == "complete"
    assert (
        run_for_status(job | {"frame": 1}, config=TrackerConfig.from_preset("high")) == "complete"
    )
    box_job = job | {"mask": None, "box": [12, 8, 22, 22]}
    assert [run_for_status(box_job), run_for_status(box_job | {"box": [12, 8, 22, 23]})] == [
        "complete"
    ] * 2


def test_changed_weight_reruns_the_job():
    job = write_clip("a", 2)
    first, second = TrackerConfig(color_weight=0.5), TrackerConfig(color_weight=0.6)
    configs = [TrackerConfig(), first, first, second, TrackerConfig()]
    statuses = [run_for_status(job, config=config) for config in configs]
    assert statuses == ["complete", "complete", "skipped", "complete", "complete"]


def test_damaged_input_in_a_rerun_keeps_the_previous_run():
    job = write_clip("a", 3)
    run_job(job, exports=("coco",))
    previous_files, last_frame = read_files("out/a"), Path("a/2.bmp").read_bytes()
    Path("a/2.bmp").write_text("damaged")
    report = run_job(job, exports=("coco",))
    assert (report.status, report.frames) == ("failed", 2)
    assert read_files("out/a").items() >= previous_files.items()
    assert len(json.loads(Path("out/a/partial-replacement/coco.json").read_text())["images"]) == 2
    assert "partial-replacement" in report.error
    Path("a/2.bmp").write_bytes(last_frame)
    assert run_for_status(job, exports=("coco",)) == "skipped"


def test_failed_export_in_a_rerun_keeps_the_previous_run(monkeypatch):
    job = write_clip("a", 2)
    run_job(job, exports=("coco",))
    previous_files = read_files("out/a")
    with monkeypatch.context() as patch:
        patch.setattr("gpuseg.exports.coco.open_writer", lambda *_: 1 / 0)
        assert run_for_status(job | {"frame": 1}, exports=("coco",)) == "failed"
    assert read_files("out/a").items() >= previous_files.items()


def test_run_of_another_input_needs_overwrite():
    job = write_clip("a", 2)
    other_job = write_clip("b", 2) | {"name": "a"}
    run_job(job)
    previous_files = read_files("out/a")
    assert "holds the run of another input" in run_job(other_job).error
    assert read_files("out/a") == previous_files
    shutil.copytree("a", "moved")
    assert run_for_status(job | {"input": "moved", "frame": 1}) == "complete"
    assert run_for_status(other_job, overwrite=True) == "complete"


@pytest.mark.skipif(os.name != "posix", reason="needs mkfifo")
def test_fifo_as_mask_fails_the_job():
    os.mkfifo("mask.png")
    assert "neither a regular file" in run_job(write_clip("a", 2) | {"mask": "mask.png"}).error


def test_locked_directory_fails_the_job_and_is_not_modified():
    job = write_clip("a", 2)
    run_job(job)
    with RunDirectory("out/a").lock():
        assert "is locked" in run_job(job, overwrite=True).error
    assert run_for_status(job) == "skipped"


def test_checkpoint_covers_prompt_masks_but_not_json_formatting():
    job = write_corrected_clip("a")
    run_job(job)
    Path("a.json").write_text(json.dumps(json.loads(Path("a.json").read_text()), indent=2))
    assert run_for_status(job) == "skipped"
    shutil.copy("a-truth/3.png", "a-truth/2.png")
    assert run_for_status(job) == "complete"


def test_only_an_explicit_device_or_decoder_reruns_the_job(cuda):
    job = write_clip("a", 1)
    requests = [("cpu", "auto"), ("auto", "software"), ("cuda", "auto"), ("cuda", "software")]
    requests.append(("cpu", "auto"))
    statuses = [run_for_status(job, device=device, decoder=decoder) for device, decoder in requests]
    assert statuses == ["complete", "skipped", "complete", "complete", "complete"]


def test_checkpoint_stays_valid_after_a_copy(monkeypatch):
    Path("here").mkdir()
    monkeypatch.chdir("here")
    job = write_clip("a", 2)
    run_job(job)
    shutil.copytree(".", "../there", copy_function=shutil.copy)
    monkeypatch.chdir("../there")
    shutil.rmtree("../here")
    assert run_for_status(job) == "skipped"
    assert run_for_status(job, exports=("overlay",)) == "complete"


def test_exports_are_created_or_repaired_without_tracking(recorded_steps):
    job, exports = write_clip("a", 2), ("coco", "yolo")
    run_job(job)
    recorded_steps.clear()
    assert run_for_status(job, exports=exports) == "complete"
    expected_files = read_files("out/a")
    assert run_for_status(job, exports=("yolo",)) == "skipped"
    for damage in (
        next(Path("out/a/yolo").rglob("1.txt")).unlink,
        lambda: Path("out/a/coco.json").write_text(""),
    ):
        damage()
        assert run_for_status(job, exports=exports) == "complete"
        assert read_files("out/a") == expected_files
    assert recorded_steps == []


@pytest.mark.parametrize("is_edited", [True, False])
def test_modified_masks_are_backed_up_and_regenerated(is_edited):
    job, mask = write_clip("a", 2), Path("out/a/masks/1.png")
    run_job(job)
    original = mask.read_bytes()
    Image.new("L", (72, 60), 1).save(mask) if is_edited else mask.write_bytes(original[:50])
    changed = mask.read_bytes()
    report = run_job(job)
    (backup,) = Path("out/a").glob("changed-masks-*/*")
    assert (report.status, mask.read_bytes(), backup.read_bytes()) == (
        "complete",
        original,
        changed,
    )
    assert backup.parent.name in report.warning


def test_modified_masks_are_restored_if_the_rerun_fails():
    job = write_clip("a", 3)
    run_job(job)
    Image.new("L", (72, 60), 1).save("out/a/masks/1.png")
    expected_masks = read_files("out/a/masks")
    max(Path(job["input"]).iterdir()).write_bytes(b"damaged")
    report = run_job(job)
    assert (report.status, report.warning) == ("failed", None)
    assert read_files("out/a/masks") == expected_masks
    assert not any(Path("out/a").glob("changed-masks-*"))


def test_invalid_job_preserves_existing_results():
    job = write_clip("a", 2)
    run_job(job)
    before = read_files("out")
    assert run_for_status(job | {"input": "none"}) == "failed"
    assert run_for_status(job | {"frame": 2}) == "failed"
    assert "replace the input" in run_job(job | {"mask": "out/a/masks/0.png"}).error
    Path("out/a/.gpuseg-job.json").unlink()
    assert "is not a batch job's" in run_job(job).error
    assert read_files("out") == before
    assert run_for_status(job, overwrite=True) == "complete"
