"""A mock of NVDEC: it decodes in software, and returns the frames as PyAV returns a GPU's."""

from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest

from support.cupy_standin import asarray

# NVDEC's row pitch is a multiple of this many bytes.
_PITCH_ALIGNMENT = 256


@dataclass
class MockDecoder:
    containers: list = field(default_factory=list)
    hwaccel: object = None
    # Raised when decoding starts.
    failure: Exception | None = None
    flips_a_sample: bool = False


class HardwareFrame:
    """An uncropped software frame, copied to the decoder's one surface.

    As in FFmpeg, the right and bottom cropping is applied, and the left and top is not.
    """

    format = SimpleNamespace(name="cuda")

    def __init__(self, decoded, surface):
        self._decoded = decoded
        surface._values[:, : decoded.width] = decoded.to_ndarray(format="nv12")
        self.height = decoded.height - decoded.crop_bottom
        self.width = decoded.width - decoded.crop_right
        luma = surface[: self.height, : self.width]
        chroma = surface.reshape(len(surface), -1, 2)[decoded.height :]
        self.planes = [
            SimpleNamespace(__dlpack__=lambda plane=plane: plane)
            for plane in (luma, chroma[: self.height // 2, : self.width // 2])
        ]

    def __getattr__(self, name):
        return getattr(self._decoded, name)


def install_mock_decoder(monkeypatch: pytest.MonkeyPatch) -> MockDecoder:
    from gpuseg.io.video import hardware, reader  # They import PyAV.

    mock = MockDecoder()
    open_file, decode_in_software = hardware.open_local_file, reader.decode_intact_frames

    def open_accelerated(path, hwaccel):
        mock.hwaccel = hwaccel
        mock.containers.append(container := open_file(path))
        return container

    def decode(path, stream, packets):
        if stream.container not in mock.containers:
            yield from decode_in_software(path, stream, packets)
            return
        if mock.failure:
            raise mock.failure
        stream.codec_context.options |= {"apply_cropping": "0"}
        surface = None
        for decoded in decode_in_software(path, stream, packets):
            if surface is None:
                pitch = -(-decoded.width // _PITCH_ALIGNMENT) * _PITCH_ALIGNMENT
                surface = asarray(np.zeros((decoded.height * 3 // 2, pitch), np.uint8))
            frame = HardwareFrame(decoded, surface)
            surface._values[0, 0] ^= mock.flips_a_sample
            yield frame

    monkeypatch.setattr(hardware, "open_local_file", open_accelerated)
    monkeypatch.setattr(hardware, "first_frame_differences", {})
    monkeypatch.setattr(reader, "decode_intact_frames", decode)
    return mock
