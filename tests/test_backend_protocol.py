"""An operation has one name and one signature, and no kernel is left unused."""

import ast
import inspect
import re
from importlib import import_module

import pytest

from gpuseg.backend.cuda.device import CudaDevice
from gpuseg.backend.cuda.launch import Kernel, list_kernels
from gpuseg.backend.cuda.source import KERNEL_DIRECTORY, expand_source, parse_kernel_parameters
from gpuseg.backend.numpy.device import CpuDevice
from gpuseg.backend.protocol import TOPICS, Device


def get_signatures(owner) -> dict[str, inspect.Signature]:
    """Return the signatures of the public functions or methods of `owner`, without `self`."""
    actual = {}
    for name, function in inspect.getmembers(owner, inspect.isfunction):
        if not name.startswith("_"):
            signature = inspect.signature(function, eval_str=True)
            actual[name] = signature.replace(
                parameters=[it for it in signature.parameters.values() if it.name != "self"]
            )
    return actual


@pytest.mark.parametrize("topic", TOPICS)
def test_a_backend_has_the_operations_of_the_protocol(backend, topic):
    module = getattr(backend, topic)
    package = type(backend.device).__module__.removesuffix(".device")
    assert module.__name__ == f"{package}.{topic}"
    expected, actual = get_signatures(TOPICS[topic]), get_signatures(module)
    assert {name: actual.get(name) for name in expected} == expected


@pytest.mark.parametrize("device_class", [CpuDevice, CudaDevice])
def test_a_device_has_the_methods_of_the_protocol(device_class):
    actual = get_signatures(device_class)
    for name, signature in get_signatures(Device).items():
        assert actual[name].parameters == signature.parameters


def test_every_kernel_is_declared_and_every_declared_kernel_exists():
    defined = {
        (path.name, name)
        for path in KERNEL_DIRECTORY.glob("*.cu")
        for name in parse_kernel_parameters(expand_source(path))
    }
    declared = {(k.path.name, k.name) for k in list_kernels() if k.path.parent == KERNEL_DIRECTORY}
    assert defined == declared


@pytest.mark.parametrize("topic", TOPICS)
def test_every_declared_kernel_is_used_by_an_operation(topic):
    module = import_module(f"gpuseg.backend.cuda.{topic}")
    declared = {name for name, value in vars(module).items() if isinstance(value, Kernel)}
    used = {
        node.id
        for function in ast.walk(ast.parse(inspect.getsource(module)))
        if isinstance(function, ast.FunctionDef)
        for node in ast.walk(function)
        if isinstance(node, ast.Name)
    }
    assert declared <= used


def list_python_constants(topic):
    """Return the upper-case names in the topic's three modules, without a leading underscore."""
    modules = (
        import_module(f"gpuseg.backend.{it}.{topic}") for it in ("protocol", "numpy", "cuda")
    )
    return {name.lstrip("_") for module in modules for name in vars(module) if name.isupper()}


@pytest.mark.parametrize("topic", TOPICS)
def test_no_constant_is_defined_in_both_python_and_cuda(topic):
    paths = [KERNEL_DIRECTORY / f"{topic}.cu", *KERNEL_DIRECTORY.glob("*.cuh")]
    source = "".join(path.read_text() for path in paths)
    cuda_constants = set(re.findall(r"constexpr \w+ (\w+) =", source))
    assert "WARP_SIZE" in cuda_constants
    assert cuda_constants & list_python_constants(topic) == set()
