"""What the clients do, without the sending: split the inputs to fit the server, and join the answers."""

import json
import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote

from caveat.client.retries import Send, Steps, fetch
from caveat.client.wire import Piece, image_piece, label_piece, read_result, row_piece, text_piece, to_json
from caveat.errors import InputError, LimitError
from caveat.inputs.frames import list_inputs, list_texts
from caveat.record.entries import read_contexts, read_references
from caveat.tasks.options import OPTIONS, read_options
from caveat.tasks.results import Result, of_version


class Calls:
    def __init__(self) -> None:
        # Kept so that a prediction takes one request and not two.
        self._described: dict[str, dict[str, Any]] = {}

    def models(self) -> Steps[list[dict[str, Any]]]:
        document = yield from fetch(Send("GET", "models", {}), "models")
        return list(document["models"])

    def model(self, name: str) -> Steps[dict[str, Any]]:
        request = Send("GET", f"models/{quote(name, safe='')}", {})
        self._described[name] = described = yield from fetch(request, "limits")
        return described

    def promises(self, name: str) -> Steps[dict[str, Any]]:
        return (yield from fetch(Send("GET", f"models/{quote(name, safe='')}/promises", {}), "coverage"))

    def predict(
        self, model: str, inputs: Any, references: Any, context: Any, asked: Mapping[str, Any]
    ) -> Steps[list[Result]]:
        options = read_options(asked)
        lists = {
            name: given if isinstance(given, str | Mapping) else list(given)
            for name, given in [("references", references), ("context", context)]
            if given is not None
        }
        inputs = list(inputs) if isinstance(inputs, Iterator) else inputs
        known = self._described.get(model)
        try:
            return (yield from self._predict(known or (yield from self.model(model)), inputs, lists, options))
        except InputError:
            # Since it was described, the model may have been replaced by one that takes other inputs.
            if known is None or (described := (yield from self.model(model))) == known:
                raise
        return (yield from self._predict(described, inputs, lists, options))

    def _predict(
        self, model: dict[str, Any], inputs: Any, lists: dict[str, Any], options: dict[str, Any]
    ) -> Steps[list[Result]]:
        limits, (listed, encode, limit) = model["limits"], _listed(model["input"], inputs)
        pieces = _pieces(listed, encode)
        if texts := {name: _entries(name, given, len(listed)) for name, given in lists.items()}:
            pieces = (
                replace(piece, beside={name: entries[at] for name, entries in texts.items()})
                for at, piece in enumerate(pieces)
            )
        head = to_json({"model": model["name"], **options, "inputs": []}).removesuffix(b"]}")
        room = _room(limits, head + b"".join(map(_opening, lists)))
        most = limits[limit]
        waiting = deque[Piece]()
        results: list[Result] = []
        while taken := _take(waiting, pieces, most, *room):
            if taken[0].size > room[0] and taken[0].file:
                request = _file_request(model["name"], taken[0].file, taken[0].beside, options)
            else:
                request = _json_request("predict", head, taken)
            try:
                if len(request.arguments["content"]) > limits["max_body_bytes"]:
                    raise LimitError(f"is larger than the server's limit of {limits['max_body_bytes']} bytes")
                response = yield from fetch(request, "results")
            except InputError as error:
                if error.index is not None:
                    error.index += len(results)
                elif isinstance(error, LimitError) and len(taken) > 1:
                    # A limit that cannot be known beforehand: a proxy's, or the size of the maps.
                    most = len(taken) // 2
                    waiting.extendleft(reversed(taken))
                    continue
                elif isinstance(error, LimitError):
                    error.index = len(results)
                raise
            answered = [read_result(response["task"], result) for result in response["results"]]
            results += of_version(response["version"], answered)
        return results

    def feedback(self, model: str, labels: Iterable[Mapping[str, Any]]) -> Steps[dict[str, Any]]:
        limits = (self._described.get(model) or (yield from self.model(model)))["limits"]
        head = to_json({"model": model, "labels": []}).removesuffix(b"]}")
        pieces, waiting, most = _pieces(labels, label_piece), deque[Piece](), limits["max_rows"]
        sent, places = 0, {"unknown": list[int]()}
        while taken := _take(waiting, pieces, most, *_room(limits, head)):
            try:
                response = yield from fetch(_json_request("feedback", head, taken), "stored")
            except InputError as error:
                if isinstance(error, LimitError) and len(taken) > 1:  # A proxy's, or that of the depth maps.
                    most = len(taken) // 2
                    waiting.extendleft(reversed(taken))
                    continue
                error.index = None if error.index is None else sent + error.index
                raise
            for name in response.keys() & {"unknown", "doubtful", "conflicts"}:
                places.setdefault(name, []).extend(sent + at for at in response[name])
            sent += len(taken)
        return {"stored": sent - len(places["unknown"]), **places}


def _listed(schema: dict[str, Any], inputs: Any) -> tuple[list[Any], Callable[[Any], Piece], str]:
    """The inputs, what encodes one, and the name of the limit on their number."""
    if schema["kind"] == "text":
        encode = partial(text_piece, max_characters=schema["max_characters"])
        return list_texts(inputs, schema["column"]), encode, "max_texts"
    if schema["kind"] == "table":
        features = [feature["name"] for feature in schema["features"]]
        return list_inputs(inputs, features), partial(row_piece, features=features), "max_rows"
    return list_inputs(inputs, None), image_piece, "max_images"


def _entries(name: str, given: Any, count: int) -> list[bytes]:
    """Checked before anything is sent, so that an error names its place in the whole list."""
    if name == "references":
        return list(map(to_json, read_references(given, count)))
    try:
        plain = json.loads(to_json(given))
    except (InputError, TypeError):
        raise InputError("must hold only texts, numbers, booleans and dates", field=name) from None
    return [(text or "null").encode() for text in read_contexts(plain, count)]


def _opening(name: str) -> bytes:
    return b'],"%b":[' % name.encode()


def _once() -> dict[str, str]:
    """A retry sends the same key, so that the request takes effect once."""
    return {"Idempotency-Key": secrets.token_hex(16)}


def _room(limits: dict[str, int], head: bytes) -> tuple[int, int]:
    return limits["max_body_bytes"] - Piece(head).size, limits["max_json_values"] - Piece(head).values


def _json_request(path: str, head: bytes, pieces: list[Piece]) -> Send:
    """`head` ends in the open list that the pieces go into."""
    body = head + b",".join(piece.text for piece in pieces)
    for name in pieces[0].beside:
        body += _opening(name) + b",".join(piece.beside[name] for piece in pieces)
    return Send(
        "POST", path, {"content": body + b"]}", "headers": {"Content-Type": "application/json", **_once()}}
    )


def _pieces(inputs: Iterable[Any], encode: Callable[[Any], Piece]) -> Iterator[Piece]:
    """Lazily, so that no more images are in memory than one request holds."""
    for index, given in enumerate(inputs):
        try:
            yield encode(given)
        except InputError as error:
            error.index = index
            raise


def _take(waiting: deque[Piece], rest: Iterator[Piece], most: int, size: int, values: int) -> list[Piece]:
    """The next pieces that fit one request together, and at least one."""
    taken: list[Piece] = []
    while len(taken) < most and (piece := waiting.popleft() if waiting else next(rest, None)):
        size, values = size - piece.size, values - piece.values
        if taken and min(size, values) < 0:
            waiting.appendleft(piece)
            break
        taken.append(piece)
    return taken


def _file_request(model: str, file: bytes, beside: Mapping[str, bytes], options: dict[str, Any]) -> Send:
    """For an image that fits the limit only without base64, which adds a third."""
    query = {name: OPTIONS[name].to_text(value) for name, value in options.items()}
    if reference := json.loads(beside.get("references", b"null")):
        query["reference"] = reference
    if "context" in beside:
        query["context"] = beside["context"].decode()
    return Send(
        "POST", f"predict/{quote(model, safe='')}", {"content": file, "params": query, "headers": _once()}
    )
