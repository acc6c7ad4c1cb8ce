"""Reading kernels/*.cu: their text, their kernels' parameters and their constants."""

import ast
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[2]
# A wheel has the kernels inside the package; a checkout has them beside it.
KERNEL_DIRECTORY = _PACKAGE / "_kernels"
if not KERNEL_DIRECTORY.is_dir():
    KERNEL_DIRECTORY = _PACKAGE.parent / "kernels"

COMPILE_OPTIONS = ("--std=c++17",)

_INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)"')
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAUNCH_BOUNDS = re.compile(r"__launch_bounds__\s*\((?:[^()]|\([^()]*\))*\)")
_KERNEL = re.compile(r'extern\s+"C"\s+__global__\s+void\s+(\w+)\s*\(([^()]*)\)')
_QUALIFIERS = {"const", "volatile", "__restrict__"}
_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: int(a / b),
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
}


@dataclass(frozen=True)
class Parameter:
    name: str
    c_type: str
    is_pointer: bool


def get_kernel_path(topic: str | Path) -> Path:
    """Return kernels/<topic>.cu, or `topic` itself if it is a path."""
    return topic if isinstance(topic, Path) else KERNEL_DIRECTORY / f"{topic}.cu"


@cache
def expand_source(path: Path) -> str:
    """Return the source at `path` with each included file inlined once.

    `#include "gpuseg/<module>.py"` declares that module's constants, so each is defined only once.
    Headers are inlined because CuPy's kernel cache ignores changes to files that NVRTC includes.
    """
    return "\n".join(_expand_includes(path, set())) + "\n"


def _expand_includes(path: Path, included: set[str]) -> list[str]:
    lines = [f'#line 1 "{path.name}"']
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
        include = _INCLUDE.match(line)
        if include is None:
            lines.append("" if line.strip() == "#pragma once" else line)
            continue
        if include[1] not in included:
            included.add(include[1])
            if include[1].endswith(".py"):
                lines += _declare_constants(include[1])
            else:
                lines += _expand_includes(KERNEL_DIRECTORY / include[1], included)
        lines.append(f'#line {number + 1} "{path.name}"')
    return lines


def _declare_constants(module_path: str) -> list[str]:
    """Return a `constexpr` for each public upper-case int or float of a Python module."""
    module = import_module(module_path.removesuffix(".py").replace("/", "."))
    lines = [f'#line 1 "{module_path}"']
    for name, value in vars(module).items():
        if name.isupper() and name[0] != "_" and type(value) in (int, float):
            c_type, suffix = ("int", "") if type(value) is int else ("float", "f")
            lines.append(f"[[maybe_unused]] constexpr {c_type} {name} = {value!r}{suffix};")
    return lines


def strip_comments(source: str) -> str:
    """Return `source` without comments, preserving line numbers."""
    return _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), source)


def parse_kernel_parameters(source: str) -> dict[str, tuple[Parameter, ...]]:
    """Return the parameters of every kernel in `source`, by kernel name."""
    code = _LAUNCH_BOUNDS.sub("", strip_comments(source))
    return {
        name: tuple(_parse_parameter(text) for text in parameters.split(",") if text.strip())
        for name, parameters in _KERNEL.findall(code)
    }


def _parse_parameter(declaration: str) -> Parameter:
    *c_type, name = (word for word in re.findall(r"\w+", declaration) if word not in _QUALIFIERS)
    return Parameter(name, " ".join(c_type), "*" in declaration)


@cache
def get_constant(topic: str | Path, name: str) -> int:
    """Return the value of `constexpr int <name>` in kernels/<topic>.cu or a file it includes.

    It may consist of integers, other such constants, parentheses and + - * / << >>.
    """
    path = get_kernel_path(topic)
    code = strip_comments(expand_source(path))
    definitions = set(re.findall(rf"constexpr\s+int\s+{name}\s*=([^;]+);", code))
    if len(definitions) != 1:
        raise LookupError(f"{path.name} must define `constexpr int {name}` once")

    def evaluate(node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int(value)):
                return value
            case ast.Name(id=other):
                return get_constant(topic, other)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -evaluate(operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](evaluate(left), evaluate(right))
        raise ValueError(f"{path.name}: cannot evaluate {name} from `{ast.unparse(node)}`")

    return evaluate(ast.parse(f"({definitions.pop()})", mode="eval").body)
