"""One request, with its retries and errors. A generator yields what to send, and is sent what came of it."""

import random
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Generic, TypeAlias, TypeVar

import httpx
import orjson
import tenacity

from caveat.errors import CaveatError, InputError, LimitError, ServiceError

T = TypeVar("T")

LONGEST_WAIT = 60
_BACKOFF = tenacity.wait_exponential(multiplier=0.25, max=8)
# What a server that restarts does to an open connection. Its Idempotency-Key lets a request go again.
_DROPPED = (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError)


@dataclass(frozen=True)
class Send:
    method: str
    path: str
    arguments: dict[str, Any]
    """For httpx's `request`."""


@dataclass(frozen=True)
class Done(Generic[T]):
    value: T


Outcome: TypeAlias = httpx.Response | httpx.RequestError
Steps: TypeAlias = Generator[Send, Outcome, T]


def advance(steps: Steps[T], outcome: Outcome | None) -> Send | Done[T]:
    try:
        return next(steps) if outcome is None else steps.send(outcome)
    except StopIteration as stop:
        return Done(stop.value)


def retrying(request: Callable[..., Any], retries: int, sleep: Callable[[float], Any]) -> Any:
    """httpx's `request`, blocking or async, sent again while that may help. It ends as its last try did."""
    reached = False

    def wait(state: tenacity.RetryCallState) -> float:
        """Seconds until another try; infinite where that would not help."""
        nonlocal reached
        assert state.outcome
        if not (error := state.outcome.exception()):
            reached = True
            return _asked_wait(state.outcome.result(), _BACKOFF(state))
        # A service that never answered is more likely at another address than restarting.
        passing = isinstance(error, _DROPPED) or (reached and isinstance(error, httpx.ConnectError))
        return _BACKOFF(state) if passing else float("inf")

    return tenacity.retry(
        sleep=sleep,
        retry=lambda state: wait(state) <= LONGEST_WAIT,
        # The jitter keeps clients that were refused together from coming back together.
        wait=lambda state: wait(state) * random.uniform(1, 1.25),
        stop=tenacity.stop_after_attempt(retries + 1),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )(request)


def fetch(request: Send, expected: str) -> Steps[dict[str, Any]]:
    """The response's JSON object, which must hold the key `expected`."""
    outcome = yield request
    place = outcome.request.url.netloc.decode()
    if isinstance(outcome, httpx.RequestError):
        raise ServiceError(f"no answer from {place}: {str(outcome) or type(outcome).__name__}") from outcome
    document = _json_object(outcome)
    if not outcome.is_success:
        raise _refusal(outcome, document.get("detail"), place)
    if expected not in document:
        raise ServiceError(f"{place} does not answer as a Caveat service does", outcome.status_code)
    return document


def _asked_wait(response: httpx.Response, backoff: float) -> float:
    if response.status_code not in (429, 503):
        return float("inf")
    asked = response.headers.get("retry-after", "")
    if asked.isdecimal():
        return float(asked)
    date = parsedate_tz(asked)
    return max(mktime_tz(date) - time.time(), 0) if date else backoff


def _json_object(response: httpx.Response) -> dict[str, Any]:
    try:
        document = orjson.loads(response.content)
    except orjson.JSONDecodeError:  # A proxy's own page.
        return {}
    return document if isinstance(document, dict) else {}


def _refusal(response: httpx.Response, detail: Any, place: str) -> CaveatError:
    """A bad input or option raises what it would in this process."""
    status = response.status_code
    kind = LimitError if status == 413 else InputError
    match detail:
        case [{"loc": [_, "inputs" | "labels", int(index), *field], "msg": str(reason)}, *_]:
            return kind(reason, index=index, field=field[0] if field else None)
        case [{"loc": [_, *field], "msg": str(reason)}, *_]:
            return kind(reason, field=field[0] if field else None)
    message = f"{place} answered {status}: {detail if isinstance(detail, str) else response.reason_phrase}"
    if status == 401:
        message = (
            f"{place} answered 401: the API key is missing or wrong. Set CAVEAT_API_KEY, or api_key in Python"
        )
    return LimitError(message) if status == 413 else ServiceError(message, status)
