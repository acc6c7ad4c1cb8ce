import pytest

from tests.batch.clips import write_clip


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def jobs():
    """Manifest entries for three clips of different lengths and sizes."""
    return [write_clip("a", 4), write_clip("b", 6, (48, 80)), write_clip("c", 3)]
