import json
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gpuseg.io import read_image, read_mask
from gpuseg.tracking import Tracker, TrackerConfig

pytestmark = pytest.mark.usefixtures("clip_files")

TRACK = "track frames --mask truth/f0.png -o out --device cpu"


def read_manifest():
    return json.loads(Path("out/run.json").read_text())


def list_mask_names():
    return sorted(path.name for path in Path("out/masks").iterdir())


def test_track_follows_object_and_records_run(gpuseg, device):
    outcome = gpuseg(TRACK.replace("cpu", device))
    assert outcome.status == 0
    assert f"Device: {device}" in outcome.err
    assert "1 object through 4 frames of 160x90" in outcome.out
    assert (read_manifest()["status"], read_manifest()["frame_count"]) == ("complete", 4)
    assert read_manifest()["device"].startswith(device)
    assert np.array_equal(read_mask("out/masks/f0.png"), read_mask("truth/f0.png"))

    last = json.loads(Path("out/frames.jsonl").read_text().splitlines()[-1])
    rows, columns = np.nonzero(read_mask("out/masks/f3.png"))
    box = [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
    (fish,) = last["objects"]
    assert 0 < fish.pop("confidence") <= 1
    assert fish == {"id": 1, "state": "tracked", "area": len(rows), "box": box}
    assert json.loads(gpuseg("evaluate out truth --json").out)["J"] > 0.8


def test_rotated_video_uses_display_orientation(gpuseg):
    from tests.io.videos import make_video

    stored = [np.rot90(read_image(f"frames/f{n}.png"), -1).copy() for n in range(4)]
    make_video("a.mp4", stored, prepare=lambda stream: stream.set_display_rotation(90))
    assert gpuseg(TRACK.replace("frames", "a.mp4")).status == 0
    for n in range(4):
        Path(f"truth/f{n}.png").rename(f"truth/0000{n}.png")
    assert json.loads(gpuseg("evaluate out truth --json").out)["J"] > 0.8


def test_auto_reports_reason_for_cpu(gpuseg, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    outcome = gpuseg(TRACK.removesuffix(" --device cpu"))
    assert "Device: cpu" in outcome.err
    assert "CuPy is not installed" in outcome.err


@pytest.mark.parametrize(
    "region",
    [np.s_[40:42, 60:62], np.s_[:30, :30], np.s_[1:-1, 1:-1]],
    ids=["dot", "corner", "all"],
)
@pytest.mark.parametrize("flat", [False, True])
def test_extreme_masks_work(gpuseg, region, flat):
    mask = np.zeros((90, 160), bool)
    mask[region] = True
    Image.fromarray(mask).save("truth/f0.png")
    for n in range(4 * flat):
        Image.fromarray(mask * np.uint8(200)).save(f"frames/f{n}.png")
    assert gpuseg(TRACK).status == 0
    assert len(list_mask_names()) == 4


@pytest.mark.parametrize(
    ("old", "new", "fragments"),
    [
        ("frames", "none.mp4", ["none.mp4", "No such file"]),
        ("truth/f0.png", "none.png", ["none.png", "No such file"]),
        ("truth/f0.png", "photo.png", ["not a mask"]),
        ("truth/f0.png", "empty.png", ["empty.png is empty", "160x90"]),
        ("truth/f0.png", "transposed.png", ["transposed.png is 90x160", "160x90", "swapped"]),
        ("cpu", "gpu", ["unknown device 'gpu'"]),
        ("cpu", "cuda", ["cannot use cuda"]),
    ],
)
def test_bad_input_is_refused_before_output(gpuseg, monkeypatch, old, new, fragments):
    monkeypatch.setitem(sys.modules, "cupy", None)
    Image.open("frames/f0.png").save("photo.png")
    Image.new("L", (160, 90)).save("empty.png")
    Image.new("L", (90, 160), 255).save("transposed.png")
    gpuseg(TRACK.replace(old, new)).assert_refused(*fragments)
    assert not Path("out").exists()


def test_non_empty_output_needs_overwrite_and_inputs_are_protected(gpuseg):
    gpuseg(TRACK)
    Path("frames/f3.png").unlink()
    gpuseg(TRACK).assert_refused("--overwrite")
    gpuseg(TRACK.replace("truth", "out/masks") + " --overwrite").assert_refused("the input")
    assert len(list_mask_names()) == 4
    assert gpuseg(TRACK + " --overwrite").status == 0
    assert len(list_mask_names()) == 3


def test_damage_gives_partial_run(gpuseg):
    Path("frames/f2.png").write_text("damaged")
    outcome = gpuseg(TRACK)
    assert outcome.status == 3
    assert "frame 2" in outcome.err
    assert (read_manifest()["status"], list_mask_names()) == ("partial", ["f0.png", "f1.png"])


def test_interrupt_gives_partial_run(gpuseg, monkeypatch):
    def interrupt(tracker, frame, prompts, upcoming=None, step=Tracker.step):
        if not prompts:
            raise KeyboardInterrupt
        return step(tracker, frame, prompts)

    monkeypatch.setattr(Tracker, "step", interrupt)
    assert gpuseg(TRACK).status == 130
    assert (read_manifest()["status"], list_mask_names()) == ("partial", ["f0.png"])


def test_damaged_replacement_is_exported_beside_complete_run(gpuseg):
    outcome = gpuseg(f"{TRACK} --export coco,mots")
    assert (outcome.status, read_manifest()["status"]) == (0, "complete")
    assert "Exported: " in outcome.out
    Path("frames/f2.png").write_text("damaged")
    assert gpuseg(f"{TRACK} --export coco --overwrite").status == 3
    assert read_manifest()["status"] == "complete"
    for directory, frame_count in (("out", 4), ("out/partial-replacement", 2)):
        assert len(json.loads(Path(directory, "coco.json").read_text())["images"]) == frame_count


def test_export_completes_run_after_failed_export(gpuseg, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "gpuseg.exports.coco.open_writer", lambda *_: Path("no/such/directory").stat()
        )
        outcome = gpuseg(f"{TRACK} --export coco")
    assert (outcome.status, read_manifest()["status"], len(list_mask_names())) == (3, "partial", 4)
    assert "the masks are kept" in outcome.err
    assert (gpuseg("export out coco").status, read_manifest()["status"]) == (0, "complete")


@pytest.mark.parametrize("command", ["track", "regions"])
def test_mask_in_frame_directory_is_refused(gpuseg, command):
    Path("truth/f0.png").rename("frames/mask.png")
    gpuseg(f"{command} frames --mask frames/mask.png -o out").assert_refused("read as a frame")
    assert not Path("out").exists()


def test_set_overrides_preset_and_run_records_config(gpuseg):
    assert gpuseg(f"{TRACK} --quality feature-relevance --set canvas=64 --set bias=-1").status == 0
    expected = TrackerConfig.from_preset("feature-relevance", canvas=64, bias=-1)
    assert read_manifest()["config"] == asdict(expected)
    assert read_manifest()["settings"]["quality"] == "custom"


def test_failed_export_keeps_previous_complete_run(gpuseg, monkeypatch):
    gpuseg(f"{TRACK} --export mots")
    monkeypatch.setattr(
        "gpuseg.exports.coco.open_writer", lambda *_: Path("no/such/directory").stat()
    )
    outcome = gpuseg(f"{TRACK} --export coco --overwrite")
    assert (outcome.status, "partial-replacement" in outcome.err) == (3, True)
    assert (read_manifest()["status"], Path("out/mots.txt").exists()) == ("complete", True)
