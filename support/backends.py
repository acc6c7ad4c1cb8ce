"""Fixtures that give a test or a benchmark a backend. Each suite has its own `emulated_gpu`."""

from collections.abc import Iterator

import pytest

from gpuseg.backend import Backend, select_backend


@pytest.fixture
def cpu() -> Backend:
    return select_backend("cpu")


@pytest.fixture
def cuda(request: pytest.FixtureRequest) -> Iterator[Backend]:
    """The CUDA backend, activated: emulated on the host, or with --gpu a real GPU."""
    if not request.config.getoption("gpu"):
        request.getfixturevalue("emulated_gpu")
    backend = select_backend("cuda")
    with backend.device.activate():
        yield backend


@pytest.fixture(params=["cpu", "cuda"])
def backend(request: pytest.FixtureRequest) -> Backend:
    """Parametrize a test over both backends, activated."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["cpu", "cuda"])
def device(request: pytest.FixtureRequest) -> str:
    """`cpu` and then `cuda`, as names that work anywhere in this process."""
    request.getfixturevalue(request.param)
    return request.param
