"""Hardware decoding against software decoding, on short generated clips."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

import av

from gpuseg.demo.scene import FRAME_RATE, render_clip
from gpuseg.errors import GpusegError
from gpuseg.io import open_clip
from gpuseg.io.sources.protocol import SOFTWARE
from gpuseg.io.video import hardware as hardware_decoding

# Above NVDEC's minimum for every codec. Codecs pad the height, so that cropping is exercised.
_FRAME_SHAPE = (270, 480)
_FRAME_COUNT = 12
# By the codec's name in FFmpeg: its encoder, and options that make it fast and quiet.
_ENCODERS: dict[str, tuple[str, dict[str, str]]] = {
    "h264": ("libx264", {"preset": "veryfast"}),
    "hevc": ("libx265", {"preset": "ultrafast", "x265-params": "log-level=none"}),
    "vp8": ("libvpx", {"deadline": "realtime"}),
    "vp9": ("libvpx-vp9", {"deadline": "realtime"}),
    "av1": ("libsvtav1", {"preset": "10"}),
}


@dataclass(frozen=True)
class DecoderResult:
    """A codec that the GPU does not support is no failure: it is decoded in software."""

    codec: str
    outcome: str
    has_failed: bool = False


def check_decoders(gpu_index: int) -> Iterator[DecoderResult]:
    """Encode a clip with each codec, and compare every frame of both decoders."""
    images = [rgb for rgb, _ in render_clip(_FRAME_SHAPE, _FRAME_COUNT)]
    with TemporaryDirectory(prefix="gpuseg-doctor-") as directory:
        for codec, (encoder, options) in _ENCODERS.items():
            if encoder not in av.codecs_available:
                yield DecoderResult(codec, f"not checked: this PyAV has no {encoder} encoder")
                continue
            path = Path(directory, f"{codec}.mkv")
            with av.open(f"file:{path}", "w") as container:
                stream = container.add_stream(encoder, FRAME_RATE, options)
                assert isinstance(stream, av.VideoStream)
                context = stream.codec_context
                (context.height, context.width), context.pix_fmt = _FRAME_SHAPE, "yuv420p"
                for frame in [*map(av.VideoFrame.from_ndarray, images), None]:
                    container.mux(stream.encode(frame))
            try:
                yield _compare_decoders(codec, path, gpu_index)
            except GpusegError as error:
                yield DecoderResult(codec, str(error), has_failed=True)


def _compare_decoders(codec: str, path: Path, gpu_index: int) -> DecoderResult:
    with open_clip(path, gpu=gpu_index) as hardware, open_clip(path) as software:
        if hardware.decoder.startswith(SOFTWARE):
            has_failed = bool(hardware_decoding.first_frame_differences.get((gpu_index, codec)))
            return DecoderResult(codec, hardware.decoder, has_failed)
        for index, (actual, expected) in enumerate(zip_longest(hardware, software)):
            if actual is None or expected is None:
                return DecoderResult(codec, f"only one decoder has frame {index}", has_failed=True)
            if difference := hardware_decoding.describe_difference(actual.frame, expected.frame):
                return DecoderResult(codec, f"frame {index}: {difference}", has_failed=True)
        return DecoderResult(codec, f"{hardware.decoder} equals software on {index + 1} frames")
