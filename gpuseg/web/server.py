"""The HTTP server, which listens on the loopback interface until Ctrl-C."""

import os
import socket
from contextlib import suppress

import uvicorn

from gpuseg.errors import InputError
from gpuseg.web.routes import create_app
from gpuseg.web.session import Session

HOST = "127.0.0.1"


def create_listener(port: int) -> socket.socket:
    """Return a listening socket. `port` 0 selects any free port."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"cannot listen on port {port} ({cause}): choose another") from error
    # Connections inherit this. Without it, each short response waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_server(session: Session, listener: socket.socket, token: str) -> None:
    config = uvicorn.Config(
        create_app(session, token),
        log_level="error",
        ws="none",
        lifespan="off",
        proxy_headers=False,
        timeout_graceful_shutdown=1,
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
