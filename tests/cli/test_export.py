import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from support.categories import make_example
from tests.stills.test_model_file import PLAIN

TRACK = "track frames --mask truth/f0.png -o out --device cpu"

pytestmark = pytest.mark.usefixtures("clip_files")


def test_exports_use_object_names_from_prompts_file(gpuseg):
    objects = [{"id": 1, "name": "Nemo", "link": "https://example.com/nemo"}]
    prompts = {"format_version": 1, "objects": objects}
    prompts["prompts"] = [{"frame": 0, "mask": "truth/f0.png"}]
    Path("prompts.json").write_text(json.dumps(prompts))
    gpuseg("track frames --prompts prompts.json -o out --device cpu --export coco")
    Path("prompts.json").unlink()
    Path("frames").rename("moved")
    gpuseg("export out clickable").assert_refused("there is no", "--input")
    outcome = gpuseg("export out yolo clickable --input moved")
    assert (outcome.status, outcome.out.count("Exported: ")) == (0, 2)
    for name in ("coco.json", "yolo/data.yaml", "clickable/index.html"):
        assert '"Nemo"' in Path("out", name).read_text()
    assert "https://example.com/nemo" in Path("out/clickable/index.html").read_text()


def test_unknown_name_or_conflicting_file_is_refused_before_tracking(gpuseg):
    gpuseg(f"{TRACK} --export coco,overlya").assert_refused("unknown export 'overlya'")
    assert not Path("out").exists()
    Path("out").mkdir()
    Path("out/overlay.mp4").write_text("mine")
    gpuseg(f"{TRACK} --export overlay --overwrite").assert_refused("overlay.mp4 was not written")
    assert list(Path("out").iterdir()) == [Path("out/overlay.mp4")]


def test_partial_run_exports_its_finished_frames(gpuseg):
    Path("frames/f2.png").write_text("damaged")
    gpuseg(TRACK)
    outcome = gpuseg("export out mots,overlay")
    assert outcome.status == 3 and "end after 2 frames" in outcome.err
    assert len(Path("out/mots.txt").read_text().splitlines()) == 2


def test_directory_without_masks_is_refused(gpuseg):
    gpuseg("export frames coco").assert_refused("not a run directory")
    gpuseg("regions frames --mask truth/f0.png --method km -o out --device cpu")
    gpuseg("export out coco").assert_refused("holds regions")


def test_stills_of_mixed_sizes_export_annotations_but_no_video(gpuseg):
    Path("images").mkdir()
    for name, shape in (("a.png", (96, 128)), ("b.JPG", (150, 140))):
        Image.fromarray(make_example("striped", 0, shape)[0]).save(f"images/{name}", quality=95)
    shutil.copy(PLAIN, "a.model")
    gpuseg("segment images --model a.model -o out --device cpu")
    gpuseg("export out coco,overlay").assert_refused("b is 140x150 after 128x96")
    assert gpuseg("export out coco,yolo").status == 0
    coco = json.loads(Path("out/coco.json").read_text())
    assert [(item["file_name"], item["width"]) for item in coco["images"]] == [
        ("a.png", 128),
        ("b.JPG", 140),
    ]
    assert [item["track_id"] for item in coco["annotations"]] == [1, 2]


def test_interrupted_export_is_reported(gpuseg, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("gpuseg.exports.frames.extract_instances", interrupt)
    outcome = gpuseg(f"{TRACK} --export coco")
    assert outcome.status == 130 and "before the exports were made" in outcome.err
