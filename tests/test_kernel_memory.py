"""Kernel tests under AddressSanitizer, which detects out-of-bounds reads that change no result."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.child_pytest import run_pytest
from support.emulator.build import SANITIZE_VARIABLE, find_compiler

pytestmark = pytest.mark.slow

_OUT_OF_BOUNDS_TEST = """
import numpy as np
from gpuseg.backend.cuda.launch import Kernel
from support.kernels import FAULTY_KERNELS

def test_read_past_end(cuda):
    Kernel(FAULTY_KERNELS, "read_at")(1, 1, values=cuda.xp.zeros(9, dtype=np.int32), index=9)
"""


@pytest.fixture
def asan_environment(emulated_gpu) -> dict[str, str]:
    """The environment for a Python process that can load sanitized kernels."""
    # The sanitizer must be preloaded first, and needs libstdc++ before any module throws.
    libraries = [
        subprocess.check_output([find_compiler(), f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    if sys.platform != "linux" or not Path(libraries[0]).is_absolute():
        pytest.skip("needs GCC's AddressSanitizer on Linux")
    return {
        SANITIZE_VARIABLE: "1",
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0",
    }


def test_kernels_access_no_memory_out_of_bounds(asan_environment):
    # Captured output would be lost when the sanitizer aborts the process.
    process = run_pytest("tests/ops", "-m", "cuda", "--capture=no", **asan_environment)
    assert process.returncode == 0, process.stdout


def test_address_sanitizer_detects_a_read_one_past_the_end(asan_environment, tmp_path):
    test_path = tmp_path / "test_out_of_bounds_read.py"
    test_path.write_text(_OUT_OF_BOUNDS_TEST)
    process = run_pytest(test_path, "-p", "tests.conftest", "--capture=no", **asan_environment)
    assert process.returncode != 0
    assert "AddressSanitizer" in process.stdout
    assert "faulty.cu" in process.stdout
