import json
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gpuseg import InputError
from gpuseg.batch.manifest import read_jobs
from gpuseg.io.prompts_file import serialize_prompt
from support.strategies import corrupted_bytes, modified_json
from tests.batch.clips import write_clip, write_manifest

LINES = [
    {"name": "café", "input": "clips/a b.mp4", "mask": "masks/a.png", "frame": 3},
    {"name": "day 2/b", "input": "b", "box": [1, 2, 30, 40], "clicks": [[5, 6, "out"]]},
    {"name": "c", "input": "c.mkv", "prompts": "c.json"},
]
TEXT = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in LINES)


def parse_manifest(manifest):
    return [
        (
            job.name,
            job.source,
            job.prompt if isinstance(job.prompt, Path) else serialize_prompt(job.prompt),
        )
        for job in read_jobs(manifest, Path("out").absolute())
    ]


def write_manifest_bytes(content):
    Path("jobs.jsonl").write_bytes(content)
    return "jobs.jsonl"


def create_entries(*names):
    return [{"name": name, "input": "a.mp4", "mask": "a.png"} for name in names]


def test_paths_are_relative_to_the_manifest(tmp_path):
    Path("lists").mkdir()
    lists = tmp_path / "lists"
    assert parse_manifest(write_manifest(LINES, "lists/jobs.jsonl")) == [
        ("café", lists / "clips/a b.mp4", {"frame": 3, "mask": str(lists / "masks/a.png")}),
        ("day 2/b", lists / "b", {"frame": 0, "box": [1, 2, 30, 40], "clicks": [[5, 6, "out"]]}),
        ("c", lists / "c.mkv", lists / "c.json"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", "\n \n").strip().encode(),
        TEXT.replace("/", "\\\\").encode(),
        TEXT.replace(": 3", ": 3.0").replace('"c.json"', '"c.json", "box": null').encode(),
    ],
    ids=["BOM", "PowerShell", "CR", "blank lines", "backslashes", "from a table"],
)
def test_manifest_parsing_ignores_encoding_and_line_endings(content):
    assert parse_manifest(write_manifest_bytes(content)) == parse_manifest(LINES)


def test_dict_entries_accept_paths_and_arrays():
    job = {"name": "a", "input": Path("a.mp4"), "box": np.array([1, 2, 3, 4])}
    assert parse_manifest(iter([job])) == [
        ("a", Path("a.mp4").absolute(), {"frame": 0, "box": [1, 2, 3, 4]})
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"name": "x", "input": "x"', "not valid JSON at column 27"),
        ('{"name": "x", "input": "C:\\clips"}', "not a single \\"),
        ('{"name": "x", "input": "clips\\new.mp4", "mask": "m"}', "control character"),
        ('[{"name": "x"}]', "JSON Lines"),
        ("{", "JSON Lines"),
        ('"x.mp4"', "must look like"),
        ('{"input": "x", "mask": "m"}', '"name" is missing'),
        ('{"name": 7, "input": "x", "mask": "m"}', '"name" must be a string'),
        ('{"name": "x", "input": "", "mask": "m"}', '"input" is empty'),
        ('{"name": "x", "input": "x", "frame": 2}', "no prompt"),
        ('{"name": "x", "input": "x", "mask": "m", "frames": 2}', 'unknown key "frames"'),
        ('{"name": "x", "input": "x", "mask": "m", "mask": "n"}', "given twice"),
        ('{"name": "x", "input": "x", "mask": "m", "box": [1, 1, 2, 2]}', "one of"),
        ('{"name": "x", "input": "x", "prompts": "p", "frame": 2}', "cannot be combined with"),
        ('{"name": "x", "input": "x", "box": [1, 1, 0, 2]}', "at least 1"),
    ],
)
def test_invalid_line_error_names_the_line_number(line, message):
    with pytest.raises(InputError, match=r"^jobs\.jsonl, line 5: ") as error:
        parse_manifest(write_manifest_bytes(f"{TEXT}\n{line}\n".encode()))
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (b"\n", "has no jobs"),
        (TEXT.encode("cp1252"), "save it as UTF-8"),
        ("none.jsonl", "cannot read none.jsonl"),
        (".", "not in the DAVIS layout"),
        (LINES[0], "a path or a list of dicts"),
        ([{"name": "a", "input": object()}], "job 1: a value has type object"),
    ],
)
def test_invalid_manifest_is_rejected(manifest, message):
    with pytest.raises(InputError, match=message):
        parse_manifest(write_manifest_bytes(manifest) if isinstance(manifest, bytes) else manifest)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        *(
            ([name], "outside the output directory")
            for name in ("..", "a/../../b", "/tmp/a", "C:a", "..\\a", "\\a")
        ),
        *(([name], "only dots") for name in (".", "a/", "a//b", " ", ".. ")),
        *(([name], "control character") for name in ("a\0", "a\nb", "\ud800")),
        (["é" * 128], "longer than"),
        *((["a", name], "job 2: .* conflicts with .* job 1") for name in ("a", "A", "a.", "a/b")),
        (["a/b", "a"], "conflicts"),
        (["caf\u00e9", "cafe\u0301"], "conflicts"),
        *(([name], "the summary") for name in ("Batch.JSON", "batch.json/a")),
    ],
)
def test_name_without_a_distinct_directory_is_rejected(names, message):
    with pytest.raises(InputError, match=message):
        parse_manifest(create_entries(*names))


def test_symlinks_are_resolved_before_names_are_checked():
    for directory in ("out/real", "elsewhere"):
        Path(directory).mkdir(parents=True)
    Path("out/external").symlink_to("../elsewhere")
    Path("out/alias").symlink_to("real")
    with pytest.raises(InputError, match="via a symlink"):
        parse_manifest(create_entries("external/a"))
    with pytest.raises(InputError, match="conflicts"):
        parse_manifest(create_entries("real", "alias"))
    assert len(parse_manifest(create_entries("real/a", "real/b", "cam 12:30", "a..b"))) == 4


@pytest.mark.parametrize(
    ("clips", "names"),
    [
        (["b10", "b9"], ["b9", "b10"]),
        (["b"], ["b"]),
        (["480p/a", "480p/b"], ["a", "b"]),
        (["480p/a", "1080p/a"], ["480p/a", "1080p/a"]),
    ],
)
def test_davis_directory_prompts_each_clip_with_its_first_mask(clips, names):
    for clip in clips:
        write_clip(f"davis/JPEGImages/{clip}", 3)
        os.renames(f"davis/JPEGImages/{clip}-truth", f"davis/Annotations/{clip}")
        Path(f"davis/Annotations/{clip}/0.png").unlink()
    Path("davis/JPEGImages/.ipynb_checkpoints").mkdir()
    jobs = read_jobs("davis", Path("out"))
    assert [job.name for job in jobs] == names
    for job in jobs:
        (prompt,) = job.create_schedule().prompts
        expected = str(job.source / "1.png").replace("JPEGImages", "Annotations")
        assert (prompt.frame, str(prompt.mask)) == (1, expected)


def write_dataset(clips):
    for clip in clips:
        write_clip(f"davis/JPEGImages/{clip}", 4)
        os.renames(f"davis/JPEGImages/{clip}-truth", f"davis/Annotations/{clip}")


@pytest.mark.parametrize(
    ("manifest", "names"),
    [
        ("davis", ["b"]),
        ("davis/ImageSets/2017/train.txt", ["a", "c"]),
        ("davis/ImageSets/480p/val.txt", ["c"]),
        ("davis/JPEGImages", ["a", "b", "c"]),
    ],
)
def test_image_set_selects_the_clips(manifest, names):
    write_dataset(["480p/a", "480p/b", "480p/c"])
    for name, text in {
        "2017/val.txt": "b\n",
        "2017/train.txt": "a\r\nc\r\n\r\n",
        "480p/val.txt": "/JPEGImages/480p/c/0.jpg /Annotations/480p/c/0.png \n",
    }.items():
        Path("davis/ImageSets", name).parent.mkdir(parents=True, exist_ok=True)
        Path("davis/ImageSets", name).write_text(text)
    assert [job.name for job in read_jobs(manifest, Path("out"))] == names


def test_listed_clip_must_exist():
    write_dataset(["a"])
    Path("davis/ImageSets").mkdir()
    Path("davis/ImageSets/test.txt").write_text("a\nb\n")
    with pytest.raises(InputError, match=r"test\.txt lists 'b'"):
        read_jobs("davis", Path("out"))


def test_image_set_must_be_utf8():
    write_dataset(["a"])
    Path("davis/ImageSets").mkdir()
    Path("davis/ImageSets/test.txt").write_text("a\n", "utf-16")
    with pytest.raises(InputError, match=r"test\.txt is not UTF-8"):
        read_jobs("davis", Path("out"))


def test_each_object_is_prompted_on_its_first_annotation():
    write_dataset(["a"])
    for index, ids in enumerate([(1, 255), (0, 255), (1, 2), (2, 1)]):
        labels = np.uint8([ids]).repeat(8, 0).repeat(8, 1)
        Image.fromarray(labels).save(f"davis/Annotations/a/{index}.png")
    (job,) = read_jobs("davis", Path("out"))
    prompts = [(it.frame, it.id, it.absent) for it in job.create_schedule().prompts]
    assert prompts == [(0, None, False), (2, 2, False), (1, 2, True)]


def assert_parsed_safely_or_rejected(content):
    output = Path("out").absolute()
    with suppress(InputError):
        for job in read_jobs(write_manifest_bytes(content), output):
            assert output in (output / job.name).resolve().parents


@given(corrupted_bytes(TEXT.encode()))
def test_corrupted_bytes_are_parsed_or_rejected(content):
    assert_parsed_safely_or_rejected(content)


@given(st.sampled_from(LINES).flatmap(modified_json))
def test_mutated_line_is_parsed_or_rejected(line):
    assert_parsed_safely_or_rejected(json.dumps(line).encode())


@given(st.text("./\\: aA\0", max_size=6))
def test_no_name_escapes_the_output_directory(name):
    assert_parsed_safely_or_rejected(json.dumps(create_entries(name)[0]).encode())
