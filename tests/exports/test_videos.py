"""overlay, alpha and the clickable page's video, read back by FFmpeg."""

from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest

from gpuseg.exports import export
from gpuseg.io import open_clip, read_run
from tests.exports.runs import draw_moving_shapes, make_frames, make_run
from tests.io.test_video_cropping import make_cropped_video
from tests.io.videos import av, convert_to_rgb, make_video

VIDEOS = {"overlay": "overlay.mp4", "alpha": "alpha.mov", "clickable": "clickable/video.mp4"}
FORMATS = Path(__file__).parents[3] / "shared/data/videos/formats"
REAL_FILES = (
    *("av1_video.mkv", "bt709_full_range.mp4", "h264_10bits.mp4", "nasa_13013.mp4"),
    *("nasa_13013_hdr.mp4", "nasa_13013_rotated.mp4", "test_non_zero_start.mp4"),
    *("testsrc2_odd_height_and_width_444.mp4", "testsrc2_vp9.webm"),
)
EXACT_INTERPOLATION = sum(
    av.video.reformatter.Interpolation[flag] for flag in ("POINT", "ACCURATE_RND", "FULL_CHR_H_INT")
)
COLORS = np.uint8([[(200, 50, 40), (40, 170, 60)], [(50, 60, 210), (190, 190, 190)]])


def draw_quadrants(height=64, width=96):
    return COLORS[np.ix_(np.arange(height) * 2 // height, np.arange(width) * 2 // width)]


def decode_frames(path, pixel_format="rgb24"):
    with av.open(path) as container:
        frames = container.decode(video=0)
        return [(frame.time, frame.to_ndarray(format=pixel_format)) for frame in frames]


def draw_empty_labels(_, shape):
    return np.zeros(shape, np.uint8)


def assert_videos_match_source(run, source):
    """Assert that each video has the source's frames, times and colors, and is tagged BT.709."""
    export(run, VIDEOS)
    with open_clip(source) as clip:
        items = list(clip)
    height, width = items[0].frame.shape
    for name, file in VIDEOS.items():
        with av.open(run / file) as container:
            frames = list(container.decode(video=0))
        times = [item.time - items[0].time for item in items]
        assert [frame.time for frame in frames] == pytest.approx(times, abs=1e-6)
        last, padding = frames[-1], name != "alpha"
        assert last.height == height + height % 2 * padding
        assert last.width == width + width % 2 * padding
        assert (last.colorspace, last.color_primaries, last.color_trc) == (1, 1, 1)
        assert (last.color_range, last.rotation) == (1, 0)
        rgb = last.to_ndarray(format="rgb24", interpolation=EXACT_INTERPOLATION)[:height, :width]
        # Blurred, so that compression loss in fine detail is ignored.
        errors = cv2.blur(np.float32(rgb - convert_to_rgb(items[-1].frame)), (7, 7))
        assert np.median(np.abs(errors).max(axis=2)) < 2.5


def make_tagged_options(colorspace, color_range):
    def prepare(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = colorspace, color_range

    frame = av.VideoFrame.from_ndarray(draw_quadrants()).reformat(
        format="yuv420p", dst_colorspace=colorspace, dst_color_range=color_range
    )
    return dict(frames=[frame], prepare=prepare)


SOURCES = {
    "601.mp4": lambda: make_tagged_options(5, 1),
    "601-full.mp4": lambda: make_tagged_options(5, 2),
    "709.mp4": lambda: make_tagged_options(1, 1),
    "709-full.mp4": lambda: make_tagged_options(1, 2),
    "odd.mp4": lambda: dict(frames=3 * [draw_quadrants(33, 51)], pix_fmt="yuv444p"),
    "odd.webm": lambda: dict(frames=3 * [draw_quadrants(33, 51)], codec="libvpx-vp9"),
    "dot.mkv": lambda: dict(frames=2 * [draw_quadrants(1, 1)], codec="ffv1"),
    "rotated.mov": lambda: dict(
        frames=3 * [draw_quadrants()], prepare=lambda stream: stream.set_display_rotation(90)
    ),
    "rotated-422.mov": lambda: dict(
        frames=3 * [draw_quadrants()],
        pix_fmt="yuv422p",
        prepare=lambda stream: stream.set_display_rotation(270, hflip=True),
    ),
    "uneven.mkv": lambda: dict(
        frames=6 * [draw_quadrants()], milliseconds=[700, 710, 900, 933, 1900, 1901]
    ),
    "ntsc.ts": lambda: dict(frames=5 * [draw_quadrants()], rate=Fraction(30000, 1001)),
    "ntsc.avi": lambda: dict(
        frames=5 * [draw_quadrants()], rate=Fraction(30000, 1001), codec="mpeg4"
    ),
    "raw.h264": lambda: dict(frames=5 * [draw_quadrants()]),
}


@pytest.mark.parametrize("name", SOURCES)
def test_frames_times_and_colors_match_source(tmp_path, name):
    source = make_video(tmp_path / name, **SOURCES[name]())
    assert_videos_match_source(make_run(tmp_path / "out", source, draw_empty_labels), source)


def test_frame_directory_plays_at_25_fps(tmp_path):
    source = make_frames(tmp_path / "frames", 4, (35, 51))
    assert_videos_match_source(make_run(tmp_path / "out", source, draw_empty_labels), source)
    with av.open(tmp_path / "out/overlay.mp4") as container:
        assert container.duration == 4 * av.time_base // 25


@pytest.mark.slow
@pytest.mark.optional
@pytest.mark.parametrize("name", REAL_FILES)
def test_real_files_match_source(tmp_path, name):
    source = FORMATS / name
    if not source.exists():
        pytest.skip(f"needs torchcodec's test videos in {FORMATS}")
    assert_videos_match_source(make_run(tmp_path / "out", source, draw_empty_labels), source)


def test_container_cropping_is_applied(tmp_path):
    source, _ = make_cropped_video(tmp_path, "mkv", (2, 6, 10, 4), 90)
    export(make_run(tmp_path / "out", source, draw_empty_labels), VIDEOS)
    for file in VIDEOS.values():
        assert [rgb.shape for _, rgb in decode_frames(tmp_path / "out" / file)] == 4 * [(50, 40, 3)]


@pytest.mark.parametrize(
    ("degrees", "expected_aspect"), [(0, Fraction(4, 3)), (90, Fraction(3, 4))]
)
def test_pixel_aspect_ratio_is_preserved(tmp_path, degrees, expected_aspect):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        stream.set_display_rotation(degrees)

    run = make_run(
        tmp_path / "out", make_video(tmp_path / "a.mp4", [draw_quadrants()], prepare=prepare)
    )
    export(run, VIDEOS)
    for file in VIDEOS.values():
        with av.open(run / file) as container:
            assert container.streams.video[0].sample_aspect_ratio == expected_aspect


@pytest.mark.slow
def test_hdr_is_tone_mapped_to_sdr(tmp_path):
    def prepare(stream):
        codec = stream.codec_context
        codec.colorspace, codec.color_primaries, codec.color_trc = 9, 9, 18

    frame = av.VideoFrame.from_ndarray(draw_quadrants())
    frame.color_primaries = frame.color_trc = 1
    hlg = frame.reformat(
        format="yuv420p10le", dst_colorspace=9, dst_color_primaries=9, dst_color_trc=18
    )
    source = make_video(tmp_path / "a.mp4", [hlg], prepare=prepare, pix_fmt="yuv420p10le")
    (path,) = export(make_run(tmp_path / "out", source, draw_empty_labels), "overlay")
    errors = [
        np.abs(decode_frames(file)[0][1].astype(int) - draw_quadrants()) for file in (source, path)
    ]
    assert np.median(errors[0]) > 20 and np.median(errors[1]) < 6


def test_overlay_tints_each_object_on_each_frame(tmp_path):
    shape = (241, 321)
    run = make_run(tmp_path / "out", make_frames(tmp_path / "in", 20, shape))
    (path,) = export(run, "overlay")
    with av.open(path) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    for index, (_, rgb) in enumerate(decode_frames(path)):
        rgb, labels = rgb[:-1, :-1].astype(int), draw_moving_shapes(index, shape)
        changed = np.abs(rgb - (200, 60, 40)).max(axis=2) > 25
        assert (changed != (labels > 0)).mean() < 0.015
    assert np.median(rgb[labels == 1], axis=0) == pytest.approx([158, 118, 64], abs=5)
    assert np.median(rgb[labels == 7], axis=0) == pytest.approx([167, 84, 104], abs=5)


@pytest.mark.parametrize("name", ["Zoë", "鱼\n" * 99, " "])
@pytest.mark.parametrize("shape", [(121, 161), (9, 9)])
def test_overlay_draws_name_tag(tmp_path, name, shape):
    source = make_frames(tmp_path / "in", 1, shape)
    unnamed = make_run(tmp_path / "plain", source)
    named = make_run(tmp_path / "named", source, objects=[{"id": 1, "name": name}])
    before, after = (
        decode_frames(*export(run, "overlay"))[0][1].astype(int) for run in (unnamed, named)
    )
    changed = np.abs(after - before).max(axis=2) > 60
    assert changed[:20].any() and not changed[30:].any()


def test_alpha_is_prores_4444_and_opaque_only_on_objects(tmp_path):
    shape = (121, 161)
    run = make_run(tmp_path / "out", make_frames(tmp_path / "in", 3, shape))
    (path,) = export(run, "alpha")
    with av.open(path) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.codec_tag) == ("prores", "ap4h")
    for item, (_, rgba) in zip(read_run(run), decode_frames(path, "rgba"), strict=True):
        assert np.array_equal(rgba[..., 3] > 127, item.labels() > 0)
        assert (rgba[20, 20, 3], rgba[45, 32, 3], rgba[5, 150, 3]) == (255, 0, 0)
        assert ((rgba[..., 3] > 0) & (rgba[..., 3] < 255)).any()
        assert np.abs(rgba[..., :3].astype(int) - (200, 60, 40)).max() <= 3  # Straight alpha.


def test_alpha_encodes_incompressible_noise(tmp_path):
    rng = np.random.default_rng(0)
    noise = 255 * rng.integers(0, 2, (96, 128, 3), np.uint8)
    labels = rng.integers(0, 3, noise.shape[:2], np.uint8)
    source = make_video(tmp_path / "a.mov", [noise], codec="png", pix_fmt="rgb24")
    ((_, rgb),) = decode_frames(
        *export(make_run(tmp_path / "out", source, lambda *_: labels), "alpha")
    )
    assert np.abs(rgb.astype(int) - noise).mean() < 3
