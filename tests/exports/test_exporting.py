"""An export is atomic, and never destroys data."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gpuseg import GpusegError, InputError, OutputError
from gpuseg.exports import EXPORTS, check_exports, export
from gpuseg.io.prompts_file import ObjectLabel
from gpuseg.io.run import RunDirectory
from support import strategies
from tests.exports.runs import make_frames, make_run, read_manifest, read_tree
from tests.io.videos import create_numbered_frames, make_video


@pytest.fixture
def source(tmp_path):
    return make_video(tmp_path / "a.mp4", create_numbered_frames(6))


@pytest.fixture
def run(tmp_path, source):
    return make_run(tmp_path / "out", source)


def make_failing_progress(failing_index, error):
    @contextmanager
    def progress(_, frame_count):
        indices = iter(range(frame_count))

        def advance():
            if next(indices) == failing_index:
                raise error

        yield advance

    return progress


def export_in_subprocess(run, setup_code):
    program = f"""
import os, sys, contextlib
from gpuseg import GpusegError
from gpuseg.exports import EXPORTS, export
progress = None
{setup_code}
try:
    export(sys.argv[1], EXPORTS, progress=progress)
except GpusegError as error:
    sys.exit(str(error))
"""
    return subprocess.run([sys.executable, "-c", program, run], capture_output=True, text=True)


def test_names_are_split_and_validated_before_reading_the_run():
    assert check_exports(["yolo, coco", "yolo"]) == ("yolo", "coco")
    for names in ("coco,", "png", ["coco", 3], None):
        with pytest.raises(InputError, match=r"unknown export .*: use coco, mots, yolo"):
            export("nowhere", names)


@pytest.mark.parametrize("is_repeated", [False, True])
def test_interrupt_leaves_directory_unchanged(run, is_repeated):
    if is_repeated:
        export(run, EXPORTS)
    before = read_tree(run)
    with pytest.raises(KeyboardInterrupt):
        export(run, EXPORTS, progress=make_failing_progress(4, KeyboardInterrupt))
    assert read_tree(run) == before


def test_kill_leaves_only_temporary_files_that_overwrite_removes(tmp_path, source):
    run = make_run(tmp_path / "out", source, pending_exports=[*EXPORTS])
    before = read_tree(run)
    exit_on_progress = "progress = lambda *_: contextlib.nullcontext(lambda: os._exit(9))"
    assert export_in_subprocess(run, exit_on_progress).returncode == 9
    new_paths = read_tree(run).keys() - before.keys() - {run / ".gpuseg-lock"}
    added = [path for path in new_paths if path.is_file()]
    assert added and all(path.name.endswith(".gpuseg-draft") for path in added)
    assert read_manifest(run)["status"] == "partial"
    make_run(run, source, overwrite=True)
    assert read_tree(run).keys() == before.keys()


@pytest.mark.skipif(sys.platform == "win32", reason="needs setrlimit")
def test_write_error_is_reported_and_leaves_directory_unchanged(run):
    before = read_tree(run)
    limit_file_size = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))"
    assert re.fullmatch(
        r"cannot write .*out.*: File too large\n", export_in_subprocess(run, limit_file_size).stderr
    )
    assert read_tree(run) == before


def test_export_is_refused_while_another_job_holds_the_lock(run):
    with RunDirectory(run).lock():
        before = read_tree(run)
        with pytest.raises(OutputError, match="is locked"):
            export(run, "coco")
        assert read_tree(run) == before


def test_run_completes_only_after_all_pending_exports(tmp_path, source):
    run = make_run(tmp_path / "out", source, pending_exports=["coco", "mots"])
    export(run, "coco,yolo")
    assert (read_manifest(run)["status"], read_manifest(run)["pending_exports"]) == (
        "partial",
        ["mots"],
    )
    export(run, "mots")
    assert read_manifest(run)["status"] == "complete" and "pending_exports" not in read_manifest(
        run
    )


def test_export_keeps_interrupted_run_partial(tmp_path, source):
    run = make_run(tmp_path / "out", source, stop=2)
    coco, *_ = export(run, EXPORTS)
    assert len(json.loads(coco.read_text())["images"]) == 2
    assert read_manifest(run)["status"] == "partial"


@pytest.mark.parametrize(
    "name", ["coco.json", "alpha.mov", "clickable/player.js", "yolo/labels/00003.txt", "yolo"]
)
def test_user_file_is_not_replaced(run, name):
    (run / name).parent.mkdir(parents=True, exist_ok=True)
    (run / name).write_text("mine")
    before = read_tree(run)
    with pytest.raises(OutputError, match="was not written by gpuseg"):
        export(run, EXPORTS)
    assert read_tree(run) == before


@pytest.mark.parametrize("name", ["coco.json", "yolo/data.yaml", "yolo/labels/00003.txt"])
@pytest.mark.parametrize("has_checksum_file", [True, False])
def test_edited_export_is_not_replaced_or_removed(run, source, name, has_checksum_file):
    export(run, "coco,yolo")
    if not has_checksum_file:
        (run / ".gpuseg-checksums").unlink()
    (run / name).write_bytes((run / name).read_bytes().replace(b" ", b"\t", 1))
    before = read_tree(run)
    message = f"{Path(name).name} is not as gpuseg wrote it"
    with pytest.raises(OutputError, match=message):
        export(run, "coco,yolo")
    with pytest.raises(OutputError, match=message):
        make_run(run, source, overwrite=True)
    assert read_tree(run) == before

    export(run, "mots")
    (run / name).rename(run / "mine")
    export(run, "coco,yolo")
    make_run(run, source, overwrite=True)
    assert {path.name for path in run.iterdir()} == {"masks", "frames.jsonl", "run.json", "mine"}


def test_copied_run_and_run_without_checksums_export_again(run, tmp_path):
    export(run, "coco")
    copy = shutil.copytree(run, tmp_path / "copy", copy_function=shutil.copyfile)
    (run / ".gpuseg-checksums").unlink()
    for directory in (copy, run):
        (coco,) = export(directory, "coco", objects=[ObjectLabel(1, "Cat")])
        assert "Cat" in coco.read_text()


def test_overwrite_removes_label_file_of_deleted_mask(run, source):
    export(run, "yolo")
    (run / "masks/00003.png").unlink()
    make_run(run, source, overwrite=True)
    assert not (run / "yolo").exists()


def test_overwrite_removes_exports_and_keeps_user_files(run, source):
    before = read_tree(run).keys()
    export(run, EXPORTS)
    (run / "clickable/logo.png").touch()
    export(run, "clickable")
    make_run(run, source, overwrite=True)
    assert read_tree(run).keys() == before | {run / "clickable", run / "clickable/logo.png"}


def test_moved_input_is_accepted_and_changed_input_is_rejected(run, source, tmp_path):
    moved = source.rename(tmp_path / "b.mp4")
    with pytest.raises(InputError, match=r"there is no .*a\.mp4.*--input"):
        export(run, "coco,overlay")
    make_video(source, create_numbered_frames(7))
    with pytest.raises(InputError, match="is not the input"):
        export(run, "coco,overlay")
    assert not (run / "coco.json").exists()
    (overlay,) = export(run, "overlay", source=moved)

    content = moved.read_bytes()
    moved.replace(overlay)
    with pytest.raises(OutputError, match="would replace the input"):
        export(run, "overlay", source=overlay)
    assert overlay.read_bytes() == content


def test_input_with_one_replaced_frame_of_equal_size_is_rejected(tmp_path):
    frames = tmp_path / "in"
    frames.mkdir()
    for index in range(60):
        Image.new("RGB", (16, 16), (index, 0, 0)).save(frames / f"{index}.bmp")
    run = make_run(tmp_path / "out", frames)
    # The fingerprint samples the content of frames 0, 3, 7 and so on.
    shutil.copy(frames / "59.bmp", frames / "1.bmp")
    with pytest.raises(InputError, match="is not the input"):
        export(run, "overlay")


def test_run_containing_its_input_exports_after_move(run, source, tmp_path):
    source.rename(run / source.name)
    moved = run.rename(tmp_path / "elsewhere")
    assert export(moved, "overlay")[0].stat().st_size


def test_missing_mask_error_names_the_file(run):
    (run / "masks/00004.png").unlink()
    before = read_tree(run)
    with pytest.raises(InputError, match=r"00004\.png"):
        export(run, EXPORTS)
    assert read_tree(run) == before


def test_non_http_link_in_manifest_is_rejected(tmp_path, source):
    run = make_run(tmp_path / "out", source, objects=[{"id": 1, "link": "javascript:alert(1)"}])
    with pytest.raises(InputError, match=r"run\.json.*http"):
        export(run, "clickable")


def test_mutated_run_is_exported_or_raises_gpuseg_error(tmp_path):
    objects = [{"id": 1, "name": "a", "link": "https://example.com"}]
    run = make_run(tmp_path / "out", make_frames(tmp_path / "in", 1, (16, 16)), objects=objects)
    export(run, EXPORTS)
    summary, line = read_manifest(run), json.loads((run / "frames.jsonl").read_text())

    @given(
        st.tuples(strategies.modified_json(summary), st.just(line))
        | st.tuples(st.just(summary), strategies.modified_json(line))
    )
    def check_export(documents):
        for name, document in zip(["run.json", "frames.jsonl"], documents, strict=True):
            (run / name).write_text(json.dumps(document) + "\n")
        try:
            paths = export(run, EXPORTS)
        except GpusegError as error:
            assert "\n" not in str(error)
        else:
            assert all(path.stat().st_size for path in paths)

    check_export()
