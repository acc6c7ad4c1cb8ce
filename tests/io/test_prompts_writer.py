import json
import shutil
from dataclasses import replace

import pytest

from gpuseg import OutputError, Prompt
from gpuseg.io import prompts_writer
from gpuseg.io.prompts_file import ObjectLabel, PromptsFile, read_prompts
from gpuseg.io.prompts_writer import write_prompts
from tests.io.test_prompts_file import VERSION_1


def test_version_1_file_round_trips(tmp_path):
    before = read_prompts(shutil.copy(VERSION_1, tmp_path))
    write_prompts(before)
    after = read_prompts(before.path)
    assert [*map(vars, after.prompts)] == [*map(vars, before.prompts)]
    assert after.objects == before.objects


def test_paths_are_written_as_they_were_read(tmp_path):
    paths = ["masks/a.png", "../b.png", (tmp_path / "c.png").as_posix()]
    path = tmp_path / "work" / "p.json"
    path.parent.mkdir()
    entries = [{"frame": 0, key: text} for text in paths for key in ("mask", "model")]
    path.write_text(json.dumps({"format_version": 1, "prompts": entries}))
    write_prompts(read_prompts(path))
    assert json.loads(path.read_bytes())["prompts"] == entries


@pytest.mark.parametrize("name", ['"é"\n\\', "魚 🐟", "half \ud83d"])
def test_any_object_name_round_trips(tmp_path, name):
    write_prompts(PromptsFile(tmp_path / "p.json", (), (ObjectLabel(1, name),)))
    assert read_prompts(tmp_path / "p.json").objects == (ObjectLabel(1, name),)


def test_oversized_file_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(prompts_writer, "MAX_BYTES", 1000)
    small = PromptsFile(tmp_path / "p.json", (Prompt(absent=True),), ())
    write_prompts(small)
    with pytest.raises(OutputError, match="over"):
        write_prompts(replace(small, prompts=small.prompts * 100))
    assert len(read_prompts(small.path).prompts) == 1
