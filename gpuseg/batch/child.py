"""The main module of a local worker process: pickled calls on stdin, and replies on stdout."""

import os
import pickle
import signal
import sys
from contextlib import suppress

from gpuseg.batch.worker import Worker
from gpuseg.errors import GpusegError


def serve_requests() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows sends Ctrl-C to the whole console.
    reply_stream = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Redirect stdout to stderr, so that a library's output cannot corrupt a reply.
    worker = Worker()
    with suppress(EOFError, OSError):
        while True:
            method, arguments = pickle.load(sys.stdin.buffer)
            try:
                reply = getattr(worker, method)(*arguments)
            except GpusegError as error:
                reply = error
            pickle.dump(reply, reply_stream)
            reply_stream.flush()
    # A closed pipe means that the parent was killed. Exit even if a job's thread is blocked.
    try:
        worker.stop()
    finally:
        os._exit(1)


if __name__ == "__main__":
    serve_requests()
