"""The records of a JSON file: a request's body, a list, one record, or JSON Lines with one on each line."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pydantic_core

from caveat.errors import CaveatError
from caveat.files.reading import open_text

JSON_SUFFIXES = frozenset({".json", ".jsonl", ".ndjson"})


class Record(NamedTuple):
    number: int
    """Of its line, or else its position from 1."""
    place: str
    value: Any
    problem: str | None = None


def json_records(path: Path, encoding: str | None) -> tuple[Callable[[], Iterator[Record]], dict[str, Any]]:
    """What reads the records anew, and the options of a request's body."""
    if path.suffix.lower() != ".json":
        return partial(_lines, path, encoding), {}
    values, options = _document(path, encoding)
    return partial(iter, [Record(at + 1, f"input {at}", value) for at, value in enumerate(values)]), options


def _lines(path: Path, encoding: str | None) -> Iterator[Record]:
    # Bytes that are not UTF-8 are passed on, to fail their own line and not the whole file.
    with open_text(path, encoding, errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            if text := line.removeprefix("\ufeff").strip().encode(errors="surrogateescape"):
                try:
                    yield Record(number, f"line {number}", pydantic_core.from_json(text))
                except ValueError as error:
                    yield Record(
                        number, f"line {number}", None, f"is not valid JSON: {error}".replace(" line 1 ", " ")
                    )


def _document(path: Path, encoding: str | None) -> tuple[list[Any], dict[str, Any]]:
    try:
        with open_text(path, encoding) as file:
            document = pydantic_core.from_json(file.read())
    except ValueError as error:
        advice = "; a file with an input on each line must end in .jsonl" * ("trailing char" in str(error))
        raise CaveatError(f"{path} is not valid JSON: {error}{advice}") from None
    if isinstance(document, list):
        return document, {}
    if not isinstance(document, dict) or not isinstance(document.get("inputs"), list):
        return [document], {}
    return document["inputs"], {name: document[name] for name in document if name not in ("model", "inputs")}
