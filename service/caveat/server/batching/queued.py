"""A request as it was read, and on its way through a model's queue."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from caveat.engine.predictor import Predictor
from caveat.inputs import Batch
from caveat.server.budget import Reservation
from caveat.server.replies import Reply
from caveat.tasks import Options
from caveat.tasks.results import Result

Render = Callable[[Predictor, Options, list[Result]], Reply]
Outcome = Reply | Exception


def drop_frames(error: Exception) -> None:
    """They hold a body or a decoded image, in a cycle that only the garbage collector would free."""
    error.__traceback__ = error.__context__ = error.__cause__ = None


@dataclass(slots=True)
class Call:
    """The form that every protocol is read into."""

    model: str | None
    inputs: list[Any]
    options: dict[str, Any]
    """As the client gave them."""
    render: Render
    references: list[str | None] | None = None
    contexts: list[str | None] | None = None
    """Each as JSON."""
    digest: str | None = None
    """Of a request with an Idempotency-Key."""
    trial: bool = False


@dataclass(slots=True, eq=False)
class QueuedCall:
    reservation: Reservation
    started: float
    deadline: float
    inputs: list[Any]
    """Emptied once they are decoded."""
    count: int
    options: Options
    render: Render
    parse_seconds: float
    weight: int = 0
    """Its bytes, as the queue counts them."""
    batch: Batch | None = None
    queued_at: float = 0
    running: bool = False
    done: bool = False
    """It has had its outcome, and the threads pass over it."""
