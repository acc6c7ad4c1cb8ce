"""The manifest, the lock and the staged commits of `RunDirectory`."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gpuseg
from gpuseg.errors import OutputError
from gpuseg.io import RunWriter, read_run
from gpuseg.io.files import get_temporary_path
from gpuseg.io.run import Manifest, RunDirectory
from tests.io.test_run_writer import read_files, write_frame, write_run

EXPORTS = {"labels": ["yolo/{stem}.txt", "yolo/data.yaml"], "page": ["page/deep/index.html"]}
EXPORT_FILES = ["yolo/f0.txt", "yolo/f1.txt", "yolo/data.yaml", "page/deep/index.html"]


@pytest.fixture
def directory(tmp_path):
    write_run(tmp_path / "out", 2)
    return RunDirectory(tmp_path / "out")


def write_exports(directory, text, error=None):
    with directory.stage_exports(EXPORTS):
        for name in EXPORT_FILES:
            get_temporary_path(directory.path / name).write_text(text)
        if error:
            raise error


def write_partial_run(directory, frame_count):
    with pytest.raises(KeyboardInterrupt), RunWriter(directory, overwrite=True) as writer:
        for index in range(frame_count):
            write_frame(writer, index)
        raise KeyboardInterrupt
    return writer.directory.path


def test_manifest_keeps_unknown_keys_and_tolerates_malformed_lists():
    document = {"format": "gpuseg-run", "notes": [1], "extra_files": ["a", 2], "frame_folders": 3}
    manifest = Manifest.deserialize(document)
    assert (manifest.extra_files, manifest.frame_directories) == (("a",), ("masks",))
    assert manifest.serialize()["notes"] == [1]
    assert Manifest.deserialize([document]) is None


def test_second_writer_is_refused_and_lock_owner_is_not(directory):
    with directory.lock():
        with pytest.raises(OutputError, match="is locked"):
            write_run(directory.path, 1, overwrite=True)
        with pytest.raises(OutputError, match="is locked"):
            write_exports(RunDirectory(directory.path), "other")
        write_run(directory, 1, overwrite=True)
    assert set(read_files(directory.path)) == {"run.json", "frames.jsonl", "masks/f0.png"}


def test_lock_ends_with_its_process_and_leaves_directory_empty(tmp_path):
    script = (
        "import sys; from gpuseg.io.run import RunDirectory\n"
        "with RunDirectory(sys.argv[1]).lock(): print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path],
        cwd=Path(gpuseg.__file__).parents[1],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        process.stdout.readline()
        with pytest.raises(OutputError, match="is locked"):
            write_run(tmp_path, 1)
        process.kill()
    write_run(tmp_path, 1)
    assert set(read_files(tmp_path)) == {"run.json", "frames.jsonl", "masks/f0.png"}


def test_partial_replacement_is_kept_beside_complete_run_until_next_overwrite(directory):
    write_exports(directory, "old")
    expected = read_files(directory.path)
    replacement = write_partial_run(directory, 1)
    assert replacement == directory.path / "partial-replacement"
    assert (read_run(replacement).is_complete, read_run(replacement).frame_count) == (False, 1)
    assert read_files(directory.path).items() > expected.items()
    write_run(directory, 1, overwrite=True)
    assert set(read_files(directory.path)) == {"run.json", "frames.jsonl", "masks/f0.png"}


def test_replacement_without_frames_is_discarded(directory):
    expected = read_files(directory.path)
    write_partial_run(directory, 0)
    assert read_files(directory.path) == expected


@pytest.mark.parametrize("name", ["notes.txt", "masks/f0.png"])
def test_user_file_in_replacement_is_not_removed(directory, name):
    (write_partial_run(directory, 1) / name).write_text("mine")
    with pytest.raises(OutputError, match="not as gpuseg wrote it"):
        write_run(directory, 1, overwrite=True)


def test_mask_edited_during_replacement_prevents_commit(directory):
    with pytest.raises(OutputError, match=r"f1\.png"), RunWriter(directory, overwrite=True) as run:
        write_frame(run, 0)
        directory.list_masks()[1].write_text("edited")
    assert directory.list_masks()[1].read_text() == "edited"
    assert read_run(run.directory).frame_count == 1


@pytest.mark.parametrize("has_exports", [False, True])
def test_failed_exports_change_nothing(directory, has_exports):
    if has_exports:
        write_exports(directory, "old")
    expected = read_files(directory.path)
    with pytest.raises(MemoryError):
        write_exports(directory, "new", MemoryError)
    assert read_files(directory.path) == expected
    assert (directory.path / "page").exists() == has_exports


def test_interrupt_during_renames_publishes_all_exports(directory, monkeypatch):
    def replace(path, target, original=Path.replace):
        original(path, target)
        if target.name == "f0.txt":
            raise KeyboardInterrupt

    write_exports(directory, "old")
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(KeyboardInterrupt):
        write_exports(directory, "new")
    assert {(directory.path / name).read_text() for name in EXPORT_FILES} == {"new"}


def test_overwrite_removes_exports_and_their_temporary_files_only(directory):
    write_exports(directory, "old")
    for name in ("yolo/.f1.txt.gpuseg-draft", "yolo/.data.yaml.gpuseg-draft", "yolo/notes.txt"):
        (directory.path / name).touch()
    write_run(directory, 1, overwrite=True)
    expected = {"run.json", "frames.jsonl", "masks/f0.png", "yolo/notes.txt"}
    assert set(read_files(directory.path)) == expected
    assert not (directory.path / "page").exists()


def test_export_does_not_replace_user_file(directory):
    (directory.path / "yolo").mkdir()
    (directory.path / "yolo/f1.txt").touch()
    with pytest.raises(OutputError, match=r"f1\.txt was not written by gpuseg"):
        write_exports(directory, "new")
    assert directory.list_extra_names() == ()


def capture_kill_states(directory, monkeypatch, write):
    """Call `write`, and return copies of `directory` from before each rename and removal."""
    snapshots = []

    def add_snapshot(original):
        def call(path, *arguments, **options):
            snapshot = directory.path.with_name(f"snapshot-{len(snapshots)}")
            snapshots.append(shutil.copytree(directory, snapshot))
            return original(path, *arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(Path, name, add_snapshot(getattr(Path, name)))
        write()
    return snapshots


def test_kill_at_any_point_of_an_overwrite_leaves_one_whole_run(directory, monkeypatch):
    def read_run_files(path):
        files = read_files(path).items()
        return {key: data for key, data in files if not key.startswith(("partial-", ".gpuseg-lo"))}

    write_exports(directory, "old")
    old_files = read_run_files(directory.path)
    snapshots = capture_kill_states(
        directory, monkeypatch, lambda: write_run(directory.path, 3, overwrite=True)
    )
    expected = {2: old_files, 3: read_run_files(directory.path)}
    frame_counts = [read_run(snapshot).frame_count for snapshot in snapshots]
    assert frame_counts == sorted(frame_counts) and {*frame_counts} == {2, 3}
    for snapshot, frame_count in zip(snapshots, frame_counts, strict=True):
        assert read_run_files(snapshot) == expected[frame_count]
        write_run(snapshot, 1, overwrite=True)
        assert {path.name for path in snapshot.iterdir()} == {"run.json", "frames.jsonl", "masks"}


def test_kill_at_any_point_of_an_export_leaves_one_whole_export(directory, monkeypatch):
    write_exports(directory, "old")
    contents = set()
    for snapshot in capture_kill_states(
        directory, monkeypatch, lambda: write_exports(directory, "new")
    ):
        assert read_run(snapshot).is_complete
        contents.add(tuple((snapshot / name).read_text() for name in EXPORT_FILES))
        write_exports(RunDirectory(snapshot), "again")
    assert contents == {("old",) * 4, ("new",) * 4}


def test_temporary_file_of_killed_export_is_not_published_by_another(directory):
    write_exports(directory, "old")
    get_temporary_path(directory.path / "yolo/f0.txt").write_text("truncated")
    with directory.stage_exports({"coco": ["coco.json"]}):
        get_temporary_path(directory.path / "coco.json").write_text("new")
    assert (directory.path / "yolo/f0.txt").read_text() == "old"


def test_overwrite_removes_abandoned_tracking_directories_only(directory):
    write_run(directory.path / ".tracking-ab3_x9zq", 1)
    (directory.path / ".tracking-my_notes").mkdir()
    (directory.path / ".tracking-my_notes/a.txt").touch()
    write_run(directory, 1, overwrite=True)
    assert [path.name for path in directory.path.glob(".*")] == [".tracking-my_notes"]
