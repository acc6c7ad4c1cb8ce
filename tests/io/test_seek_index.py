"""Frames read backward are identical to the frames read forward."""

import os
import tracemalloc
from itertools import islice

import numpy as np
import pytest

from gpuseg import InputError
from gpuseg.io import open_clip
from gpuseg.io.images import write_image
from gpuseg.io.video import reader, seek_index
from support.images import make_natural_image
from tests.io.videos import make_video

FRAME_COUNT = 60
FRAME_BYTES = 48 * 64 * 3 // 2
B_FRAMES = "keyint=10:min-keyint=10:scenecut=0:bframes=3:b-adapt=0"
VARIABLE_TIMES = np.cumsum(np.resize([20, 90, 33, 7], FRAME_COUNT)).tolist()


def create_x264_settings(parameters):
    return {"options": {"x264-params": parameters}}


@pytest.fixture(autouse=True)
def dense_seek_points(monkeypatch):
    monkeypatch.setattr(seek_index, "MIN_SEEK_POINT_SPACING", 8)


@pytest.fixture
def decoded(monkeypatch):
    """The timestamps of all decoded frames."""
    timestamps, decode = [], reader.decode_intact_frames

    def decode_and_record(*arguments):
        for av_frame in decode(*arguments):
            timestamps.append(av_frame.pts)
            yield av_frame

    monkeypatch.setattr(reader, "decode_intact_frames", decode_and_record)
    return timestamps


def create_panning_frames(count=FRAME_COUNT, size=(48, 64)):
    return [np.roll(make_natural_image(*size), index, axis=1) for index in range(count)]


def get_pixels(frames):
    return [[(plane.shape, plane.tobytes()) for plane in frame.planes] for frame in frames]


VIDEOS = {
    "b-frames.mp4": create_x264_settings(B_FRAMES),
    "b-frames.avi": create_x264_settings(B_FRAMES),
    "open-gop.mp4": create_x264_settings(f"{B_FRAMES}:open-gop=1"),
    "open-gop.mkv": create_x264_settings(f"{B_FRAMES}:open-gop=1"),
    "open-gop.ts": create_x264_settings(f"{B_FRAMES}:open-gop=1"),
    "refresh.mkv": create_x264_settings("keyint=10:intra-refresh=1"),
    "variable.mkv": {**create_x264_settings(B_FRAMES), "milliseconds": VARIABLE_TIMES},
    "late.mp4": {
        **create_x264_settings(B_FRAMES),
        "milliseconds": [5000 + time for time in VARIABLE_TIMES],
    },
    "mid-gop.ts": {**create_x264_settings(B_FRAMES), "skip": 3},
    "raw.h264": create_x264_settings(B_FRAMES),
    "rotated.mp4": {
        **create_x264_settings(B_FRAMES),
        "prepare": lambda stream: stream.set_display_rotation(90),
    },
    "intra.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": {"bf": "2", "g": "9"}},
}


@pytest.mark.parametrize("name", VIDEOS)
def test_backward_frames_are_identical_and_decode_count_is_linear(tmp_path, name, decoded):
    with open_clip(
        make_video(tmp_path / name, create_panning_frames(), **VIDEOS[name]), True
    ) as clip:
        forward = get_pixels(item.frame for item in clip)
        decoded.clear()
        assert get_pixels(clip.backward(len(forward))) == forward[::-1]
        assert len(decoded) < 3 * FRAME_COUNT
        assert get_pixels(clip.backward(21)) == forward[:21][::-1]


def test_long_gop_is_split_into_bounded_segments(tmp_path, monkeypatch, decoded):
    monkeypatch.setattr(seek_index, "MAX_SEGMENT_BYTES", 25 * FRAME_BYTES)
    video = make_video(
        tmp_path / "a.mp4", create_panning_frames(), **create_x264_settings("keyint=999:scenecut=0")
    )
    with open_clip(video, reversible=True) as clip:
        forward = get_pixels(item.frame for item in clip)
        decoded.clear()
        assert get_pixels(clip.backward(FRAME_COUNT)) == forward[::-1]
    assert len(decoded) == 60 + 35 + 10


DECODE_COUNTER = """
from gpuseg.io.video import reader

def decode_and_count(*arguments, decode=reader.decode_intact_frames):
    for av_frame in decode(*arguments):
        with open({path!r}, "a") as file:
            file.write("x")
        yield av_frame

reader.decode_intact_frames = decode_and_count
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="decoder checkpoints need fork")
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.h264"])
def test_decode_count_of_a_long_gop_is_n_log_n(tmp_path, monkeypatch, decoded, name):
    monkeypatch.setattr(seek_index, "MAX_SEGMENT_BYTES", 8 * FRAME_BYTES)
    counter = tmp_path / "worker-decodes"
    (tmp_path / "sitecustomize.py").write_text(DECODE_COUNTER.format(path=str(counter)))
    monkeypatch.syspath_prepend(tmp_path)
    # Noise makes the file larger than FFmpeg's read buffer, so file offsets matter.
    frames = list(np.random.default_rng(0).integers(0, 256, (256, 48, 64, 3), np.uint8))
    settings = create_x264_settings("keyint=999:scenecut=0:qp=10")
    with open_clip(make_video(tmp_path / name, frames, **settings), reversible=True) as clip:
        forward = get_pixels(item.frame for item in clip)
        decoded.clear()
        assert get_pixels(clip.backward(256)) == forward[::-1]
        # 32 segments take 5 bisections. Decoding each from the key frame would take 4,224.
        assert len(decoded) + counter.stat().st_size == 256 + 5 * 128
        assert get_pixels(islice(clip.backward(250), 20)) == forward[249:229:-1]


def test_segment_is_not_held_in_memory(tmp_path):
    video = make_video(
        tmp_path / "a.mp4",
        create_panning_frames(size=(192, 256)),
        **create_x264_settings("scenecut=0"),
    )
    with open_clip(video, reversible=True) as clip:
        count = sum(1 for _ in clip)
        tracemalloc.start()
        try:
            assert sum(1 for _ in clip.backward(count)) == FRAME_COUNT
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert peak < 8 * 16 * FRAME_BYTES


@pytest.mark.parametrize("name", ["a.mp4", "frames"])
def test_forward_pass_continues_after_backward_and_count(tmp_path, name):
    make_video(tmp_path / "a.mp4", create_panning_frames(20), **create_x264_settings(B_FRAMES))
    for index, frame in enumerate(create_panning_frames(20)):
        write_image(tmp_path / "frames" / f"{index}.png", frame)
    with open_clip(tmp_path / name, reversible=True) as clip:
        forward = get_pixels(item.frame for item in islice(clip, 12))
        assert get_pixels(clip.backward(12)) == forward[::-1]
        assert (clip.count_up_to(15), clip.count_up_to(10**30)) == (15, 20)
        assert [item.index for item in clip] == list(range(12, 20))


def test_replaced_video_is_detected(tmp_path):
    with open_clip(
        make_video(tmp_path / "a.mp4", create_panning_frames(20)), reversible=True
    ) as clip:
        list(clip)
        make_video(tmp_path / "a.mp4", create_panning_frames(20)[::-1])
        with pytest.raises(InputError, match="frame 19 has changed"):
            next(clip.backward(20))
