import json
from dataclasses import dataclass
from hashlib import sha256

import numpy as np
import pytest
from PIL import Image

from gpuseg.errors import OutputError
from gpuseg.frame import Frame
from gpuseg.io import RunWriter, SourceFrame, open_clip, read_mask, read_run


@dataclass
class StubObject:
    id: int
    box: tuple[int, int, int, int] | None


def write_frame(run, index):
    source = SourceFrame(Frame((np.zeros((3, 4, 3), np.uint8),)), index, index / 2, f"f{index}")
    run.write(
        source, np.full((3, 4), index, np.uint8), [StubObject(1, (0, 0, 4, 3)), StubObject(2, None)]
    )


def write_run(directory, frame_count, **options):
    with RunWriter(directory, **options) as run:
        for index in range(frame_count):
            write_frame(run, index)


def read_files(directory):
    files = filter(lambda path: path.is_file(), directory.rglob("*"))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def read_manifest(directory):
    return json.loads((directory / "run.json").read_text())


def read_lines(directory):
    return [json.loads(line) for line in (directory / "frames.jsonl").read_text().splitlines()]


def test_writer_creates_expected_layout(tmp_path):
    Image.new("RGB", (4, 3)).save(tmp_path / "0.png")
    out = tmp_path / "new" / "out"
    with open_clip(tmp_path) as clip, RunWriter(out) as run:
        run.describe(clip, device="cpu", settings={"steps": 3}, prompts=[{"frame": 0}])
        write_frame(run, 0)
        write_frame(run, 1)
        assert read_manifest(out)["status"] == "partial"

    assert set(read_files(out)) == {"run.json", "frames.jsonl", "masks/f0.png", "masks/f1.png"}
    assert (read_mask(out / "masks/f1.png") == 1).all()
    objects = [{"id": 1, "box": [0, 0, 4, 3]}, {"id": 2, "box": None}]
    assert read_lines(out)[1] == {"index": 1, "time": 0.5, "stem": "f1", "objects": objects}
    assert read_manifest(out) == {
        "format_version": 1,
        "format": "gpuseg-run",
        "status": "complete",
        "frame_count": 2,
        "device": "cpu",
        "decoder": "software",
        "settings": {"steps": 3},
        "prompts": [{"frame": 0}],
        "input": {
            "path": str(tmp_path),
            "fingerprint": clip.fingerprint,
            "checksum": sha256(sha256((tmp_path / "0.png").read_bytes()).digest()).hexdigest(),
            "time_base": "1/25",
        },
        "frame_folders": ["masks"],
        "extra_files": [],
    }


def test_run_is_partial_while_exports_are_pending(tmp_path):
    with RunWriter(tmp_path / "pending") as run:
        run.record(pending_exports=["coco"])
    with pytest.raises(KeyboardInterrupt), RunWriter(tmp_path / "stopped") as run:
        run.record(pending_exports=["coco"])
        raise KeyboardInterrupt
    pending, stopped = read_manifest(tmp_path / "pending"), read_manifest(tmp_path / "stopped")
    assert (pending["status"], pending["pending_exports"]) == ("partial", ["coco"])
    assert (stopped["status"], "pending_exports" in stopped) == ("partial", False)


def test_interrupt_keeps_finished_frames(tmp_path):
    with pytest.raises(KeyboardInterrupt), RunWriter(tmp_path) as run:
        for index in range(9):
            write_frame(run, index)
        raise KeyboardInterrupt
    assert (read_manifest(tmp_path)["status"], read_manifest(tmp_path)["frame_count"]) == (
        "partial",
        9,
    )
    assert len(read_lines(tmp_path)) == len(read_files(tmp_path / "masks")) == 9


def test_write_error_on_last_frame_is_raised(tmp_path):
    with pytest.raises(OutputError, match=r"f1\.png"), RunWriter(tmp_path) as run:
        (tmp_path / "masks/f1.png").mkdir()
        write_frame(run, 0)
        write_frame(run, 1)
    assert (read_manifest(tmp_path)["status"], read_manifest(tmp_path)["frame_count"]) == (
        "partial",
        1,
    )
    assert set(read_files(tmp_path)) == {"run.json", "frames.jsonl", "masks/f0.png"}


def test_full_disk_leaves_whole_lines(tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OutputError, match=r"frames\.jsonl"):
            write_run(tmp_path, 50)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert 0 < len(read_lines(tmp_path)) == read_manifest(tmp_path)["frame_count"] < 50


def test_overwrite_removes_only_previous_run(tmp_path):
    out = tmp_path / "out"
    write_run(out, 5, extra_files=["overlay.mp4", "../outside.txt"])
    for name in ("overlay.mp4", "notes.txt", "masks/.DS_Store", "../outside.txt"):
        (out / name).write_text("content")
    write_run(out, 1, overwrite=True)
    # It was written after the run had ended, and so has no checksum.
    (backup,) = out.glob("earlier-exports-*/overlay.mp4")
    kept = {"notes.txt", "masks/.DS_Store", backup.relative_to(out).as_posix()}
    assert set(read_files(out)) == {"run.json", "frames.jsonl", "masks/f0.png"} | kept
    assert len(read_lines(out)) == 1
    assert (tmp_path / "outside.txt").exists()


def assert_refused(directory, message, **options):
    before = read_files(directory)
    with pytest.raises(OutputError, match=message):
        write_run(directory, 1, **options)
    assert read_files(directory) == before


def test_non_empty_directory_is_refused(tmp_path):
    write_run(tmp_path, 2)
    assert_refused(tmp_path, "--overwrite")


@pytest.mark.parametrize("name", ["masks/f1.png", "masks/mine.png", "run.json", "overlay.mp4"])
def test_user_file_is_never_replaced(tmp_path, name):
    write_run(tmp_path, 2)
    (tmp_path / name).write_text("{}")
    assert_refused(tmp_path, "not as gpuseg wrote it", overwrite=True, extra_files=["overlay.mp4"])


@pytest.mark.parametrize("name", ["masks", "masks/f1.png", "clip.mp4"])
def test_input_is_never_replaced(tmp_path, name):
    write_run(tmp_path, 2, extra_files=["clip.mp4"])
    (tmp_path / "clip.mp4").touch()
    inputs = [tmp_path / "masks" / ".." / name]
    assert_refused(tmp_path, "replace the input", overwrite=True, inputs=inputs)


@pytest.mark.parametrize("name", ["file", "file/out"])
def test_file_as_output_is_refused(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match="file"):
        write_run(tmp_path / name, 1, overwrite=True)


def test_object_255_reads_back_beside_other_ids(tmp_path):
    labels = np.array([[0, 1, 255, 255]] * 3, np.uint8)
    with RunWriter(tmp_path) as run:
        run.write(SourceFrame(Frame((np.zeros((3, 4, 3), np.uint8),)), 0, 0, "f0"), labels, [])
    (frame,) = read_run(tmp_path)
    assert np.array_equal(frame.labels(), labels)
    # Saving it again drops the checksum, as an editor does.
    Image.open(frame.path).copy().save(frame.path)
    assert np.array_equal(frame.labels(), labels)
