"""Writing video: H.264 for browsers, and ProRes with alpha for editing software."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc
from numpy.typing import NDArray

from gpuseg.frame import CONVERSION_BITS, Frame
from gpuseg.io.files import atomic_write, get_temporary_path, translate_write_errors
from gpuseg.io.video.audio import AudioTrack, select_audio_stream
from gpuseg.io.video.streams import open_local_file

_BT709_MATRIX = 1  # Its code in ITU-T H.273.
DEFAULT_FRAME_RATE = Fraction(25)


@dataclass(frozen=True)
class Encoding:
    container: str
    codec: str
    pixel_format: str
    options: Mapping[str, str]


def _create_h264_encoding(**options: str) -> Encoding:
    # B-frames store frames out of order, and players then compute a wrong last frame duration.
    return Encoding("mp4", "libx264", "yuv420p", {"bf": "0", **options})


HIGH_QUALITY = _create_h264_encoding(preset="veryfast", crf="18")
# A low bit rate for publishing, with a key frame every few seconds for seeking.
WEB = _create_h264_encoding(preset="superfast", crf="22", g="120")
# For video that is written during a run, and must not slow it down.
FAST = _create_h264_encoding(preset="ultrafast", qp="26")
# A fixed quantizer, 4 in FFmpeg's units of 118: searching for the best takes six times as long.
PRORES_4444 = Encoding(
    "mov",
    "prores_ks",
    "yuva444p10le",
    {"profile": "4444", "vendor": "apl0", "flags": "+qscale", "global_quality": "472"},
)


def write_video(path: Path, frames: Iterable[NDArray[np.uint8]], rate: Fraction | int) -> None:
    """Write (H, W, 3) uint8 RGB `frames` to an MP4 file at `rate` frames per second."""
    with open_video(path, 1 / Fraction(rate)) as write:
        for index, rgb in enumerate(frames):
            write(create_rgb_frame(rgb), float(index / rate))


@contextmanager
def open_video(
    path: Path, time_base: Fraction, fast: bool = False
) -> Iterator[Callable[[av.VideoFrame, float], object]]:
    """Yield `VideoWriter.write` for an MP4 file, which appears at `path` if the block succeeds."""
    encoding = FAST if fast else HIGH_QUALITY
    with atomic_write(path), VideoWriter(path, encoding, time_base) as video:
        yield video.write


class VideoWriter(AbstractContextManager["VideoWriter"]):
    """Writes BT.709 video to the temporary path of `path`, complete if the block succeeds.

    Time 0 is the first frame. `rate` is the nominal frame rate, and `pixel_aspect` is pixel
    width / height. The audio of the file at `audio_path`, if any, is included.
    """

    def __init__(
        self,
        path: Path,
        encoding: Encoding,
        time_base: Fraction,
        rate: Fraction = DEFAULT_FRAME_RATE,
        pixel_aspect: Fraction = Fraction(1),
        audio_path: Path | None = None,
    ) -> None:
        self._time_base, self._audio_path = time_base, audio_path
        self._translate_errors = partial(translate_write_errors, path, av.FFmpegError)
        self._audio: AudioTrack | None = None
        self._start, self._pts = 0.0, -1
        self._frame_duration = max(round(1 / (rate * time_base)), 1)
        self._exit_stack = ExitStack()
        # An MP4 file's index goes first, so that playback can start during download.
        options = {"movflags": "+faststart"} if encoding.container == "mp4" else {}
        with self._translate_errors():
            url = f"file:{get_temporary_path(path).absolute()}"
            self._container = av.open(url, "w", encoding.container, container_options=options)
            stream = self._container.add_stream(encoding.codec, rate, dict(encoding.options))
        assert isinstance(stream, av.VideoStream)
        self._stream, codec = stream, stream.codec_context
        stream.time_base = codec.time_base = time_base
        codec.pix_fmt, codec.sample_aspect_ratio = encoding.pixel_format, pixel_aspect
        codec.thread_type = "FRAME"
        codec.colorspace, codec.color_range = _BT709_MATRIX, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709

    def write(self, av_frame: av.VideoFrame, time: float) -> Fraction:
        """Append `av_frame` at `time` in source seconds, and return its time in this video."""
        with self._translate_errors():
            if self._pts < 0:
                self._start_streams(av_frame, time)
            pts = max(round((time - self._start) / self._time_base), self._pts + 1)
            if pts:
                self._frame_duration = pts - self._pts
            av_frame.pts, av_frame.time_base, self._pts = pts, self._time_base, pts
            # The ProRes encoder reads the color tags from each frame.
            av_frame.colorspace, av_frame.color_range = _BT709_MATRIX, ColorRange.MPEG
            av_frame.color_primaries, av_frame.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
            self._encode(av_frame)
            if self._audio:
                self._audio.write_until(pts * self._time_base)
        return pts * self._time_base

    @property
    def duration(self) -> Fraction:
        """In seconds. The last frame has the duration of the one before it."""
        return (self._pts + self._frame_duration) * self._time_base

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                with self._translate_errors():
                    self._encode(None)
                    if self._audio:
                        self._audio.finish(self.duration)
                    self._container.close()
        finally:
            self._exit_stack.close()
            with suppress(av.FFmpegError):  # The first error is the one to report.
                self._container.close()

    def _start_streams(self, av_frame: av.VideoFrame, time: float) -> None:
        codec = self._stream.codec_context
        codec.width, codec.height, self._start = av_frame.width, av_frame.height, time
        if self._audio_path:
            source = self._exit_stack.enter_context(open_local_file(self._audio_path))
            if stream := select_audio_stream(source):
                self._audio = AudioTrack(stream, time, self._container)

    def _encode(self, av_frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(av_frame):
            packet.duration = self._frame_duration  # Only the last frame's is used.
            self._container.mux(packet)


def create_rgb_frame(rgb: NDArray[np.uint8]) -> av.VideoFrame:
    """Convert (H, W, 3) uint8 RGB to a BT.709 4:2:0 frame for `VideoWriter`."""
    return av.VideoFrame.from_ndarray(_pad_to_even(rgb), "rgb24").reformat(
        format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
    )


def create_palette_frame(labels: NDArray[np.uint8], colors: NDArray[np.float32]) -> av.VideoFrame:
    """Equal to `create_rgb_frame(colors[labels])`, but converts only the (K, 3) `colors`."""
    labels = _pad_to_even(labels)
    height, width = labels.shape
    tables = np.zeros((3, 256), np.uint8)
    tables[:, : len(colors)] = convert_to_yuv(colors).T
    luma, u, v = (cv2.LUT(labels, table) for table in tables)
    u, v = (cv2.resize(c, (width // 2, height // 2), interpolation=cv2.INTER_AREA) for c in (u, v))
    planes = np.concatenate([luma, u, v], axis=None, dtype=np.uint8).reshape(-1, width)
    return av.VideoFrame.from_numpy_buffer(planes, "yuv420p")


def get_bt709_matrix(frame: Frame) -> NDArray[np.float64]:
    """Return the (3, 4) matrix from a frame's [Y, U, V, 1] or [R, G, B, 1] to limited BT.709."""
    source, target = (
        np.vstack([item.get_conversion_matrix() / (1 << CONVERSION_BITS), [0, 0, 0, 1]])
        for item in (frame, Frame(frame.planes[:1] * 3, "bt709"))
    )
    if not frame.is_yuv:
        source[:3, 3] += 0.5  # As the conversions from YUV do, since they round down.
    return np.linalg.solve(target, source)[:3]


def convert_to_yuv(colors: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Convert (K, 3) float32 RGB `colors` to (K, 3) uint8 limited-range BT.709 YUV."""
    matrix = get_bt709_matrix(Frame((colors[None],)))
    return np.rint(colors @ matrix[:, :3].T + matrix[:, 3]).clip(0, 255).astype(np.uint8)


def _pad_to_even(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Browsers need 4:2:0, which needs even sizes, so an odd last row or column is repeated."""
    height, width = pixels.shape[:2]
    padded = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    return np.asarray(padded, np.uint8)
