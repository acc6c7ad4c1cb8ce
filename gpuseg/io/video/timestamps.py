"""Turning a stream's timestamps, which may be missing or wrong, into increasing times."""

from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

from gpuseg.errors import GpusegError
from gpuseg.frame import Frame

# The longest run of outliers that is detected. Frames are buffered only after a forward jump.
_MAX_OUTLIER_COUNT = 8


class TimedFrame(NamedTuple):
    """`timestamp` and `duration` are in seconds, as the file declares them."""

    frame: Frame
    timestamp: Fraction | None
    duration: Fraction


def assign_times(
    frames: Iterator[TimedFrame], interval: Fraction
) -> Iterator[tuple[Frame, Fraction]]:
    """Yield each frame with its time in seconds. `interval` is the nominal frame duration.

    A frame follows the previous one if its timestamp is missing, decreases, or is an outlier: a
    forward jump from which the next timestamps return.
    """
    buffered: deque[TimedFrame] = deque()
    errors: list[GpusegError] = []

    def peek_timestamps(count: int) -> list[Fraction]:
        try:
            buffered.extend(islice(frames, max(count - len(buffered), 0)))
        except GpusegError as error:  # Raised after the frames that precede it.
            errors.append(error)
        return [item.timestamp for item in buffered if item.timestamp is not None]

    time, duration, max_step = None, interval, interval * 3 / 2
    while item := buffered.popleft() if buffered else next(frames, None):
        timestamp = item.timestamp
        if time is None:
            time = timestamp or Fraction(0)
            if (later := peek_timestamps(1)) and later[0] + max_step < time:
                time = later[0] - interval
        elif timestamp is None or timestamp <= time:
            time += duration
        elif timestamp - time > max_step and (
            later := [t for t in peek_timestamps(_MAX_OUTLIER_COUNT) if time < t < timestamp]
        ):
            time += min(duration, interval, (later[0] - time) / 2)
        else:
            time = timestamp
        # A demuxer may derive a duration from the same wrong timestamp.
        duration = item.duration if timestamp is None or timestamp <= time else interval
        yield item.frame, time
    if errors:
        raise errors[0]
