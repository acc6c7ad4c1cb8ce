"""Decoding the segments of a long group of pictures, last first, in O(n log n) decodes.

FFmpeg cannot copy a decoder's state, but `fork` can. A worker process, whose decoder has no
threads, forks recursively: the parent stays at the start of a range as a checkpoint, while the
child advances to the second half.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from gpuseg.frame import Frame

IS_SUPPORTED = hasattr(os, "fork")


def decode_with_checkpoints[Decoded](
    decode: Callable[[], Iterator[Decoded]],
    convert: Callable[[Decoded], Frame],
    segments: Sequence[range],
) -> Generator[Frame]:
    """Yield the frames of each of `segments` in ascending order. An error ends the iteration.

    decode, convert: picklable. `decode` must start no threads.
    segments: adjacent ranges of indices into `decode()`, in descending order and down to 0.
    """
    with subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import run_worker; run_worker()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        process_group=0,
    ) as worker:
        assert worker.stdin and worker.stdout
        try:
            with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
                with worker.stdin:
                    pickle.dump((decode, convert, segments), worker.stdin)
                while True:
                    yield pickle.load(worker.stdout)
        finally:
            with suppress(ProcessLookupError, PermissionError):  # The group has already exited.
                os.killpg(worker.pid, signal.SIGKILL)


def run_worker() -> None:
    """Read the arguments of `decode_with_checkpoints` from stdin, and write frames to stdout."""
    decode, convert, segments = pickle.load(sys.stdin.buffer)
    decoded = decode()
    while len(segments) > 1:
        middle = len(segments) // 2
        offsets = _get_file_offsets()
        if child := os.fork():
            if os.waitpid(child, 0)[1]:
                sys.exit(1)
            for descriptor, offset in offsets.items():  # The child shares and has moved them.
                os.lseek(descriptor, offset, os.SEEK_SET)
            segments = segments[middle:]
        else:
            deque(islice(decoded, segments[middle].stop - segments[-1].start), maxlen=0)
            segments = segments[:middle]
    for item in islice(decoded, len(segments[0])):
        pickle.dump(convert(item), sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
    sys.stdout.buffer.flush()
    os._exit(0)  # Finalizers would close the decoder in every process, to no effect.


def _get_file_offsets() -> dict[int, int]:
    offsets = {}
    for descriptor in [int(path.name) for path in Path("/dev/fd").iterdir()]:
        with suppress(OSError):  # A pipe, or the listing's own descriptor.
            offsets[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)
    return offsets
