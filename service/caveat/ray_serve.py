"""The same app as Ray Serve replicas: `serve run caveat.ray_serve:app replicas=2`. Needs the `ray` extra."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PositiveInt
from ray import serve

from caveat.server import create_app
from caveat.server.settings import read_settings


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    replicas: PositiveInt = 2
    cpus: float = Field(1, gt=0, description="For each replica")
    gpus: float = Field(0, ge=0, le=1, description="For each replica; a fraction shares one")


def app(arguments: Arguments) -> serve.Application:
    # Read here, so that every replica has the same settings and key, whatever its node's environment.
    settings = read_settings()
    # Ray's share of a node is bookkeeping that no quota enforces.
    settings.threads = settings.threads or max(1, int(arguments.cpus))
    # Ray chooses the address, so whether it is loopback is not known here.
    settings.allowed_hosts = settings.allowed_hosts or ["*"]
    if settings.device == "auto":
        settings.device = "cuda" if arguments.gpus else "cpu"

    @serve.deployment(
        num_replicas=arguments.replicas,
        ray_actor_options={"num_cpus": arguments.cpus, "num_gpus": arguments.gpus},
        # Ray's default of 5 would keep batches small, and queue the rest where no deadline or 429 applies.
        max_ongoing_requests=2 * settings.max_queue,
        max_queued_requests=settings.max_queue,
        graceful_shutdown_timeout_s=settings.timeout_seconds + 5,
    )
    @serve.ingress(lambda: create_app(settings))
    class Caveat:
        app: Any  # Ray puts the replica's own here.

        def check_health(self) -> None:
            """Ray replaces a replica for which this raises."""
            self.app.service.check_live()

    application: serve.Application = Caveat.bind()  # type: ignore[attr-defined]
    return application
