"""The routes put together."""

import mimetypes
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect
from xstatic.pkg import leaflet

from eosin.core.errors import EosinError
from eosin.viewer.folder import printable
from eosin.viewer.routes import cases, model, slides
from eosin.viewer.routes.parameters import QUEUES
from eosin.viewer.state import Missing, State

THREADS = len(QUEUES) + 4
"""Each keeps memory of its own, and more would only share the same cores."""


def make_app(state: State) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        anyio.to_thread.current_default_thread_limiter().total_tokens = THREADS
        app.state.queues = {name: anyio.Lock() for name in QUEUES}
        with tempfile.TemporaryDirectory(prefix="eosin-", ignore_cleanup_errors=True) as uploads:
            app.state.uploads = uploads
            yield

    app = FastAPI(lifespan=lifespan, openapi_url=None, redirect_slashes=False)
    app.state.viewer = state
    for routes in (slides, cases, model):
        app.include_router(routes.router)
    for kind in (EosinError, OSError, ClientDisconnect):
        app.add_exception_handler(kind, _refuse)
    # Windows' registry may call it plain text, which browsers will not run.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/leaflet", StaticFiles(directory=leaflet.BASE_DIR))
    app.mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True))
    return app


async def _refuse(_: Request, error: Exception) -> Response:
    status = 404 if isinstance(error, Missing) else 422
    return JSONResponse({"detail": printable(str(error))}, status)
