"""One prediction request, whichever way it came: its headers, and its body read within the limits."""

import hashlib
import itertools
import re
import secrets
import zlib
from contextlib import suppress
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np
import pydantic_core

from caveat.errors import LimitError
from caveat.server.budget import ByteBudget, Reservation
from caveat.server.replies import Refusal
from caveat.server.settings import MIB, Settings

# What a parsed JSON value costs as Python objects, at most, beyond its text.
BYTES_PER_VALUE = 100
# zlib's window bits for each Content-Encoding. HTTP's "deflate" is the zlib format.
ENCODINGS = {b"gzip": 31, b"deflate": 15}

# By the parser's own words for them.
_UNICODE_FAULTS = {
    "hex escape": "; a string is not valid Unicode, as when it is cut within an emoji",
    "unicode code point": "; it is not UTF-8",
}
_PLAIN_ID = re.compile(rb"[\w.:=/+-]{1,128}")
_ID_COUNTER = itertools.count()


@cache
def _id_prefix() -> bytes:
    """Drawn at the first request, so that each worker has its own."""
    return secrets.token_hex(6).encode()


def request_id(headers: dict[bytes, bytes]) -> bytes:
    """The caller's own, where it is plain enough for a header and a log."""
    given = headers.get(b"x-request-id")
    return given if given and _PLAIN_ID.fullmatch(given) else b"%b-%x" % (_id_prefix(), next(_ID_COUNTER))


def late(seconds: float) -> Refusal:
    return Refusal(504, f"no answer within the deadline of {seconds:.3g} s")


class HttpRequest:
    __slots__ = ("deadline", "headers", "id", "limits", "query", "reservation", "started")

    def __init__(
        self, headers: dict[bytes, bytes], query: bytes, limits: Settings, budget: ByteBudget
    ) -> None:
        self.headers, self.query, self.limits = headers, query, limits
        self.started = perf_counter()
        self.deadline = self.started + limits.timeout_seconds
        self.id = request_id(headers)
        self.reservation = Reservation(budget)

    def check_size(self, size: float) -> None:
        if size > self.limits.max_body_bytes:
            raise Refusal(413, f"the body is larger than the limit of {self.limits.max_body_bytes} bytes")

    def check_count(self, inputs: int, unit: str) -> None:
        if inputs > 1 and inputs > (most := getattr(self.limits, f"max_{unit}")):
            raise LimitError(f"holds more than the limit of {most} {unit} a request", field="inputs")

    def digest(self, target: object, body: bytes) -> str | None:
        """Equal for a request that is sent again with its Idempotency-Key. None where it has no key."""
        if not (key := self.headers.get(b"idempotency-key")):
            return None
        digest = hashlib.sha256(repr((key, target)).encode())
        digest.update(body)
        return digest.hexdigest()[:32]

    def inflate(self, body: bytes) -> bytes:
        """Undo the Content-Encoding, a piece at a time, and stop as soon as the result passes a limit."""
        encoding = self.headers.get(b"content-encoding", b"").lower()
        if encoding in (b"", b"identity"):
            return body
        if encoding not in ENCODINGS:
            raise Refusal(415, "the Content-Encoding must be gzip or deflate")
        stream, pieces, size = zlib.decompressobj(ENCODINGS[encoding]), [], 0
        with suppress(zlib.error):
            while not stream.eof and (piece := stream.decompress(body, 4 * MIB)):
                size += len(piece)
                self.check_size(size)
                self.reservation.grow(len(piece))
                pieces.append(piece)
                body = stream.unconsumed_tail
        if not stream.eof or stream.unused_data:
            raise Refusal(400, f"the body is not one whole {encoding.decode()} stream")
        return b"".join(pieces)

    def parse_json(self, text: bytes) -> dict[str, Any]:
        """NaN and infinity are let through, so that the check of each input can say where they stand."""
        # `[[],[],…` takes twenty times its size once parsed, so it is counted first.
        values = _count_values(text)
        if values > (most := self.limits.max_json_values):
            raise Refusal(413, f"the body holds more than the limit of {most} JSON values")
        self.reservation.note(BYTES_PER_VALUE * values)
        try:
            document = pydantic_core.from_json(text.removeprefix(b"\xef\xbb\xbf"), cache_strings="keys")
        except ValueError as error:
            hint = next((hint for sign, hint in _UNICODE_FAULTS.items() if sign in str(error)), "")
            raise Refusal(400, f"the body is not valid JSON: {error}{hint}") from None
        if type(document) is not dict:
            raise Refusal(400, "the body must be a JSON object")
        return document


def _count_values(text: bytes) -> int:
    """Its `,`, `[` and `{`. NumPy counts many times faster, once the text is long enough to repay the calls."""
    if len(text) < 4096:
        return len(text) - len(text.translate(None, b",[{"))
    letters = np.frombuffer(text, np.uint8)
    return int(sum(np.count_nonzero(letters == sign) for sign in b",[{"))
