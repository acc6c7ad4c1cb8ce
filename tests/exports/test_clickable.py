"""The files of the clickable export. The player is tested in test_player.py."""

import json
import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given

from gpuseg.exports import export
from gpuseg.exports.frames import extract_instances
from support import strategies
from tests.exports.runs import draw_moving_shapes, make_run
from tests.io.videos import av, create_numbered_frames, make_video


def read_cues(path):
    """Return each cue's start, end and content, as FFmpeg parses them."""
    with av.open(path) as container:
        packets = [packet for packet in container.demux() if packet.size]
        return [(cue.pts, cue.pts + cue.duration, json.loads(bytes(cue))) for cue in packets]


def rasterize_path(path, shape):
    """Return the pixels whose centers are inside a polygonal SVG `path`, by the even-odd rule."""
    rows, columns = np.indices(shape) + 0.5
    inside = np.zeros(shape, bool)
    assert re.fullmatch(r"(M\d+ \d+l[-\d ]+z)+", path)
    for ring in path.split("z")[:-1]:
        points = np.array(re.findall(r"-?\d+", ring), int).reshape(-1, 2).cumsum(axis=0).tolist()
        for (x0, y0), (x1, y1) in pairwise([*points, points[0]]):
            if y0 != y1:
                crossing = x0 + (rows - y0) * (x1 - x0) / (y1 - y0)
                inside ^= ((y0 < rows) != (y1 < rows)) & (columns < crossing)
    return inside


def encode_mask_path(mask):
    from gpuseg.exports.clickable import encode_svg_path

    return encode_svg_path(*extract_instances(mask.astype(np.uint8, order="C")))


def test_cue_intervals_match_frame_durations(tmp_path):
    times = [500, 510, 700, 733, 3_700_000]
    source = make_video(tmp_path / "a.mkv", create_numbered_frames(5), times)
    (page,) = export(make_run(tmp_path / "out", source), "clickable")
    cues = read_cues(page.with_name("outlines.vtt"))
    assert [cue[:2] for cue in cues] == [*pairwise([0, 10, 200, 233, 3_699_500, 7_398_767])]
    for index, (_, _, content) in enumerate(cues):
        assert content["frame"] == index
        labels = sum(
            entry["id"] * rasterize_path(entry["path"], (48, 64)) for entry in content["objects"]
        )
        assert (labels != draw_moving_shapes(index, (48, 64))).sum() <= 4


def test_curved_outline_error_is_under_two_pixels():
    rows, columns = np.indices((540, 960))
    radius, angle = np.hypot(rows - 270, columns - 480), np.arctan2(rows - 270, columns - 480)
    depth = np.minimum(200 + 40 * np.sin(5 * angle) - radius, radius - 50)
    mismatched = rasterize_path(encode_mask_path(depth > 0), depth.shape) != (depth > 0)
    assert np.abs(depth[mismatched]).max() < 2


@pytest.mark.parametrize("cell_size", [1, 4, 30])
def test_noise_mask_takes_under_one_kilobyte_per_frame(tmp_path, cell_size):
    def draw_noise(index, shape):
        cells = np.random.default_rng(index).integers(0, 2, shape, np.uint8)
        return 255 * cells[np.ix_(*(np.arange(side) // cell_size for side in shape))]

    source = make_video(tmp_path / "a.mp4", create_numbered_frames(2, (360, 640)))
    (page,) = export(make_run(tmp_path / "out", source, draw_noise), "clickable")
    for name in ("outlines.vtt", "outlines.js"):
        assert 200 < page.with_name(name).stat().st_size < 2000


@given(strategies.sizes().flatmap(strategies.masks).filter(np.any))
def test_outline_stays_within_bounding_box(mask):
    rows, columns = np.nonzero(mask)
    inside = rasterize_path(encode_mask_path(mask), (50, 50))
    assert inside.any()
    inside[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1] = False
    assert not inside.any()
