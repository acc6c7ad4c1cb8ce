"""Small generated clips, and readers for a batch's output."""

import json
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from gpuseg import Prompt, track_to_folder
from support.images import make_natural_image


def write_clip(name, length, size=(60, 72), objects=1):
    """Write moving squares to <name>/ and masks to <name>-truth/. Return the manifest entry."""
    for directory in (name, f"{name}-truth"):
        Path(directory).mkdir(parents=True)
    background = np.roll(make_natural_image(*size) // 2, zlib.crc32(name.encode()) % 40, axis=1)
    for index in range(length):
        frame, labels = background.copy(), np.zeros(size, np.uint8)
        for object_index, color in enumerate([(240, 40, 30), (250, 240, 60)][:objects]):
            left = 8 + 30 * object_index + abs(index % 12 - 6)
            square = np.s_[10 + 12 * object_index : 28 + 12 * object_index, left : left + 18]
            frame[square], labels[square] = color, object_index + 1
        Image.fromarray(frame).save(f"{name}/{index}.bmp")
        Image.fromarray(labels).save(f"{name}-truth/{index}.png")
    return {"name": name, "input": name, "mask": f"{name}-truth/0.png"}


def write_corrected_clip(name):
    """Write two objects with prompts on frames 0 and 1, and a correction on frame 2."""
    write_clip(name, 5, objects=2)
    prompts = [
        {"frame": 0, "object": 1, "mask": f"{name}-truth/0.png"},
        {"frame": 1, "object": 2, "mask": f"{name}-truth/1.png"},
        {"frame": 2, "object": 1, "mask": f"{name}-truth/2.png"},
    ]
    Path(f"{name}.json").write_text(json.dumps({"format_version": 1, "prompts": prompts}))
    return {"name": name, "input": name, "prompts": f"{name}.json"}


def write_manifest(jobs, path="jobs.jsonl"):
    Path(path).write_text("".join(json.dumps(job) + "\n" for job in jobs))
    return path


def read_files(directory):
    """Return the content of each non-hidden file, by relative path."""
    paths = (path for path in Path(directory).rglob("[!.]*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def assert_matches_track(job, output="out", device="cpu", **options):
    mask = job.get("prompts") or job.get("mask") or Prompt(box=job["box"])
    reference_directory = Path("reference", job["name"])
    track_to_folder(job["input"], mask, reference_directory, device, overwrite=True, **options)
    assert read_files(Path(output, job["name"])) == read_files(reference_directory)


def read_summary(output="out"):
    return json.loads(Path(output, "batch.json").read_text())


def read_statuses(output="out"):
    return {job["name"]: job["status"] for job in read_summary(output)["jobs"]}
