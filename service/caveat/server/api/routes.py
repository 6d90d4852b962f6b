"""The routes that run no model: descriptions, health and metrics."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request, Response, Security
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from caveat.server.api.describe import ModelInfo, ModelList, describe
from caveat.server.service import Service

BEARER = HTTPBearer(auto_error=False, description="Needed only where the service has keys")


class Error(BaseModel):
    detail: str


class Health(BaseModel):
    status: Literal["live", "ready"]


async def _service(request: Request) -> Service:
    service: Service = request.app.service
    return service


async def _service_with_key(request: Request, _: Annotated[Any, Security(BEARER)]) -> Service:
    service = await _service(request)
    service.access.check_key(dict(request.headers.raw))
    return service


async def label_key(request: Request, _: Annotated[Any, Security(BEARER)]) -> str | None:
    """Refuses a key that may not use the record. Returns the key's name, or None where there are no keys."""
    return (await _service(request)).access.check_key(dict(request.headers.raw), "label")


Open = Annotated[Service, Depends(_service)]
Keyed = Annotated[Service, Depends(_service_with_key)]
KeyName = Annotated[str | None, Depends(label_key)]

MEANINGS = {
    400: "The body cannot be read",
    401: "The API key is missing or wrong",
    403: "The key's role does not allow this, or the request comes from another site's page",
    404: "Unknown model or version",
    408: "The body did not arrive in time",
    413: "Past a size limit",
    415: "Unknown content encoding",
    422: "An input or an option is wrong",
    429: "The queue is full; see `Retry-After`",
    503: "Not ready, or draining",
    504: "The deadline passed",
}


def errors(*statuses: int, form: type[BaseModel] = Error) -> dict[int | str, dict[str, Any]]:
    statuses += (403,) if 401 in statuses else ()
    return {status: {"model": form, "description": MEANINGS[status]} for status in sorted(statuses)}


router = APIRouter()


@router.get("/models", tags=["models"], responses=errors(401))
async def list_models(service: Keyed) -> ModelList:
    models = sorted(service.registry.models.items())
    return ModelList(models=[describe(model.predictor, service.settings) for _, model in models])


@router.get("/models/{name}", tags=["models"], responses=errors(401, 404))
async def describe_model(name: str, service: Keyed) -> ModelInfo:
    return describe(service.registry.find(name).predictor, service.settings)


@router.get("/health/live", tags=["operations"], responses=errors(503))
async def live(service: Open) -> Health:
    """Fails only where a restart would help: a model's worker has stopped."""
    service.check_live()
    return Health(status="live")


@router.get("/health/ready", tags=["operations"], responses=errors(503))
async def ready(service: Open) -> Health:
    """Passes while there is a model, every worker lives, and the service is not draining."""
    service.check_ready()
    return Health(status="ready")


@router.get(
    "/metrics", tags=["operations"], response_class=Response, responses={200: {"content": {"text/plain": {}}}}
)
def metrics(service: Open) -> Response:
    """In Prometheus's text format."""
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)
