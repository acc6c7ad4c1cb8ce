"""The HTTP routes that the page uses."""

import json
import mimetypes
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field

from gpuseg.errors import GpusegError
from gpuseg.web.access_token import AccessTokenMiddleware
from gpuseg.web.edits import Edit
from gpuseg.web.encoding import encode_jpeg
from gpuseg.web.history import ConflictError
from gpuseg.web.result import find_export_files
from gpuseg.web.same_origin import SameOriginMiddleware
from gpuseg.web.serializers import serialize_overlay, serialize_state
from gpuseg.web.session import Session


class _WriteRequest(BaseModel):
    """Carries the session id and the revision of the last state that the page received."""

    session: str
    revision: int


class _EditRequest(_WriteRequest):
    edit: Edit = Field(discriminator="kind")


class _ExportRequest(_WriteRequest):
    name: str


class _AsciiJsonResponse(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()  # A file name may not be encodable as UTF-8.


def create_app(session: Session, token: str) -> FastAPI:
    """Return the application, whose paths all start with /`token`/."""
    # The Windows registry may map .js to text/plain, which browsers reject for modules.
    mimetypes.add_type("text/javascript", ".js")
    app = FastAPI(openapi_url=None)
    app.add_middleware(AccessTokenMiddleware, token=token)
    app.add_middleware(SameOriginMiddleware)
    app.add_exception_handler(GpusegError, _create_error_response)
    app.add_exception_handler(RequestValidationError, _create_error_response)
    _add_read_routes(app, session)
    _add_write_routes(app, session)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def _add_read_routes(app: FastAPI, session: Session) -> None:
    @app.get("/api/state")
    def get_state() -> Response:
        return _create_state_response(session)

    @app.get("/api/confidence")
    def get_confidence() -> Response:
        return _AsciiJsonResponse(session.result.confidence if session.result else {})

    @app.get("/api/frames/{index}")
    def get_frame(index: int, width: Annotated[int | None, Query(ge=1)] = None) -> Response:
        return Response(encode_jpeg(session.clip.get_frame(index), width), media_type="image/jpeg")

    @app.get("/api/overlays/{index}")
    def get_overlay(index: int) -> Response:
        return _AsciiJsonResponse(serialize_overlay(session, index))

    @app.get("/results/{name:path}")
    def get_export(name: str) -> Response:
        if (path := find_export_files(session.directory).get(name)) is None:
            raise HTTPException(404)
        return FileResponse(path)


def _add_write_routes(app: FastAPI, session: Session) -> None:
    def run_if_current(request: _WriteRequest, action: Callable[[], int | None]) -> Response:
        with session.lock:
            if request.session != session.id:
                raise ConflictError("gpuseg annotate was restarted: reload the page")
            session.history.check_revision(request.revision)
            return _create_state_response(session, changed_frame=action())

    @app.post("/api/edit")
    def apply_edit(request: _EditRequest) -> Response:
        return run_if_current(request, lambda: session.apply_edit(request.edit))

    @app.post("/api/history/{action}")
    def restore_revision(action: Literal["undo", "redo"], request: _WriteRequest) -> Response:
        return run_if_current(request, getattr(session.history, action))

    @app.post("/api/track")
    def start_tracking(request: _WriteRequest) -> Response:
        return run_if_current(request, session.start_tracking)

    @app.post("/api/export")
    def start_export(request: _ExportRequest) -> Response:
        return run_if_current(request, lambda: session.start_export(request.name))

    @app.post("/api/cancel")
    def cancel_task() -> Response:
        if session.task:
            session.task.cancel_event.set()
        return _create_state_response(session)


def _create_state_response(session: Session, changed_frame: int | None = None) -> Response:
    with session.lock:
        return _AsciiJsonResponse(serialize_state(session) | {"changedFrame": changed_frame})


def _create_error_response(_: Request, error: Exception) -> Response:
    message = str(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        message = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    return _AsciiJsonResponse({"error": message}, 409 if isinstance(error, ConflictError) else 400)
