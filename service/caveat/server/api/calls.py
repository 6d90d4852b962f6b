"""Caveat's own two ways to ask for predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

import orjson

from caveat.engine.predictor import Predictor
from caveat.errors import CaveatError, InputError
from caveat.kinds import kind_of
from caveat.record.entries import read_contexts, read_reference, read_references
from caveat.server.batching.queued import Call
from caveat.server.replies import Refusal, Reply, error_reply
from caveat.server.request import HttpRequest
from caveat.tasks.fields import has_maps
from caveat.tasks.options import Options, option_from_text
from caveat.tasks.results import Result


@dataclass(frozen=True)
class Dialect:
    """How one route reads its requests and words its errors."""

    route: str
    read: Callable[[HttpRequest, bytes, Predictor | None], Call]
    """Also takes the model that the path names, if it names one."""
    refuse: Callable[[Refusal | InputError], Reply]


def resolve_options(predictor: Predictor, given: dict[str, Any]) -> Options:
    return predictor.options(**given) if given else predictor.default_options


def envelope(predictor: Predictor, options: Options) -> dict[str, Any]:
    return {
        "model": predictor.bundle.name,
        "version": predictor.bundle.version,
        "task": predictor.manifest.task,
        **options.promised,
    }


def render_json(predictor: Predictor, options: Options, results: list[Result]) -> Reply:
    document = envelope(predictor, options)
    # orjson writes a dataclass as `to_dict` would, many times faster. Only maps need more.
    document["results"] = [result.to_dict() for result in results] if has_maps(document["task"]) else results
    return Reply(orjson.dumps(document))


def _read_json(http: HttpRequest, body: bytes, _: Predictor | None) -> Call:
    """Whatever the Content-Type: `curl -d` calls its JSON a form."""
    document = http.parse_json(body)
    if http.query:
        raise Refusal(422, "this route takes its options in the JSON body, not in the query")
    model, inputs = document.pop("model", None), document.pop("inputs", None)
    if model is not None and type(model) is not str:
        raise InputError("must be a model's name", field="model")
    if type(inputs) is not list or not inputs:
        raise InputError("must be a list of one or more rows, images or texts", field="inputs")
    if (references := document.pop("references", None)) is not None:
        references = read_references(references, len(inputs))
    if (contexts := document.pop("context", None)) is not None:
        contexts = read_contexts(contexts, len(inputs))
    return Call(model, inputs, document, render_json, references, contexts)


def _read_file(http: HttpRequest, body: bytes, predictor: Predictor | None) -> Call:
    assert predictor is not None
    kind, content_type = kind_of(predictor.manifest.input), http.headers.get(b"content-type", b"")
    try:
        given = kind.from_body(body, content_type)
    except InputError:
        raise
    except CaveatError as error:
        raise Refusal(422, str(error)) from None
    if content_type.startswith(b"multipart/") and body.startswith(b"--"):
        raise Refusal(
            422, f"the body must be the {kind.name} file itself, not a form: use curl --data-binary @FILE"
        )
    options = {}
    for name, text in parse_qsl(http.query.decode("latin-1"), keep_blank_values=True):
        if name in options:
            raise InputError("is given more than once", field=name[:40])
        options[name] = option_from_text(name, text)
    try:
        reference = read_reference(options.pop("reference")) if "reference" in options else None
    except InputError as error:
        raise InputError(error.reason, field="reference") from None
    context = json_parameter(http, options.pop("context", None))
    return Call(
        predictor.bundle.name, [given], options, render_json, [reference], read_contexts([context], 1)
    )


def json_parameter(http: HttpRequest, given: Any) -> Any:
    """A parameter is a scalar, so a list or an object travels as JSON text. Its reader refuses anything else."""
    if type(given) is not str:
        return given
    try:
        return http.parse_json(b'{"value":%b}' % given.encode(errors="replace"))["value"]
    except Refusal as refusal:
        if refusal.status != 400:
            raise
        return given


JSON_DIALECT = Dialect("/predict", _read_json, error_reply)
FILE_DIALECT = Dialect("/predict/{model}", _read_file, partial(error_reply, option_place="query"))
