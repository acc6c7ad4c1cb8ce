from contextlib import closing
from threading import Event

import numpy as np
import pytest
from PIL import Image

from gpuseg import InputError
from gpuseg.io import open_clip
from gpuseg.io.sources import clip as clip_module
from gpuseg.io.sources import indexed_clip
from gpuseg.io.sources.indexed_clip import IndexedClip
from tests.io.videos import get_packet_spans, make_video

FRAME_COUNT = 100
# Seeks, backward steps across key frames, forward steps, and both ends.
ACCESS_ORDER = [99, 0, 70, 69, 68, 41, 40, 39, 38, 5, 6, 7, 98, 99, 33, 64, 1]
B_FRAMES = {"x264-params": "keyint=20:bframes=3:b-adapt=0:scenecut=0"}
VIDEOS = {
    "b-frames.mp4": dict(options=B_FRAMES),
    "open-gop.mp4": dict(options={"x264-params": B_FRAMES["x264-params"] + ":open-gop=1"}),
    "variable.mkv": dict(milliseconds=[500 + 10 * k + k * k for k in range(FRAME_COUNT)]),
    "rotated.mp4": dict(options=B_FRAMES, prepare=lambda stream: stream.set_display_rotation(90)),
    "no-count.ts": dict(options=B_FRAMES),
    "shuffled.avi": dict(options=B_FRAMES),
    "no-timestamps.h264": dict(options=B_FRAMES),
}


def create_frames():
    texture = np.random.default_rng(0).integers(0, 256, (32, 48 + FRAME_COUNT, 3), np.uint8)
    return [texture[:, k : k + 48].copy() for k in range(FRAME_COUNT)]


@pytest.fixture(autouse=True)
def small_cache(monkeypatch):
    monkeypatch.setattr(indexed_clip, "CACHE_BYTES", 10_000)


def assert_matches_sequential_reading(path):
    with open_clip(path) as sequential:
        items = list(sequential)
    with closing(IndexedClip(path)) as clip:
        clip.is_counted.wait()
        assert (list(clip.times), clip.damage) == ([item.time for item in items], None)
        for index in ACCESS_ORDER:
            np.testing.assert_equal(clip.get_frame(index).planes, items[index].frame.planes)
        assert len(clip._cache) <= 4


@pytest.mark.parametrize("name", VIDEOS)
def test_video_random_access_matches_sequential_reading(tmp_path, name):
    assert_matches_sequential_reading(make_video(tmp_path / name, create_frames(), **VIDEOS[name]))


def test_directory_random_access_matches_sequential_reading(tmp_path):
    for index, rgb in enumerate(create_frames()):
        Image.fromarray(rgb).save(tmp_path / f"{index}.bmp")
    assert_matches_sequential_reading(tmp_path)


def test_invalid_image_does_not_block_other_frames(tmp_path):
    for index, size in enumerate([(8, 6), (9, 6), (8, 6), (8, 6)]):
        Image.new("RGB", size, (index, 0, 0)).save(tmp_path / f"{index}.png")
    (tmp_path / "2.png").write_text("not an image")
    with closing(IndexedClip(tmp_path)) as clip:
        for index, message in (
            (1, "frame 1 has size 9x6, expected 8x6"),
            (2, "2.png"),
            (2, "2.png"),
        ):
            with pytest.raises(InputError, match=message):
                clip.get_frame(index)
        assert clip.get_frame(3).planes[0][0, 0, 0] == 3


def test_frames_are_readable_during_indexing(tmp_path, monkeypatch):
    path = make_video(tmp_path / "clip.mp4", create_frames(), options=B_FRAMES)
    with open_clip(path) as sequential:
        items = list(sequential)
    reached, resume, original_next = Event(), Event(), clip_module.Clip.__next__

    def pause_at_frame_50(clip):
        item = original_next(clip)
        if item.index == 50:
            reached.set()
            resume.wait()
        return item

    monkeypatch.setattr(clip_module.Clip, "__next__", pause_at_frame_50)
    with closing(IndexedClip(path)) as clip:
        try:
            reached.wait()
            np.testing.assert_equal(clip.get_frame(49).planes, items[49].frame.planes)
            with pytest.raises(InputError, match="expected 0 to 49"):
                clip.get_frame(50)
        finally:
            resume.set()
        clip.is_counted.wait()
        for index in range(50, FRAME_COUNT):
            np.testing.assert_equal(clip.get_frame(index).planes, items[index].frame.planes)


def test_indexing_stops_at_damage(tmp_path):
    path = make_video(tmp_path / "clip.mkv", create_frames(), options=B_FRAMES)
    path.write_bytes(path.read_bytes()[: get_packet_spans(path)[60][0] + 20])
    with closing(IndexedClip(path)) as clip:
        clip.is_counted.wait()
        assert 50 < len(clip.times) <= 60
        assert f"frame {len(clip.times)}" in clip.damage
        assert clip.get_frame(len(clip.times) - 1).shape == (32, 48)
