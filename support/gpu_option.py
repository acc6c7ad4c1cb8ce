"""The option --gpu, shared by tests and benchmarks, and the marker of tests that run kernels."""

import os
import re
from collections.abc import Generator

import pytest

type Report = pytest.CollectReport | pytest.TestReport

# A GPU machine may have none of these and no network, and the kernels need none of them.
_OPTIONAL_MODULES = (
    *("faiss", "fastapi", "httpx2", "hypothesis", "matplotlib"),
    *("playwright", "pycocotools", "ray", "skimage", "sklearn", "uvicorn"),
)
_MISSING_MODULE_PATTERN = re.compile(f"No module named '({'|'.join(_OPTIONAL_MODULES)})'")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--gpu", action="store_true", help="run CUDA on a real GPU, or fail")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "cuda: runs kernels; applied according to a test's fixtures")
    if not config.getoption("gpu"):
        # Then `auto` means the CPU on every machine, in child processes too.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_itemcollected(item: pytest.Item) -> None:
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    device_names = [parameters.get(fixture) for fixture in ("backend", "device")]
    if "cuda" in device_names or "cuda" in getattr(item, "fixturenames", ()):
        item.add_marker("cuda")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Report, Report]:
    return _skip_if_module_missing((yield), collector)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Report, Report]:
    return _skip_if_module_missing((yield), item)


def _skip_if_module_missing(report: Report, node: pytest.Item | pytest.Collector) -> Report:
    is_gpu_failure = node.config.getoption("gpu") and report.failed
    if is_gpu_failure and (missing := _MISSING_MODULE_PATTERN.search(report.longreprtext)):
        report.outcome = "skipped"
        report.longrepr = (str(node.path), 0, f"needs {missing[1]}")
    return report
