"""An accepted request on its way through a model's queue."""

import asyncio
from dataclasses import dataclass
from typing import Any

from caveat.inputs import Batch
from caveat.server.calls import Render
from caveat.server.exchange import Exchange
from caveat.server.replies import Reply
from caveat.tasks import Options


@dataclass(slots=True, eq=False)
class Job:
    exchange: Exchange
    inputs: list[Any]
    """Emptied once they are decoded."""
    options: Options
    render: Render
    reply: "asyncio.Future[Reply | Exception]"
    batch: Batch | None = None
    parse_seconds: float = 0
    queued_at: float = 0
    running: bool = False
    watcher: "asyncio.Task[None] | None" = None

    def settle(self, outcome: Reply | Exception) -> None:
        """On the event loop. The first outcome stands, and the threads then pass over the job."""
        if not self.reply.done():
            self.reply.set_result(outcome)
