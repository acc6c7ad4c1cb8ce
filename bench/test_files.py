"""Reading frames and masks, writing masks, and how a run's time scales with its length."""

import io
import json
from time import process_time

import cv2
import numpy as np
import pytest
from PIL import Image

from bench.timing import Target, run_gpuseg
from gpuseg.cli import main
from gpuseg.io import RunWriter, open_clip, read_mask
from gpuseg.io.palette_png import PALETTE, encode_mask
from gpuseg.io.sources.protocol import FrameInfo

FRAME_COUNT = 40
# At most 10% slower than the underlying library.
PARITY_TARGET = Target(speedup=0.9)


def decode(path):
    with open_clip(path) as clip:
        return sum(1 for _ in clip)


def decode_in_opencv(path):
    capture = cv2.VideoCapture(path)
    return sum(1 for _ in iter(lambda: capture.read()[0], False))


@pytest.mark.parametrize(("peer", "read"), [(None, decode), ("OpenCV", decode_in_opencv)])
def test_read_video(measure, frame_source, peer, read):
    case, path, _ = frame_source.get_video("1080p", FRAME_COUNT)
    options = {"peer": peer} if peer else {"target": PARITY_TARGET}
    measure(
        "Reading video", case, lambda: read(path), FRAME_COUNT.__eq__, items=FRAME_COUNT, **options
    )


def encode_in_pillow(labels, name):
    image, content = Image.fromarray(labels), io.BytesIO()
    image.putpalette(PALETTE.tobytes())
    image.save(content, "PNG", compress_level=1)
    return content.getvalue()


@pytest.mark.parametrize(("peer", "encode"), [(None, encode_mask), ("Pillow", encode_in_pillow)])
@pytest.mark.parametrize("size", ["480p", "1080p"])
def test_encode_mask(measure, frame_source, size, peer, encode):
    case, _, mask = frame_source.get_image(size)
    labels = mask.astype(np.uint8)

    def check(content):
        return np.array_equal(Image.open(io.BytesIO(content)), labels)

    measure("Encoding a mask", case, lambda: encode(labels, "a.png"), check, peer=peer)


@pytest.mark.parametrize("kind", ["palette", "black and white", "painted"])
def test_read_mask(measure, frame_source, tmp_path, kind):
    case, _, mask = frame_source.get_image("1080p")
    path = tmp_path / "a.png"
    if kind == "palette":
        path.write_bytes(encode_mask(mask.astype(np.uint8), path.name))
    else:
        color = np.uint8((0, 90, 255) if kind == "painted" else 255)
        Image.fromarray(np.multiply.outer(mask, color)).save(path)
    measure(
        "`read_mask`",
        f"{case}, {kind}",
        lambda: read_mask(path),
        lambda labels: (labels == mask).all(),
    )


def test_evaluate(measure, frame_source, tmp_path):
    case, _, mask = frame_source.get_image("480p")
    for name, shift in (("predicted", 3), ("truth", 0)):
        with RunWriter(tmp_path / name) as run:
            for index in range(FRAME_COUNT):
                labels = np.roll(mask, index + shift, axis=1).astype(np.uint8)
                run.write(FrameInfo(index, 0, f"{index:05}"), labels, [])
    measure(
        "`gpuseg evaluate`",
        f"{case}, {FRAME_COUNT} frames",
        lambda: run_gpuseg("evaluate", tmp_path / "predicted", tmp_path / "truth", "--json"),
        lambda process: 0.5 < json.loads(process.stdout)["J"] < 1,
        rounds=1,
    )


def test_doctor(measure):
    measure(
        "`gpuseg doctor`",
        "no input",
        lambda: run_gpuseg("doctor"),
        lambda process: process.stdout,
        rounds=1,
    )


def test_time_is_linear_in_frame_count(measure, tmp_path):
    """The frames are tiny, so that any cost that grows with the length dominates."""
    from gpuseg.exports import EXPORTS
    from gpuseg.io.video.writer import write_video

    frame = np.full((32, 48, 3), 40, np.uint8)
    frame[10:22, 12:24] = (220, 80, 40)
    seconds_per_frame = {}

    def track_and_export(length):
        path, output = tmp_path / f"{length}.mp4", tmp_path / str(length)
        write_video(path, (np.roll(frame, abs(n % 20 - 10), axis=1) for n in range(length)), 25)
        start = process_time()
        options = ["--box", "20,8,16,16", "--export", ",".join(EXPORTS), "--device", "cpu"]
        status = main(["track", str(path), *options, "-o", str(output)])
        seconds_per_frame[length] = (process_time() - start) / length
        return status == 0

    assert track_and_export(10) and track_and_export(200)
    work = "`gpuseg track` with every export"
    measure(work, "48x32, 2,000 frames", lambda: track_and_export(2000), bool, items=2000, rounds=1)
    ratio = seconds_per_frame[2000] / seconds_per_frame[200]
    measure.set_note(f"a frame takes {ratio:.2f} of its CPU time in a run of 200")
    assert ratio < 1.2
