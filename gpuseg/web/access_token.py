"""Requires a secret token, because every user of the machine can connect to a loopback port.

The token is the first segment of each URL's path, so the page's relative URLs carry it. A cookie
would not do: browsers send it to every port of the host, including another user's server.
"""

import secrets

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

_FORBIDDEN_MESSAGE = "missing or wrong token: open the URL that gpuseg annotate printed"


def generate_token() -> str:
    return secrets.token_hex(16)


class AccessTokenMiddleware:
    """Serves `app` under /`token`/, and responds to every other path with status 403."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or self._has_token(scope["path"]):
            await self._app({**scope, "root_path": f"/{self._token}"}, receive, send)
        else:
            await JSONResponse({"error": _FORBIDDEN_MESSAGE}, 403)(scope, receive, send)

    def _has_token(self, path: str) -> bool:
        first_segment = path.removeprefix("/").partition("/")[0]
        return secrets.compare_digest(first_segment.encode(), self._token.encode())
