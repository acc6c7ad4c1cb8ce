import json
import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gpuseg import RegionSegmenter, connected_regions, segment_regions
from gpuseg.io import open_clip, read_image, read_mask
from gpuseg.io.run.regions import encode_regions, read_labels
from gpuseg.io.video.writer import create_rgb_frame, open_video
from gpuseg.metrics import region_scores
from tests.io.videos import convert_to_rgb

pytestmark = pytest.mark.usefixtures("clip_files")

REGIONS = "regions frames --mask truth/f0.png -o out --device cpu"


def list_names(directory="out"):
    return sorted(
        path.name for path in Path(directory).iterdir() if path.name != ".gpuseg-checksums"
    )


def decode_video(path):
    with open_clip(path) as clip:
        return list(clip)


def test_run_matches_python_api(gpuseg, device):
    line = REGIONS.replace("f0", "f2").replace("cpu", device)
    assert gpuseg(f"{line} --frame 2 --seeds 3 --connected").status == 0
    results = segment_regions("frames", "truth/f2.png", frame=2, seeds=3, device=device)
    lines = map(json.loads, Path("out/frames.jsonl").read_text().splitlines())
    for result, record, item in zip(
        results, lines, decode_video("out/mean-colors.mp4"), strict=True
    ):
        regions = connected_regions(result.labels)
        np.testing.assert_array_equal(Image.open(f"out/labels/f{result.index}.png"), result.labels)
        np.testing.assert_array_equal(read_labels(f"out/regions/f{result.index}.png"), regions)
        np.testing.assert_allclose(record["centers"], result.centers, atol=0.01)
        assert record["object_clusters"] == len(result.centers) - 3
        assert record["regions"] == regions.max() + 1
        assert np.median(np.abs(convert_to_rgb(item.frame) - result.centers[result.labels])) < 3
    manifest = json.loads(Path("out/run.json").read_text())
    assert (manifest["status"], manifest["settings"]["seeds"]) == ("complete", 3)
    assert Image.open("out/prompt.png").mode == "RGB"


def test_region_ids_beyond_16_bits_use_panoptic_encoding(tmp_path):
    path = tmp_path / "a.png"
    path.write_bytes(encode_regions(np.int32([[0x030201]]), path.name))
    assert np.array(Image.open(path)).tolist() == [[[1, 2, 3]]]
    assert read_labels(path).tolist() == [[0x030201]]


def test_video_keeps_variable_timestamps_and_km_needs_no_mask(gpuseg):
    times = [0.0, 0.04, 0.5, 0.52]
    with open_video(Path("in.mp4"), Fraction(1, 100)) as write:
        for index, time in enumerate(times):
            write(create_rgb_frame(read_image(f"frames/f{index}.png")), time)
    assert gpuseg("regions in.mp4 --method km -o out --device cpu").status == 0
    assert list_names() == ["frames.jsonl", "labels", "mean-colors.mp4", "run.json"]
    assert list_names("out/labels")[-1] == "00003.png"
    assert [item.time for item in decode_video("out/mean-colors.mp4")] == times


@pytest.mark.parametrize(
    ("extra", "fragments"),
    [
        ("--method slic", ["unknown method 'slic'", "sokm"]),
        ("--seeds 500", ["seeds", "192"]),
        ("--frame 4", ["frame 4 is past the end"]),
        ("--mask transposed.png", ["transposed.png is 90x160", "swapped"]),
        ("--mask none.png", ["none.png", "No such file"]),
        ("--device gpu --method meanshift", ["unknown device"]),
    ],
)
def test_bad_input_is_refused_before_output(gpuseg, extra, fragments):
    Image.new("L", (90, 160), 255).save("transposed.png")
    gpuseg(f"{REGIONS} {extra}").assert_refused(*fragments)
    assert not Path("out").exists()


def test_overwrite_removes_only_previous_run_of_either_kind(gpuseg):
    gpuseg(f"{REGIONS} --connected")
    Path("out/notes.txt").touch()
    gpuseg(REGIONS).assert_refused("--overwrite")
    gpuseg(f"{REGIONS.replace('frames', 'out/labels')} --overwrite").assert_refused("the input")
    shutil.copy("out/regions/f0.png", "out/regions/mine.png")
    gpuseg(f"{REGIONS} --overwrite").assert_refused("mine.png")
    Path("out/regions/mine.png").unlink()
    assert gpuseg(f"{REGIONS.replace('regions', 'track')} --overwrite").status == 0
    assert list_names() == ["frames.jsonl", "masks", "notes.txt", "run.json"]
    assert gpuseg(f"{REGIONS} --overwrite --no-video").status == 0
    assert list_names() == ["frames.jsonl", "labels", "notes.txt", "prompt.png", "run.json"]


@pytest.mark.parametrize("status", [3, 130])
def test_partial_run_keeps_frames_and_video(gpuseg, monkeypatch, status):
    def interrupt(segmenter, frame, step=RegionSegmenter.step):
        if (result := step(segmenter, frame)).index == 2:
            raise KeyboardInterrupt
        return result

    if status == 3:
        Path("frames/f2.png").write_text("damaged")
    else:
        monkeypatch.setattr(RegionSegmenter, "step", interrupt)
    assert gpuseg(REGIONS).status == status
    assert json.loads(Path("out/run.json").read_text())["status"] == "partial"
    assert len(list_names("out/labels")) == len(decode_video("out/mean-colors.mp4")) == 2


def test_evaluate_scores_every_frame_with_object(gpuseg):
    gpuseg(REGIONS)
    Image.new("L", (160, 90)).save("truth/f1.png")
    expected = [
        region_scores(
            read_image(f"frames/{name}"),
            read_labels(f"out/labels/{name}"),
            read_mask(f"truth/{name}"),
        )
        for name in ("f0.png", "f2.png", "f3.png")
    ]
    shutil.copytree("out/labels", "bare")
    for line in ("out truth", "out/labels truth", "bare truth --frames frames"):
        report = json.loads(gpuseg(f"evaluate {line} --json").out)
        scores = [report[key] for key in ("OBC", "Borsotti", "N")]
        assert scores == pytest.approx(np.mean(expected, axis=0)[:3])
        assert report["clips"]["truth"]["deviation"]["OBC"] == np.std(expected, axis=0)[0]
    assert f"{scores[0]:.3f} ± " in gpuseg("evaluate out truth").out


def test_evaluate_takes_directories_of_clips_and_refuses_wrong_frames(gpuseg):
    gpuseg(REGIONS.replace("out", "runs/a"))
    shutil.copytree("truth", "truths/a")
    shutil.copytree("frames", "inputs/a")
    Path("frames/f3.png").unlink()
    gpuseg("evaluate runs truths").assert_refused("moved or changed", "--frames")
    gpuseg("evaluate runs/a truth --frames frames").assert_refused("no frame named 'f3'")
    report = json.loads(gpuseg("evaluate runs truths --frames inputs --json").out)
    assert report["clips"]["a"]["frames"] == 4
    for directory in ("runs/b", "truths/b"):
        shutil.copytree("truth", directory)
    gpuseg("evaluate runs truths").assert_refused("both masks and regions")
