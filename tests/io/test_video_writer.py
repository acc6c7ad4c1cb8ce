from fractions import Fraction

import numpy as np
import pytest

from gpuseg.io import open_clip
from tests.io.videos import av, convert_to_rgb


def test_output_is_browser_compatible_and_preserves_colors(tmp_path):
    from gpuseg.io.video.writer import write_video

    path, color = tmp_path / "a:b.mp4", (210, 60, 120)
    write_video(path, 5 * [np.full((35, 51, 3), color, np.uint8)], Fraction(30000, 1001))

    with av.open(f"file:{path}") as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 52, 36)
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    with open_clip(path) as clip:
        items = list(clip)
    assert [item.time for item in items] == [n * 1001 / 30000 for n in range(5)]
    assert np.abs(convert_to_rgb(items[0].frame) - color).max() <= 3


def test_interrupted_write_leaves_no_file(tmp_path):
    from gpuseg.io.video.writer import write_video

    def generate_frames():
        yield from 80 * [np.zeros((16, 16, 3), np.uint8)]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_video(tmp_path / "a.mp4", generate_frames(), 25)
    assert not list(tmp_path.iterdir())


def test_timestamps_start_at_0_and_the_last_frame_repeats_the_previous_duration(tmp_path):
    from gpuseg.io.video.writer import create_palette_frame, open_video

    labels, colors = np.uint8([[0] * 16 + [1] * 17] * 15), np.float32([[255, 0, 0], [9, 99, 199]])
    with open_video(tmp_path / "a.mp4", Fraction(1, 1000), fast=True) as write:
        for time in (-0.5, 0.0, 0.25):
            write(create_palette_frame(labels, colors), time)

    with av.open(tmp_path / "a.mp4") as container:
        assert container.duration == av.time_base
    with open_clip(tmp_path / "a.mp4") as clip:
        items = list(clip)
    assert [item.time for item in items] == [0, 0.5, 0.75]
    assert np.abs(convert_to_rgb(items[0].frame)[:15, :33] - colors[labels]).max() <= 4
