"""Small videos for the tests. Importing this skips the importing module if PyAV is missing."""

from fractions import Fraction

import numpy as np
import pytest

av = pytest.importorskip("av")


def create_numbered_frames(count, size=(48, 64)):
    """Return noisy gray frames whose brightness encodes their index, for `get_frame_number`."""
    noise = np.random.default_rng(0).integers(-12, 13, (count, *size, 1))
    levels = 30 + 6 * np.arange(count).reshape(-1, 1, 1, 1) + noise
    return list(levels.astype(np.uint8).repeat(3, axis=3))


def get_frame_number(frame):
    return round((convert_to_rgb(frame).mean() - 30) / 6)


def convert_to_rgb(frame):
    if not frame.is_yuv:
        return frame.planes[0]
    rows, columns = np.indices(frame.shape)
    row_shift, column_shift = frame.chroma_shift
    luma, *chroma = frame.planes
    samples = [luma, *(plane[rows >> row_shift, columns >> column_shift] for plane in chroma)]
    values = np.dstack([*samples, np.ones(frame.shape, int)]) @ frame.get_conversion_matrix().T
    return np.clip(values >> 12, 0, 255)


def add_stream(container, size, codec="libx264", pix_fmt="yuv420p", rate=25, options=None):
    stream = container.add_stream(codec, rate, options or {})
    stream.codec_context.height, stream.codec_context.width = size
    stream.codec_context.pix_fmt = pix_fmt
    return stream


def encode(stream, frames, milliseconds=None):
    packets = []
    for index, frame in enumerate(frames):
        av_frame = av.VideoFrame.from_ndarray(frame) if isinstance(frame, np.ndarray) else frame
        if milliseconds:
            av_frame.pts, av_frame.time_base = milliseconds[index], Fraction(1, 1000)
        packets += stream.encode(av_frame)
    return packets + stream.encode(None)


def make_video(path, frames, milliseconds=None, prepare=None, muxer=None, skip=0, **settings):
    """Encode RGB arrays or PyAV frames. `prepare` adjusts the stream; `skip` drops packets."""
    first = frames[0]
    size = first.shape[:2] if isinstance(first, np.ndarray) else (first.height, first.width)
    with av.open(f"file:{path}", "w", container_options=muxer or {}) as container:
        stream = add_stream(container, size, **settings)
        if milliseconds:
            stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        container.mux(encode(stream, frames, milliseconds)[skip:])
    return path


def get_packet_spans(path):
    """Return the file offset and the size of each video packet."""
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]
