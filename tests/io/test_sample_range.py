"""Sensor data in 16-bit files keeps its contrast, by one scale for the clip."""

import cv2
import numpy as np
import pytest
from PIL import Image

from gpuseg.io import open_clip, read_image
from tests.io.videos import av, convert_to_rgb, make_video

# Each frame has a quarter of the levels, so a scale for each frame would make them equal.
LEVELS = np.arange(256).reshape(4, 1, 64).repeat(16, axis=1)


def save_clip(directory, kind, images):
    if kind == "stack":
        first, *rest = map(Image.fromarray, images)
        first.save(directory / "a.tif", save_all=True, append_images=rest)
        return directory / "a.tif"
    if kind.endswith((".png", ".tif")):
        for index, image in enumerate(images):
            pixels = np.dstack(3 * [image]) if kind.startswith("color") else image
            cv2.imwrite(str(directory / f"{index}{kind}"), pixels)
        return directory
    frames = [av.VideoFrame(64, 16, kind) for _ in images]
    for av_frame, image in zip(frames, images, strict=True):
        for index, plane in enumerate(av_frame.planes):
            is_chroma = index and kind.startswith("yuv")
            rows = np.frombuffer(plane, "<u2").reshape(plane.height, -1)
            rows[:, : plane.width] = 32768 if is_chroma else image
    return make_video(directory / "a.mkv", frames, codec="ffv1", pix_fmt=kind)


@pytest.mark.parametrize(("offset", "gain"), [(0, 16), (0, 64), (7700, 2)])
@pytest.mark.parametrize(
    "kind", ["gray.png", "color.png", "color.tif", "stack", "gray16le", "gbrp16le", "yuv420p16le"]
)
def test_narrow_data_is_stretched_by_one_scale(tmp_path, kind, offset, gain):
    path = save_clip(tmp_path, kind, (offset + gain * LEVELS).astype(np.uint16))
    with open_clip(path, reversible=True) as clip:
        forward = np.array([convert_to_rgb(item.frame) for item in clip], int)
        assert np.array_equal([*map(convert_to_rgb, clip.backward(4))], forward[::-1])
    assert np.abs(forward - LEVELS[..., None]).max() <= 1


@pytest.mark.parametrize("kind", ["gray.png", "color.png", "gray16le"])
def test_wide_data_keeps_the_nominal_scale(tmp_path, kind):
    levels = 60 + LEVELS // 2
    with open_clip(save_clip(tmp_path, kind, (257 * levels).astype(np.uint16))) as clip:
        frames = np.array([convert_to_rgb(item.frame) for item in clip], int)
    assert np.abs(frames - levels[..., None]).max() <= 1


def test_dead_and_hot_pixels_do_not_set_the_scale(tmp_path):
    samples = (7700 + LEVELS[0]).astype(np.uint16)
    samples[5, 5], samples[9, 40] = 0, 65535
    Image.fromarray(samples).save(tmp_path / "a.png")
    gray = read_image(tmp_path / "a.png")[..., 0]
    assert (gray[5, 5], gray[9, 40]) == (0, 255)
    assert np.ptp(gray[0]) >= 127
