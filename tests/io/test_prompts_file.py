import json
import subprocess
import sys
from pathlib import Path

import pytest

from gpuseg import InputError
from gpuseg.io import prompts_file
from gpuseg.io.prompts_file import (
    ObjectLabel,
    read_prompts,
    read_recorded_prompts,
    serialize_prompt,
)

# Users have files like this one. It must never be edited to make a test pass.
VERSION_1 = Path(__file__).parent / "data" / "prompts-v1.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_version_1_is_read_in_any_encoding_and_newline_style(tmp_path, encoding, newline):
    path = tmp_path / "p.json"
    path.write_text(VERSION_1.read_text("utf-8"), encoding, newline=newline)
    file = read_prompts(path)
    assert [(p.frame, p.id, p.mask, p.box, p.clicks, p.absent) for p in file.prompts] == [
        (0, None, tmp_path / "masks" / "first.png", None, [], False),
        (10, 2, tmp_path / "masks" / "tenth é.png", None, [], False),
        (20, 2, None, [4, 6, 30, 20], [(9, 9, True)], False),
        (30, None, None, None, [(12, 8, True), (40, 3, False)], False),
        (40, 1, None, None, [], True),
    ]
    assert file.objects == (ObjectLabel(1, "Vélo", "https://example.com/bike"), ObjectLabel(2))


def test_serializers_reproduce_the_version_1_entries():
    stored, file = json.loads(VERSION_1.read_bytes()), read_prompts(VERSION_1)
    assert [label.serialize() for label in file.objects] == stored["objects"]
    masks = VERSION_1.parent / "masks"
    assert [*map(serialize_prompt, file.prompts)] == [
        {"frame": 0, "mask": str(masks / "first.png")},
        {"frame": 10, "object": 2, "mask": str(masks / "tenth é.png")},
        {"frame": 20, "object": 2, "box": [4, 6, 30, 20], "clicks": [[9, 9, "in"]]},
        {"frame": 30, "clicks": [[12, 8, "in"], [40, 3, "out"]]},
        {"frame": 40, "object": 1, "absent": True},
    ]


def test_recorded_prompts_round_trip(tmp_path):
    prompts = read_prompts(VERSION_1).prompts
    path = tmp_path / "run.json"
    path.write_text(
        json.dumps({"format": "gpuseg-run", "prompts": [*map(serialize_prompt, prompts)]})
    )
    assert [*map(vars, read_recorded_prompts(path).prompts)] == [*map(vars, prompts)]


def test_null_and_empty_values_count_as_omitted(tmp_path):
    entry = {"frame": 0, "object": None, "mask": "", "clicks": [], "model": None, "absent": True}
    label = {"id": 1, "name": "", "link": ""}
    path = tmp_path / "p.json"
    path.write_text(json.dumps({"format_version": 1, "prompts": [entry], "objects": [label]}))
    file = read_prompts(path)
    assert [*map(serialize_prompt, file.prompts)] == [{"frame": 0, "absent": True}]
    assert file.objects == (ObjectLabel(1),)


def test_importing_the_reader_does_not_import_pydantic():
    script = "import sys, gpuseg.io.prompts_file; print('pydantic' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], timeout=120).strip() == b"False"


def test_integral_floats_are_read_as_integers(tmp_path):
    text = '{"format_version": 1.0, "prompts": [{"frame": 2.0, "box": [1.0, 2, 3e1, 4]}]}'
    (tmp_path / "p.json").write_text(text)
    (prompt,) = read_prompts(tmp_path / "p.json").prompts
    assert (prompt.frame, prompt.box) == (2, [1, 2, 30, 4])


def get_error_message(directory, content):
    (directory / "p.json").write_bytes(content)
    with pytest.raises(InputError) as caught:
        read_prompts(directory / "p.json")
    assert str(caught.value).startswith(f"{directory / 'p.json'}: ")
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("7", 'look like {"frame"'),
        ('{"absent": true}', '"frame" is missing'),
        ('{"frame": 1, "frame": 2, "absent": true}', '"frame" is given twice'),
        ('{"frame": 1, "id": 2, "absent": true}', 'unknown key "id": use frame, object'),
        ('{"frame": true, "absent": true}', '"frame" must be an integer of at least 0, not true'),
        ('{"frame": null, "absent": true}', '"frame" must be an integer of at least 0, not null'),
        ('{"frame": -1, "absent": true}', "at least 0"),
        (
            '{"frame": 1, "object": 256, "absent": true}',
            '"object" must be an integer from 1 to 255, not 256',
        ),
        ('{"frame": 1, "absent": "no"}', '"absent" must be true'),
        ('{"frame": 1}', "one of"),
        ('{"frame": 1, "mask": "a.png", "absent": true}', "one of"),
        ('{"frame": 1, "mask": "masks\\frame.png"}', "not a single \\"),
        ('{"frame": 1, "box": "1,2,3,4"}', "[x, y, width, height]"),
        ('{"frame": 1, "box": [1, 2, 3]}', "whole pixels"),
        ('{"frame": 1, "box": [0.1, 0.2, 0.3, 0.4]}', "whole pixels"),
        ('{"frame": 1, "box": [1, 2, 0, 4]}', "at least 1"),
        ('{"frame": 1, "clicks": [1, 2, "in"]}', '"clicks" must be a list of [x, y, "in"]'),
        ('{"frame": 1, "clicks": [[1, 2, "in"], [3, 4, 1]]}', "item 2 is [3, 4, 1]"),
        ('{"frame": 1, "clicks": [[true, 2, "in"]]}', 'item 1 is [true, 2, "in"]'),
        ('{"frame": 1, "clicks": [[1, 2]]}', "item 1 is [1, 2]"),
        ('{"frames": 1, "absent": true}', 'unknown key "frames"'),
        ('{"frame": 1, "a\\nb": true}', 'unknown key "a\\nb"'),
        ('{"frame": 1, "clicks": [[1, NaN, "in"]]}', "whole pixels"),
        ('{"frame": 1, "clicks": [[1, 2, "in"], [1, 2, "out"]]}', "both inside and outside"),
    ],
)
def test_error_names_the_invalid_entry(tmp_path, entry, expected):
    text = f'{{"format_version": 1, "prompts": [{{"frame": 0, "absent": true}}, {entry}]}}'
    message = get_error_message(tmp_path, text.encode())
    assert ": prompt 2: " in message
    assert expected in message


DOCUMENT_PREFIX = b'{"format_version": 1, "prompts": [], '


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "it is empty"),
        (b'{\n"prompts": [,]}', "line 2, column 13"),
        (b'{"mask": "masks\\0.png"}', "not a single \\"),
        (b'{"name": "V\xe9lo"}', "save it as UTF-8"),
        pytest.param(b"[" * 200_000, "too deep", id="nested"),
        (b"[]", "not a prompts file"),
        (b'{"format": "gpuseg-run", "format_version": 1, "prompts": []}', "not a prompts file"),
        (b'{"prompts": []}', '"format_version" is missing'),
        (b'{"format_version": 2, "novelty": 1}', "version 2 needs a newer gpuseg"),
        (b'{"format_version": 1, "prompts": {}}', '"prompts" must be a list'),
        (DOCUMENT_PREFIX + b'"object": []}', 'unknown key "object"'),
        (DOCUMENT_PREFIX + b'"objects": [{"id": 1}, {"id": 1}]}', "object 1 twice"),
        (
            DOCUMENT_PREFIX + b'"objects": [{"id": 1, "name": 5}]}',
            'entry 1: "name" must be a string, not 5',
        ),
        (
            DOCUMENT_PREFIX + b'"objects": [{"id": 1, "link": "javascript:x"}]}',
            "must start with http",
        ),
    ],
)
def test_error_describes_the_invalid_file(tmp_path, content, expected):
    assert expected in get_error_message(tmp_path, content)


def test_oversized_file_is_rejected_before_parsing(tmp_path):
    assert "at most 16 MB" in get_error_message(tmp_path, b" " * (prompts_file.MAX_BYTES + 1))
