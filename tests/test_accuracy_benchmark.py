"""The accuracy benchmark, on a drawn clip in the DAVIS layout."""

import sys

import numpy as np
import pytest

from bench.accuracy.__main__ import main
from bench.accuracy.clips import VARIANTS
from gpuseg.demo.scene import render_clip
from gpuseg.io.images import write_image


@pytest.fixture
def table(tmp_path, monkeypatch, capsys):
    """Runs the command on a clip of some length, and gives each row by its key columns."""

    def run(length, *options):
        frames, masks = (tmp_path / kind / "fish" for kind in ("JPEGImages", "Annotations"))
        frames.mkdir(parents=True), masks.mkdir(parents=True)
        for index, (frame, mask) in enumerate(render_clip((135, 240), length)):
            write_image(frames / f"{index:05}.png", frame)
            write_image(masks / f"{index:05}.png", mask * np.uint8(255))
        monkeypatch.setattr(sys, "argv", ["accuracy", str(tmp_path), *options])
        main()
        rows = [line.split("|")[2:-1] for line in capsys.readouterr().out.splitlines()[2:]]
        return {tuple(map(str.strip, row[:3])): float(row[3]) for row in rows}

    return run


def test_each_method_and_variant_is_scored(table):
    methods = "standard", "three-prompts", "opencv"
    scores = table(16, "--methods", *methods, "--variants", *VARIANTS)
    assert len(scores) == len(methods) * len(VARIANTS)
    assert all(scores[method, "full", "forward"] > 0.6 for method in methods)
    assert scores["standard", "full", "occlusion"] < scores["standard", "full", "short"]


def test_ablations_are_scored(table):
    ablations = ["features-only", "full"]
    scores = table(5, "--no-f", "--ablations", *ablations)
    assert [key[1] for key in scores] == ablations
    assert scores["standard", "features-only", "forward"] < scores["standard", "full", "forward"]
