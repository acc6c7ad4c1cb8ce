import numpy as np
import pytest
from PIL import Image

from bench.salient_colors.__main__ import main
from bench.salient_colors.scores import SOKM, SOKM_CONTROL, ClipScores, name_with_reference
from gpuseg import segment_regions
from gpuseg.demo.scene import render_clip
from gpuseg.metrics import obc


def test_main_writes_tables_and_plots(tmp_path):
    frames, masks = zip(*render_clip((54, 96), length=3), strict=True)
    for directory, images in (("JPEGImages", frames), ("Annotations", masks)):
        (tmp_path / directory / "fish").mkdir(parents=True)
        for index, pixels in enumerate(images):
            Image.fromarray(pixels).save(tmp_path / directory / "fish" / f"{index}.png")
    output = tmp_path / "out"
    assert main([str(tmp_path), "-o", str(output), "--every", "1", "--device", "cpu"]) == 0

    scores = ClipScores.load(output / "scores" / "fish.json")
    results = [*segment_regions(frames, masks[2], frame=2, device="cpu")]
    expected = [obc(result.labels, mask) for result, mask in zip(results, masks, strict=True)]
    assert scores.get_series(name_with_reference(SOKM, 2), "obc").tolist() == expected
    tables = (output / "tables.md").read_text(encoding="utf-8")
    sokm_scores = scores.get_series(SOKM, "obc")
    assert (
        f"| {np.mean(sokm_scores):.3f} ± {np.std(sokm_scores):.3f} |"
        in tables.partition("Table 3")[2]
    )
    assert f"| {SOKM_CONTROL} | {scores.get_series(SOKM_CONTROL, 'obc').mean():.3f} |" in tables
    assert len([*output.glob("*.png")]) == 7


@pytest.mark.parametrize(("extra", "message"), [([], "no clip"), (["--every", "0"], "--every")])
def test_main_rejects_invalid_input(tmp_path, capsys, extra, message):
    assert main([str(tmp_path), "-o", str(tmp_path / "out"), "--device", "cpu", *extra]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
