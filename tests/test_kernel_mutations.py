"""Mutation tests: a kernel's tests must fail when its barriers or bounds checks are removed."""

import json
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpuseg.backend.cuda.source import KERNEL_DIRECTORY, expand_source, parse_kernel_parameters
from support.child_pytest import run_pytest

TOPICS = sorted({path.stem for path in KERNEL_DIRECTORY.glob("*.cu")} - {"probe"})

# Several times the run time of the slowest topic's tests.
_TIMEOUT_SECONDS = 300


def collect_mutants(test_path: str, tmp_path) -> tuple[set[str], dict[str, list[str]]]:
    """Run `test_path` unmutated. Return the launched kernels, and the tests of each mutant."""
    log_path = tmp_path / "kernels.jsonl"
    process = run_pytest(test_path, "-m", "cuda", f"--kernel-log={log_path}")
    assert process.returncode == pytest.ExitCode.OK, process.stdout
    launched_kernels, tests_by_mutant = set(), defaultdict(list)
    for entry in map(json.loads, log_path.read_text().splitlines()):
        for kernel, safeguards in entry["kernels"].items():
            launched_kernels.add(kernel)
            for safeguard in safeguards:
                tests_by_mutant[f"{kernel}:{safeguard}"].append(entry["test"])
    return launched_kernels, tests_by_mutant


def is_killed(mutant: str, tests: list[str], timeout: float) -> bool:
    """Return whether `tests` fail on `mutant`. Fail the calling test after `timeout` seconds."""
    try:
        process = run_pytest(*tests, f"--mutate={mutant}", timeout=timeout)
    except subprocess.TimeoutExpired:
        # A timeout is no evidence of a kill: on a slow machine, passing tests time out too.
        pytest.fail(f"the tests of mutant {mutant} timed out after {timeout} s")
    # A negative code is a crash. One above TESTS_FAILED means that pytest did not run the tests.
    assert process.returncode <= pytest.ExitCode.TESTS_FAILED, process.stdout
    return process.returncode != pytest.ExitCode.OK


def find_survivors(
    tests_by_mutant: dict[str, list[str]], timeout: float = _TIMEOUT_SECONDS
) -> list[str]:
    """Return the mutants whose tests pass, allowing `timeout` seconds for each."""
    with ThreadPoolExecutor(2) as pool:
        futures = {
            mutant: pool.submit(is_killed, mutant, tests, timeout)
            for mutant, tests in tests_by_mutant.items()
        }
    return sorted(mutant for mutant, future in futures.items() if not future.result())


@pytest.mark.slow
@pytest.mark.usefixtures("emulated_gpu")
@pytest.mark.parametrize("topic", TOPICS)
def test_operation_tests_launch_every_kernel_and_kill_every_mutant(topic, tmp_path):
    kernels = parse_kernel_parameters(expand_source(KERNEL_DIRECTORY / f"{topic}.cu")).keys()
    launched_kernels, tests_by_mutant = collect_mutants(f"tests/ops/test_{topic}.py", tmp_path)
    assert kernels - launched_kernels == set()
    topic_mutants = {
        mutant: tests
        for mutant, tests in tests_by_mutant.items()
        if mutant.split(":")[0] in kernels
    }
    assert find_survivors(topic_mutants) == []


@pytest.mark.slow
@pytest.mark.usefixtures("emulated_gpu")
def test_find_survivors_reports_a_mutant_whose_tests_pass(tmp_path):
    # All threads of this test are in bounds, so it passes without the bounds check.
    test_id = "tests/test_devices.py::test_capture_graph_defers_kernels_until_the_graph_is_launched"
    _, tests_by_mutant = collect_mutants(test_id, tmp_path)
    assert find_survivors(tests_by_mutant) == ["scale:bounds"]


def test_find_survivors_fails_on_a_timeout_and_names_the_mutant(tmp_path):
    # The child never terminates, so the outcome does not depend on the machine's speed.
    test_path = tmp_path / "test_nonterminating.py"
    test_path.write_text("import threading\ndef test_block(): threading.Event().wait()")
    with pytest.raises(pytest.fail.Exception, match="mutant scale:bounds timed out"):
        find_survivors({"scale:bounds": [str(test_path)]}, timeout=0.1)
