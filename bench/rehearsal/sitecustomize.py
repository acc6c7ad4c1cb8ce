"""Puts the emulator in a GPU's place in every process of `bench/gpu_check.py --rehearse`."""

import pytest

from bench.scale import SCALE
from gpuseg.doctor import throughput
from support import cupy_standin
from support.nvdec import install_mock_decoder

monkeypatch = pytest.MonkeyPatch()
cupy_standin.install(monkeypatch)
install_mock_decoder(monkeypatch)
throughput.FRAME_SHAPE = SCALE.frame_shape
throughput.VIDEO_COUNTS = 1, SCALE.video_count
throughput.STEP_COUNT = SCALE.step_count
