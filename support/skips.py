"""Which tests may be skipped. In CI, only those marked slow or optional."""

import os
from collections.abc import Generator

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption(
        "--no-skips",
        action="store_true",
        default=os.environ.get("CI", "").lower() in ("true", "1"),
        help="fail a test that would be skipped (the default when CI=true)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "optional: needs a GPU or a toolkit that CI may lack")


def pytest_runtest_setup(item: pytest.Item) -> None:
    if _is_disabled_slow_test(item):
        pytest.skip("slow: runs with --slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, object]:
    report = yield
    if not (_is_disabled_slow_test(item) or item.get_closest_marker("optional")):
        _fail_if_skipped(report, item.config)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, object]:
    report = yield
    _fail_if_skipped(report, collector.config)
    return report


def _is_disabled_slow_test(item: pytest.Item) -> bool:
    return item.get_closest_marker("slow") is not None and not item.config.getoption("slow")


def _fail_if_skipped(report: pytest.TestReport | pytest.CollectReport, config: pytest.Config):
    # With --gpu, the tests of the emulator have to skip.
    is_skip_forbidden = config.getoption("no_skips") and not config.getoption("gpu")
    if is_skip_forbidden and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"no test may be skipped here. {report.longrepr[2]}"
