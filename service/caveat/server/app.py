"""The ASGI application: prediction routes go straight to the pipeline, and the rest through FastAPI."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from time import perf_counter
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.datastructures import URL, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from threadpoolctl import threadpool_limits

from caveat.server import page
from caveat.server.api import docs, history, oip, predictions, record, routes
from caveat.server.api.calls import JSON_DIALECT
from caveat.server.api.examples import with_examples
from caveat.server.counts import SharedCounts
from caveat.server.replies import Refusal
from caveat.server.request import request_id
from caveat.server.service import Service
from caveat.server.settings import Settings, read_settings
from caveat.server.transport import asgi
from caveat.server.transport.lingering import linger

_ROUTERS = (predictions.router, routes.router, history.router, oip.router, page.router)
_PROBES = ("/health/live", "/health/ready", "/metrics")
_EXPOSED_HEADERS = ("Inference-Header-Content-Length", "Retry-After", "X-Request-ID")


class App(FastAPI):
    def __init__(self, service: Service) -> None:
        super().__init__(
            title="Caveat",
            version=version("caveat"),
            summary="Every answer says how far it can be trusted.",
            lifespan=_lifespan,
            docs_url=None,
            redoc_url=None,
            exception_handlers={Refusal: _refuse, HTTPException: _refuse},
        )
        self.service = service
        for router in (*_ROUTERS, *record.routers(service.recorder is not None)):
            self.include_router(router)
        docs.add_docs_page(self)
        self._predictions, self._others = self._with_cors(self._predict), self._with_cors(super().__call__)

    def openapi(self) -> dict[str, Any]:
        self.openapi_schema = self.openapi_schema or docs.openapi_document(self)
        # The document needs no key, so it must not show what a key guards.
        shown = () if self.service.access.keys.required else self.service.registry.models.values()
        return with_examples(self.openapi_schema, [model.predictor for model in shown])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await super().__call__(scope, receive, send)
        return await linger(self._route, self.service.settings.timeout_seconds, scope, receive, send)

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.service.registry.catch_up()
        app = self._others
        if scope.get("http_version") == "1.1" and [name for name, _ in scope["headers"]].count(b"host") != 1:
            app = await _refuse(Request(scope), Refusal(400, "an HTTP/1.1 request must have one Host header"))
        elif scope["method"] == "POST" and (url := predictions.match(_path(scope), scope["query_string"])):
            return await self._predictions({**scope, "prediction_url": url}, receive, send)
        elif refusal := self._screen(scope):
            app = await _refuse(Request(scope), refusal)
        elif scope["method"] == "HEAD":  # The HTTP server, which keeps its own scope, leaves out the body.
            scope = {**scope, "method": "GET"}
        started, identity = perf_counter(), request_id(dict(scope["headers"]))

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"x-request-id", identity)]
                if message["status"] == 307:
                    _redirect_relatively(scope["path"], MutableHeaders(raw=message["headers"]))
                # The route's pattern, since the path is the client's own text.
                pattern = getattr(scope.get("route"), "path", "")
                self.service.request_log.record(
                    identity, pattern, "", message["status"], perf_counter() - started
                )
            await send(message)

        return await app(scope, receive, send_with_id)

    def _screen(self, scope: Scope) -> Refusal | None:
        headers = dict(scope["headers"])
        try:
            # A link on another site, such as an alert's, opens a page for the user and shows that site nothing.
            if scope["method"] != "GET" or headers.get(b"sec-fetch-dest") != b"document":
                self.service.access.check_site(headers)
            if _path(scope).removeprefix("/v2") not in _PROBES:
                self.service.access.check_host(headers)
        except Refusal as refusal:
            return refusal
        return None

    async def _predict(self, scope: Scope, receive: Receive, send: Send) -> None:
        await asgi.carry(self.service, scope["prediction_url"], scope, receive, send)

    def _with_cors(self, app: ASGIApp) -> ASGIApp:
        if not (origins := self.service.settings.cors_origins):
            return app
        return CORSMiddleware(app, origins, ["GET", "HEAD", "POST"], ["*"], expose_headers=_EXPOSED_HEADERS)


def create_app(settings: Settings | None = None, shared: SharedCounts | None = None) -> App:
    """Loads and warms the models, or raises a `CaveatError`. Its lifespan watches the served folders."""
    # The matrices after the graph are small, and BLAS threads would spin against ONNX Runtime's.
    threadpool_limits(1, user_api="blas")
    return App(Service(settings or read_settings(), predictions.route_labels(), shared))


@asynccontextmanager
async def _lifespan(app: App) -> AsyncIterator[None]:
    watcher = asyncio.create_task(app.service.watch())
    try:
        yield
    finally:
        watcher.cancel()
        app.service.registry.close()
        if app.service.recorder:
            await asyncio.to_thread(app.service.recorder.close)


def _path(scope: Scope) -> str:
    return str(scope["path"]).removeprefix(scope.get("root_path", ""))


def _redirect_relatively(path: str, headers: MutableHeaders) -> None:
    """Starlette's redirect for a slash too many names the host, the scheme and the root, which a proxy changes."""
    target = URL(headers["location"])
    up = "../" * (path.count("/") - 1) or "./"
    headers["location"] = up + target.path.lstrip("/") + (f"?{target.query}" if target.query else "")


async def _refuse(request: Request, error: Refusal | HTTPException) -> Response:
    """In the form of the protocol that the path belongs to."""
    headers: dict[str, str] = {}
    if isinstance(error, HTTPException):
        headers |= error.headers or {}
        error = Refusal(error.status_code, error.detail)
    reply = (oip.DIALECT if _path(request.scope).startswith("/v2") else JSON_DIALECT).refuse(error)
    headers |= {name.decode(): value.decode() for name, value in reply.headers}
    return Response(reply.body, reply.status, headers, reply.content_type.decode())
