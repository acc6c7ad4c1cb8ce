"""Each export of a run directory, against a minimal script with the usual library."""

import json
from functools import cache

import cv2
import numpy as np
import pytest
from PIL import Image

from bench.timing import run_gpuseg
from gpuseg import track_to_folder
from gpuseg.exports import EXPORTS, export

LENGTH = 40
SIZES = ["480p", "1080p"]


@pytest.fixture(scope="module")
def get_run(frame_source, tmp_path_factory):
    @cache
    def track_video(size):
        case, video, mask = frame_source.get_video(size, LENGTH)
        directory = tmp_path_factory.mktemp("exports")
        track_to_folder(video, mask, directory, "cpu")
        return case, video, directory

    return track_video


def read_masks(directory):
    return (np.asarray(Image.open(path)) for path in sorted((directory / "masks").iterdir()))


def count_frames(path):
    if path.suffix in (".mp4", ".mov"):
        return cv2.VideoCapture(path).get(cv2.CAP_PROP_FRAME_COUNT)
    if path.suffix == ".html":
        return count_frames(path.with_name("video.mp4"))
    if path.suffix == ".yaml":
        return len(list(path.parent.glob("labels/*.txt")))
    if path.suffix == ".json":
        return len(json.loads(path.read_text())["annotations"])
    return len(path.read_text().splitlines())


def has_all_frames(path):
    return count_frames(path) == LENGTH


@pytest.mark.parametrize("name", EXPORTS)
@pytest.mark.parametrize("size", SIZES)
def test_gpuseg(measure, get_run, size, name):
    case, _, directory = get_run(size)
    measure(
        f"`{name}` export",
        case,
        lambda: export(directory, name)[0],
        has_all_frames,
        items=LENGTH,
        rounds=1 if EXPORTS[name].is_video else None,
    )


@pytest.mark.parametrize("name", ["coco", "mots"])
@pytest.mark.parametrize("size", SIZES)
def test_pycocotools(measure, get_run, tmp_path, size, name):
    from pycocotools import mask as coco

    case, _, directory = get_run(size)
    path = tmp_path / EXPORTS[name].path

    def encode():
        runs = [coco.encode(np.asfortranarray(labels == 1)) for labels in read_masks(directory)]
        if name == "mots":
            path.write_bytes(b"\n".join(run["counts"] for run in runs))
        else:
            annotations = [[r["counts"].decode(), int(coco.area(r)), *coco.toBbox(r)] for r in runs]
            path.write_text(json.dumps({"annotations": annotations}))
        return path

    measure(f"`{name}` export", case, encode, has_all_frames, peer="pycocotools", items=LENGTH)


@pytest.mark.parametrize("name", ["overlay", "alpha", "clickable"])
@pytest.mark.parametrize("size", SIZES)
def test_plain_encoding(measure, get_run, tmp_path, size, name):
    """Re-encode with the same codec and settings, without masks."""
    import av

    from gpuseg.io.video.writer import PRORES_4444, WEB

    case, video, _ = get_run(size)
    encoding = PRORES_4444 if name == "alpha" else WEB
    path = tmp_path / f"plain.{encoding.container}"

    def encode():
        with av.open(video) as source, av.open(path, "w") as target:
            source_stream = source.streams.video[0]
            stream = target.add_stream(
                encoding.codec, source_stream.guessed_rate, dict(encoding.options)
            )
            decoder, encoder = source_stream.codec_context, stream.codec_context
            encoder.width, encoder.height = decoder.width, decoder.height
            encoder.pix_fmt = encoding.pixel_format
            decoder.thread_type = encoder.thread_type = "FRAME"
            for frame in source.decode(source_stream):
                target.mux(stream.encode(frame))
            target.mux(stream.encode(None))
        return path

    peer = "PyAV, re-encoding only"
    measure(f"`{name}` export", case, encode, has_all_frames, peer=peer, items=LENGTH, rounds=1)


def test_demo(measure, tmp_path):
    def run_demo():
        return run_gpuseg("demo", "-o", tmp_path, "--device", "cpu").stdout

    measure(
        "`gpuseg demo`",
        "start to finish",
        run_demo,
        lambda stdout: "index.html" in stdout,
        rounds=1,
    )
