import subprocess
import sys
import threading

import numpy as np
import pytest
from PIL import Image

from gpuseg.errors import DamagedInputError, InputError
from gpuseg.io import open_clip, read_image

EXIF_ORIENTATION, ROTATE_CLOCKWISE = 0x0112, 6


def save_frames(directory, names, size=(8, 6)):
    directory.mkdir(exist_ok=True)
    for name in names:
        Image.new("RGB", size, (200, 100, 0)).save(directory / name)
    return directory


def test_images_are_listed_in_natural_order_and_other_files_ignored(tmp_path):
    directory = save_frames(tmp_path / "é 视频:1", ["f10.png", "F2.JPG", "f1.jpeg", "f11.v2.bmp"])
    for other_name in ("._f1.jpg", "Thumbs.db", "notes.txt"):
        (directory / other_name).write_text("not an image")
    (directory / "old.png").mkdir()
    with open_clip(directory) as clip:
        items = list(clip)
    assert clip.count_hint == 4
    assert [item.stem for item in items] == ["f1", "F2", "f10", "f11.v2"]
    assert [item.time for item in items] == [0, 0.04, 0.08, 0.12]
    for item in items:
        assert np.abs(item.frame.planes[0] - np.array([200, 100, 0])).max() <= 2


@pytest.mark.parametrize(
    "stems",
    [
        ["9.96", "12", "12.04", "12.2", "12.24", "100.0"],
        ["t0.0s", "t0.125s", "t0.25s", "t0.5s", "t1.0s"],
        ["scene1.2", "scene1.9", "scene1.10", "scene1.11", "scene2.1"],
        ["2024.1.9", "2024.1.15", "2024.2.1"],
    ],
)
def test_decimal_times_and_dotted_counters_are_in_chronological_order(tmp_path, stems):
    with open_clip(save_frames(tmp_path, [f"{stem}.png" for stem in stems])) as clip:
        assert [item.stem for item in clip] == stems


def test_directory_is_read_without_pyav(tmp_path):
    save_frames(tmp_path, ["0.png"])
    script = (
        "import sys; sys.modules['av'] = None; from gpuseg.io import open_clip;"
        "print(next(open_clip(sys.argv[1])).stem)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], timeout=120)
    assert output.strip() == b"0"


@pytest.mark.parametrize(
    ("names", "message"), [([], "no images"), (["1.png", "1.jpg"], r"1\.jpg and 1\.png")]
)
def test_empty_or_ambiguous_directory_is_rejected(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        open_clip(save_frames(tmp_path, names))


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("kept_fraction", [0, 0.7])
def test_damaged_image_raises_without_output_on_stderr(tmp_path, capfd, suffix, kept_fraction):
    path = save_frames(tmp_path, ["0.png", "1.png", "3.png"], (64, 64)) / f"2.{suffix}"
    Image.effect_noise((64, 64), 60).save(path)
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with open_clip(tmp_path) as clip:
        assert [next(clip).stem, next(clip).stem] == ["0", "1"]
        with pytest.raises(DamagedInputError, match=rf"frame 2: .*2\.{suffix}"):
            next(clip)
    assert capfd.readouterr().err == ""


def test_size_change_raises_damaged_input_error(tmp_path):
    save_frames(save_frames(tmp_path, ["a.png"]), ["b.png"], size=(6, 8))
    with (
        open_clip(tmp_path) as clip,
        pytest.raises(DamagedInputError, match="'b' has size 6x8, expected 8x6"),
    ):
        list(clip)


def test_closing_early_stops_the_reader_thread(tmp_path):
    before = set(threading.enumerate())
    with open_clip(save_frames(tmp_path, [f"{n}.png" for n in range(20)])) as clip:
        next(clip)
        assert set(threading.enumerate()) - before
    assert not set(threading.enumerate()) - before


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_exif_orientation_is_applied(tmp_path, suffix):
    stored = np.zeros((16, 32, 3), np.uint8)
    stored[:8, :8] = 255
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = ROTATE_CLOCKWISE
    Image.fromarray(stored).save(tmp_path / f"a.{suffix}", exif=exif)
    assert np.array_equal(read_image(tmp_path / f"a.{suffix}") > 127, np.rot90(stored, -1) > 127)


@pytest.mark.parametrize(
    ("mode", "value", "name", "expected"),
    [
        ("L", 90, "a.png", (90, 90, 90)),
        ("L", 90, "a.jpg", (90, 90, 90)),
        ("1", 1, "a.png", (255, 255, 255)),
        ("I;16", 90 * 257, "a.png", (90, 90, 90)),
        ("F", 0.2, "a.tif", (51, 51, 51)),
        ("RGBA", (9, 80, 200, 7), "a.png", (9, 80, 200)),
        ("P", (9, 80, 200), "a.png", (9, 80, 200)),
        ("CMYK", (255, 0, 0, 0), "a.jpg", (0, 255, 255)),
    ],
)
def test_every_depth_is_scaled_to_8_bit_rgb(tmp_path, mode, value, name, expected):
    Image.new(mode, (5, 3), value).save(tmp_path / name)
    image = read_image(tmp_path / name)
    assert (image.shape, image.dtype) == ((3, 5, 3), np.uint8)
    assert np.abs(image - np.array(expected)).max() <= 2


@pytest.mark.parametrize("values", [np.float32([0, 51, 255]), np.int32([-(2**20), -629146, 2**20])])
def test_out_of_range_samples_are_scaled_not_clipped(tmp_path, values):
    Image.fromarray(values[None]).save(tmp_path / "a.tif")
    assert read_image(tmp_path / "a.tif")[0, :, 0].tolist() == [0, 51, 255]


@pytest.mark.parametrize("suffix", ["gif", "avif", "jp2", "tga", "webp", "pnm"])
def test_uncommon_formats_are_read_as_frames(tmp_path, suffix):
    with open_clip(save_frames(tmp_path, ["0.png", f"1.{suffix}"])) as clip:
        _, item = clip
    assert item.file == f"1.{suffix}"
    assert np.abs(item.frame.planes[0] - np.array([200, 100, 0])).max() <= 3


def test_format_is_detected_from_content(tmp_path):
    Image.new("I;16", (5, 3), 90 * 257).save(tmp_path / "a.jpg", "PNG")
    assert (read_image(tmp_path / "a.jpg") == 90).all()


def test_unsupported_format_raises_unless_its_stem_has_a_readable_image(tmp_path):
    (save_frames(tmp_path, ["1.jpg", "2.jpg"]) / "1.DNG").touch()
    with open_clip(tmp_path) as clip:
        assert len(list(clip)) == 2
    (tmp_path / "3.HEIC").touch()
    with pytest.raises(InputError, match=r"3\.HEIC: convert"):
        open_clip(tmp_path)


def save_pages(path, sizes=3 * [(16, 12)], **options):
    first, *rest = (Image.new("RGB", size, (60 * n,) * 3) for n, size in enumerate(sizes))
    first.save(path, save_all=True, append_images=rest, **options)
    return path


@pytest.mark.parametrize("suffix", ["tif", "png", "webp", "avif", "gif"])
def test_multi_page_image_opens_as_a_clip_but_not_as_a_still(tmp_path, suffix):
    def get_levels(frames):
        return [round(frame.planes[0].mean() / 60) for frame in frames]

    path = save_pages(tmp_path / f"a.{suffix}", duration=[100, 50, 70])
    with open_clip(path, reversible=True) as clip:
        items = list(clip)
        assert get_levels(item.frame for item in items) == [0, 1, 2]
        assert get_levels(clip.backward(2)) == [1, 0]
        assert get_levels(clip.read_from(1)) == [1, 2]
    assert [item.time for item in items] == ([0, 0.04, 0.08] if suffix == "tif" else [0, 0.1, 0.15])
    with pytest.raises(InputError, match="contains 3 images, expected 1"):
        read_image(path)


@pytest.mark.parametrize("image_format", ["MPO", "TIFF"])
def test_embedded_preview_is_not_a_frame(tmp_path, image_format):
    with open_clip(save_pages(tmp_path / "a.jpg", [(16, 12), (4, 3)], format=image_format)) as clip:
        assert [(item.stem, item.frame.shape) for item in clip] == [("a", (12, 16))]


def test_animated_gif_in_a_directory_is_ignored(tmp_path):
    save_pages(save_frames(tmp_path, ["0.png"]) / "preview.gif")
    with open_clip(tmp_path) as clip:
        assert [item.stem for item in clip] == ["0"]
