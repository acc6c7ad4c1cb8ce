from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image

from gpuseg.cli import main
from gpuseg.demo.scene import render_clip


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def assert_refused(self, *fragments):
        assert (self.status, self.out, self.err.count("\n")) == (2, "", 1), self
        for fragment in fragments:
            assert fragment in self.err


@pytest.fixture
def gpuseg(capfd, tmp_path, monkeypatch):
    """Runs a command line in this process, in an empty directory. Spaces separate arguments."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        return Outcome(main(line.split(" ") if line else []), *capfd.readouterr())

    return run


@pytest.fixture
def clip_files(tmp_path):
    """Writes four frames to frames/ and their masks to truth/, as f0.png to f3.png."""
    for index, (rgb, mask) in enumerate(render_clip((90, 160), length=4)):
        for directory, pixels in (("frames", rgb), ("truth", mask * np.uint8(255))):
            (tmp_path / directory).mkdir(exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / directory / f"f{index}.png")
