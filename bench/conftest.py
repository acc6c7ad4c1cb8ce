"""The benchmarks' fixtures. The CUDA device is a real GPU, except with `gpu_check --rehearse`."""

from collections.abc import Callable, Iterator
from dataclasses import is_dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import pytest

from bench.frame_source import SAMPLE_NAMES, FrameSource, ImageSample
from bench.timing import BenchmarkTimer
from gpuseg.backend import Backend


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.import_plugin("support.gpu_option")
    pluginmanager.import_plugin("support.backends")
    parser.addoption("--data", type=Path, help="directory of real videos; see docs/speed.md")
    parser.addoption("--results", type=Path, help="append each result to this JSON Lines file")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Keep the benchmarks of one device, so that gpuseg and its peers use the same hardware."""
    on_gpu = config.getoption("gpu")
    items[:] = [item for item in items if bool(item.get_closest_marker("cuda")) == on_gpu]


@pytest.fixture(scope="session")
def frame_source(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> FrameSource:
    return FrameSource(pytestconfig.getoption("data"), tmp_path_factory.mktemp("frames"))


@pytest.fixture(params=SAMPLE_NAMES)
def sample(request: pytest.FixtureRequest, frame_source: FrameSource) -> ImageSample:
    return frame_source.get_image(request.param)


@pytest.fixture
def time_on_backend(measure: BenchmarkTimer, backend: Backend) -> Callable[..., None]:
    """Like `measure`, for `function(*arrays)` on the backend. `check` receives a host copy."""
    device = backend.device

    def copy_to_host(result):
        if is_dataclass(result):
            fields = {name: copy_to_host(value) for name, value in vars(result).items()}
            return replace(result, **fields)
        return device.to_host(result) if hasattr(result, "__dlpack__") else result

    def time_function(work, case, function, arrays, check, **options):
        call = partial(function, *map(device.adopt, arrays))
        gpu = None if device.name == "cpu" else device
        measure(work, case, call, lambda result: check(copy_to_host(result)), gpu=gpu, **options)

    return time_function


@pytest.fixture
def measure(benchmark, pytestconfig: pytest.Config) -> Iterator[BenchmarkTimer]:
    thread_count = cv2.getNumThreads()
    yield (timer := BenchmarkTimer(benchmark))
    if results := pytestconfig.getoption("results"):
        timer.append_result(results)
    cv2.setNumThreads(thread_count)  # The command line changes it for the whole process.
