"""Cropping that a container declares."""

import struct

import numpy as np
import pytest

from gpuseg.io import open_clip
from support.images import make_natural_image
from tests.io.test_video_hardware import decode_in_software, download_rgb
from tests.io.videos import av, convert_to_rgb, make_video


def make_cropped_video(directory, suffix, margins, degrees):
    """Return a 64x48 video with top, bottom, left and right `margins`, and its expected frames."""
    top, bottom, left, right = margins
    frames = [np.roll(make_natural_image(48, 64), index, axis=1) for index in range(4)]
    uncropped = decode_in_software(make_video(directory / "uncropped.mov", frames))
    path = make_video(
        directory / "a.mov", frames, prepare=lambda stream: stream.set_display_rotation(degrees)
    )
    aperture = 64 - left - right, 1, 48 - top - bottom, 1, left - right, 2, top - bottom, 2
    atom, content = struct.pack(">I4s8i", 40, b"clap", *aperture), bytearray(path.read_bytes())
    offset = content.rindex(b"moov") - 4
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        offset = content.index(name, offset) - 4
        (size,) = struct.unpack_from(">I", content, offset)
        struct.pack_into(">I", content, offset, size + len(atom))
    path.write_bytes(content[: offset + size] + atom + content[offset + size :])
    if suffix == "mkv":
        with av.open(str(path)) as source, av.open(str(directory / "a.mkv"), "w") as output:
            stream = output.add_stream_from_template(source.streams.video[0])
            for packet in source.demux(video=0):
                if packet.size:
                    packet.stream = stream
                    output.mux(packet)
    cropped = [rgb[top : 48 - bottom, left : 64 - right] for rgb in uncropped]
    return directory / f"a.{suffix}", [np.rot90(rgb, degrees // 90) for rgb in cropped]


@pytest.mark.parametrize("degrees", [0, 90, 180])
@pytest.mark.parametrize("margins", [(2, 6, 10, 4), (1, 2, 3, 6)])
@pytest.mark.parametrize("suffix", ["mov", "mkv"])
def test_cropping_is_applied_before_rotation_in_both_directions(tmp_path, suffix, margins, degrees):
    path, expected = make_cropped_video(tmp_path, suffix, margins, degrees)
    with open_clip(path, reversible=True) as clip:
        assert np.array_equal([convert_to_rgb(item.frame) for item in clip], expected)
        assert np.array_equal([*map(convert_to_rgb, clip.backward(4))], expected[::-1])
        assert np.array_equal([*map(convert_to_rgb, clip.read_from(1))], expected[1:])


def test_hardware_decoder_applies_even_cropping(tmp_path, mock_decoder):
    path, expected = make_cropped_video(tmp_path, "mov", (2, 6, 10, 4), 90)
    with open_clip(path, gpu=0) as clip:
        assert clip.decoder == "NVDEC on cuda:0"
        assert np.array_equal([download_rgb(item.frame) for item in clip], expected)


def test_odd_cropping_falls_back_to_software(tmp_path, mock_decoder):
    path, _ = make_cropped_video(tmp_path, "mov", (1, 2, 3, 6), 0)
    with open_clip(path, gpu=0) as clip:
        assert clip.decoder == "software: the container crops an odd margin: (1, 2, 3, 6)"
