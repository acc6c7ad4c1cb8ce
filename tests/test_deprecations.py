"""A deprecated call fails the tests if our code makes it, and not if a library does."""

import warnings

import pytest


def warn_from(module):
    warnings.warn_explicit("deprecated", DeprecationWarning, f"{module}.py", 1, module=module)


@pytest.mark.parametrize(
    "module", ["gpuseg.io.masks", "bench.timing", "tests.algorithms.test_flow"]
)
def test_a_deprecation_in_our_modules_is_an_error(module):
    with pytest.raises(DeprecationWarning):
        warn_from(module)


def test_a_deprecation_inside_a_library_is_only_a_warning():
    with warnings.catch_warnings(record=True) as recorded:
        warn_from("benchmark_library")
    assert len(recorded) == 1
