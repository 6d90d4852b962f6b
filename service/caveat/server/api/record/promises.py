"""`GET /models/{name}/promises`."""

from typing import Any

from fastapi import Response
from pydantic import create_model

from caveat.promises import PROMISES
from caveat.record.standings import LivePromises, Standing
from caveat.server.api.record.steps import Recording, new_router, respond
from caveat.server.api.routes import Keyed

_STANDINGS: dict[str, Any] = {promise.name: Standing for promise in PROMISES}

router = new_router("record")


@router.get(
    "/models/{name}/promises",
    response_model=create_model("LivePromises", __base__=LivePromises, **_STANDINGS),
)
async def live_promises(name: str, service: Keyed, recorder: Recording) -> Response:
    """Whether the version in service keeps its promises, by the audited answers that have a truth."""
    predictor = service.registry.find(name).predictor
    return await respond(recorder, lambda: recorder.audits.look(predictor))
