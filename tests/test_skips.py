"""A missing tool is a visible skip for a user, and a failure in CI or with --gpu."""

import pytest

from support.child_pytest import run_pytest

_TEST_MODULE = """
import pytest

def test_kernel(cuda): ...

@pytest.mark.slow
def test_slow(): ...

@pytest.mark.optional
def test_optional(): pytest.skip()
"""


@pytest.mark.parametrize(
    ("options", "variables", "expected"),
    [
        ([], {"CI": ""}, ["3 skipped", "needs g++"]),
        (["--slow"], {"CI": "true"}, ["1 passed, 1 skipped, 1 error", "no test may be skipped"]),
        (["--gpu"], {"CUDA_VISIBLE_DEVICES": ""}, ["2 skipped, 1 error", "cannot use cuda"]),
    ],
)
def test_missing_compiler_or_gpu_skips_or_fails_according_to_the_options(
    tmp_path, options, variables, expected
):
    test_path = tmp_path / "test_example.py"
    test_path.write_text(_TEST_MODULE)
    options = [*options, "-p", "tests.conftest", "-ra", "--maxfail=0", "-c", "pyproject.toml"]
    process = run_pytest(test_path, *options, CXX="no-such-compiler", **variables)
    assert all(text in process.stdout for text in expected), process.stdout


@pytest.mark.parametrize(("options", "expected"), [(["--gpu"], "2 skipped"), ([], "1 error")])
def test_missing_optional_module_is_skipped_only_with_the_gpu_option(tmp_path, options, expected):
    raise_statement = "raise ModuleNotFoundError(\"No module named 'ray'\")"
    (tmp_path / "test_at_import.py").write_text(raise_statement)
    (tmp_path / "test_at_run_time.py").write_text(f"def test_import(): {raise_statement}")
    assert expected in run_pytest(tmp_path, *options, "-p", "tests.conftest").stdout
