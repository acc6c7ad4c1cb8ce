import shutil
import socket
from fractions import Fraction

import numpy as np
import pytest

from gpuseg.errors import DamagedInputError, InputError
from gpuseg.io import open_clip
from tests.io.videos import (
    add_stream,
    av,
    convert_to_rgb,
    create_numbered_frames,
    encode,
    get_frame_number,
    get_packet_spans,
    make_video,
)

B_FRAMES = {"x264-params": "bframes=3:b-adapt=0:scenecut=0:keyint=12"}
FAST_START = {"movflags": "faststart"}


def read_frames(path):
    with open_clip(path) as clip:
        return list(clip)


def get_frame_numbers(items):
    return [get_frame_number(item.frame) for item in items]


def read_until_damage(path, message):
    items = []
    with open_clip(path) as clip, pytest.raises(DamagedInputError, match=message) as caught:
        for item in clip:
            items.append(item)
    assert f"frame {len(items)}:" in str(caught.value)
    return items


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi", "flv", "h264"])
def test_all_frames_are_read_in_display_order(tmp_path, suffix):
    items = read_frames(
        make_video(tmp_path / f"a.{suffix}", create_numbered_frames(20), options=B_FRAMES)
    )
    assert get_frame_numbers(items) == [item.index for item in items] == list(range(20))
    assert np.diff([item.time for item in items]) == pytest.approx(19 * [0.04])
    assert items[12].stem == "00012"


def test_avi_with_a_small_time_base_keeps_its_frame_interval(tmp_path):
    def set_remuxed_time_base(stream):
        stream.time_base = Fraction(1, 600)

    path = make_video(
        tmp_path / "a.avi",
        create_numbered_frames(20),
        prepare=set_remuxed_time_base,
        options=B_FRAMES,
    )
    times = [item.time for item in read_frames(path)]
    assert np.diff(times) == pytest.approx(19 * [0.04])


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_variable_timestamps_are_preserved(tmp_path, suffix):
    timestamps = [5000, 5040, 5050, 5300, 5333, 6000, 6010]
    path = make_video(
        tmp_path / f"a.{suffix}", create_numbered_frames(7), timestamps, options=B_FRAMES
    )
    assert [item.time for item in read_frames(path)] == [
        timestamp / 1000 for timestamp in timestamps
    ]


def test_ntsc_rate_stays_a_fraction(tmp_path):
    path = make_video(tmp_path / "a.mp4", create_numbered_frames(4), rate=Fraction(30000, 1001))
    with open_clip(path) as clip:
        assert (clip.time_base, clip.count_hint) == (Fraction(1, 30000), 4)
        assert [item.time for item in clip] == [n * 1001 / 30000 for n in range(4)]


@pytest.mark.parametrize("declared_count", [3, 500])
def test_wrong_header_count_affects_only_count_hint(tmp_path, declared_count):
    path = make_video(tmp_path / "a.avi", create_numbered_frames(10), codec="mpeg4")
    content = bytearray(path.read_bytes())
    length_field = content.index(b"strh") + 40
    content[length_field : length_field + 4] = declared_count.to_bytes(4, "little")
    path.write_bytes(content)
    with open_clip(path) as clip:
        assert (clip.count_hint, len(list(clip))) == (declared_count, 10)


def test_decoding_starts_at_the_first_key_frame(tmp_path):
    options = {"x264-params": B_FRAMES["x264-params"] + ":min-keyint=12:open-gop=1"}
    path = make_video(tmp_path / "a.ts", create_numbered_frames(30), options=options, skip=5)
    assert get_frame_numbers(read_frames(path)) == list(range(12, 30))


def test_planes_are_read_only_views_that_outlive_the_clip(tmp_path):
    items = read_frames(make_video(tmp_path / "a.mp4", create_numbered_frames(20)))
    assert [plane.shape for plane in items[0].frame.planes] == [(48, 64), (24, 32), (24, 32)]
    assert not any(p.flags.owndata or p.flags.writeable for p in items[0].frame.planes)
    assert get_frame_numbers(items) == list(range(20))


@pytest.mark.parametrize("size", [(16, 24), (15, 23)])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_frames_are_in_display_orientation(tmp_path, degrees, mirrored, size):
    stored = np.full((*size, 3), (40, 40, 200), np.uint8)
    stored[:6, :10] = (200, 60, 40)
    settings = {"codec": "libvpx-vp9", "options": {"lossless": "1"}}

    def set_rotation(stream):
        stream.set_display_rotation(degrees, hflip=mirrored)

    (plain,) = read_frames(make_video(tmp_path / "plain.mp4", [stored], **settings))
    (rotated,) = read_frames(
        make_video(tmp_path / "rotated.mp4", [stored], prepare=set_rotation, **settings)
    )
    expected = np.rot90(convert_to_rgb(plain.frame), degrees // 90)[:, :: -1 if mirrored else 1]
    assert np.array_equal(convert_to_rgb(rotated.frame), expected)


@pytest.mark.parametrize(
    ("size", "tag", "full_range", "luma_weights"),
    [
        ((48, 64), 1, False, (0.2126, 0.0722)),
        ((48, 64), 1, True, (0.2126, 0.0722)),
        ((48, 64), 9, False, (0.2627, 0.0593)),
        ((720, 1280), 6, False, (0.299, 0.114)),
        ((48, 64), 5, True, (0.299, 0.114)),
        ((576, 720), None, False, (0.299, 0.114)),
        ((720, 1280), None, False, (0.2126, 0.0722)),
        ((1280, 720), None, False, (0.2126, 0.0722)),
    ],
)
@pytest.mark.parametrize("bits", [8, 10])
def test_matrix_and_range_follow_the_tags(tmp_path, size, tag, full_range, luma_weights, bits):
    red, green, blue = color = (210, 60, 120)
    red_weight, blue_weight = luma_weights
    luma = red_weight * red + (1 - red_weight - blue_weight) * green + blue_weight * blue
    u, v = (blue - luma) / (2 - 2 * blue_weight), (red - luma) / (2 - 2 * red_weight)
    black, luma_span, chroma_span = (0, 255, 255) if full_range else (16, 219, 224)
    yuv = black + luma * luma_span / 255, 128 + u * chroma_span / 255, 128 + v * chroma_span / 255

    pix_fmt, dtype = ("yuv420p", "u1") if bits == 8 else ("yuv420p10le", "<u2")
    av_frame = av.VideoFrame(size[1], size[0], pix_fmt)
    for plane, value in zip(av_frame.planes, yuv, strict=True):
        np.frombuffer(plane, dtype)[:] = round(value * 2 ** (bits - 8))

    def set_tags(stream):
        if tag:
            stream.codec_context.colorspace = tag
            stream.codec_context.color_range = 2 if full_range else 1
            stream.codec_context.color_trc = 16 if tag == 9 else 1  # 16 is HDR10's curve.

    options = {"qp": "0", "preset": "ultrafast"}
    path = tmp_path / "a.mp4"
    (item,) = read_frames(
        make_video(path, [av_frame], prepare=set_tags, pix_fmt=pix_fmt, options=options)
    )
    assert np.abs(convert_to_rgb(item.frame) - color).max() <= 3


@pytest.mark.parametrize(
    ("codec", "pix_fmt"),
    [
        *[("ffv1", f"yuv{name}") for name in ("420p", "422p", "411p", "440p", "a420p", "444p16le")],
        *[("ffv1", name) for name in ("gray", "gray16le", "bgra", "gbrp12le", "yuv422p10le")],
        ("rawvideo", "nv12"),
        ("rawvideo", "yuyv422"),
        ("mjpeg", "yuvj420p"),
    ],
)
def test_every_pixel_format_decodes_to_the_same_ramp_and_size(tmp_path, codec, pix_fmt):
    ramp = np.broadcast_to(np.linspace(0, 255, 35).astype(np.uint8)[:, None, None], (35, 51, 3))

    def widen_pixels(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    path = tmp_path / "a.mkv"
    make_video(path, [ramp.copy()], prepare=widen_pixels, codec=codec, pix_fmt=pix_fmt)
    (item,) = read_frames(path)
    assert item.frame.shape == (35, 51)
    assert np.abs(convert_to_rgb(item.frame).astype(int) - ramp).max() <= 5


def make_multi_stream_file(path, video_sizes):
    with av.open(str(path), "w") as container:
        cover = add_stream(container, (96, 96), "mjpeg", "yuvj420p")
        cover.disposition = av.stream.Disposition.attached_pic
        audio = container.add_stream("aac", 8000, layout="mono")
        videos = {size: add_stream(container, size) for size in video_sizes}
        for stream in list(videos.values())[-1:]:
            stream.disposition = av.stream.Disposition.default
        container.mux(encode(cover, create_numbered_frames(1, (96, 96))))
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux(audio.encode(silence) + audio.encode(None))
        for size, stream in videos.items():
            container.mux(encode(stream, create_numbered_frames(5, size)))
    return path


def test_default_stream_is_selected(tmp_path):
    items = read_frames(make_multi_stream_file(tmp_path / "a.mp4", [(16, 16), (48, 64)]))
    assert [item.frame.shape for item in items] == 5 * [(48, 64)]


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_thumbnail_track_is_not_selected(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    with av.open(str(path), "w") as container:
        thumbnail = add_stream(container, (48, 64), "mjpeg", "yuvj420p")
        video = add_stream(container, (48, 64))
        thumbnail.disposition = video.disposition = av.stream.Disposition.default
        container.mux(encode(thumbnail, create_numbered_frames(1)))
        container.mux(encode(video, create_numbered_frames(10)))
    assert get_frame_numbers(read_frames(path)) == list(range(10))


@pytest.mark.parametrize("outliers", [[0], [10], [10, 11, 12], [28]])
@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_timestamp_outliers_do_not_shift_other_frames(tmp_path, outliers, codec):
    # An MP4 file's edit list would hide every frame before a late first timestamp.
    path = tmp_path / ("a.mkv" if 0 in outliers else "a.mp4")
    x265_options = {"x265-params": "log-level=none:pools=none:bframes=0"}
    options = x265_options if codec == "libx265" else {"bf": "0"}
    with av.open(str(path), "w") as container:
        stream = add_stream(container, (48, 64), codec, options=options)
        packets = encode(stream, create_numbered_frames(30))
        for index in outliers:
            packets[index].pts += 7500
        container.mux(packets)
    items = read_frames(path)
    assert get_frame_numbers(items) == list(range(30))
    assert np.diff([item.time for item in items]) == pytest.approx(29 * [0.04])


def test_audio_with_cover_art_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no video"):
        read_frames(make_multi_stream_file(tmp_path / "a.mp4", []))


@pytest.mark.parametrize("name", ["a:b.mp4", "concat:a.mp4", "é 视频 100%d?.mp4"])
def test_special_characters_in_file_names_are_literal(tmp_path, monkeypatch, name):
    make_video(tmp_path / name, create_numbered_frames(3))
    monkeypatch.chdir(tmp_path)
    assert get_frame_numbers(read_frames(name)) == [0, 1, 2]


def test_non_utf8_metadata_is_accepted(tmp_path):
    def add_title(stream):
        stream.container.metadata["title"] = "cafe-title"

    path = make_video(tmp_path / "a.mp4", create_numbered_frames(2), prepare=add_title)
    path.write_bytes(path.read_bytes().replace(b"cafe-title", b"caf\xe9-title"))
    assert get_frame_numbers(read_frames(path)) == [0, 1]


PLAYLISTS = {
    "list.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n",
    "master.m3u8": "#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{}\n",
    "disguised.mp4": "ffconcat version 1.0\nfile '{}'\n",
}


@pytest.mark.parametrize("name", [None, *PLAYLISTS])
def test_file_name_and_playlist_cannot_open_a_connection(tmp_path, name):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        source = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        if name:
            (tmp_path / name).write_text(PLAYLISTS[name].format(source))
        with pytest.raises(InputError):
            read_frames(tmp_path / name if name else source)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("suffix", "bytes_into_packet"),
    [("mp4", 0), ("mp4", 20), ("mkv", 0), ("mkv", 20), ("avi", -8), ("avi", 20), ("ts", 100)],
)
def test_truncated_file_yields_consecutive_leading_frames(tmp_path, suffix, bytes_into_packet):
    muxer = FAST_START if suffix == "mp4" else None
    path = make_video(
        tmp_path / f"a.{suffix}", create_numbered_frames(30), muxer=muxer, options=B_FRAMES
    )
    start, _ = get_packet_spans(path)[19]
    path.write_bytes(path.read_bytes()[: start + bytes_into_packet])
    items = read_until_damage(path, "truncated|damaged|cannot be decoded")
    assert get_frame_numbers(items) == list(range(len(items)))
    assert 15 <= len(items) <= 19


def test_stream_of_unknown_length_is_not_truncated(tmp_path):
    path = make_video(tmp_path / "a.mkv", create_numbered_frames(5), muxer={"live": "1"})
    assert get_frame_numbers(read_frames(path)) == list(range(5))


@pytest.mark.parametrize("damaged", [12, 19])
@pytest.mark.parametrize("part", ["header", "payload"])
def test_damaged_frame_ends_the_clip(tmp_path, damaged, part):
    path = make_video(
        tmp_path / "a.mp4", create_numbered_frames(20), options={"bf": "0", "qp": "10"}
    )
    start, size = get_packet_spans(path)[damaged]
    content = bytearray(path.read_bytes())
    if part == "header":
        content[start : start + 4] = b"\x7f\xff\xff\xff"
    else:
        content[start + size // 8 : start + size] = bytes(size - size // 8)
    path.write_bytes(content)
    items = read_until_damage(path, "damaged|cannot be decoded")
    assert get_frame_numbers(items) == list(range(damaged))


def test_size_change_ends_the_clip(tmp_path):
    first = make_video(tmp_path / "a.h264", create_numbered_frames(6))
    second = make_video(tmp_path / "b.h264", create_numbered_frames(6, (32, 32)))
    first.write_bytes(first.read_bytes() + second.read_bytes())
    assert len(read_until_damage(first, "size 32x32, expected 64x48")) == 6


@pytest.mark.parametrize(
    ("name", "content"), [("a.mp4", b""), ("a.mp4", b"no video"), ("a.txt", 900 * b"words\n")]
)
def test_non_video_files_are_rejected(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name) as caught:
        read_frames(tmp_path / name)
    assert not isinstance(caught.value, DamagedInputError)


def test_fingerprint_depends_on_content_not_path(tmp_path):
    def get_fingerprint(path):
        with open_clip(path) as clip:
            return clip.fingerprint

    original = make_video(tmp_path / "a.mp4", create_numbered_frames(3))
    copy = shutil.copy(original, tmp_path / "b.mp4")
    assert get_fingerprint(copy) == get_fingerprint(original)
    copy.write_bytes(original.read_bytes().replace(b"x264", b"y264"))
    assert get_fingerprint(copy) != get_fingerprint(original)


@pytest.mark.parametrize("live", ["0", "1"])
@pytest.mark.parametrize("damaged", [3, 12, 28])
@pytest.mark.parametrize("part", [slice(-3, 9), slice(0, 1)], ids=["element", "track"])
def test_skipped_matroska_cluster_ends_the_clip(tmp_path, live, damaged, part):
    muxer, options = {"live": live, "cluster_time_limit": "200"}, {"bf": "0", "g": "6"}
    path = make_video(tmp_path / "a.mkv", create_numbered_frames(30), muxer=muxer, options=options)
    start, _ = get_packet_spans(path)[damaged]
    content = bytearray(path.read_bytes())
    content[start + part.start : start + part.stop] = bytes(part.stop - part.start)
    path.write_bytes(content)
    assert get_frame_numbers(read_until_damage(path, "damaged")) == list(range(damaged))


def test_padding_after_an_mkv_is_not_damage(tmp_path):
    path = make_video(tmp_path / "a.mkv", create_numbered_frames(5))
    path.write_bytes(path.read_bytes() + bytes(100))
    assert get_frame_numbers(read_frames(path)) == list(range(5))


HEVC = {"codec": "libx265", "options": {"x265-params": "log-level=none:pools=none:keyint=12"}}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("interlaced.ts", {"options": {"x264-params": "interlaced=1"}}),
        ("no-key-frames.ts", {"options": {"x264-params": "intra-refresh=1:keyint=6"}}),
        ("fragmented.mp4", {"muxer": {"movflags": "frag_keyframe+empty_moov"}}),
        ("hidden-frames.webm", {"codec": "libvpx", "options": {"auto-alt-ref": "1"}}),
        ("open-gop.mkv", HEVC),
        ("raw.hevc", HEVC),
        ("raw.y4m", {"codec": "rawvideo"}),
        ("prores.mov", {"codec": "prores_ks", "pix_fmt": "yuva444p10le"}),
        ("a.gif", {"codec": "gif", "pix_fmt": "gray"}),
    ],
)
def test_common_codecs_and_containers_are_read(tmp_path, name, settings):
    items = read_frames(make_video(tmp_path / name, create_numbered_frames(20), **settings))
    assert get_frame_numbers(items) == list(range(20))
    assert np.diff([item.time for item in items]) == pytest.approx(19 * [0.04])


@pytest.mark.parametrize("settings", [{"options": B_FRAMES}, HEVC])
def test_frames_hidden_by_an_edit_list_are_not_counted(tmp_path, settings):
    timestamps = [40 * (index - 5) for index in range(20)]
    items = read_frames(
        make_video(tmp_path / "a.mp4", create_numbered_frames(20), timestamps, **settings)
    )
    assert (get_frame_numbers(items), items[0].time) == (list(range(5, 20)), 0)


def test_frame_dropped_by_the_hevc_decoder_ends_the_clip(tmp_path):
    path = make_video(tmp_path / "a.mp4", create_numbered_frames(20), **HEVC)
    start, size = get_packet_spans(path)[7]
    content = bytearray(path.read_bytes())
    content[start + 6 : start + size] = bytes(size - 6)
    path.write_bytes(content)
    items = read_until_damage(path, "damaged")
    assert [item.time for item in items] == pytest.approx(0.04 * np.arange(len(items)))


@pytest.mark.parametrize(("name", "codec"), [("a.y4m", "rawvideo"), ("a.gif", "gif")])
def test_truncation_is_detected_without_an_index(tmp_path, name, codec):
    path = make_video(tmp_path / name, create_numbered_frames(9), codec=codec, pix_fmt="gray")
    path.write_bytes(path.read_bytes()[: get_packet_spans(path)[6][0] + 3])
    assert get_frame_numbers(read_until_damage(path, "truncated|decoded")) == list(range(6))


def test_mp4_without_an_index_is_reported_as_truncated(tmp_path):
    path = make_video(tmp_path / "a.mp4", create_numbered_frames(10))
    path.write_bytes(path.read_bytes().partition(b"moov")[0][:-4])
    with pytest.raises(InputError, match="truncated"):
        open_clip(path)
