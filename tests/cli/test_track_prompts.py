"""`gpuseg track` with prompts other than a mask on frame 0."""

import json
from pathlib import Path

import numpy as np
import pytest

from gpuseg import learn
from gpuseg.cli import progress
from gpuseg.cli.prompt_options import parse_schedule
from gpuseg.io import read_image, read_mask
from gpuseg.io.prompts_file import serialize_prompt
from gpuseg.pipeline.passes import Passes

pytestmark = pytest.mark.usefixtures("clip_files")

TRACK = "track frames -o out --device cpu"


def write_prompts(*entries):
    Path("work").mkdir(exist_ok=True)
    Path("work/p.txt").write_text(json.dumps({"format_version": 1, "prompts": entries}))
    return f"{TRACK} --prompts work/p.txt"


def test_later_prompt_is_tracked_in_both_directions_with_progress(gpuseg, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    outcome = gpuseg(f"{TRACK} --mask truth/f2.png --frame 2")
    assert outcome.status == 0
    for line in ("forward on cpu: 3 of 3", "backward on cpu: 3 of 3", "Tracking: 4 of 4"):
        assert line in outcome.err
    assert np.array_equal(read_mask("out/masks/f2.png"), read_mask("truth/f2.png"))
    assert json.loads(gpuseg("evaluate out truth --json").out)["J"] > 0.8
    lines = [json.loads(line) for line in Path("out/frames.jsonl").read_text().splitlines()]
    assert [(line["index"], line["time"]) for line in lines] == [(n, n / 25) for n in range(4)]


def test_run_records_prompts_and_review_items(gpuseg):
    absent = {"frame": 3, "object": 7, "absent": True}
    outcome = gpuseg(write_prompts({"frame": 1, "object": 7, "mask": "..\\truth\\f1.png"}, absent))
    manifest = json.loads(Path("out/run.json").read_text())
    assert Path(manifest["prompts"][0].pop("mask")).resolve() == Path("truth/f1.png").resolve()
    assert manifest["prompts"] == [{"frame": 1, "object": 7}, absent]
    (item,) = manifest["review"]
    assert item["frame"] in (0, 2)
    assert f"frame {item['frame']}: object 7 has confidence {item['confidence']:.2f}" in outcome.out
    assert "Object 7 was lost in 1 frame" in outcome.out


def test_model_file_is_loaded_protected_and_recorded(tmp_path):
    path = tmp_path / "fish.model"
    model = learn(
        [read_image(tmp_path / "frames/f0.png")],
        [read_mask(tmp_path / "truth/f0.png")],
        context=False,
    )
    model.save(path)
    entry = {"frame": 2, "model": str(path)}
    (tmp_path / "p.json").write_text(json.dumps({"format_version": 1, "prompts": [entry]}))
    for options in ((None, path, 2), (tmp_path / "p.json", None, None)):
        schedule = parse_schedule(None, None, [], *options)
        schedule.check((90, 160))
        assert schedule.load_prompts(2, (90, 160))[0].model.weights == pytest.approx(model.weights)
        assert (schedule.files[-1], serialize_prompt(schedule.prompts[0])) == (path, entry)


def test_box_and_clicks_form_one_prompt():
    (prompt,) = parse_schedule(
        None, "1, 2,30,40", ["5,6", "7,8,out", "9,9,in"], None, None, 3
    ).prompts
    assert (prompt.frame, prompt.box) == (3, [1, 2, 30, 40])
    assert prompt.clicks == [(5, 6, True), (7, 8, False), (9, 9, True)]


@pytest.mark.parametrize(
    ("options", "fragments"),
    [
        ("", "one of --mask"),
        (" --mask truth/f0.png --box 1,2,3,4", "one of --mask"),
        (" --prompts p.json --frame 0", "--frame conflicts with --prompts"),
        (" --prompts p.json", "cannot read p.json"),
        (" --model none.model", "none.model"),
        (" --box 1,2,3", "--box is '1,2,3', expected X,Y,W,H"),
        (" --click 1,2,outside", "expected X,Y or X,Y,out"),
        (" --mask truth/f0.png --frame 4", "frame 4 is past the last frame, 3"),
        (" --mask truth/f0.png --frame -1", "at least 0"),
        (" --mask truth/f0.png --quality best", "unknown quality"),
        (" --mask truth/f0.png --set size=1", "unknown key 'size'"),
        (" --mask truth/f0.png --set canvas=big", "canvas is 'big', expected an integer"),
    ],
)
def test_bad_options_are_refused_before_output(gpuseg, options, fragments):
    gpuseg(TRACK + options).assert_refused(fragments)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("entry", "fragments"),
    [
        ({"frame": 9, "absent": True}, "past the last frame"),
        ({"frame": 3, "absent": True}, "frame 3 cannot be reached: frames, frame 2"),
        ({"frame": 0, "absent": True}, "prompt 1 already marks"),
        ({"frame": 1, "mask": "none.png"}, "none.png"),
        ({"frame": 1, "absnt": True}, "unknown key"),
    ],
)
def test_bad_entry_keeps_previous_run(gpuseg, entry, fragments):
    gpuseg(f"{TRACK} --mask truth/f0.png")
    Path("frames/f2.png").write_text("damaged")
    line = write_prompts({"frame": 0, "mask": "../truth/f0.png"}, entry)
    gpuseg(f"{line} --overwrite").assert_refused("p.txt: prompt 2: ", fragments)
    assert json.loads(Path("out/run.json").read_text())["status"] == "complete"


def test_output_is_checked_before_passes_and_prompt_masks_are_protected(gpuseg, monkeypatch):
    gpuseg(f"{TRACK} --mask truth/f0.png")
    monkeypatch.delattr(Passes, "run")
    line = write_prompts({"frame": 2, "mask": "../out/masks/f2.png"})
    gpuseg(line).assert_refused("--overwrite")
    gpuseg(f"{line} --overwrite").assert_refused("would replace the input", "f2.png")


def test_damage_after_last_prompt_gives_partial_run(gpuseg):
    Path("frames/f2.png").write_text("damaged")
    assert gpuseg(f"{TRACK} --mask truth/f1.png --frame 1").status == 3
    assert sorted(path.name for path in Path("out/masks").iterdir()) == ["f0.png", "f1.png"]
