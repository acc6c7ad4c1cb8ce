import json
import shutil

import numpy as np
import pytest
from PIL import Image

from gpuseg.errors import InputError
from gpuseg.io import RunWriter, open_clip, read_run
from gpuseg.io.palette_png import PALETTE
from tests.io.test_run_writer import read_lines, read_manifest

STEMS = ["a1", "a2", "a10"]


@pytest.fixture
def run_path(tmp_path):
    (tmp_path / "in").mkdir()
    for level, stem in enumerate(STEMS):
        Image.new("L", (4, 3), 10 * level).save(tmp_path / "in" / f"{stem}.png")
    with open_clip(tmp_path / "in") as clip, RunWriter(tmp_path / "out") as run:
        run.describe(clip, device="cpu", settings={}, prompts=[])
        for item in clip:
            run.write(item, np.full((3, 4), 253 + item.index, np.uint8), [])
    return tmp_path / "out"


def edit_manifest(run_path, **changes):
    (run_path / "run.json").write_text(json.dumps(read_manifest(run_path) | changes))


def write_lines(run_path, records):
    (run_path / "frames.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))


def test_with_input_pairs_frames_with_input(run_path):
    run = read_run(run_path)
    assert (run.is_complete, run.frame_count) == (True, 3)
    assert [
        (item.index, item.time, item.stem, labels.max(), frame.planes[0].max())
        for item, labels, frame in run.with_input()
    ] == [(n, n / 25, stem, 253 + n, 10 * n) for n, stem in enumerate(STEMS)]


def test_lines_without_stems_use_image_names(run_path):
    write_lines(run_path, [{"index": n, "time": 0, "objects": []} for n in range(3)])
    assert [item.stem for item in read_run(run_path)] == STEMS


def test_killed_run_ignores_incomplete_line(run_path):
    edit_manifest(run_path, status="partial", frame_count=0)
    (run_path / "frames.jsonl").write_bytes((run_path / "frames.jsonl").read_bytes()[:-9])
    run = read_run(run_path)
    assert (run.is_complete, run.frame_count, len(list(run))) == (False, 2, 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "other"}, "not a run directory"),
        ({"format_version": 2}, "version 2"),
        ({"frame_count": 4}, "has 3 frames"),
        ({"input": None}, "path of its input"),
    ],
)
def test_inconsistent_manifest_is_refused(run_path, changes, message):
    edit_manifest(run_path, **changes)
    with pytest.raises(InputError, match=message):
        list(read_run(run_path).with_input())


@pytest.mark.parametrize("change", [{"stem": "../a2"}, {"stem": 2}, {"index": 0}, {"time": None}])
def test_damaged_line_error_gives_line_number(run_path, change):
    first, second, third = read_lines(run_path)
    write_lines(run_path, [first, second | change, third])
    with pytest.raises(InputError, match="line 2"):
        list(read_run(run_path))


def test_input_may_move_but_not_change(run_path, tmp_path):
    moved = shutil.move(tmp_path / "in", tmp_path / "moved")
    assert len(list(read_run(run_path, moved).with_input())) == 3
    Image.new("L", (4, 3), 99).save(moved / "a2.png")
    with pytest.raises(InputError, match="not the input"):
        read_run(run_path, moved).open_input()


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "a smaller palette"])
def test_mask_saved_by_editor_keeps_ids(run_path, mode):
    item = next(iter(read_run(run_path)))
    ids = np.array([[5, 5, 5], [2, 2, 0]], np.uint8)
    image = Image.fromarray(PALETTE[ids])
    (image.convert(mode) if mode.isupper() else image.quantize()).save(item.path)
    assert np.array_equal(item.labels(), ids)

    image.putpixel((0, 0), (100, 3, 3))
    image.save(item.path)
    with pytest.raises(InputError, match="colors outside the DAVIS palette"):
        item.labels()
