"""The pixel aspect ratio of a video, which affects only its display."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av

from gpuseg.errors import InputError
from gpuseg.io.video.frames import Orientation
from gpuseg.io.video.streams import as_fraction, open_local_file, select_main_stream


def read_pixel_aspect(path: Path) -> Fraction:
    """Return pixel width / height in display orientation, or 1 if `path` declares none."""
    with suppress(InputError, av.FFmpegError), open_local_file(path) as container:
        stream = select_main_stream(container)
        aspect = as_fraction(stream.sample_aspect_ratio) if stream else None
        if stream and aspect and aspect != 1:
            first = next(container.decode(stream), None)
            return 1 / aspect if first and Orientation.from_frame(first).transposed else aspect
    return Fraction(1)
