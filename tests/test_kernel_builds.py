"""Every kernel compiles cleanly for real GPUs, with no driver needed."""

import re
import shutil
import subprocess

import pytest

from gpuseg.backend.cuda.source import (
    COMPILE_OPTIONS,
    KERNEL_DIRECTORY,
    expand_source,
    parse_kernel_parameters,
)
from support.kernels import VALID_KERNELS

_ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")
# A cached build would leave the log empty.
_LOG_OPTIONS = ("--ptxas-options=-v", "--no-cache")

for_each_file = pytest.mark.parametrize(
    "path", [*sorted(KERNEL_DIRECTORY.glob("*.cu")), VALID_KERNELS], ids=lambda path: path.name
)


@pytest.fixture(scope="module")
def nvrtc():
    return pytest.importorskip("cuda.bindings.nvrtc", reason="needs NVRTC, from the dev extra")


def get_diagnostics(nvrtc, source: str, target: int) -> str:
    """Return NVRTC's log if it shows an error, a warning, a spill or local memory, else ''."""
    options = (*COMPILE_OPTIONS, *_ADDED_BY_CUPY, *_LOG_OPTIONS, f"-arch=sm_{target}")
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
    buffer = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, buffer)
    nvrtc.nvrtcDestroyProgram(program)
    log = buffer.decode().rstrip("\0")
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        return f"{status.name}\n{log}"
    # This shows too that the loader finds every kernel, and that the log is in the form expected.
    assert set(re.findall(r"entry function '(\w+)'", log)) == set(parse_kernel_parameters(source))
    return log if re.search(r"warning|[1-9]\d* bytes (stack frame|spill|lmem)", log) else ""


@for_each_file
@pytest.mark.parametrize("target", [75, 90, "newest"])
def test_nvrtc_compiles_without_warnings_spills_or_local_memory(nvrtc, path, target):
    if target == "newest":
        target = max(nvrtc.nvrtcGetSupportedArchs()[1])
    if log := get_diagnostics(nvrtc, expand_source(path), target):
        pytest.fail(log, pytrace=False)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("x[0] = missing;", "error"),
        ("int unused;", "warning"),
        ("int a[512] = {}; a[x[0]] = x[1]; x[0] = a[x[2]];", "2048 bytes stack"),
    ],
)
def test_diagnostics_report_an_invalid_kernel(nvrtc, body, expected):
    source = f'extern "C" __global__ void invalid(int* x) {{ {body} }}'
    assert expected in get_diagnostics(nvrtc, source, 75)


@pytest.mark.slow
@pytest.mark.optional
@pytest.mark.skipif(shutil.which("nvcc") is None, reason="needs nvcc, from the CUDA toolkit")
@for_each_file
def test_nvcc_compiles_the_expanded_source(path, tmp_path):
    (tmp_path / path.name).write_text(expand_source(path))
    command = ["nvcc", "-std=c++17", "-Werror=all-warnings", "-cubin", path.name]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
