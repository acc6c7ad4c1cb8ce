"""Check and time gpuseg on a real GPU. It needs no network and no installed gpuseg.

Stages run in order of importance, each in its own process with its own timeout, and a failure
does not stop the next. Every result is written to the output directory as soon as it is known.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
if __name__ == "__main__":
    sys.path[0] = str(REPOSITORY)  # Replaces bench/, to make the checkout importable.

from bench.report import describe_run, read_results, save_report  # noqa: E402
from bench.scale import REHEARSAL_VARIABLE  # noqa: E402
from bench.timing import build_pytest_command  # noqa: E402

DEFAULT_TIMEOUT = 540
_REHEARSAL_DIRECTORY = REPOSITORY / "bench" / "rehearsal"
_MAX_TEST_WORKERS = 12
_OPEN_GPU_SCRIPT = """
from gpuseg.backend import select_backend
from gpuseg.backend.cuda.launch import load_kernels
device = select_backend("cuda").device
with device.activate():
    load_kernels()
print(device.description)
"""


@dataclass(frozen=True)
class Stage:
    name: str
    timeout: float
    command: tuple[str, ...]


@dataclass(frozen=True)
class StageResult:
    name: str
    has_passed: bool
    seconds: float
    # The last line of the log, or the reason that the stage did not finish.
    outcome: str

    def __str__(self) -> str:
        status = "ok" if self.has_passed else "FAILED"
        return f"{self.name:<11}{status:<7}{self.seconds:4.0f} s  {self.outcome}"


def list_stages(results: Path, data: Path | None, is_rehearsal: bool) -> list[Stage]:
    """Return the stages in order. The timeouts through `profile` total three minutes."""
    benchmark = build_pytest_command(results, data, gpu=True)
    workers = f"--numprocesses={min(os.cpu_count() or 1, _MAX_TEST_WORKERS)}"
    pytest = sys.executable, "-m", "pytest", "--gpu", "-q", "-p", "no:cacheprovider", "-m", "cuda"
    # The test suite already runs all of these on the emulator.
    tests, kernel_tests = (
        ("tests/ops/test_palette.py",) * 2 if is_rehearsal else ("tests", "tests/ops")
    )

    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"))
    sanitizer = shutil.which("compute-sanitizer") or str(toolkit / "bin" / "compute-sanitizer")
    # CuPy causes some API errors deliberately, to probe the driver's features.
    sanitizer_arguments = (
        *("--error-exitcode=1", "--report-api-errors=no", "--target-processes=all"),
        *(*pytest, workers, "-p", "support.unpooled", kernel_tests),
    )
    stage_files = "gpu_peers", "stages", "levelset", "metrics", "regions", "stills"
    stage_benchmarks = (f"bench/test_{name}.py" for name in stage_files)
    return [
        Stage("operations", 35, (sys.executable, "-m", "gpuseg", "doctor", "--full")),
        Stage("track", 45, (*benchmark, "bench/test_gpu_track.py")),
        Stage("tracker", 40, (*benchmark, "bench/test_tracking.py")),
        Stage("profile", 25, (*benchmark, "bench/test_gpu_profile.py")),
        Stage("tests", 120, (*pytest, workers, tests)),
        Stage("batch", 120, (*benchmark, "bench/test_batch.py")),
        Stage("streams", 40, (*benchmark, "bench/test_gpu_streams.py")),
        Stage("stages", 120, (*benchmark, *stage_benchmarks, "-k", "1080p and not 1080p-")),
        Stage("memcheck", 90, (sanitizer, "--tool=memcheck", *sanitizer_arguments)),
        Stage("racecheck", 120, (sanitizer, "--tool=racecheck", *sanitizer_arguments)),
    ]


def run_stage(stage: Stage, output_directory: Path, deadline: float) -> StageResult:
    log, start = output_directory / f"{stage.name}.log", time.monotonic()
    try:
        status = _run_logged(stage.command, log, min(stage.timeout, deadline - start))
    except OSError as error:
        status, outcome = 1, f"could not start: {error}"
    except subprocess.TimeoutExpired:
        status, outcome = 1, "timed out"
    else:
        outcome = (log.read_text(errors="replace").strip().splitlines() or [""])[-1].strip("= ")
    return StageResult(stage.name, status == 0, time.monotonic() - start, outcome)


def _run_logged(command: tuple[str, ...], log: Path, timeout: float) -> int:
    with (
        log.open("w") as file,
        subprocess.Popen(
            command, cwd=REPOSITORY, stdout=file, stderr=subprocess.STDOUT, process_group=0
        ) as process,
    ):
        try:
            return process.wait(timeout)
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)  # Includes the sanitizer's child.


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=REPOSITORY / "out" / "gpu-check")
    parser.add_argument("--data", type=Path, help="real videos, as for `python -m bench`")
    names = [stage.name for stage in list_stages(Path(), None, is_rehearsal=False)]
    parser.add_argument("--stages", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--timeout", type=float, default=DEFAULT_TIMEOUT, help="total seconds")
    parser.add_argument("--commit", help="the commit to record, for a copy that has no .git")
    parser.add_argument(
        "--rehearse", action="store_true", help="run on the emulator, to test this script"
    )
    options = parser.parse_args()
    if options.data and not options.data.is_dir():
        parser.error(f"{options.data} is not a directory")
    return options


def _prepend_path(variable: str, directory: Path) -> None:
    paths = str(directory), os.environ.get(variable)
    os.environ[variable] = os.pathsep.join(filter(None, paths))


def main() -> int:
    options = _parse_arguments()
    output, deadline = options.output.resolve(), time.monotonic() + options.timeout
    output.mkdir(parents=True, exist_ok=True)
    results, summary = output / "results.jsonl", output / "summary.txt"
    for stale in (results, summary, output / "gpu.json", output / "gpu.md"):
        stale.unlink(missing_ok=True)
    os.environ["PYTHONUNBUFFERED"] = "1"  # Preserves the log of a stage that is killed.
    _prepend_path("PYTHONPATH", REPOSITORY)
    if options.rehearse:
        os.environ[REHEARSAL_VARIABLE] = "1"
        _prepend_path("PYTHONPATH", _REHEARSAL_DIRECTORY)
        _prepend_path("PATH", _REHEARSAL_DIRECTORY)

    def run_and_record(stage: Stage) -> StageResult:
        if options.rehearse:  # The emulator is slow, and is compiled on first use.
            stage = Stage(stage.name, options.timeout, stage.command)
        result = run_stage(stage, output, deadline)
        print(result, flush=True)
        with summary.open("a") as file:
            print(result, file=file)
        return result

    gpu = run_and_record(Stage("gpu", 35, (sys.executable, "-c", _OPEN_GPU_SCRIPT)))
    # If compilation timed out, the next stage resumes it from CuPy's cache.
    if not gpu.has_passed and gpu.outcome != "timed out":
        return 1
    description = describe_run(gpu.outcome if gpu.has_passed else "a GPU", options.commit)
    has_passed = gpu.has_passed
    for stage in list_stages(results, options.data, options.rehearse):
        if stage.name in options.stages:
            has_passed &= run_and_record(stage).has_passed
            report = {"benchmarks": read_results(results), "runs": [description]}
            save_report(report, output, "rehearsal" if options.rehearse else "gpu", plots=False)
    print(f"Logs and figures are in {output}")
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
