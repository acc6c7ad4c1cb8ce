"""The GPU check reports every failure, keeps its results, and runs to the end on the emulator."""

import os
import subprocess
import sys
import time

import pytest

from bench.gpu_check import Stage, list_stages, run_stage
from bench.report import read_results
from bench.rows import build_rows
from bench.timing import REPOSITORY, build_pytest_command

SCRIPT = REPOSITORY / "bench" / "gpu_check.py"


def test_missing_gpu_fails_the_check(tmp_path):
    process = subprocess.run(
        [sys.executable, SCRIPT, "--output", tmp_path],
        cwd=tmp_path,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert "FAILED" in process.stdout
    assert "cannot use cuda" in (tmp_path / "summary.txt").read_text()


@pytest.mark.parametrize(
    ("command", "timeout", "passes", "outcome"),
    [
        ((sys.executable, "-c", "print('noise\\n=== 3 passed ===')"), 60, True, "s  3 passed"),
        ((sys.executable, "-c", "exit('1 error')"), 60, False, "1 error"),
        ((sys.executable, "-c", "import signal; signal.pause()"), 0, False, "timed out"),
        (("no-such-sanitizer",), 60, False, "could not start"),
    ],
)
def test_stage_result_is_summarized_in_one_line(tmp_path, command, timeout, passes, outcome):
    result = run_stage(Stage("stage", timeout, command), tmp_path, time.monotonic() + 60)
    assert result.has_passed == passes
    assert outcome in str(result)


def test_result_survives_crash_of_later_benchmark(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # It would switch timing off.
    (tmp_path / "test_two.py").write_text(
        "import os\n"
        "def test_first(measure): measure('work', 'case', lambda: 1, bool, rounds=2)\n"
        "def test_second(): os._exit(9)\n"
    )
    command = build_pytest_command(tmp_path / "results.jsonl", None, gpu=False)
    command += "-p", "bench.conftest", str(tmp_path / "test_two.py")
    assert not run_stage(Stage("two", 60, command), tmp_path, time.monotonic() + 60).has_passed
    (row,) = build_rows({"benchmarks": read_results(tmp_path / "results.jsonl")})
    assert (row.work, row.case) == ("work", "case")


@pytest.mark.slow
@pytest.mark.usefixtures("emulated_gpu")
def test_rehearsal_passes_on_emulator(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    command = sys.executable, SCRIPT, "--rehearse", "--timeout=1200", "--output", tmp_path
    process = subprocess.run(command, capture_output=True, text=True)
    logs = "".join(path.read_text()[-2000:] for path in tmp_path.glob("*.log"))
    assert process.returncode == 0, process.stdout + process.stderr + logs
    assert process.stdout.count(" ok ") == 1 + len(list_stages(tmp_path, None, is_rehearsal=True))
    report = (tmp_path / "rehearsal.md").read_text()
    for text in ("NVDEC decoding", "2 at once", "| `match_flow` | 4 |", "NVDEC, only", "| CuPy |"):
        assert text in report
    assert not (tmp_path / "gpu.json").exists()
