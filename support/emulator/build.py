"""Compiling CUDA source into a host library, with a cache that processes can share."""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from gpuseg.backend.cuda.source import parse_kernel_parameters, strip_comments
from support.emulator import EmulatorError

_SOURCE_DIRECTORY = Path(__file__).parent
_CACHE_DIRECTORY = _SOURCE_DIRECTORY.parents[2] / ".emulator_cache"

_FLAGS = (
    *("-std=c++17", "-O2", "-fPIC", "-fvisibility=hidden", f"-I{_SOURCE_DIRECTORY}"),
    *("-fno-exceptions", "-fno-threadsafe-statics", "-fno-strict-aliasing", "-fno-math-errno"),
    # A GPU fuses multiplies with adds, so tests must not rely on separate rounding.
    "-ffp-contract=fast",
    *(("-march=native", "-fcf-protection=none") if platform.machine() == "x86_64" else ()),
)
_SANITIZER_FLAGS = ("-fsanitize=bounds,alignment", "-fsanitize-undefined-trap-on-error")
# The sanitizer cannot track fiber stacks. Local arrays are covered by -fsanitize=bounds.
_ASAN_FLAGS = ("-fsanitize=address", "--param=asan-stack=0", "-g1")

# Set for a process that has AddressSanitizer's library preloaded.
SANITIZE_VARIABLE = "GPUSEG_TEST_ASAN"
IS_ASAN_ENABLED = SANITIZE_VARIABLE in os.environ

_BOUNDS_COMPARISON = "0 <= index && index < size"
_LAUNCH_BOUNDS = re.compile(r"__launch_bounds__\s*\(((?:[^()]|\([^()]*\))*)\)\s*(?:void\s+)?(\w+)")
_MAX_THREADS = 1024


@cache
def find_compiler() -> str | None:
    """Return the path of a C++ compiler that can build the emulator, or None."""
    if sys.platform == "win32" or platform.machine() not in ("x86_64", "aarch64", "arm64"):
        return None
    names = [os.environ["CXX"]] if "CXX" in os.environ else ["g++", "clang++"]
    return next(filter(None, map(shutil.which, names)), None)


def build_library(source: str) -> Path:
    """Build a shared library that exports `run_<kernel>` for each kernel in `source`."""
    scheduler = _compile_source((_SOURCE_DIRECTORY / "scheduler.cpp").read_text(), ("-c",), ".o")
    sanitizer_flags = _SANITIZER_FLAGS + (_ASAN_FLAGS if IS_ASAN_ENABLED else ())
    return _compile_source(
        _translate_for_host(source), ("-shared", str(scheduler), *sanitizer_flags), ".so"
    )


def _translate_for_host(source: str) -> str:
    code = strip_comments(source)
    code = re.sub(r"(\w+\s+)?\b__shared__([^;]*);", _translate_shared_declaration, code)
    code = code.replace(_BOUNDS_COMPARISON, f"emulator::check_bounds({_BOUNDS_COMPARISON})")
    bounds = {name: bound for bound, name in _LAUNCH_BOUNDS.findall(code)}
    exports = "".join(
        f"EMULATOR_EXPORT({name}, {bounds.get(name, _MAX_THREADS)})\n"
        for name in parse_kernel_parameters(source)
    )
    return f'#include "cuda.h"\n{code}\n{exports}'


def _translate_shared_declaration(declaration: re.Match[str]) -> str:
    prefix, declarators = declaration[1] or "", declaration[2]
    if prefix.strip() == "extern":
        raise EmulatorError(f"found {declaration[0]!r}, expected static shared memory only")
    stripped = re.sub(r"<[^<>]*>", " ", re.sub(r"\[[^\]]*\]", " ", declarators))
    names = [re.findall(r"\w+", declarator)[-1] for declarator in stripped.split(",")]
    registrations = ", ".join(f"{name}_poison(&{name}, sizeof {name})" for name in names)
    storage = "" if prefix.strip() == "static" else "static"
    return f"{prefix}{storage}{declarators}; static emulator::SharedVariable {registrations};"


@cache
def _hash_toolchain() -> str:
    # The predefined macros identify the compiler version and the expansion of -march=native.
    macros = subprocess.check_output([find_compiler(), *_FLAGS, "-dM", "-E", "-xc++", os.devnull])
    headers = [path.read_bytes() for path in sorted(_SOURCE_DIRECTORY.glob("*.h"))]
    return hashlib.sha256(b"\0".join([*sorted(macros.splitlines()), *headers])).hexdigest()


def _compile_source(code: str, flags: tuple[str, ...], suffix: str) -> Path:
    key = hashlib.sha256(repr((_hash_toolchain(), _FLAGS, flags, code)).encode())
    target = _CACHE_DIRECTORY / (key.hexdigest()[:24] + suffix)
    if target.exists():
        return target
    _CACHE_DIRECTORY.mkdir(exist_ok=True)
    # The rename is atomic, so that another process never loads a partial file.
    with tempfile.TemporaryDirectory(dir=_CACHE_DIRECTORY) as temporary_directory:
        temporary_path = Path(temporary_directory) / target.name
        process = subprocess.run(
            [find_compiler(), *_FLAGS, *flags, "-xc++", "-", "-o", temporary_path],
            input=code,
            capture_output=True,
            encoding="utf-8",
            env={name: value for name, value in os.environ.items() if name != "LD_PRELOAD"},
        )
        if process.returncode:
            raise EmulatorError(f"the host compiler failed:\n{process.stderr}")
        temporary_path.replace(target)
    return target
