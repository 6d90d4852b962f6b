"""What goes into the record, and what comes out of it."""

import re
import secrets
import threading
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, NamedTuple, TypeVar

import orjson

from caveat.errors import InputError, LimitError
from caveat.tasks.results import Verdict

LONGEST_REFERENCE = 200
LARGEST_CONTEXT = 2**14
ID = re.compile(r"a[0-9a-f]{23}")
_UNSTORABLE = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\ud800-\udfff]")

InputKind = Literal["json", "image"]
Queue = Literal["doubtful", "audit", "ambiguous", "unfamiliar"]
TruthState = Literal["current", "doubtful", "replaced", "withdrawn"]
Context = dict[str, str | bool | int | float | None]
T = TypeVar("T")


class Ids:
    """An id is the time in microseconds and then its maker's random name, so ids sort by time.

    The letter in front keeps a spreadsheet from reading one as a number.
    """

    def __init__(self) -> None:
        self.maker = secrets.token_hex(5)
        self._next, self._lock = 0, threading.Lock()

    def take(self, count: int, time: float) -> list[str]:
        with self._lock:
            first = max(self._next, int(time * 1e6))
            self._next = first + count
        return [f"a{stamp:013x}{self.maker}" for stamp in range(first, first + count)]


def first_id(time: float) -> str:
    """Sorts before every id from that time on, and after every earlier one."""
    return f"a{int(min(max(time * 1e6, 0), 16**13 - 1)):013x}"


def id_after(first: str, steps: int) -> str:
    """A request's ids are consecutive."""
    return f"a{id_stamp(first) + steps:013x}{first[14:]}"


def id_stamp(id: str) -> int:
    return int(id[1:14], 16)


def read_reference(given: Any) -> str:
    """The number 1001, a workbook's 1001.0 and the text " 1001" are one reference."""
    if isinstance(given, float) and given.is_integer() and abs(given) < 1e15:
        given = int(given)
    if isinstance(given, Integral) and not isinstance(given, bool) and abs(int(given)) < 10**40:
        return str(given)
    if not isinstance(given, str) or len(given) > LONGEST_REFERENCE or not (words := given.split()):
        raise InputError(f"must be a whole number, or text of 1 to {LONGEST_REFERENCE} characters")
    if _UNSTORABLE.search(given):
        raise InputError("must hold no control character")
    return unicodedata.normalize("NFC", " ".join(words))


def read_references(given: Any, count: int) -> list[str | None]:
    """A request's: one for each input, or None for an input that has none."""
    return _read_each(given, count, "references", read_reference)


def read_contexts(given: Any, count: int) -> list[str | None]:
    """A request's, each as JSON."""
    return _read_each(given, count, "context", read_context)


def read_context(given: Any) -> str:
    if type(given) is not dict or any(type(value) in (dict, list) for value in given.values()):
        raise InputError("must be a flat object, whose values are texts, numbers, booleans or null")
    with suppress(orjson.JSONEncodeError):
        if len(text := orjson.dumps(given)) > LARGEST_CONTEXT:
            raise LimitError(f"is larger than the limit of {LARGEST_CONTEXT} bytes of JSON")
        return text.decode()
    raise InputError("must hold valid Unicode, and no whole number past 64 bits: send such a number as text")


def _read_each(given: Any, count: int, field: str, read: Callable[[Any], T]) -> list[T | None]:
    if type(given) is not list or len(given) != count:
        raise InputError(f"must be a list with one entry for each of the {count} input(s)", field=field)
    entries: list[T | None] = []
    try:
        entries.extend(None if each is None else read(each) for each in given)
    except InputError as error:
        raise type(error)(f"entry {len(entries)} {error.reason}", field=field) from None
    return entries


class KeyedRequest(NamedTuple):
    """A prediction request that came with an Idempotency-Key."""

    digest: str
    first_id: str


SUSPENDED = "suspended"
"""Stored in place of `ambiguous` for an answer that a suspension held back, so that the audit can count it apart."""


class NewAnswer(NamedTuple):
    """Encoded already, so that a buffer knows its size and holds nothing else alive."""

    id: str
    time: float
    model: str
    version: str
    verdict: str
    """Or `SUSPENDED`."""
    audit: bool
    reference: str | None
    options: str
    result: str
    input_kind: InputKind
    input: bytes | None
    """A row or a text as JSON, or an image's file."""
    context: str | None = None
    """As JSON. It is kept for as long as the input."""
    request: KeyedRequest | None = None

    @property
    def size(self) -> int:
        """What counts against the limit on inputs."""
        return len(self.input or b"") + (len(self.context.encode()) if self.context else 0)


@dataclass(frozen=True, slots=True)
class Label:
    """A truth for the answer with this id, or for every answer with this reference."""

    id: str | None = None
    reference: str | None = None
    truth: Any = None
    """As `Truths.read` gives it. None says that the input is foreign."""
    doubt: str | None = None
    """Why it must wait for a person."""
    replace: bool = False
    """Whether it may replace a reviewer's truth."""


@dataclass(frozen=True, slots=True)
class Receipt:
    """What became of a request's labels. Each field lists places among them."""

    unknown: list[int]
    doubtful: list[int]
    conflicts: list[int]
    """Those that did not replace a reviewer's truth."""


@dataclass(frozen=True, slots=True)
class Doubt:
    """A truth that waits for a person."""

    truth: Any
    reason: str


@dataclass(slots=True)
class Answer:
    id: str
    time: float
    """In seconds since 1970."""
    model: str
    version: str
    verdict: Verdict
    audit: bool
    reference: str | None
    options: dict[str, Any]
    result: dict[str, Any]
    """The result as in the response, but a depth map is only its summary."""
    truth: Any
    """A label, a number, {target: number or None}, or a depth map in metres. None where foreign or unlabelled."""
    foreign: bool
    arrival: int | None
    """The truth's place among all that the record has taken. None where there is none."""
    input: dict[str, Any] | bytes | None = None
    """As `Predictor.prepare` takes it. None where it was not kept, or not asked for."""
    size: int = 0
    """Of `input` and `context`, in bytes."""
    context: Context | None = None
    doubtful: Doubt | None = None

    @property
    def decided(self) -> Verdict:
        """The verdict that it would have had with no suspension."""
        return "accept" if self.result.get("suspended") else self.verdict


@dataclass(frozen=True, slots=True)
class PastTruth:
    time: float
    truth: Any
    foreign: bool
    state: TruthState
    reviewer: str | None
    """The name of the key that it came with, or else the name given to the review routes."""


@dataclass(frozen=True, slots=True)
class Audit:
    """How the audit of one version stands. Both counts are by `Answer.decided`."""

    labelled: dict[str, int]
    unlabelled: dict[str, int]
    corrections: int
    """Grows when an audited truth is replaced, withdrawn or erased. Whoever follows the truths starts again."""
    doubtful: int = 0
    """How many of the model's truths wait for a person, whichever version answered. They label no answer."""


@dataclass(frozen=True, slots=True)
class Retention:
    days: float
    """For answers that have no truth."""
    input_bytes: int
    answers: int
    labelled_days: float | None = None
