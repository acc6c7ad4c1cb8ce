"""Copying a video's audio to a new file, synchronized with the frames."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any, cast

import av
from av.container import InputContainer, OutputContainer

from gpuseg.io.video.streams import as_fraction

_BROWSER_AAC_PROFILES = ("LC", "HE-AAC", "HE-AACv2")
# MP4 does not support MP3 below this sample rate.
_MIN_MP3_SAMPLE_RATE = 16_000
# Audio before the first frame that is stored but not played, to prime the decoder.
_PREROLL_SECONDS = Fraction(1, 10)
_SAMPLE_RATE, _BIT_RATE_PER_CHANNEL = 48_000, 80_000


class AudioTrack:
    """Writes `stream` from `start` seconds on: copied if browsers play it, and else as AAC."""

    def __init__(self, stream: av.AudioStream, start: float, output: OutputContainer) -> None:
        self._stream, self._output = stream, output
        self._time_base = as_fraction(stream.time_base) or Fraction(1)
        self._packets = self._read_shifted_packets(round(start / self._time_base))
        self._next_packet = next(self._packets, None)
        self._encoder = None if _is_browser_compatible(stream) else _AacEncoder(stream, output)
        self._copy_stream = None if self._encoder else output.add_stream_from_template(stream)

    def write_until(self, seconds: Fraction) -> None:
        end = seconds / self._time_base
        while (packet := self._next_packet) is not None and (packet.pts or 0) < end:
            if self._encoder:
                with suppress(av.InvalidDataError):  # A damaged packet becomes silence.
                    for frame in self._stream.decode(packet):
                        self._encoder.write(frame)
            else:
                packet.stream = self._copy_stream
                self._output.mux(packet)
            self._next_packet = next(self._packets, None)

    def finish(self, seconds: Fraction) -> None:
        self.write_until(seconds)
        if self._encoder:
            self._encoder.finish()

    def _read_shifted_packets(self, start: int) -> Iterator["av.Packet[Any]"]:
        """Subtract `start`. A packet with a missing or decreasing timestamp follows the last."""
        last_pts, duration = None, 0
        with suppress(av.FFmpegError):  # The audio ends where the file is damaged.
            for packet in cast(InputContainer, self._stream.container).demux(self._stream):
                if not packet.size:
                    continue
                pts = None if packet.pts is None else packet.pts - start
                if pts is None or (last_pts is not None and pts <= last_pts):
                    pts = (last_pts or 0) + duration
                last_pts, duration = pts, max(packet.duration or 0, 1)
                if (pts + duration) * self._time_base > -_PREROLL_SECONDS:
                    packet.pts = packet.dts = pts
                    yield packet


class _AacEncoder:
    def __init__(self, source: av.AudioStream, output: OutputContainer) -> None:
        channels = min(source.codec_context.channels, 2)
        self._layout = "mono" if channels == 1 else "stereo"
        self._output = output
        self._stream = output.add_stream("aac", _SAMPLE_RATE, layout=self._layout)
        self._stream.codec_context.bit_rate = channels * _BIT_RATE_PER_CHANNEL
        self._resampler: av.AudioResampler | None = None
        self._input_format: object = None
        self._sample_count = 0

    def write(self, frame: av.AudioFrame) -> None:
        input_format = frame.format.name, frame.layout.name, frame.sample_rate
        if input_format != self._input_format:  # A broadcast may switch between stereo and 5.1.
            self._resample(None)
            first = self._sample_count * frame.sample_rate // _SAMPLE_RATE
            # The resampler drops early samples and fills gaps with silence.
            options = {"async": "1", "min_hard_comp": "0.02", "first_pts": str(first)}
            self._input_format = input_format
            self._resampler = av.AudioResampler("fltp", self._layout, _SAMPLE_RATE, 1024, options)
        self._resample(frame)

    def finish(self) -> None:
        self._resample(None)
        self._output.mux(self._stream.encode(None))

    def _resample(self, frame: av.AudioFrame | None) -> None:
        for resampled in self._resampler.resample(frame) if self._resampler else []:
            resampled.pts, resampled.time_base = self._sample_count, Fraction(1, _SAMPLE_RATE)
            self._sample_count += resampled.samples
            self._output.mux(self._stream.encode(resampled))


def select_audio_stream(container: InputContainer) -> av.AudioStream | None:
    """Return the best audio stream, or None if there is none or it cannot be decoded."""
    stream = container.streams.best("audio")
    if not isinstance(stream, av.AudioStream) or (codec := stream.codec_context) is None:
        return None
    return stream if codec.channels > 0 and codec.sample_rate > 0 else None


def _is_browser_compatible(stream: av.AudioStream) -> bool:
    codec = stream.codec_context
    if codec.codec.canonical_name == "mp3":
        return codec.sample_rate >= _MIN_MP3_SAMPLE_RATE
    return codec.codec.canonical_name == "aac" and codec.profile in _BROWSER_AAC_PROFILES
