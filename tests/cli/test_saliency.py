from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gpuseg.algorithms.saliency import saliency_map
from gpuseg.io import read_image
from gpuseg.io.run.lock import lock_file

pytestmark = pytest.mark.usefixtures("clip_files")


def test_saliency_writes_grayscale_image(gpuseg, device):
    outcome = gpuseg(f"saliency frames/f0.png -o maps/a.png --device {device}")
    assert outcome.status == 0
    assert device in outcome.out
    expected = 255 * saliency_map(read_image("frames/f0.png"))
    assert np.abs(np.asarray(Image.open("maps/a.png")) - expected).max() < 1


@pytest.mark.parametrize(
    ("line", "fragment"),
    [
        ("none.png -o a.png", "none.png"),
        ("frames -o a.png", "frames"),
        ("frames/f0.png -o a.txt", ".png"),
        ("frames/f0.png -o frames/f1.png/a.png", "frames/f1.png is a file, not a directory"),
        ("frames/f0.png -o frames/f0.png", "replace the input"),
    ],
)
def test_bad_input_is_refused(gpuseg, line, fragment):
    gpuseg(f"saliency {line} --device cpu").assert_refused(fragment)
    assert not list(Path().glob("a.*"))


@pytest.mark.parametrize("name", ["photo.png", "photo.jpg"])
def test_existing_image_is_replaced_only_with_overwrite(gpuseg, name):
    Image.open("frames/f1.png").convert("L").save(name)
    content, line = Path(name).read_bytes(), f"saliency frames/f0.png -o {name} --device cpu"
    gpuseg(line).assert_refused(name, "--overwrite")
    assert Path(name).read_bytes() == content
    assert [gpuseg(f"{line} --overwrite").status, gpuseg(line).status] == [0, 0]
    assert Path(name).read_bytes() != content


def test_earlier_png_map_is_replaced_unless_locked(gpuseg):
    assert gpuseg("saliency frames/f0.png -o map.png --device cpu").status == 0
    line = "saliency frames/f3.png -o map.png --device cpu"
    with lock_file(Path("map.png")):
        gpuseg(line).assert_refused("map.png is locked")
    assert gpuseg(line).status == 0
