"""What goes into the record, and what comes out of it."""

import re
import secrets
import threading
import unicodedata
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, NamedTuple

from caveat.errors import InputError
from caveat.tasks.results import Verdict

LONGEST_REFERENCE = 200
ID = re.compile(r"a[0-9a-f]{23}")
_UNSTORABLE = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\ud800-\udfff]")

InputKind = Literal["json", "image"]
Queue = Literal["audit", "ambiguous", "unfamiliar"]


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
    if type(given) is not list or len(given) != count:
        raise InputError(
            f"must be a list with one entry for each of the {count} input(s)", field="references"
        )
    references: list[str | None] = []
    try:
        references.extend(None if each is None else read_reference(each) for each in given)
    except InputError as error:
        raise InputError(f"entry {len(references)} {error.reason}", field="references") from None
    return references


class NewAnswer(NamedTuple):
    """Encoded already, so that a buffer knows its size and holds nothing else alive."""

    id: str
    time: float
    model: str
    version: str
    verdict: str
    audit: bool
    reference: str | None
    options: str
    result: str
    input_kind: InputKind
    input: bytes | None
    """A row or a text as JSON, or an image's file."""


@dataclass(frozen=True, slots=True)
class Label:
    """A truth for the answer with this id, or for every answer with this reference."""

    id: str | None = None
    reference: str | None = None
    truth: Any = None
    """As `Truths.read` gives it. None says that the input is foreign."""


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
    """As in the response, but a depth map is only its summary."""
    truth: Any
    """A label, a number, {target: number or None}, or a depth map in metres. None where foreign or unlabelled."""
    foreign: bool
    arrival: int | None
    """The truth's place among all that the record has taken. None where there is none."""
    input: dict[str, Any] | bytes | None = None
    """As `Predictor.prepare` takes it. None where it was not kept, or not asked for."""
    size: int = 0
    """Of `input`, in bytes."""


@dataclass(frozen=True, slots=True)
class PastTruth:
    time: float
    truth: Any
    foreign: bool
    state: Literal["current", "replaced", "withdrawn"]
    reviewer: str | None


@dataclass(frozen=True, slots=True)
class Audit:
    """How the audit of one version stands. Both counts are by verdict."""

    labelled: dict[str, int]
    unlabelled: dict[str, int]
    corrections: int
    """Grows when an audited truth is replaced, withdrawn or erased. Whoever follows the truths starts again."""


@dataclass(frozen=True, slots=True)
class Retention:
    days: float
    input_bytes: int
    answers: int
