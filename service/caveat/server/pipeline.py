"""The steps of a prediction request, in any protocol and over either transport.

    key, draining   401, 403, 503       event loop
    receive         408, 413, 429       event loop, within the byte budget
    shed            429                 a large body for a full queue, before it is parsed
    parse           400, 404, 413, 422  event loop; a thread for a large body
    admit           429                 event loop, to the model's bounded queue
    decode          413, 422            the model's decoding threads; its worker for a small request
    infer, encode   504                 the model's worker, in a batch with whatever else was queued
    record                              the same worker, into a buffer, where the service keeps a record
    reply                               event loop

None goes through FastAPI, whose routing, validation and middleware would cost more than a small model does.
"""

import asyncio
import logging
from collections.abc import Callable
from time import perf_counter

from caveat.errors import InputError
from caveat.server.api.calls import resolve_options
from caveat.server.api.predictions import PredictionUrl
from caveat.server.batching.batcher import Batcher
from caveat.server.batching.queued import Call, Outcome, QueuedCall, drop_frames
from caveat.server.replies import CLIENT_LEFT, Refusal, Reply
from caveat.server.request import HttpRequest, late
from caveat.server.service import Service

# A body up to this size, such as a small photo's, is parsed in a few milliseconds, whatever it holds.
SMALL_BODY = 2**18
# A larger one is refused unparsed where its model's queue is full.
_CHEAP_BODY = 2**16
# A larger response stays on the byte budget until it is read, for which its client has one more timeout.
SMALL_REPLY = 2**20

log = logging.getLogger(__name__)


class Handler:
    """One request. Its transport calls `start`, `receive` for each piece of the body, and in the end `close`.

    None of these raises. Whatever happens, `respond` is called once, on the event loop.
    """

    def __init__(
        self,
        service: Service,
        url: PredictionUrl,
        headers: dict[bytes, bytes],
        respond: Callable[[Reply], None],
    ) -> None:
        self._service, self._url, self._respond = service, url, respond
        self.http = HttpRequest(headers, url.query, service.settings, service.budget)
        self.status, self.receiving = 0, True  # No status until there is a reply.
        self._announced = 0.0
        self._pieces: list[bytes] = []
        self._model: Batcher | None = None
        self._queued: QueuedCall | None = None
        service.in_flight += 1

    def start(self) -> None:
        """The refusals that need not wait for the body."""
        service, url, headers = self._service, self._url, self.http.headers
        try:
            service.access.check_prediction(headers)
            service.check_open()
            service.registry.catch_up()
            if url.model is not None:
                self._model = service.registry.find(url.model, url.version)
                self._model.check_room()
            if (announced := headers.get(b"content-length", b"")).isdigit():
                self._announced = float(announced)
                self.http.check_size(self._announced)
        except Exception as error:
            self._reply(error)

    def receive(self, piece: bytes, more: bool) -> None:
        """The budget is charged as bytes arrive, so that announcing a large body reserves nothing."""
        if self.status or not self.receiving:
            return
        http, self.receiving = self.http, more
        try:
            size = http.reservation.size + len(piece)
            http.check_size(size)
            if self._announced > _CHEAP_BODY and not self._pieces:
                self._shed(piece, self._announced)
            if piece:
                self._pieces.append(piece)
            if not more and size <= SMALL_BODY and b"content-encoding" not in http.headers:
                http.reservation.note(len(piece))
                self._admit(self._parse())
                return
            http.reservation.grow(len(piece))
            if not more:
                parsing = asyncio.get_running_loop().run_in_executor(self._service.parsers, self._parse)
                parsing.add_done_callback(self._parsed)
        except Exception as error:
            self._reply(error)

    def stop_receiving(self) -> None:
        if self.receiving:
            self._reply(
                Refusal(408, f"the body did not arrive within {self.http.limits.timeout_seconds:g} s")
            )

    def abandon(self) -> None:
        """The client has left, so what remains of the work is not done."""
        if self._model and self._queued:
            self._model.settle(self._queued, Refusal(CLIENT_LEFT, "the client left"))
        elif not self.status:
            self._reply(Refusal(CLIENT_LEFT, "the client left"))

    def close(self) -> None:
        service, http, model, route = self._service, self.http, self._model, self._url.dialect.route
        service.in_flight -= 1
        http.reservation.release()
        seconds = perf_counter() - http.started
        metrics = model.metrics if model else service.metrics.unattributed
        metrics.observe_request(route, self.status, seconds)
        service.request_log.record(http.id, route, model.name if model else "", self.status, seconds)

    def _parse(self) -> Call:
        """In any thread."""
        started, http, model = perf_counter(), self.http, self._model
        # Compressed bodies take little of the byte budget, so many can be waiting for the parsers.
        if self.status or started > http.deadline:
            raise late(http.deadline - http.started)
        body, self._pieces = b"".join(self._pieces), []
        if b"content-encoding" in http.headers:
            body = http.inflate(body)
        if len(body) > _CHEAP_BODY:
            self._shed(body, len(body))
        call = self._url.dialect.read(http, body, model.predictor if model else None)
        if self._service.recorder:
            call.digest = http.digest(self._url[1:], body)
            call.trial = http.headers.get(b"caveat-trial", b"").lower() in (b"true", b"1")
        self._size, self._parse_seconds = len(body), perf_counter() - started
        return call

    def _shed(self, body: bytes, size: float) -> None:
        """Refuses a large body, of which this may be the start, unparsed: parsing is a good part of its cost."""
        if model := self._model or self._service.registry.guess(body):
            try:
                model.check_room_for_body(size)
            except Refusal:
                self._model = model
                raise

    def _parsed(self, parsing: asyncio.Future[Call]) -> None:
        try:
            call = parsing.result()
            if not self.status:
                self._admit(call)
        except Exception as error:
            self._reply(error)

    def _admit(self, call: Call) -> None:
        self._model = model = self._service.registry.find(call.model, self._url.version)
        # The queue alone keeps the inputs, and lets go of them once they are decoded, or else recorded.
        inputs, call.inputs = call.inputs, []
        self.http.check_count(len(inputs), model.kind.counted_as)
        options = resolve_options(model.predictor, call.options)
        recorder = self._service.recorder
        render = recorder.recording(call, inputs) if recorder else call.render
        queued = QueuedCall(
            self.http.reservation,
            self.http.started,
            self.http.deadline,
            inputs,
            len(inputs),
            options,
            render,
            self._parse_seconds,
        )
        model.admit(queued, self._reply)
        self._queued = queued
        if self._size > _CHEAP_BODY:
            model.weight_per_byte = queued.weight / self._size

    def _reply(self, outcome: Outcome) -> None:
        """Every request ends here. The first outcome stands."""
        reply = outcome if isinstance(outcome, Reply) else self._refuse(outcome)
        if self.status:
            return
        self.status, self._queued, self._pieces = reply.status, None, []
        if 400 <= reply.status < CLIENT_LEFT and (delay := self._service.refusal_delay()):
            self.http.reservation.release()
            asyncio.get_running_loop().call_later(delay, self._respond, reply)
        else:
            self._respond(reply)

    def _refuse(self, error: Exception) -> Reply:
        refuse = self._url.dialect.refuse
        if isinstance(error, Refusal | InputError):
            reply = refuse(error)
        else:
            log.error("request failed", exc_info=error, extra={"request_id": self.http.id.decode()})
            reply = refuse(Refusal(500, "internal error; the log has it under the X-Request-ID"))
        drop_frames(error)
        return reply
