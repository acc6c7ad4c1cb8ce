"""A video file as a frame source, through PyAV."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from fractions import Fraction
from functools import partial
from itertools import chain, dropwhile, islice, takewhile
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from gpuseg.checks import check_size, create_size_error
from gpuseg.errors import InputError
from gpuseg.frame import Frame
from gpuseg.io.files import get_error_reason
from gpuseg.io.sample_range import SampleRange, measure_sample_range
from gpuseg.io.sources.protocol import SOFTWARE, Source, SourceFrame
from gpuseg.io.video import checkpoints
from gpuseg.io.video.damage import find_appended_matroska, flag_matroska_gaps
from gpuseg.io.video.frames import (
    Cropping,
    DisplayTransform,
    Orientation,
    as_frame,
    get_deep_samples,
    get_white_level,
)
from gpuseg.io.video.framing import flag_framing_errors
from gpuseg.io.video.hardware import GpuDecoder, NoHardwareError
from gpuseg.io.video.seek_index import Seek, SeekIndex
from gpuseg.io.video.streams import (
    PIXEL_LIMIT_OPTIONS,
    as_fraction,
    decode_intact_frames,
    has_display_times,
    open_local_file,
    select_main_stream,
)
from gpuseg.io.video.timestamps import TimedFrame, assign_times

# FFmpeg's default for a stream that has neither timestamps nor a frame rate.
_DEFAULT_RATE = Fraction(25)
# Each decoding thread holds one frame, and this many are faster than tracking on a CPU.
_MAX_THREADS = 8
# Up to this many segments of a GOP, decoding each from the key frame is faster than checkpoints.
_MAX_RESTART_COUNT = 4


class VideoFile(Source):
    def __init__(self, path: Path, reversible: bool = False, gpu: int | None = None) -> None:
        self._path = path
        self._seek_index = SeekIndex() if reversible else None
        self._transform: DisplayTransform | None = None
        self._as_frame: Callable[[av.VideoFrame, DisplayTransform], Frame] = as_frame
        self.decoder = SOFTWARE
        with ExitStack() as exit_stack:
            self._container = exit_stack.enter_context(open_local_file(path))
            self._stream = stream = _prepare_stream(path, self._container)
            self._cropping = Cropping.from_stream(stream)
            self._white_level = get_white_level(stream.codec_context.format)
            self._av_frames = _decode_from_start(path, self._container, stream)
            self._has_display_times = has_display_times(stream)
            self._rate = as_fraction(stream.guessed_rate) or _DEFAULT_RATE
            self.time_base = as_fraction(stream.time_base) or 1 / self._rate
            seconds = (self._container.duration or 0) / av.time_base
            self.count_hint = stream.frames or max(round(seconds * self._rate), 0) or None
            if gpu is not None:
                try:
                    self._enable_hardware_decoding(gpu)
                except NoHardwareError as error:
                    self.decoder = f"{SOFTWARE}: {error}"
            exit_stack.pop_all()

    def _enable_hardware_decoding(self, gpu: int) -> None:
        """Decode the first frame on `gpu`, which is the only test that it supports the stream."""
        decoder = GpuDecoder(gpu, self._stream)
        with ExitStack() as exit_stack:
            container = exit_stack.enter_context(decoder.open(self._path))
            with decoder.translate_errors(f"decode this {decoder.codec_name}"):
                # Each thread would take a surface from a small pool.
                stream = _prepare_stream(self._path, container, is_threaded=False)
                av_frames = _decode_from_start(self._path, container, stream)
                first = _take_first_frame(av_frames)
                frame = decoder.as_frame(first, DisplayTransform())
                decoder.verify_first_frame(frame, self._decode_first_frame)
            exit_stack.pop_all()
        self._container.close()
        self._container, self._stream, self._as_frame = container, stream, decoder.as_frame
        self._av_frames, self._seek_index = chain([first], av_frames), None
        self.decoder = f"NVDEC on cuda:{gpu}"

    def _decode_first_frame(self) -> Frame:
        """Decode in software and unrotated, without advancing this file's own decoder."""
        with closing(VideoFile(self._path)) as video:
            return as_frame(_take_first_frame(video._av_frames), DisplayTransform())

    def frames(self) -> Iterator[SourceFrame]:
        times = assign_times(self._decode_timed_frames(), 1 / self._rate)
        for index, (frame, time) in enumerate(times):
            yield SourceFrame(frame, index, float(time), f"{index:05}")

    def _decode_timed_frames(self) -> Iterator[TimedFrame]:
        try:
            for av_frame in self._av_frames:
                if av_frame.is_corrupt:
                    raise InputError("the video is damaged")
                frame = self._convert_frame(av_frame)
                timestamp = _get_timestamp(av_frame, self._has_display_times)
                if self._seek_index is not None:
                    self._seek_index.add_frame(frame, timestamp if av_frame.key_frame else None)
                # In AVI every frame has a duration of one tick, whatever the actual interval.
                length = av_frame.duration if self._has_display_times else 0
                seconds = None if timestamp is None else timestamp * self.time_base
                yield TimedFrame(frame, seconds, length * self.time_base or 1 / self._rate)
        except av.FFmpegError as error:
            if not self._stream.codec_context.width:  # Reset by a frame over the pixel limit.
                raise create_size_error("the video is damaged, or") from error
            raise InputError(f"the video cannot be decoded ({get_error_reason(error)})") from error

    def backward(self, stop: int) -> Generator[Frame]:
        if self._as_frame is not as_frame:
            # Segments are buffered on the host, so they are also decoded there.
            with closing(VideoFile(self._path, reversible=True)) as software:
                software._skip_frames(stop)
                yield from software.backward(stop)
        else:
            with closing(self._reopen()) as video:
                yield from self._get_seek_index().backward(stop, video._decode_segments)

    def read_from(self, start: int) -> Generator[Frame]:
        with closing(self._reopen()) as video:
            yield from self._get_seek_index().read_from(start, video._decode_range)

    def count_up_to(self, limit: int) -> int:
        with closing(VideoFile(self._path)) as video:
            video._transform = DisplayTransform()  # Counting does not need the sample range.
            return video._skip_frames(limit)

    def close(self) -> None:
        self._av_frames = iter(())
        self._container.close()

    def _skip_frames(self, limit: int) -> int:
        return sum(1 for _ in zip(range(limit), self.frames(), strict=False))

    def _get_seek_index(self) -> SeekIndex:
        if self._seek_index is None:
            raise ValueError("the clip was not opened as reversible, or is decoded on a GPU")
        return self._seek_index

    def _reopen(self) -> "VideoFile":
        video = VideoFile(self._path)
        video._transform = self._transform
        return video

    def _convert_frame(self, av_frame: av.VideoFrame) -> Frame:
        if self._transform is None:
            level = self._white_level
            sample_range = _measure_video_range(self._path, level) if level else None
            orientation = Orientation.from_frame(av_frame)
            self._transform = DisplayTransform(sample_range, self._cropping, orientation)
        return self._as_frame(av_frame, self._transform)

    def _decode_range(
        self, seek: Seek | None, start: int = 0, stop: int | None = None
    ) -> Generator[Frame]:
        path, stream = self._path, self._stream
        av_frames = _decode_after_seek(path, stream, seek) if seek else _decode_file(path)
        with closing(av_frames):
            yield from map(self._convert_frame, islice(av_frames, start, stop))

    def _decode_segments(self, seek: Seek | None, segments: Sequence[range]) -> Generator[Frame]:
        if len(segments) > _MAX_RESTART_COUNT and checkpoints.IS_SUPPORTED:
            assert self._transform is not None
            decode = partial(_decode_file, self._path, seek, is_threaded=False)
            convert = partial(as_frame, transform=self._transform)
            yield from checkpoints.decode_with_checkpoints(decode, convert, segments)
        else:
            for segment in segments:
                yield from self._decode_range(seek, segment.start, segment.stop)


def _get_timestamp(av_frame: av.VideoFrame, is_display_time: bool) -> int | None:
    return av_frame.pts if is_display_time else av_frame.dts


def _decode_file(
    path: Path, seek: Seek | None = None, is_threaded: bool = True
) -> Generator[av.VideoFrame]:
    """Open `path`, and yield its frames after `seek` or from the start, up to the first error."""
    with suppress(av.FFmpegError, InputError), open_local_file(path) as container:
        stream = _prepare_stream(path, container, is_threaded)
        if seek:
            yield from _decode_after_seek(path, stream, seek)
        else:  # Not every file can seek, even to its start.
            yield from _decode_from_start(path, container, stream)


def _decode_after_seek(path: Path, stream: VideoStream, seek: Seek) -> Generator[av.VideoFrame]:
    container, is_pts = stream.container, has_display_times(stream)
    assert isinstance(container, InputContainer)
    with suppress(av.FFmpegError, InputError):
        container.seek(seek.target, stream=stream)
        av_frames = decode_intact_frames(path, stream, container.demux(stream))
        yield from dropwhile(lambda f: (_get_timestamp(f, is_pts) or 0) < seek.first, av_frames)


def _measure_video_range(path: Path, white_level: int) -> SampleRange | None:
    with closing(_decode_file(path)) as av_frames:
        intact = takewhile(lambda av_frame: not av_frame.is_corrupt, av_frames)
        return measure_sample_range(map(get_deep_samples, intact), white_level)


def _prepare_stream(path: Path, container: InputContainer, is_threaded: bool = True) -> VideoStream:
    stream = select_main_stream(container)
    if stream is None:
        raise InputError(f"{path} has no video that can be decoded")
    codec = stream.codec_context
    check_size(codec.height, codec.width, str(path))
    # Without this flag FFmpeg rounds the left cropping down, to keep rows aligned in memory.
    codec.options = {**PIXEL_LIMIT_OPTIONS, "flags": "+unaligned"}
    if codec.codec.canonical_name == "mjpeg":  # By default it neither reports nor flags errors.
        codec.options["err_detect"] = "+explode"
    codec.thread_type = "AUTO"
    if not is_threaded:
        codec.thread_count = 1
    elif (os.cpu_count() or 1) > _MAX_THREADS:
        codec.thread_count = _MAX_THREADS
    return stream


def _take_first_frame(av_frames: Iterator[av.VideoFrame]) -> av.VideoFrame:
    av_frame = next(av_frames, None)
    # Decoders conceal damage differently, so a damaged frame cannot verify the GPU.
    if av_frame is None or av_frame.is_corrupt:
        raise InputError("its first frame is missing or damaged")
    return av_frame


def _decode_from_start(
    path: Path, container: InputContainer, stream: VideoStream
) -> Iterator[av.VideoFrame]:
    if "matroska" in container.format.name:
        packets = flag_matroska_gaps(path, _demux_matroska(path, container, stream.index))
    else:
        packets = flag_framing_errors(path, stream, container.demux(stream))
    return decode_intact_frames(path, stream, packets)


def _demux_matroska(
    path: Path, container: InputContainer, stream_index: int
) -> "Iterator[av.Packet[VideoStream]]":
    """Also yield the packets of concatenated files, of which FFmpeg may read only two."""
    with ExitStack() as exit_stack:
        position = 0
        while True:
            streams = [stream for stream in container.streams.video if stream.index == stream_index]
            for packet in container.demux(streams[0]) if streams else ():
                if packet.size:
                    position = packet.pos or position
                    yield packet
            if (offset := find_appended_matroska(path, position)) is None:
                break
            exit_stack.close()
            container, position = (
                exit_stack.enter_context(open_local_file(path, offset=offset)),
                offset,
            )
    yield cast("av.Packet[VideoStream]", av.Packet())
