import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from gpuseg.io import read_mask
from gpuseg.io.density_plot import Densities, render_density_plot
from gpuseg.metrics import jaccard
from support.categories import make_example
from tests.stills.test_model_file import PLAIN, WITH_ICA_AND_DEPTH

SIZES = {"a": (96, 128), "b2": (150, 140), "b10": (96, 110)}


@pytest.fixture(autouse=True)
def _write_examples(tmp_path):
    for seed, (stem, shape) in enumerate(SIZES.items()):
        image, mask = make_example("striped", seed, shape)
        for directory, pixels in (("images", image), ("masks", mask)):
            (tmp_path / directory).mkdir(exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / directory / f"{stem}.png")
    shutil.copy(PLAIN, tmp_path / "old.model")


def read_svg_texts(path):
    return [element.text for element in ElementTree.parse(path).findall(".//{*}text")]


def test_learn_and_segment_images_of_mixed_sizes(gpuseg):
    learned = gpuseg("learn images masks -o old.model --device cpu")
    assert learned.status == 0
    assert Path("old.model").read_bytes() != PLAIN.read_bytes()
    table = learned.out.splitlines()
    assert table[0].split() == ["feature", "weight", "relevance"]
    assert table[1].startswith("upright edges")
    assert sum(": 0." in text for text in read_svg_texts("old.model.densities.svg")) == 24

    assert gpuseg("segment images --model old.model -o out --device cpu").status == 0
    records = map(json.loads, Path("out/frames.jsonl").read_text().splitlines())
    for stem, record in zip(SIZES, records, strict=True):
        mask = read_mask(f"out/masks/{stem}.png")
        assert jaccard(mask, read_mask(f"masks/{stem}.png")) > 0.8
        assert record["objects"][0]["area"] == mask.sum()
    manifest = json.loads(Path("out/run.json").read_text())
    assert (manifest["status"], manifest["frame_count"]) == ("complete", 3)
    assert manifest["prompts"] == [{"model": str(Path("old.model").absolute())}]


@pytest.mark.parametrize("predicted", ["out", "out/masks"])
def test_evaluate_scores_every_still_with_objects_merged(gpuseg, predicted):
    assert gpuseg("segment images --model old.model -o out --device cpu").status == 0
    scores = [jaccard(read_mask(f"out/masks/{n}.png"), read_mask(f"masks/{n}.png")) for n in SIZES]
    Image.fromarray(2 * read_mask("masks/a.png")).save("masks/a.png")
    report = json.loads(gpuseg(f"evaluate {predicted} masks --json").out)
    assert report["clips"]["masks"]["frames"] == 3
    assert report["J"] == pytest.approx(np.mean(scores))


def test_segment_single_image_on_each_device(gpuseg, device):
    outcome = gpuseg(f"segment images/a.png --model old.model -o out --device {device}")
    assert f"Segmented 1 image on {device}" in outcome.out
    assert jaccard(read_mask("out/masks/a.png"), read_mask("masks/a.png")) > 0.8


def test_learn_single_pair_with_ica(gpuseg):
    assert "component 1" in gpuseg("learn images/a.png masks/a.png -o m --ica --device cpu").out


def test_bad_examples_write_no_model(gpuseg):
    shutil.copy("masks/a.png", "masks/b2.png")
    gpuseg("learn images masks -o m").assert_refused("b2.png", "128x96", "140x150")
    Path("masks/b2.png").unlink()
    gpuseg("learn images masks -o m").assert_refused("b2.png has no mask")
    gpuseg("learn nowhere masks -o m").assert_refused("cannot read nowhere")
    assert not list(Path().glob("m*.svg")) and not Path("m").exists()


def test_learn_replaces_only_model_files(gpuseg):
    gpuseg("learn images masks -o images/a.png").assert_refused("is not a model")
    gpuseg("learn images masks -o images").assert_refused("is a directory")


def test_bad_input_keeps_previous_run(gpuseg):
    assert gpuseg("segment images/a.png --model old.model -o out").status == 0
    shutil.copy(WITH_ICA_AND_DEPTH, "depth.model")
    Path("cut.model").write_bytes(PLAIN.read_bytes()[:5000])
    Path("empty").mkdir()
    for arguments, fragments in {
        "images --model old.model": "not empty",
        "images --model cut.model --overwrite": "cut.model is damaged",
        "images --model depth.model --overwrite": "needs the plane 'depth'",
        "empty --model old.model --overwrite": "holds no images",
        "cut.model --model old.model --overwrite": "not an image",
        "out/masks --model old.model --overwrite": "would replace the input",
    }.items():
        gpuseg(f"segment {arguments} -o out").assert_refused(fragments)
    assert [path.name for path in Path("out/masks").iterdir()] == ["a.png"]


def test_damaged_image_gives_partial_run(gpuseg):
    Path("images/b10.png").write_bytes(b"")
    outcome = gpuseg("segment images --model old.model -o out")
    assert (outcome.status, "b10.png" in outcome.err) == (3, True)
    assert json.loads(Path("out/run.json").read_text())["status"] == "partial"
    assert sorted(path.stem for path in Path("out/masks").iterdir()) == ["a", "b2"]


def test_plot_escapes_title(tmp_path):
    title, spike = "</text><b>Tiefe & Höhe", np.eye(8)[0]
    plot = render_density_plot([Densities(title, np.arange(8), spike, spike)])
    (tmp_path / "plot.svg").write_bytes(plot)
    assert title in read_svg_texts(tmp_path / "plot.svg")
