import json
import re
from pathlib import Path

import pytest

from gpuseg.io import open_clip, read_run

pytest.importorskip("av")


@pytest.fixture(autouse=True)
def short_demo(monkeypatch):
    monkeypatch.setattr("gpuseg.cli.commands.demo.FRAME_SHAPE", (136, 240))
    monkeypatch.setattr("gpuseg.cli.commands.demo.FRAME_COUNT", 6)


def test_demo_replaces_previous_demo_and_keeps_user_files(gpuseg):
    assert gpuseg("demo --device cpu").status == 0
    Path("gpuseg-demo/notes.txt").touch()
    outcome = gpuseg("demo --device cpu")
    assert outcome.status == 0
    assert "fps on cpu" in outcome.out
    assert float(re.search(r"J ([\d.]+), F", outcome.out)[1]) > 0.8
    assert json.loads(Path("gpuseg-demo/run.json").read_text())["status"] == "complete"
    assert Path("gpuseg-demo/notes.txt").exists()
    assert read_run("gpuseg-demo").input_path == Path("gpuseg-demo/clip.mp4").absolute()
    assert "Clownfish" in Path("gpuseg-demo/clickable/index.html").read_text()
    with open_clip("gpuseg-demo/overlay.mp4") as overlay:
        assert [item.frame.shape for item in overlay] == 6 * [(136, 240)]


@pytest.mark.usefixtures("clip_files")
@pytest.mark.parametrize("directory", ["frames", "out"])
def test_demo_refuses_other_non_empty_directory(gpuseg, directory):
    gpuseg("track frames --mask truth/f0.png -o out --device cpu")
    before = sorted(Path(directory).rglob("*"))
    gpuseg(f"demo -o {directory}").assert_refused("not the demo's")
    assert sorted(Path(directory).rglob("*")) == before


def test_unknown_device_is_refused_before_output(gpuseg):
    gpuseg("demo --device gpu").assert_refused("unknown device")
    assert not Path("gpuseg-demo").exists()
