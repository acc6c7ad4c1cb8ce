"""Fixtures that replace the GPU with the emulator."""

import json
import zlib
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import pytest

from gpuseg.backend import Backend, select_backend
from support import cupy_standin
from support.cupy_standin.gpu import CallCounts, Gpu, gpu
from support.emulator.build import find_compiler
from support.nvdec import MockDecoder, install_mock_decoder


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--mutate",
        metavar="KERNEL:barriers|bounds",
        help="emulate this kernel without its barriers or its bounds checks",
    )
    parser.addoption(
        "--kernel-log",
        type=Path,
        help="append a line for each test with the kernels it emulated and their safeguards",
    )


@pytest.fixture
def emulated_gpu(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator[Gpu]:
    """Replace CuPy with the stand-in for one test, and yield the emulated GPU's state."""
    if request.config.getoption("gpu"):
        pytest.skip("needs the emulator, not a real GPU")
    if find_compiler() is None:
        pytest.skip("running kernels on the host needs g++ or clang++ on Linux or macOS")
    cupy_standin.install(monkeypatch)
    gpu.reset(seed=0, mutation=None)
    select_backend("cuda")  # Keeps the process's probe launch out of the test's counts.
    mutation = request.config.getoption("mutate")
    # Each test gets a different thread order, which is the same on every run.
    seed = zlib.crc32(request.node.name.encode()) // 2
    gpu.reset(seed, tuple(mutation.split(":")) if mutation else None)
    yield gpu
    safeguards = {kernel: sorted(reached) for kernel, reached in gpu.reached_safeguards.items()}
    if log_path := request.config.getoption("kernel_log"):
        with log_path.open("a") as log_file:
            print(json.dumps({"test": request.node.nodeid, "kernels": safeguards}), file=log_file)


@pytest.fixture
def mock_decoder(emulated_gpu: Gpu, monkeypatch: pytest.MonkeyPatch) -> MockDecoder:
    """Replace NVDEC with a mock for one test, and return the mock."""
    return install_mock_decoder(monkeypatch)


@pytest.fixture
def hardware_decoder(request: pytest.FixtureRequest, cuda: Backend) -> None:
    """NVDEC with --gpu, and otherwise the mock."""
    if not request.config.getoption("gpu"):
        request.getfixturevalue("mock_decoder")


@pytest.fixture
def side_stream(cuda: Backend) -> Iterator[object]:
    """A stream that the caller has selected with `use()`, and not with a `with` block."""
    stream_class = import_module("cupy").cuda.Stream
    yield stream_class(non_blocking=True).use()
    stream_class.null.use()


@pytest.fixture
def cuda_counts(emulated_gpu: Gpu) -> CallCounts:
    """Live counts of the host's calls to the GPU. `reset()` sets them to zero."""
    return emulated_gpu.counts
