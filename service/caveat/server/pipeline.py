"""The life of a prediction request, in any protocol.

    key, draining   401, 503            event loop
    read            408, 413, 429       event loop, within the byte budget
    parse           400, 404, 413, 422  event loop; a thread for a large body
    admit           429                 event loop, to the model's bounded queue
    decode          413, 422            the model's decoding threads; the event loop for a few rows
    infer, encode   504                 the model's worker, in a batch with whatever else was queued
    write                               event loop

This is plain ASGI. FastAPI's routing, validation and middleware would cost more than a small model does.
"""

import asyncio
import logging
from time import perf_counter

from starlette.types import Receive, Scope, Send

from caveat.errors import InputError
from caveat.predictor import Predictor
from caveat.server.batcher import Batcher
from caveat.server.calls import Call, Dialect, resolve_options
from caveat.server.exchange import Exchange
from caveat.server.jobs import Job
from caveat.server.replies import Refusal, Reply
from caveat.server.service import Service

# A body up to this size is parsed in well under a millisecond, whatever it holds.
_INLINE_BYTES = 2**16

log = logging.getLogger(__name__)


class Endpoint:
    def __init__(self, service: Service, dialect: Dialect) -> None:
        self._service, self._dialect = service, dialect

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service, dialect = self._service, self._dialect
        exchange = Exchange(scope, receive, send, service.settings, service.budget)
        model: Batcher | None = None
        service.in_flight += 1
        try:
            try:
                service.check_key(exchange.headers.get(b"authorization", b""))
                service.check_open()
                named = scope["path_params"]
                if named:  # The path names the model, so a refusal need not wait for the body.
                    model = service.registry.find(named["model"], named.get("version"))
                    model.check_room()
                call, parse_seconds = await self._read(exchange, model)
                # Nothing is awaited from here to admission, so the model cannot be swapped in between.
                model = service.registry.find(call.model, named.get("version"))
                outcome = await model.run(self._job(exchange, call, model, parse_seconds))
                reply = outcome if isinstance(outcome, Reply) else self._refuse(exchange, outcome)
            except Exception as error:
                reply = self._refuse(exchange, error)
            await exchange.write(reply)
        finally:
            service.in_flight -= 1
            exchange.hold.release()
        seconds = perf_counter() - exchange.started
        metrics = model.metrics if model else service.metrics.unattributed
        metrics.observe_request(dialect.route, reply.status, seconds)
        service.request_log.record(
            exchange.id, dialect.route, model.name if model else "", reply.status, seconds
        )

    async def _read(self, exchange: Exchange, model: Batcher | None) -> tuple[Call, float]:
        body = await exchange.read(self._service.stalls)
        started, predictor = perf_counter(), model.predictor if model else None
        if len(body) <= _INLINE_BYTES and b"content-encoding" not in exchange.headers:
            call = self._dialect.read(exchange, body, predictor)
        else:
            call = await asyncio.get_running_loop().run_in_executor(
                self._service.parsers, self._read_aside, exchange, body, predictor
            )
        return call, perf_counter() - started

    def _read_aside(self, exchange: Exchange, body: bytes, predictor: Predictor | None) -> Call:
        # Compressed bodies take little of the byte budget, so many can be waiting for the parsers.
        if perf_counter() > exchange.deadline:
            raise exchange.late()
        return self._dialect.read(exchange, exchange.inflate(body), predictor)

    def _job(self, exchange: Exchange, call: Call, model: Batcher, parse_seconds: float) -> Job:
        exchange.check_count(len(call.inputs), images=not model.takes_rows)
        options = resolve_options(model.predictor, call.options)
        # The job alone keeps the inputs, and lets go of them once they are decoded.
        inputs, call.inputs = call.inputs, []
        reply = asyncio.get_running_loop().create_future()
        return Job(exchange, inputs, options, call.render, reply, parse_seconds=parse_seconds)

    def _refuse(self, exchange: Exchange, error: Exception) -> Reply:
        if isinstance(error, Refusal | InputError):
            reply = self._dialect.refuse(error)
        else:
            log.error("request failed", exc_info=error, extra={"request_id": exchange.id.decode()})
            reply = self._dialect.refuse(
                Refusal(500, "internal error; the log has it under the X-Request-ID")
            )
        # Its frames hold the body or a decoded image, in a cycle that only the garbage collector would free.
        error.__traceback__ = error.__context__ = error.__cause__ = None
        return reply
