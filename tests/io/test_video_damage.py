"""Damage that FFmpeg's demuxers skip, and joined files, which are not damaged."""

import numpy as np
import pytest

from gpuseg.errors import DamagedInputError
from gpuseg.io import open_clip
from support.images import make_natural_image
from tests.io.videos import av, get_packet_spans, make_video

MJPEG = {"codec": "mjpeg", "pix_fmt": "yuvj420p"}
H264 = {"options": {"g": "12", "bf": "0"}}
HEVC = {"codec": "libx265", "options": {"x265-params": "log-level=none:pools=none:keyint=12"}}
VIDEOS = {
    "mjpeg.avi": MJPEG,
    "a.flv": H264,
    "h264.avi": H264,
    "a.wmv": {"codec": "wmv2", "options": {"qmax": "3"}},
    "a.h264": H264,
    "a.hevc": HEVC,
    "a.ts": H264,
    "a.m2ts": H264,
    "a.m2v": {"codec": "mpeg2video", "options": {"qmax": "3"}},
    "a.mxf": {"codec": "mpeg2video"},
    "a.ivf": {"codec": "libvpx"},
    "a.ogg": {"codec": "libvpx", "options": {"g": "6"}},
}


def create_frames(count=50):
    noise = np.random.default_rng(0).integers(0, 60, (count, 48, 64, 3), np.uint8)
    return [
        np.roll(make_natural_image(48, 64), index, axis=1) // 2 + noise[index]
        for index in range(count)
    ]


def read_luma(path, planes):
    with open_clip(path) as clip:
        for item in clip:
            planes.append(item.frame.planes[0].tobytes())
    return planes


def zero_fifth(content, index):
    start, stop = len(content) * index // 5, len(content) * (index + 1) // 5
    return content[:start] + bytes(stop - start) + content[stop:]


def assert_leading_frames_are_kept(path, damage, min_count=10):
    expected, planes = read_luma(path, []), []
    assert len(expected) == 50
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DamagedInputError):
        read_luma(path, planes)
    assert len(planes) >= min_count
    assert planes == expected[: len(planes)]


@pytest.mark.parametrize("fifth", [2, 3, 4])
@pytest.mark.parametrize("name", VIDEOS)
def test_zeroed_fifth_ends_the_clip(tmp_path, name, fifth):
    path = make_video(tmp_path / name, create_frames(), **VIDEOS[name])
    assert_leading_frames_are_kept(path, lambda content: zero_fifth(content, fifth))


@pytest.mark.parametrize("name", ["a.ogg", "a.wmv", "a.mxf"])
def test_truncation_ends_the_clip(tmp_path, name):
    path = make_video(tmp_path / name, create_frames(), **VIDEOS[name])
    assert_leading_frames_are_kept(path, lambda content: content[: len(content) * 3 // 5])


def test_ogg_without_its_last_page_is_truncated(tmp_path):
    path = make_video(tmp_path / "a.ogg", create_frames(), **VIDEOS["a.ogg"])
    assert_leading_frames_are_kept(path, lambda content: content[: content.rindex(b"OggS")])


def test_zeroed_payloads_within_one_asf_packet_are_damage(tmp_path):
    path = make_video(tmp_path / "a.wmv", 50 * create_frames(1), codec="wmv2", options={"g": "99"})
    with av.open(str(path)) as container:
        packets = [packet for packet in container.demux(video=0) if packet.size]
    content = path.read_bytes()
    start = content.index(bytes(packets[0])[-16:]) + 400
    assert_leading_frames_are_kept(path, lambda c: c[:start] + bytes(100) + c[start + 100 :], 3)


def test_zero_padding_between_units_is_not_damage(tmp_path):
    path = make_video(tmp_path / "a.h264", create_frames(), **H264)
    expected, content = read_luma(path, []), path.read_bytes()
    spans = get_packet_spans(path)
    path.write_bytes(b"".join(content[start : start + size] + bytes(99) for start, size in spans))
    assert read_luma(path, []) == expected


def test_missing_ts_packets_are_damage(tmp_path):
    path = make_video(tmp_path / "a.ts", create_frames(), **H264)
    spans = get_packet_spans(path)
    start, stop = spans[17][0], spans[18][0]
    assert_leading_frames_are_kept(path, lambda content: content[:start] + content[stop:])


def test_zeroed_slice_is_detected_before_the_hardware_decoder(tmp_path, mock_decoder):
    path = make_video(tmp_path / "a.mp4", create_frames(), options={"qp": "10", "bf": "0"})
    start, size = get_packet_spans(path)[20]
    content = bytearray(path.read_bytes())
    content[start + size // 2 : start + size // 2 + 64] = bytes(64)
    path.write_bytes(content)
    # The software decoder's flag has another message, and NVDEC does not set it.
    message = "frame 20: the file is truncated or damaged"
    with open_clip(path, gpu=0) as clip, pytest.raises(DamagedInputError, match=message):
        assert clip.decoder == "NVDEC on cuda:0"
        list(clip)


@pytest.mark.parametrize("counts", [(30, 14), (14, 30, 9, 20, 5)])
@pytest.mark.parametrize("settings", [{}, HEVC], ids=["h264", "hevc"])
@pytest.mark.parametrize("suffix", ["ts", "m2ts", "mkv"])
def test_concatenated_files_are_one_clip(tmp_path, suffix, settings, counts):
    parts = [make_video(tmp_path / f"{n}.{suffix}", create_frames(n), **settings) for n in counts]
    path = tmp_path / f"joined.{suffix}"
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    assert read_luma(path, []) == [plane for part in parts for plane in read_luma(part, [])]


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_hevc_segments_joined_at_an_open_gop_are_not_damaged(tmp_path, suffix):
    source_path = make_video(tmp_path / "source.mp4", create_frames(), **HEVC)
    path = tmp_path / f"joined.{suffix}"
    with av.open(str(source_path)) as source, av.open(str(path), "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux(video=0) if packet.size]
        keys = [index for index, packet in enumerate(packets) if packet.is_keyframe]
        shift = packets[keys[2]].dts - packets[keys[1]].dts
        for packet in packets[keys[2] :]:
            packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
        for packet in packets[: keys[1]] + packets[keys[2] :]:
            packet.stream = stream
            output.mux(packet)
    with av.open(str(path)) as container:
        expected_count = sum(1 for _ in container.decode(video=0))
    assert len(read_luma(path, [])) == expected_count > 24
