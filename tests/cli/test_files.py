"""Every command gives the same results for every encoding of the same frames and masks."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from gpuseg.cli import main
from gpuseg.demo.scene import render_clip
from gpuseg.io import read_run
from gpuseg.io.palette_png import PALETTE
from tests.io.videos import get_packet_spans, make_video

# Grayscale, so that every encoding is exact; and of an odd size.
FRAMES, MASKS = zip(
    *((rgb[..., [0, 0, 0]], mask > 0) for rgb, mask in render_clip((45, 81), length=3)), strict=True
)
STEMS = ("1", "2", "10")
ROTATION_EXIF = Image.Exif()
ROTATION_EXIF[0x0112] = 6


def convert_to_palette(mask):
    image = Image.fromarray(mask.astype(np.uint8))
    image.putpalette(PALETTE.tobytes())
    return image


def blur_edges(mask):
    blur = ndimage.gaussian_filter(255.0 * mask, 1)
    return np.where(mask, blur.clip(min=140), blur.clip(max=110)).astype(np.uint8)


def convert_to_binary(mask):
    return mask * np.uint8(255)


def identity(image):
    return image


# (suffix, conversion) for the frames, and then for the masks.
ENCODINGS = {
    "plain": (("png", identity), ("png", convert_to_binary)),
    "rotated": (("PNG", np.rot90), ("png", np.rot90)),
    "alpha": (
        ("png", lambda rgb: np.dstack([rgb, rgb[::-1, :, 0]])),
        ("png", lambda mask: np.dstack([FRAMES[0], convert_to_binary(mask)])),
    ),
    "16-bit": (("tif", lambda rgb: rgb[..., 0] * np.uint16(257)), ("png", np.uint16)),
    "gray, palette": (("bmp", lambda rgb: rgb[..., 0]), ("gif", convert_to_palette)),
    "float, soft": (("tiff", lambda rgb: rgb[..., 0] / np.float32(255)), ("png", blur_edges)),
    "painted": (
        ("ppm", identity),
        ("png", lambda mask: np.multiply.outer(mask, np.uint8([9, 0, 250]))),
    ),
    "jpeg": (("png", identity), ("JPG", convert_to_binary)),
}


def save_images(directory, images, suffix, convert, stems=STEMS):
    directory.mkdir(parents=True)
    for stem, image in zip(stems, map(convert, images), strict=True):
        image = image if isinstance(image, Image.Image) else Image.fromarray(image)
        options = {"exif": ROTATION_EXIF} if convert is np.rot90 else {}
        image.save(directory / f"{stem}.{suffix}", **options)
    for unrelated_name in (f"._1.{suffix}", "Thumbs.db"):
        (directory / unrelated_name).write_text("stray")
    return directory


def run_command(*arguments, status=0):
    assert main([*map(str, arguments)]) == status


def read_run_labels(directory):
    return [(item.stem, item.labels().tolist()) for item in read_run(directory)]


def run_all_commands(root, encoding):
    """Run every command under a path with a space, a colon and non-ASCII characters."""
    directory = root / "é 视:频"
    frames = save_images(directory / "frames", FRAMES, *ENCODINGS[encoding][0])
    masks = save_images(directory / "masks", MASKS, *ENCODINGS[encoding][1])
    prompt = masks / f"1.{ENCODINGS[encoding][1][0]}"
    run_command("track", frames, "--mask", prompt, "-o", directory / "track")
    run_command(
        "regions", frames, "--mask", prompt, "--method", "sokm", "-o", directory / "regions"
    )
    run_command("learn", frames, masks, "-o", directory / "model")
    run_command("segment", frames, "--model", directory / "model", "-o", directory / "segment")
    runs = [directory / name for name in ("track", "regions", "segment")]
    return runs, masks, [*map(read_run_labels, runs), (directory / "model").read_bytes()]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return run_all_commands(tmp_path_factory.mktemp("plain"), "plain")


def evaluate_run(capfd, predicted, truth):
    capfd.readouterr()
    run_command("evaluate", predicted, truth, "--json")
    return json.loads(capfd.readouterr().out)


@pytest.mark.parametrize(
    "encoding",
    [
        "rotated",
        "alpha",
        *(pytest.param(encoding, marks=pytest.mark.slow) for encoding in [*ENCODINGS][3:]),
    ],
)
def test_image_encodings_give_identical_results(tmp_path, capfd, reference, encoding):
    reference_runs, reference_masks, expected = reference
    runs, masks, written = run_all_commands(tmp_path, encoding)
    assert [stem for stem, _ in written[0]] == list(STEMS)
    assert written == expected
    for predicted, expected_run in zip(runs, reference_runs, strict=True):
        assert evaluate_run(capfd, predicted, masks) == evaluate_run(
            capfd, expected_run, reference_masks
        )


def write_lossless_video(path, **settings):
    rotated = [np.ascontiguousarray(np.rot90(frame, -1)) for frame in FRAMES]

    def set_rotation(stream):
        stream.set_display_rotation(90)

    return make_video(path, rotated, prepare=set_rotation, codec="ffv1", pix_fmt="bgr0", **settings)


@pytest.mark.parametrize("command", [["track"], ["regions", "--method", "sokm"]])
def test_rotated_video_keeps_timestamps_and_finished_frames(tmp_path, capfd, reference, command):
    (tracked, regions, _), masks, _ = reference
    video = write_lossless_video(tmp_path / "a:b é.mkv", milliseconds=[5000, 5040, 5333])
    prompted = [*command, video, "--mask", masks / "1.png", "-o"]
    run_command(*prompted, tmp_path / "whole")
    expected = read_run_labels(tracked if command == ["track"] else regions)
    assert [ids for _, ids in read_run_labels(tmp_path / "whole")] == [ids for _, ids in expected]
    assert [item.time for item in read_run(tmp_path / "whole")] == [5, 5.04, 5.333]

    video.write_bytes(video.read_bytes()[: get_packet_spans(video)[2][0] + 9])
    run_command(*prompted, tmp_path / "truncated", status=3)
    assert "frame 2: the file is truncated" in capfd.readouterr().err
    assert read_run_labels(tmp_path / "truncated") == read_run_labels(tmp_path / "whole")[:2]
    assert not read_run(tmp_path / "truncated").is_complete


@pytest.fixture
def input_directories(gpuseg):
    save_images(Path("frames"), FRAMES, "png", identity)
    save_images(Path("masks"), MASKS, "png", convert_to_binary)


PROMPTED = [
    "track frames --mask masks/1.png -o out",
    "regions frames --mask masks/1.png --method sokm -o out",
]


@pytest.mark.parametrize("line", [*PROMPTED, "learn frames masks -o out", "evaluate frames masks"])
def test_transposed_mask_error_gives_both_sizes(gpuseg, input_directories, line):
    for stem, mask in zip(STEMS, MASKS, strict=True):
        Image.fromarray(mask.T).save(f"masks/{stem}.png")
        if "evaluate" in line:
            Image.fromarray(mask).save(f"frames/{stem}.png")
    gpuseg(line).assert_refused("45x81", "81x45", "swapped")
    assert not Path("out").exists()


@pytest.mark.parametrize("line", [*PROMPTED, "learn frames masks -o out", "evaluate masks masks"])
def test_empty_masks_are_refused(gpuseg, input_directories, line):
    for stem in STEMS:
        Image.new("L", (81, 45)).save(f"masks/{stem}.png")
    gpuseg(line).assert_refused("empty")


@pytest.mark.parametrize("area", [np.s_[20:22, 30:32], np.s_[:15, :20], np.s_[1:, 1:]])
def test_extreme_masks_work_on_uniform_images(gpuseg, input_directories, area):
    mask = np.zeros((45, 81), bool)
    mask[area] = True
    for stem in STEMS:
        Image.fromarray(mask).save(f"masks/{stem}.png")
        Image.fromarray(np.where(mask, 200, 40).astype(np.uint8)).save(f"frames/{stem}.png")
    for line in [*PROMPTED, "learn frames masks -o model", "segment frames --model model -o out"]:
        outcome = gpuseg(line + " --overwrite" * line.endswith("out"))
        assert outcome.status == 0, outcome
    assert json.loads(gpuseg("evaluate masks masks --json").out)["J"] == 1


@pytest.mark.parametrize("line", [*PROMPTED, "segment frames --model model -o out"])
def test_damaged_image_keeps_earlier_frames(gpuseg, input_directories, reference, line):
    Path("frames/10.png").write_bytes(Path("frames/10.png").read_bytes()[:200])
    Path("model").write_bytes(reference[2][-1])
    outcome = gpuseg(line)
    assert (outcome.status, "10.png" in outcome.err) == (3, True)
    assert (read_run("out").is_complete, read_run("out").frame_count) == (False, 2)


def test_evaluate_keeps_color_id_when_another_color_disappears(gpuseg):
    truth, ids = np.zeros((3, 20, 20, 3), np.uint8), np.zeros((3, 20, 20), np.uint8)
    truth[0, :8, :8], ids[0, :8, :8] = (255, 0, 0), 1
    truth[:, 10:, 10:], ids[:, 10:, 10:] = (0, 90, 255), 2
    save_images(Path("truth"), truth, "png", identity)
    save_images(Path("predicted"), ids, "png", identity)
    assert json.loads(gpuseg("evaluate predicted truth --json").out)["J&F"] == 1
