"""The record's routes. Their modules import SQLAlchemy, so a service with no record only says that it has none."""

from fastapi import APIRouter

from caveat.server.api.routes import KeyName
from caveat.server.replies import Refusal

_PATHS = ("/feedback", "/answers", "/answers/{id}", "/models/{name}/promises", "/review/{step}")


def routers(recorded: bool) -> list[APIRouter]:
    if recorded:
        from caveat.server.api.record import answers, feedback, promises, review

        return [feedback.router, answers.router, promises.router, review.router]
    router = APIRouter(include_in_schema=False)
    for path in _PATHS:
        router.add_api_route(path, _no_record, methods=["GET", "POST"])
    return [router]


async def _no_record(key: KeyName) -> None:
    raise Refusal(404, "this service keeps no record: start it with --record DIR")
