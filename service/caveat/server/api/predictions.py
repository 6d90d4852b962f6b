"""The routes that run a model. The pipeline answers them, so the functions here are never called.

FastAPI has them to describe them, and to refuse other methods than POST.
"""

from collections.abc import Callable
from re import Pattern
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Query, Security
from starlette.routing import compile_path

from caveat.server.api import oip
from caveat.server.api.calls import FILE_DIALECT, JSON_DIALECT, Dialect
from caveat.server.api.oip.messages import InferenceError, InferenceRequest, InferenceResponse
from caveat.server.api.oip.routes import TAG
from caveat.server.api.routes import BEARER, errors
from caveat.server.api.schemas import (
    IDEMPOTENCY_KEY,
    TRIAL,
    PredictError,
    PredictRequest,
    PredictResponse,
    QueryOptions,
)

_STATUSES = (400, 401, 404, 408, 413, 415, 429, 503, 504)
_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_PREDICT: dict[str, Any] = {
    "tags": ["prediction"],
    "response_model": PredictResponse,
    "responses": errors(*_STATUSES, 422, form=PredictError),
}
_INFER: dict[str, Any] = {
    "tags": [TAG],
    "response_model": InferenceResponse,
    "responses": {200: {"content": _BINARY}, **errors(*_STATUSES, form=InferenceError)},
}

router = APIRouter(dependencies=[Security(BEARER)])
_ROUTES: list[tuple[Pattern[str], Dialect]] = []


class PredictionUrl(NamedTuple):
    dialect: Dialect
    query: bytes
    model: str | None = None
    version: str | None = None


def match(path: str, query: bytes) -> PredictionUrl | None:
    """For a POST. Both transports ask here."""
    for pattern, dialect in _ROUTES:
        if named := pattern.match(path):
            return PredictionUrl(dialect, query, **named.groupdict())
    return None


def route_labels() -> list[str]:
    return list(dict.fromkeys(dialect.route for _, dialect in _ROUTES))


def _route(path: str, dialect: Dialect, **description: Any) -> Callable[[Callable[..., None]], object]:
    _ROUTES.append((compile_path(path)[0], dialect))
    extra = description.pop("openapi_extra", {}) | {"parameters": [IDEMPOTENCY_KEY, TRIAL]}
    return router.post(path, **description, openapi_extra=extra)


@_route("/predict", JSON_DIALECT, **_PREDICT)
def predict(body: PredictRequest) -> None:
    """Answer rows, images or texts. `GET /models` has a working request for each model in service."""


@_route(
    "/predict/{model}",
    FILE_DIALECT,
    openapi_extra={"requestBody": {"required": True, "content": _BINARY}},
    **_PREDICT,
)
def predict_image_file(
    model: str,
    options: Annotated[QueryOptions, Query()],
) -> None:
    """Answer one image or text. The body is the image file, whatever its `Content-Type`, or the text in UTF-8."""


@_route("/v2/models/{model}/infer", oip.DIALECT, **_INFER)
def infer(model: str, body: InferenceRequest) -> None:
    """One tensor for each feature, or `image` or `text` as BYTES. The options are request parameters."""


@_route("/v2/models/{model}/versions/{version}/infer", oip.DIALECT, **_INFER)
def infer_version(model: str, version: str, body: InferenceRequest) -> None:
    """The same, but a 404 unless this version is the one in service."""
