"""A run that is stopped, killed or out of disk space leaves whole files and is never `complete`."""

import errno
import json
import os
import signal
import subprocess
import sys
import threading
import time
from itertools import count
from pathlib import Path

import pytest

import gpuseg as package
from gpuseg import track
from gpuseg.io import read_mask, read_run
from gpuseg.io.run import RunDirectory
from gpuseg.io.run import writer as run_writer
from gpuseg.io.sources import frame_directory
from tests.io.test_run_writer import read_files

pytestmark = pytest.mark.usefixtures("clip_files")

TRACK = "track frames --mask truth/f0.png -o out"
REGIONS = "regions frames --mask truth/f0.png --method sokm -o out"


def assert_partial_and_whole():
    run = read_run("out")
    assert not run.is_complete
    assert [item.index for item in run] == list(range(run.frame_count))
    images = {*Path("out").glob("*/*")}
    assert {item.path for item in run} <= images
    assert all(read_mask(path).shape == (90, 160) for path in images)
    return run


def list_gpuseg_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("gpuseg")]


@pytest.mark.parametrize(
    ("line", "name", "status"),
    [
        (TRACK, "SIGTERM", 143),
        (TRACK, "SIGKILL", -9),
        (TRACK, "SIGHUP", 129),
        pytest.param(TRACK, "SIGINT", 130, marks=pytest.mark.slow),
        pytest.param(f"{REGIONS} --video", "SIGTERM", 143, marks=pytest.mark.slow),
    ],
)
def test_signal_leaves_partial_run_that_can_be_overwritten(gpuseg, line, name, status):
    padding = [Path(f"frames/g{number}.png") for number in range(2000)]
    for path in padding:
        path.hardlink_to("frames/f3.png")
    # A shell has its background jobs ignore Ctrl-C.
    script = (
        f"import signal, sys; sys.path.insert(0, {str(Path(package.__file__).parents[1])!r});"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL);"
        "from gpuseg.cli import main; sys.exit(main())"
    )
    lines = Path("out/frames.jsonl")
    with subprocess.Popen(
        [sys.executable, "-c", script, *line.split()], stderr=subprocess.PIPE, text=True
    ) as process:
        while process.poll() is None and not (lines.exists() and lines.stat().st_size > 500):
            time.sleep(0.01)
        process.send_signal(getattr(signal, name))
        stderr = process.communicate(timeout=120)[1]
    assert process.returncode == status, stderr
    run = assert_partial_and_whole()
    assert run.frame_count > 0
    if name != "SIGKILL":
        assert f"kept {run.frame_count} frames in out as a partial run" in stderr
        assert run.manifest.frame_count == run.frame_count
        assert {path.name for path in Path("out").rglob(".*")} <= {".gpuseg-checksums"}

    for path in padding:
        path.unlink()
    assert gpuseg(f"{TRACK} --overwrite").status == 0
    remaining = sorted(path.name for path in Path("out").rglob("*"))
    assert remaining == [*(f"f{n}.png" for n in range(4)), "frames.jsonl", "masks", "run.json"]


@pytest.mark.parametrize("line", [TRACK, REGIONS])
@pytest.mark.parametrize("write_limit", [4, 6])
def test_full_disk_is_reported(gpuseg, monkeypatch, line, write_limit):
    writes, write_bytes = count(1), Path.write_bytes

    def write_until_full(path, content):
        if next(writes) <= write_limit:
            return write_bytes(path, content)
        write_bytes(path, content[:20])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_until_full)
    outcome = gpuseg(line)
    assert (outcome.status, "No space left" in outcome.err) == (3, True)
    run = assert_partial_and_whole()
    assert run.frame_count == run.manifest.frame_count == write_limit - 2
    assert not [*Path("out").rglob(".*")]


@pytest.mark.parametrize("is_complete", [True, False])
def test_overwrite_that_can_write_nothing_keeps_the_run(gpuseg, is_complete):
    resource = pytest.importorskip("resource")
    if not is_complete:
        Path("frames/f3.png").write_text("damaged")
    gpuseg(f"{TRACK} --export coco")
    expected, limits = read_files(Path("out")), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (400, limits[1]))
    try:
        outcome = gpuseg(f"{TRACK} --overwrite --device cpu")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome.status == 2
    assert read_files(Path("out")) == expected


def test_truncated_input_keeps_the_run_and_names_the_replacement(gpuseg):
    gpuseg(f"{TRACK} --export coco")
    expected = read_files(Path("out"))
    Path("frames/f3.png").write_text("damaged")
    outcome = gpuseg(f"{TRACK} --overwrite")
    assert outcome.status == 3
    assert f"kept 3 frames in {Path('out/partial-replacement')}" in outcome.err
    assert read_files(Path("out")).items() > expected.items()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a POSIX shell and /dev/full")
@pytest.mark.parametrize(
    ("redirection", "status"), [("2>&1", 0), (">&- 2>&-", 0), (">/dev/full", 3)]
)
def test_unwritable_stdout_does_not_stop_the_exports(tmp_path, monkeypatch, redirection, status):
    monkeypatch.chdir(tmp_path)
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = f'"$0" -m gpuseg {TRACK} --export coco {redirection}'
    environment = os.environ | {"PYTHONPATH": str(Path(package.__file__).parents[1])}
    with os.fdopen(write_end) as broken_pipe:
        arguments = ["sh", "-c", command, sys.executable]
        assert subprocess.call(arguments, stdout=broken_pipe, env=environment) == status
    assert read_run("out").is_complete
    assert len(json.loads(Path("out/coco.json").read_bytes())["images"]) == 4


@pytest.mark.skipif(os.name != "posix", reason="needs mkfifo")
@pytest.mark.parametrize(
    "line",
    [
        "track fifo.png --mask truth/f0.png",
        "track frames --mask fifo.png",
        "saliency fifo.png",
        "track frames --prompts fifo.png",
        "track frames --model fifo.png",
        "segment frames --model fifo.png",
        "learn fifo.png truth/f0.png",
        "batch fifo.png",
    ],
)
def test_fifo_input_is_refused(gpuseg, line):
    os.mkfifo("fifo.png")
    gpuseg(f"{line} -o out").assert_refused("fifo.png", "neither a regular file")


def test_interrupt_during_commit_completes_the_commit(gpuseg, monkeypatch):
    gpuseg(TRACK)
    removals, unlink = count(), Path.unlink

    def unlink_until_interrupt(path, **options):
        if path.parent == Path("out/masks") and next(removals) == 2:
            raise KeyboardInterrupt
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", unlink_until_interrupt)
    assert gpuseg(f"{TRACK} --overwrite").status == 130
    assert json.loads(Path("out/run.json").read_bytes())["status"] == "complete"
    assert [item.labels().shape for item in read_run("out")] == [(90, 160)] * 4
    assert gpuseg(f"{TRACK} --overwrite").status == 0


@pytest.mark.parametrize(
    ("module", "name"), [(frame_directory, "read_frame_image"), (run_writer, "encode_mask")]
)
def test_thread_error_is_raised_in_caller(gpuseg, monkeypatch, module, name):
    calls, original, before = count(), getattr(module, name), list_gpuseg_threads()

    def fail_on_fourth_call(*arguments):
        if next(calls) == 3:
            assert threading.current_thread() in list_gpuseg_threads()
            raise MemoryError
        return original(*arguments)

    monkeypatch.setattr(module, name, fail_on_fourth_call)
    outcome = gpuseg(TRACK)
    assert (outcome.status, "not enough memory; kept 3 frames" in outcome.err) == (3, True)
    assert assert_partial_and_whole().frame_count == 3
    assert list_gpuseg_threads() == before


@pytest.mark.parametrize("frame", [0, 2])
@pytest.mark.parametrize("consumed_count", [0, 2])
def test_abandoned_iterator_leaves_no_thread(tmp_path, frame, consumed_count):
    before = list_gpuseg_threads()
    results = track(tmp_path / "frames", tmp_path / f"truth/f{frame}.png", frame=frame)
    assert [next(results).index for _ in range(consumed_count)] == list(range(consumed_count))
    del results
    assert list_gpuseg_threads() == before


@pytest.mark.parametrize(
    "line", [TRACK, REGIONS, "learn frames truth -o out", "saliency frames/f0.png -o out.png"]
)
def test_gpu_out_of_memory_is_one_line(gpuseg, emulated_gpu, line):
    emulated_gpu.memory_bytes = 50_000
    gpuseg(f"{line} --device cuda").assert_refused("cuda:0 is out of memory")
    assert not [*Path().glob("out*")]


@pytest.mark.parametrize("line", [REGIONS, "segment frames --model model -o out"])
def test_other_commands_keep_a_complete_run_and_respect_its_lock(gpuseg, line):
    gpuseg("learn frames truth -o model")
    assert gpuseg(line).status == 0
    expected = read_files(Path("out"))
    with RunDirectory("out").lock():
        gpuseg(f"{line} --overwrite").assert_refused("out is locked")
    Path("frames/f3.png").write_text("damaged")
    outcome = gpuseg(f"{line} --overwrite")
    assert (outcome.status, "partial-replacement" in outcome.err) == (3, True)
    assert read_files(Path("out")).items() > expected.items()


def test_learn_replaces_only_the_unedited_plot_of_the_earlier_model(gpuseg):
    plot = Path("model.densities.svg")
    assert gpuseg("learn frames truth -o model").status == 0
    first_content = plot.read_bytes()
    assert gpuseg("learn frames/f0.png truth/f0.png -o model").status == 0
    assert plot.read_bytes() != first_content
    plot.write_text("edited")
    outcome = gpuseg("learn frames truth -o model")
    assert (outcome.status, plot.read_text()) == (3, "edited")
    assert "model.densities.svg is not as gpuseg wrote it" in outcome.err


@pytest.mark.parametrize("linked_name", ["masks", "yolo"])
def test_overwrite_commits_into_a_link_to_another_file_system(gpuseg, monkeypatch, linked_name):
    assert gpuseg(f"{TRACK} --export yolo").status == 0
    expected_files = read_files(Path("out", linked_name))
    mount, replace = Path("mount").absolute(), Path.replace
    Path("out", linked_name).rename(mount)
    Path("out", linked_name).symlink_to(mount)

    def replace_within_file_system(path, target):
        if path.resolve().is_relative_to(mount) != Path(target).resolve().is_relative_to(mount):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_within_file_system)
    assert gpuseg(f"{TRACK} --export yolo --overwrite").status == 0
    assert read_run("out").is_complete and not Path("out/gpuseg-commit").exists()
    assert read_files(mount) == expected_files


def test_learn_keeps_the_model_if_the_plot_cannot_be_written(gpuseg):
    Path("model.densities.svg").mkdir()
    outcome = gpuseg("learn frames truth -o model")
    assert (outcome.status, "the model is kept in model" in outcome.err) == (3, True)
    assert gpuseg("segment frames --model model -o out").status == 0
