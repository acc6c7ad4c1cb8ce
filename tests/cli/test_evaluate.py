import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gpuseg import Prompt, track_to_folder


def create_mask(*runs):
    """A 10x100 mask from (value, start, stop) runs of columns. Boundaries match within 1 pixel."""
    mask = np.zeros((10, 100), np.uint8)
    for value, start, stop in runs:
        mask[:, start:stop] = value
    return mask


def save_masks(directory, masks, start=0):
    Path(directory).mkdir(parents=True)
    for index, mask in enumerate(masks, start):
        Image.fromarray(mask).save(f"{directory}/{index}.png")


@pytest.mark.parametrize("directory", ["predicted", "predicted/masks"])
def test_inner_frames_are_scored_and_255_is_object_1(gpuseg, directory):
    save_masks("truth", 4 * [create_mask((255, 10, 50))])
    save_masks(
        directory,
        [create_mask(), create_mask((1, 10, 50)), create_mask((1, 10, 20)), create_mask()],
    )
    report = json.loads(gpuseg("evaluate predicted truth --json").out)
    assert (report["J"], report["F"], report["J&F"]) == (0.625, 0.75, 0.6875)
    assert report["clips"]["truth"]["frames"] == 2
    last_line = gpuseg("evaluate predicted truth").out.splitlines()[-1]
    assert " ".join(last_line.split()) == "mean 0.625 0.750 0.688 0.500 0.750 0.500 0.500"


def test_mean_is_over_objects_and_unscored_clips_are_listed(gpuseg):
    save_masks("truth/[b]pair", 3 * [create_mask((1, 0, 10), (2, 50, 60))])
    save_masks("predicted/[b]pair/masks", 3 * [create_mask((1, 0, 10), (3, 50, 60))])
    save_masks("truth/single", 3 * [create_mask((1, 0, 10))])
    save_masks("predicted/single", 3 * [create_mask((1, 0, 10))])
    save_masks("truth/other", 3 * [create_mask((1, 0, 10))])
    outcome = gpuseg("evaluate predicted truth --json")
    report = json.loads(outcome.out)
    assert report["J"] == pytest.approx(2 / 3)
    objects = report["clips"]["[b]pair"]["objects"]
    assert {key: score["J"] for key, score in objects.items()} == {"1": 1, "2": 0}
    assert report["unscored"] == ["other"]
    assert "1 clip" in outcome.err
    assert "[b]pair" in gpuseg("evaluate predicted truth").out


def test_absent_object_is_scored_until_last_frame(gpuseg):
    save_masks("truth", [create_mask((1, 0, 10)), create_mask(), create_mask(), create_mask()])
    save_masks(
        "predicted",
        [create_mask((1, 0, 10)), create_mask((1, 0, 10)), create_mask(), create_mask()],
    )
    assert json.loads(gpuseg("evaluate predicted truth --json").out)["J"] == 0.5


@pytest.mark.parametrize(
    ("line", "fragments"),
    [
        ("none truth", ["none", "No such file"]),
        ("empty truth", ["empty holds no masks"]),
        ("short truth", ["lacks 1 of the frames", "'2'"]),
        ("shifted truth", ["numbered differently"]),
        ("transposed truth", ["1.png is 10x100", "100x10", "swapped"]),
        ("truth short", ["only 2 masks"]),
        ("truth blank", ["are empty"]),
        ("truth .", ["one clip", "directory of clips"]),
        ("set .", ["no masks for the clip 'unknown'"]),
    ],
)
def test_mismatches_are_refused(gpuseg, line, fragments):
    mask = create_mask((1, 0, 10))
    Path("empty").mkdir()
    save_masks("truth", 4 * [mask])
    save_masks("short", 2 * [mask])
    save_masks("shifted", 4 * [mask], start=1)
    save_masks("transposed", 4 * [mask.T])
    save_masks("blank", 4 * [create_mask()])
    save_masks("set/unknown", 4 * [mask])
    gpuseg(f"evaluate {line}").assert_refused(*fragments)


@pytest.fixture
def evaluate(gpuseg):
    return lambda arguments: json.loads(gpuseg(f"evaluate {arguments} --json").out)


def test_void_is_background(evaluate):
    void = (255, 60, 70)
    save_masks("truth", [create_mask((1, 0, 10), void), create_mask(void)] * 2)
    save_masks("predicted", 2 * [create_mask()] + 2 * [create_mask((1, 0, 10), (1, 60, 70))])
    report = evaluate("predicted truth")
    assert (report["J"], [*report["clips"]["truth"]["objects"]]) == (0.75, ["1"])


@pytest.mark.parametrize(
    ("frame_count", "first_count", "last_count"),
    [(1, 1, 1), (2, 1, 1), (3, 2, 1), (4, 2, 2), (7, 3, 2), (10, 3, 3)],
)
def test_recall_and_decay_follow_davis2017(evaluate, frame_count, first_count, last_count):
    widths = np.arange(100, 0, -10)[:frame_count]
    save_masks("truth", (frame_count + 2) * [create_mask((1, 0, 100))])
    save_masks("predicted", [create_mask((1, 0, width)) for width in widths], start=1)
    report = evaluate("predicted truth")
    decay = (widths[:first_count].mean() - widths[-last_count:].mean()) / 100
    recall = min(frame_count, 5) / frame_count
    assert (report["J-Recall"], report["J-Decay"]) == pytest.approx((recall, decay))


def test_late_object_is_scored_only_if_the_prediction_has_one(evaluate):
    first, both = create_mask((1, 0, 10)), create_mask((1, 0, 10), (2, 50, 60))
    save_masks("truth", [first, both, both, both])
    save_masks("without", 4 * [first])
    save_masks("with", [first, first, both, both])
    clip = evaluate("without truth")["clips"]["truth"]
    assert (clip["J"], clip["unscored_objects"]) == (1, [2])
    assert evaluate("with truth")["J"] == 0.75


@pytest.mark.parametrize("resolutions", [[""], ["480p"], ["480p", "Full-Resolution"]])
def test_dataset_root_and_image_sets(gpuseg, evaluate, resolutions):
    masks = 3 * [create_mask((1, 0, 10))]
    for name in "abc":
        for resolution in resolutions:
            save_masks(f"davis/Annotations/{resolution}/{name}", masks)
    for name in "ab":
        save_masks(f"out/{name}", masks)
    assert evaluate("out davis")["unscored"] == ["c"]
    Path("davis/ImageSets/2017").mkdir(parents=True)
    Path("davis/ImageSets/2017/val.txt").write_text("b\n")
    Path("davis/ImageSets/2017/train.txt").write_text("a\nc\n")
    assert [*evaluate("out davis")["clips"]] == ["b"]
    gpuseg("evaluate out davis/ImageSets/2017/train.txt").assert_refused("lacks 1 of", "'c'")


@pytest.mark.parametrize(("ids", "truth"), [([1, 255], "out"), ([255], "binary")])
def test_object_255_of_a_run_is_scored(evaluate, ids, truth):
    labels = create_mask((1, 0, 20), (255, 50, 80))
    Path("frames").mkdir()
    for index in range(3):
        frame = np.dstack([labels, 200 * (labels == 1), 0 * labels]).astype(np.uint8)
        Image.fromarray(frame).save(f"frames/{index}.png")
    save_masks("binary", 3 * [create_mask((255, 50, 80))])
    track_to_folder("frames", [Prompt(id=it, mask=labels == it) for it in ids], "out", "cpu")
    assert evaluate(f"out {truth}")["clips"][truth]["objects"]["255"]["J"] > 0.9
