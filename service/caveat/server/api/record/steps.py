"""What the record's routes share: a body read within the service's limits, and errors that name their place."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from caveat.bundle.manifest import ModelSpec
from caveat.errors import InputError, LimitError
from caveat.record.entries import ID, Answer
from caveat.record.reading import get_answer, model_names, model_spec
from caveat.server.api.record.messages import Truth
from caveat.server.api.routes import Keyed, errors, label_key
from caveat.server.api.schemas import IDEMPOTENCY_KEY, PredictError
from caveat.server.recorder import Recorder
from caveat.server.replies import CLIENT_LEFT, Refusal, failure
from caveat.server.request import HttpRequest
from caveat.server.service import Service
from caveat.truths import truths_of

Message = TypeVar("Message", bound=BaseModel)


class Problem(Exception):
    def __init__(self, place: tuple[str | int, ...], reason: str, kind: str = "value_error") -> None:
        self.place, self.reason, self.kind = place, reason, kind


@contextmanager
def at(*place: str | int) -> Iterator[None]:
    """An `InputError` in this block is about that part of the request."""
    try:
        yield
    except InputError as error:
        field = () if error.field is None else (error.field,)
        kind = "too_large" if isinstance(error, LimitError) else "value_error"
        raise Problem((*place, *field), error.reason, kind) from None


class _Route(APIRoute):
    """FastAPI's own 422 repeats the input, and fails on a NaN."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_refuse(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as error:
                return _refuse(_first(error.errors()[0]))
            except Problem as problem:
                return _refuse(problem)

        return handle_or_refuse


def _first(error: Any, *place: str) -> Problem:
    parts = [part[:40] if isinstance(part, str) else part for part in error["loc"]]
    return Problem((*place, *parts), error["msg"].removeprefix("Value error, "))


def _refuse(problem: Problem) -> Response:
    status = 413 if problem.kind == "too_large" else 422
    reply = failure(status, {"detail": [{"type": problem.kind, "loc": problem.place, "msg": problem.reason}]})
    return Response(reply.body, status, media_type="application/json")


def new_router(tag: str) -> APIRouter:
    return APIRouter(
        tags=[tag],
        route_class=_Route,
        dependencies=[Depends(label_key)],
        responses=errors(401, 404, 422, 503, form=PredictError),
    )


async def _recorder(service: Keyed) -> Recorder:
    assert service.recorder is not None
    return service.recorder


Recording = Annotated[Recorder, Depends(_recorder)]


def takes(
    form: type[BaseModel], more: dict[Any, Any] | None = None, idempotent: bool = False
) -> dict[str, Any]:
    """Describes a route that reads its body with `posted`."""
    schema = form.model_json_schema()
    if inner := schema.pop("$defs", None):
        (schema["properties"]["labels"]["items"],) = inner.values()
    return {
        "openapi_extra": {
            "requestBody": {"required": True, "content": {"application/json": {"schema": schema}}},
            "parameters": [IDEMPOTENCY_KEY] if idempotent else [],
        },
        "responses": errors(400, 408, 413, 415, 429, form=PredictError) | (more or {}),
    }


async def posted(request: Request, form: type[Message], work: Callable[[Message], BaseModel]) -> Response:
    """The body counts against the byte budget until `work`, which runs in a thread, is done with it.

    `work` finds the digest of a request with an Idempotency-Key in `request.state.digest`, or else None.
    """
    service: Service = request.app.service
    assert service.recorder is not None
    service.check_open()
    http = HttpRequest(dict(request.scope["headers"]), b"", service.settings, service.budget)

    def parse_and_work() -> BaseModel:
        text = http.inflate(bytes(body))
        document, request.state.digest = http.parse_json(text), http.digest(request.url.path, text)
        try:
            message = form.model_validate(document)
        except ValidationError as error:
            raise _first(error.errors(include_input=False)[0], "body") from None
        return work(message)

    service.in_flight += 1
    try:
        body = await _receive(request, http)
        return await respond(service.recorder, parse_and_work)
    finally:
        service.in_flight -= 1
        http.reservation.release()


async def respond(recorder: Recorder, work: Callable[[], BaseModel]) -> Response:
    """Encoded in the thread too, since an answer can hold a large image."""
    return Response(await recorder.run(lambda: work().model_dump_json()), media_type="application/json")


async def _receive(request: Request, http: HttpRequest) -> bytearray:
    body = bytearray()
    if (announced := http.headers.get(b"content-length", b"")).isdigit():
        http.check_size(float(announced))
    try:
        async with asyncio.timeout(http.limits.timeout_seconds):
            async for piece in request.stream():
                http.check_size(len(body) + len(piece))
                http.reservation.grow(len(piece))
                body += piece
    except TimeoutError:
        raise Refusal(408, f"the body did not arrive within {http.limits.timeout_seconds:g} s") from None
    except ClientDisconnect:
        raise Refusal(CLIENT_LEFT, "the client left") from None
    return body


def find_model(service: Service, name: str | None, place: str = "body") -> tuple[str, ModelSpec]:
    """One in service, or else one that the record remembers: truths come late."""
    assert service.recorder is not None
    if name not in service.registry.models and name in model_names(service.recorder.record):
        return name, model_spec(service.recorder.record, name)
    with at(place):
        model = service.registry.find(name)
    return model.name, model.predictor.manifest


def find_answer(recorder: Recorder, id: str, whole: bool = True) -> Answer:
    """Also one that was given a moment ago."""
    answer = None
    if ID.fullmatch(id) and not (answer := get_answer(recorder.record, id, whole)):
        recorder.buffer.catch_up()
        answer = get_answer(recorder.record, id, whole)
    if answer is None:
        raise Refusal(404, "the record has no answer with this id")
    return answer


class TruthReader:
    """For one request, whose depth maps share one limit."""

    def __init__(self, service: Service, model: str, spec: ModelSpec) -> None:
        truths, served = truths_of(spec), service.registry.models.get(model)
        # Of a model that is out of service, or has just been replaced, only `spec` is known.
        current = served.predictor if served and served.predictor.manifest is spec else None
        # A bundle that kept only scores has made-up truths.
        real = current and not current.manifest.calibration.scores_only
        calibration = current.bundle.arrays.examples if current and real else None
        self._doubt = truths.doubter(spec.targets, getattr(calibration, "truths", None))
        self._read_new = truths.read_new_label
        self._read = truths.request_reader(service.settings.max_map_bytes // 4)

    def read(self, given: Truth, *place: str | int) -> tuple[Any, str | None]:
        """The truth, which is None for a foreign input, and why it must wait for a person."""
        with at(*place, "truth"):
            sent = {"right": given.right} if given.truth is None and given.right is not None else given.truth
            if given.foreign != (sent is None):
                raise InputError('give either a truth or "foreign": true')
            truth = None if given.foreign else (self._read_new if given.new_label else self._read)(sent)
        return truth, None if given.foreign or given.confirm else self._doubt(truth)
