"""Timing one implementation, and recording the result for the tables."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

from bench.events import measure_device_seconds
from bench.scale import SCALE

REPOSITORY = Path(__file__).resolve().parents[1]

# The round count is chosen to fill this time, within the limits below.
_TIME_BUDGET_SECONDS = 0.4
_MIN_ROUNDS, _MAX_ROUNDS = 3, SCALE.max_round_count


@dataclass(frozen=True)
class Target:
    """A minimum `speedup` over the fastest peer, and a maximum of `seconds` per item.

    A speed-up of 1/4 allows four times the peer's time.
    """

    speedup: float | None = None
    seconds: float | None = None


def select_1080p_target(case: str, target: Target) -> Target | None:
    """Return `target` if `case` is a 1080p video frame, which the stages' targets apply to."""
    return target if case in ("1080p, real", "1080p, rendered") else None


class BenchmarkTimer:
    """The `measure` fixture. Tests with equal `work` and `case` share a row of the table."""

    def __init__(self, benchmark: Any) -> None:
        self._benchmark = benchmark

    def __call__(
        self,
        work: str,
        case: str,
        call: Callable[[], Any],
        check: Callable[[Any], Any],
        *,
        peer: str | None = None,
        target: Target | None = None,
        items: int = 1,
        rounds: int | None = None,
        gpu: Any = None,
    ) -> None:
        """Call once and require `check(result)` to be true, and then time further calls.

        work, case: the first two columns of the row.
        peer: the peer's name, or None for gpuseg.
        target: the speed that gpuseg should reach.
        items: the number of frames or images per call. The table shows the time per item.
        rounds: the number of timed calls. With 1, the checked call is also the timed one.
        gpu: the device on which `call` enqueues work. Each call is then synchronized, and also
            timed with CUDA events.
        """
        benchmark = self._benchmark
        benchmark.group = f"{work}, {case}"

        def call_and_synchronize() -> Any:
            result = call()
            if gpu:
                gpu.synchronize()
            return result

        is_single_round = rounds == 1 or benchmark.disabled
        result = (
            benchmark.pedantic(call_and_synchronize) if is_single_round else call_and_synchronize()
        )
        assert check(result), f"{peer or 'gpuseg'} failed its result check"
        if benchmark.disabled:
            return
        if not is_single_round:
            rounds = rounds or _estimate_round_count(call_and_synchronize)
            benchmark.pedantic(call_and_synchronize, rounds=rounds)
        # Recorded after the check, so that an incorrect result has no row.
        benchmark.extra_info.update(work=work, case=case, peer=peer, items=items)
        benchmark.extra_info["target"] = asdict(target or Target())
        if gpu:
            benchmark.extra_info["events"] = [measure_device_seconds(call) for _ in range(rounds)]

    def set_note(self, text: str) -> None:
        """Set the row's note, such as a score or the peak memory."""
        self._benchmark.extra_info["note"] = text

    def add_table(self, title: str, header: list[str], rows: list[list[str]]) -> None:
        """Record a separate table instead of a row."""
        self._benchmark.pedantic(lambda: None)  # pytest-benchmark warns if it was never used.
        table = {"title": title, "header": header, "rows": rows}
        self._benchmark.extra_info.update(table=table, case=title)

    def append_result(self, path: Path) -> None:
        """Append the measurement or table, if any, to `path` as a line of JSON."""
        extra_info = self._benchmark.extra_info
        if "case" in extra_info and not self._benchmark.disabled:
            record = {"stats": {"data": self._benchmark.stats.stats.data}, "extra_info": extra_info}
            with path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(record) + "\n")


def build_pytest_command(results: Path, data: Path | None, gpu: bool) -> tuple[str, ...]:
    """Return the command that runs benchmarks and appends to `results`. Test names may follow."""
    # With no test named, pytest would run tests/. Only a conftest in `testpaths` can add options.
    command = [sys.executable, "-m", "pytest", "-q", "-o", "testpaths=bench"]
    command += [f"--results={results}", "--benchmark-quiet", "-p", "no:cacheprovider"]
    command += [f"--data={data.resolve()}"] if data else []
    return (*command, *["--gpu"] * gpu)


def run_gpuseg(*arguments: Any) -> subprocess.CompletedProcess[str]:
    """Run the CLI in a new process, so that start-up is included, and assert that it succeeds."""
    command = [sys.executable, "-m", "gpuseg", *map(str, arguments)]
    process = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process


def _estimate_round_count(call: Callable[[], Any]) -> int:
    start = perf_counter()
    call()
    round_count = int(_TIME_BUDGET_SECONDS / (perf_counter() - start))
    return min(max(round_count, _MIN_ROUNDS), _MAX_ROUNDS)
