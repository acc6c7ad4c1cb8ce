"""A run's input as the video exports use it: frames, timing, pixel aspect ratio and audio."""

from collections.abc import Callable, Generator
from contextlib import closing
from fractions import Fraction
from pathlib import Path

from av.video.reformatter import ColorTrc

from gpuseg.errors import InputError
from gpuseg.exports.color_conversion import ToneMapper, pad_to_even_size
from gpuseg.exports.frames import ExportFrame
from gpuseg.frame import Frame
from gpuseg.geometry import format_size
from gpuseg.io import Run
from gpuseg.io.video.pixel_aspect import read_pixel_aspect
from gpuseg.io.video.streams import as_fraction, open_local_file, select_main_stream
from gpuseg.io.video.writer import DEFAULT_FRAME_RATE, Encoding, VideoWriter

_HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


class SourceVideo:
    def __init__(self, run: Run) -> None:
        self._run = run
        with closing(run.open_input()) as source:
            self._time_base = source.time_base
        self._rate, self._pixel_aspect = DEFAULT_FRAME_RATE, Fraction(1)
        self._map_tones: Callable[[Frame], Frame] = lambda frame: frame
        is_video = run.input_path.is_file() and not run.are_stills
        self._video_path = run.input_path if is_video else None
        if self._video_path:
            self._read_metadata(self._video_path)

    def read_frames(self) -> Generator[ExportFrame, None, None]:
        """Yield SDR frames of even size. For an odd size, the last row or column is repeated."""
        shape = None
        for record, labels, frame in self._run.with_input():
            shape = shape or labels.shape
            if labels.shape != shape:
                raise InputError(
                    f"{record.stem} is {format_size(labels.shape)} after {format_size(shape)},"
                    " expected one size for a video: coco, mots and yolo accept any sizes"
                )
            yield ExportFrame(record, labels, self._map_tones(pad_to_even_size(frame)))

    def open_writer(self, path: Path, encoding: Encoding, with_audio: bool) -> VideoWriter:
        audio = self._video_path if with_audio else None
        return VideoWriter(path, encoding, self._time_base, self._rate, self._pixel_aspect, audio)

    def _read_metadata(self, path: Path) -> None:
        self._pixel_aspect = read_pixel_aspect(path)
        with open_local_file(path) as container:
            stream = select_main_stream(container)
            assert stream is not None
            self._rate = as_fraction(stream.guessed_rate) or DEFAULT_FRAME_RATE
            if stream.codec_context.color_trc in _HDR_TRANSFERS:
                self._map_tones = ToneMapper(stream.codec_context.color_trc)
