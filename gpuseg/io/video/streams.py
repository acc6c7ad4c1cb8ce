"""Opening a local video file, selecting its stream, and decoding it up to the first damage."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import dropwhile, takewhile
from pathlib import Path

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from gpuseg.checks import MAX_PIXELS
from gpuseg.errors import InputError
from gpuseg.io.files import get_error_reason
from gpuseg.io.video.bitstream import BitstreamChecker
from gpuseg.io.video.damage import is_truncated

# Keeps a decoder from allocating a frame far over the limit. Its count includes padding.
PIXEL_LIMIT_OPTIONS = {"max_pixels": str(MAX_PIXELS + MAX_PIXELS // 8)}


def open_local_file(path: Path, hwaccel: HWAccel | None = None, offset: int = 0) -> InputContainer:
    # The prefix keeps a colon in the name from being parsed as a protocol, and the whitelist keeps
    # a playlist inside the file from accessing the network.
    try:
        return av.open(
            f"file:{path.absolute()}",
            options=dict(PIXEL_LIMIT_OPTIONS),
            container_options={"protocol_whitelist": "file", "skip_initial_bytes": str(offset)},
            hwaccel=hwaccel,
        )
    except av.FFmpegError as error:
        cause = get_error_reason(error)
        if isinstance(error, av.InvalidDataError):
            cause = "the format is unknown, or the file is truncated or damaged"
        raise InputError(f"cannot read {path} as a video: {cause}") from error


def select_main_stream(container: InputContainer) -> VideoStream | None:
    """Return the video stream that FFmpeg ranks best, but not cover art or a thumbnail track."""
    if container.format.name == "tty":  # FFmpeg would render a text file as an animation.
        return None
    streams = [
        stream
        for stream in container.streams.video
        if stream.codec_context is not None and not stream.disposition & Disposition.attached_pic
    ]
    streams = [stream for stream in streams if stream.frames != 1] or streams
    best = container.streams.best("video")
    if isinstance(best, VideoStream) and best in streams:
        return best
    return max(streams, key=_rank_stream, default=None)


def _rank_stream(stream: VideoStream) -> tuple[bool, int]:
    is_default = bool(stream.disposition & Disposition.default)
    return is_default, stream.codec_context.width * stream.codec_context.height


def as_fraction(rational: av.AVRational | None) -> Fraction | None:
    """Return None for a rational that FFmpeg leaves unset."""
    return Fraction(rational.numerator, rational.denominator) if rational else None


def has_display_times(stream: VideoStream) -> bool:
    """AVI stores only decoding timestamps, and FFmpeg infers the display times out of order."""
    return stream.container.format.name != "avi"


def decode_intact_frames(
    path: Path, stream: VideoStream, packets: "Iterable[av.Packet[VideoStream]]"
) -> Iterator[av.VideoFrame]:
    """Yield complete, consecutive frames, and raise InputError at the first damage."""
    is_damaged, has_dts, last_end = False, False, 0
    checker, detector = BitstreamChecker(path, stream), _DroppedFrameDetector(stream)
    is_theora = stream.codec_context.codec.canonical_name == "theora"
    # A recording may start between key frames, with packets that cannot be decoded.
    for packet in dropwhile(lambda p: not (p.is_keyframe or p.is_corrupt), packets):
        if packet.is_corrupt or (packet.size and checker.is_damaged(packet)):
            is_damaged = True
            break
        # An empty packet would signal the end of the stream to the decoder. Concatenated Ogg
        # files repeat Theora's header packets, which it rejects.
        if packet.size and not (is_theora and memoryview(packet)[0] & 0x80):
            last_end, has_dts = (packet.pos or 0) + packet.size, packet.dts is not None
            detector.add_packet(packet, checker.starts_open_hevc_gop(packet))
            yield from detector.check_frames(stream.decode(packet))

    flushed = stream.decode(None)
    is_damaged |= checker.has_zeroed_end or detector.is_end_missing(flushed)
    if not (is_damaged or is_truncated(path, stream, last_end)):
        yield from detector.check_frames(flushed, is_last=True)
        return
    # Frames that were buffered for reordering may follow a gap. They have no decoding timestamp.
    if has_dts:
        yield from detector.check_frames(takewhile(lambda f: f.dts is not None, flushed))
    else:
        yield from flushed[: max(len(flushed) - stream.codec_context.reorder_depth, 0)]
    raise InputError("the file is truncated or damaged")


class _DroppedFrameDetector:
    """Tracks pending timestamps, because the HEVC decoder drops a damaged frame silently.

    Other codecs may use two packets for one frame, so only their last frames are checked.
    Where intact segments were joined at an open GOP, the decoder drops its key frame or leading
    frames, and the frames that refer to them. That is not damage.
    """

    def __init__(self, stream: VideoStream) -> None:
        is_hevc = stream.codec_context.codec.canonical_name == "hevc"
        self._checks_gaps = is_hevc and stream.container.format.name != "mpegts"
        self._has_timestamps = has_display_times(stream)
        # By timestamp: the timestamp of the frame's key frame, if that starts an open GOP.
        self._pending: dict[int, float] = {}
        self._last_pts, self._open_key_pts = math.inf, -math.inf
        self._joined_key_pts: set[float] = set()
        self._junction_pts: int | None = None
        self._after_gap: av.VideoFrame | None = None

    def add_packet(self, packet: "av.Packet[VideoStream]", starts_open_gop: bool) -> None:
        if not self._has_timestamps or packet.pts is None or packet.is_discard:
            return
        if packet.is_keyframe:
            self._open_key_pts = packet.pts if starts_open_gop else -math.inf
            if packet.pts < max(self._pending, default=-math.inf):  # The timestamps restart.
                self._pending, self._junction_pts = {}, packet.pts
                self._joined_key_pts.add(packet.pts)
        self._pending[packet.pts] = self._open_key_pts

    def check_frames(
        self, av_frames: Iterable[av.VideoFrame], is_last: bool = False
    ) -> Iterator[av.VideoFrame]:
        """Yield `av_frames`. One after a gap is held until the next shows if it is an outlier."""
        for av_frame in av_frames:
            pts = av_frame.pts
            if self._after_gap is not None:
                if pts is None or pts > self._last_pts:
                    raise InputError("the video is damaged")
                yield self._after_gap
                self._after_gap = None
            if pts is not None:
                if pts == self._junction_pts:
                    self._junction_pts = None
                if self._checks_gaps and self._junction_pts is None and self._has_gap_before(pts):
                    self._after_gap = av_frame
                self._pending = {other: key for other, key in self._pending.items() if other > pts}
                self._last_pts = pts
            if self._after_gap is None:
                yield av_frame
        if is_last and self._after_gap is not None:
            raise InputError("the video is damaged")

    def _has_gap_before(self, pts: int) -> bool:
        dropped = {other: key for other, key in self._pending.items() if other < pts}
        self._joined_key_pts |= {key for other, key in dropped.items() if other <= key}
        return any(
            other > self._last_pts and key not in self._joined_key_pts
            for other, key in dropped.items()
        )

    def is_end_missing(self, flushed: list[av.VideoFrame]) -> bool:
        """PyAV suppresses an error that occurs while flushing, and drops the frames after it."""
        if not (flushed and flushed[-1].pts is not None and flushed[-1].duration):
            return False
        end, decoded = flushed[-1].pts + flushed[-1].duration, {f.pts for f in flushed}
        return any(
            pts >= end and pts not in decoded and key not in self._joined_key_pts
            for pts, key in self._pending.items()
        )
