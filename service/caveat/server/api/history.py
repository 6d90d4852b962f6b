"""`GET /models/{name}/history`: all that the status page shows of one model."""

import asyncio
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, Depends
from pydantic import BaseModel, Field

from caveat.engine.predictor import Predictor
from caveat.errors import BundleError
from caveat.server.api.routes import Open, errors, label_key
from caveat.server.replies import Refusal
from caveat.versions.history import Entry, History, read_history

if TYPE_CHECKING:
    from caveat.server.recorder import Recorder

# Each keeps its truths in memory while the model is in service.
_PLOTTED_VERSIONS = 8

router = APIRouter(tags=["record"], dependencies=[Depends(label_key)], responses=errors(401, 404, 503))


class Point(BaseModel):
    """Of some audited answers in a row."""

    time: float = Field(description="Of the last of them, in seconds since 1970")
    version: str
    observed: float
    promised: float | None
    examples: int


class ModelHistory(BaseModel):
    model: str
    version: str = Field(description="The one in service")
    bundle: str = Field(description="Its folder, as this service sees it")
    versions: list[Entry] = Field(description="Those that have served, oldest first")
    held: list[Entry] = Field(description="The candidates that the gate has left to a person")
    repair_waits: str | None = Field(description="Why the repairer has not repaired a broken promise")
    promises: dict[str, Any] | None = Field(
        None,
        description="As `/promises` gives them. Null if the service keeps no record",
    )
    timeline: dict[str, list[Point]] = Field(
        {}, description=f"Each promise over time, through the last {_PLOTTED_VERSIONS} versions"
    )
    review: dict[str, int] | None = Field(None, description="How many answers wait in each queue")


@router.get("/models/{name}/history")
async def model_history(name: str, service: Open) -> ModelHistory:
    """The promises now and over time, each version and why it came, what is held, and what waits for review."""
    predictor = service.registry.find(name).predictor
    bundle, recorder = predictor.bundle, service.recorder
    assert bundle.folder is not None
    try:
        history = await asyncio.to_thread(read_history, bundle.folder)
    except (BundleError, OSError) as error:
        raise Refusal(503, f"the model's versions cannot be read: {error}") from None
    return ModelHistory(
        model=bundle.name,
        version=bundle.version,
        bundle=str(bundle.folder.absolute()),
        versions=history.served,
        held=history.held,
        repair_waits=history.waiting,
        **(await recorder.run(lambda: _recorded(recorder, predictor, history)) if recorder else {}),
    )


def _recorded(recorder: "Recorder", predictor: Predictor, history: History) -> dict[str, Any]:
    from caveat.record.review import waiting  # It imports SQLAlchemy, which only a record needs.

    recorder.buffer.catch_up()
    versions = [*(entry.version for entry in history.served[-_PLOTTED_VERSIONS:]), predictor.bundle.version]
    return {
        "promises": recorder.audits.look(predictor).model_dump(),
        "timeline": recorder.audits.timeline(predictor, versions),
        "review": waiting(recorder.record, predictor.bundle.name),
    }
