"""Inputs past the limits are refused before they fill the memory, and a long run needs no more."""

import json
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuseg as package
from gpuseg.exports import EXPORTS
from tests.io.videos import make_video

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and RLIMIT_AS")

# Runs command lines, with a limit on additional memory, and reports on each.
CHILD = """
import contextlib, io, json, re, resource, sys
import av, cv2, gpuseg.cli, gpuseg.pipeline.job, gpuseg.pipeline.region_run, gpuseg.pipeline.stills

def read_kilobytes(name):
    return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

extra_bytes, lines = json.loads(sys.argv[1])
if extra_bytes:
    resource.setrlimit(resource.RLIMIT_DATA, (1024 * read_kilobytes("VmData") + extra_bytes,) * 2)
for line in lines:
    with contextlib.redirect_stderr(io.StringIO()) as output, contextlib.redirect_stdout(output):
        status = gpuseg.cli.main(line.split())
    print(json.dumps([status, output.getvalue(), read_kilobytes("VmHWM")]))
"""


def run_in_subprocess(directory, lines, extra_bytes=None):
    repository = str(Path(package.__file__).parents[1])
    script = f"import sys; sys.path.insert(0, {repository!r})" + CHILD
    command = [sys.executable, "-c", script, json.dumps([extra_bytes, lines])]
    output = subprocess.check_output(command, cwd=directory, text=True, timeout=1200)
    return [json.loads(line) for line in output.splitlines()]


def write_image_with_false_size(path, width, height):
    """Write a small image whose header gives another size."""
    Image.new("RGB", (16, 16)).save(path)
    content = bytearray(path.read_bytes())
    if path.suffix == ".png":
        content[16:24] = struct.pack(">II", width, height)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    else:
        start = content.index(b"\xff\xc0") + 5
        content[start : start + 4] = struct.pack(">HH", height, width)
    path.write_bytes(content)


def test_oversized_input_is_refused_under_memory_limit(tmp_path, clip_files):
    (tmp_path / "large").mkdir()
    write_image_with_false_size(tmp_path / "large/0.jpg", 12_000, 12_000)
    write_image_with_false_size(tmp_path / "huge.png", 60_000, 60_000)
    write_image_with_false_size(tmp_path / "long.png", 40_000, 16)
    (tmp_path / "large.y4m").write_text("YUV4MPEG2 W16000 H12000 F25:1 Ip C420\nFRAME\n")
    write_image_with_false_size(tmp_path / "part.jpg", 16_000, 12_000)
    (tmp_path / "large.mjpeg").write_bytes(3 * (tmp_path / "part.jpg").read_bytes())
    ids = np.arange(360, dtype=np.uint16).reshape(9, 40).repeat(10, 0).repeat(4, 1)
    Image.fromarray(ids).save(tmp_path / "many_ids.png")
    with (tmp_path / "large.json").open("wb") as file:
        file.truncate(1 << 30)
    with zipfile.ZipFile(
        tmp_path / "large.model", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        archive.writestr("model.json", bytes(65 << 20))

    expected = {
        "track large --mask truth/f0.png": "12000x12000, is too large",
        "track large.y4m --mask truth/f0.png": "16000x12000, is too large",
        "track large.mjpeg --mask truth/f0.png": "too large",
        "track frames --mask huge.png": "limits are 134 megapixels",
        "regions long.png --method km": "32000 pixels a side",
        "learn large/0.jpg truth/f0.png": "too large",
        "track frames --mask many_ids.png": "359 object ids and the limit is 255",
        "track frames --prompts large.json": "at most 16 MB",
        "segment frames --model large.model": "at most 64 MB",
    }
    reports = run_in_subprocess(
        tmp_path, [f"{line} -o out" for line in expected], extra_bytes=150 << 20
    )
    for (status, output, _), fragments in zip(reports, expected.values(), strict=True):
        assert (status, output.count("\n"), fragments in output) == (2, 1, True), output
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_memory_does_not_grow_with_frame_count(tmp_path):
    frame, peaks = np.full((32, 48, 3), 40, np.uint8), []
    frame[10:22, 12:24] = (220, 80, 40)
    Image.fromarray(frame[..., 0] > 40).save(tmp_path / "mask.png")
    moving_frames = [np.roll(frame, abs(step), axis=1) for step in range(-10, 10)]
    for length in (1_000, 10_000):
        make_video(tmp_path / f"{length}.mp4", moving_frames * (length // len(moving_frames)))
        line = f"track {length}.mp4 --mask mask.png --export {','.join(EXPORTS)} -o {length}"
        ((status, output, peak),) = run_in_subprocess(tmp_path, [line])
        assert (status, f"{length} frames" in output) == (0, True), output
        peaks.append(peak)
    assert peaks[1] <= 1.1 * peaks[0]
