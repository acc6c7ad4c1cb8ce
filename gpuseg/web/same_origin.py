"""Rejects cross-origin requests, which any page in the browser can send to a local port."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, as a tunnel may change it. Other host names are rejected to prevent DNS rebinding.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'none';"
        " frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    # The URL contains the access token. Another port is another origin.
    "Referrer-Policy": "same-origin",
    # Overlays and exports change under the same URL.
    "Cache-Control": "no-store",
}
_FORBIDDEN_MESSAGE = "gpuseg annotate accepts only same-origin requests: open its URL directly"


class SameOriginMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        is_allowed = scope["type"] == "lifespan" or _is_same_origin(Headers(scope=scope))
        app = self._app if is_allowed else PlainTextResponse(_FORBIDDEN_MESSAGE, 403)
        await app(scope, receive, send_with_headers)


def _is_same_origin(headers: Headers) -> bool:
    host = headers.get("host", "")
    return (
        _LOOPBACK_HOST.fullmatch(host) is not None
        and headers.get("origin") in (None, f"http://{host}")
        and headers.get("sec-fetch-site") in (None, "none", "same-origin")
    )
