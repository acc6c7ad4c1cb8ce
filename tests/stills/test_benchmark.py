import numpy as np
from PIL import Image

from bench.stills.__main__ import main
from bench.stills.data import Case, find_groups
from support.categories import make_example


def write_category(directory, stems):
    for seed, stem in enumerate(stems):
        for part, pixels in zip(
            ("images", "masks"), make_example("red", seed, (48, 64)), strict=True
        ):
            (directory / part).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(directory / part / f"{stem}.png")


def test_a_table_scores_images_that_were_not_learned(tmp_path, capsys):
    write_category(tmp_path / "discs", ["1", "2", "10"])
    (group,) = find_groups(tmp_path, None, None)
    assert [image.stem for image, _ in group.pairs] == ["1", "10", "2"]
    assert (len(group.read_training_cases()), len(group.read_test_cases())) == (2, 1)
    assert main(["grabcut", str(tmp_path)]) == 0
    name, iou = capsys.readouterr().out.splitlines()[2].split(" | ")[:2]
    assert name == "| discs" and float(iou) > 0.85


def test_unlabeled_pixels_are_not_scored(tmp_path):
    levels = np.uint8([[255, 255, 128, 128, 0, 0]])
    Image.fromarray(levels).save(tmp_path / "mask.png")
    case = Case.read(tmp_path / "mask.png", tmp_path / "mask.png")
    assert case.score(np.array([[1, 1, 1, 0, 1, 0]], bool)) == 2 / 3
