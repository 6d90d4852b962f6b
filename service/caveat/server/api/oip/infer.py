"""An inference request to a `Call`, and its results to an inference response."""

import zlib
from dataclasses import dataclass
from typing import Any

import orjson
from pydantic import ValidationError

from caveat.engine.predictor import Predictor
from caveat.errors import InputError, LimitError, first_problem
from caveat.record.entries import read_contexts, read_references
from caveat.server.api.calls import Dialect, envelope, json_parameter
from caveat.server.api.oip.inputs import read_inputs
from caveat.server.api.oip.messages import InferenceRequest, TensorMetadata
from caveat.server.api.oip.outputs import check_padded_size, map_field, output_metadata, output_tensor
from caveat.server.api.oip.tensors import pack_texts
from caveat.server.batching.queued import Call
from caveat.server.replies import JSON, Headers, Refusal, Reply, failure
from caveat.server.request import ENCODINGS, HttpRequest
from caveat.tasks.options import Options, option_from_text
from caveat.tasks.results import Result

_JSON_LENGTH = b"inference-header-content-length"
# What Triton's, KServe's and MLServer's clients add by themselves. It cannot change an answer.
_IGNORED_PARAMETERS = ("priority", "content_type", "headers")


def _read(http: HttpRequest, body: bytes, predictor: Predictor | None) -> Call:
    assert predictor is not None
    length = http.headers.get(_JSON_LENGTH, b"%d" % len(body))
    if not length.isdigit() or len(length) > 20 or int(length) > len(body):
        raise Refusal(
            400, "Inference-Header-Content-Length must be the length of the JSON that opens the body"
        )
    try:
        request = InferenceRequest.model_validate(http.parse_json(body[: int(length)]))
    except ValidationError as error:
        raise Refusal(400, first_problem(error)) from None

    options = {
        name: option_from_text(name, value) if type(value) is str else value
        for name, value in (request.parameters or {}).items()
        if name not in _IGNORED_PARAMETERS
    }
    all_binary = options.pop("binary_data_output", False) is True
    _shorten_deadline(http, options.pop("timeout", 0))
    outputs = output_metadata(predictor.manifest, http.limits.record is not None)
    chosen = _chosen_outputs(request, outputs, all_binary)
    if chosen:
        options["maps"] = [field for name in chosen if (field := map_field(outputs[name]))]
    inputs = read_inputs(predictor.manifest, request.inputs, memoryview(body)[int(length) :], http)
    response = _Response(http, request.id, chosen, all_binary)
    references, contexts = (
        None if (given := json_parameter(http, options.pop(name, None))) is None else read(given, len(inputs))
        for name, read in [("references", read_references), ("context", read_contexts)]
    )
    return Call(predictor.bundle.name, inputs, options, response.render, references, contexts)


def _shorten_deadline(http: HttpRequest, microseconds: Any) -> None:
    """Triton's `timeout`, where 0 is none."""
    if type(microseconds) is not int or microseconds < 0:
        raise InputError("must be a whole number of microseconds", field="timeout")
    if 0 < microseconds < 1e6 * http.limits.timeout_seconds:
        http.deadline = http.started + microseconds / 1e6


def _chosen_outputs(
    request: InferenceRequest, outputs: dict[str, TensorMetadata], all_binary: bool
) -> dict[str, bool]:
    """Each name, and whether it is wanted as binary."""
    chosen = {}
    for output in request.outputs or []:
        parameters = output.parameters or {}
        if output.name not in outputs:
            raise InputError(
                f"is not an output; the outputs are {', '.join(outputs)}", field=output.name[:40]
            )
        if parameters.keys() & {"classification", "shared_memory_region"}:
            raise InputError("class counts and shared memory are not supported", field=output.name)
        chosen[output.name] = parameters.get("binary_data", all_binary) is True
    return chosen


@dataclass
class _Response:
    http: HttpRequest
    id: str | None
    chosen: dict[str, bool]
    """Empty for every output."""
    all_binary: bool

    def render(self, predictor: Predictor, options: Options, results: list[Result]) -> Reply:
        # Not those seen when the request was read: the model may have been replaced since.
        known = output_metadata(predictor.manifest, self.http.limits.record is not None)
        chosen = self.chosen or dict.fromkeys(known, self.all_binary)
        outputs = [known[name] for name in chosen if name in known]
        outputs = [output for output in outputs if map_field(output) in (None, *options.maps)]
        if maps := sum(map_field(output) is not None for output in outputs):
            check_padded_size(results, maps, self.http.limits.max_map_bytes)

        described, parts = [], []
        for output in outputs:
            tensor, is_text = output_tensor(output, results), output.datatype == "BYTES"
            entry: dict[str, Any] = {"name": output.name, "datatype": output.datatype, "shape": tensor.shape}
            parameters = dict(output.parameters)
            if chosen[output.name]:
                parts.append(pack_texts(tensor.flat) if is_text else tensor.tobytes())
                parameters["binary_data_size"] = len(parts[-1])
            else:
                entry["data"] = tensor.ravel().tolist() if is_text else tensor.ravel()
            described.append(entry | {"parameters": parameters} if parameters else entry)

        facts = envelope(predictor, options)
        document = {"model_name": facts.pop("model"), "model_version": facts.pop("version")}
        if self.id is not None:
            document["id"] = self.id
        facts = {
            name: orjson.dumps(fact).decode() if isinstance(fact, dict | list) else fact
            for name, fact in facts.items()
        }
        document |= {"parameters": facts, "outputs": described}
        return self._reply(orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY), parts)

    def _reply(self, text: bytes, parts: list[bytes]) -> Reply:
        body = b"".join([text, *parts])
        headers: Headers = ((_JSON_LENGTH, b"%d" % len(text)),) if parts else ()
        if encoding := _accepted_encoding(self.http.headers.get(b"accept-encoding", b"")):
            body = zlib.compress(body, level=1, wbits=ENCODINGS[encoding])
            headers += ((b"content-encoding", encoding),)
        return Reply(body, 200, b"application/octet-stream" if parts else JSON, headers)


def _accepted_encoding(header: bytes) -> bytes | None:
    for offer in header.lower().replace(b" ", b"").split(b","):
        encoding, _, quality = offer.partition(b";q=")
        if encoding in ENCODINGS and (not quality or quality.strip(b"0.")):
            return encoding
    return None


def _refuse(error: Refusal | InputError) -> Reply:
    status = error.status if isinstance(error, Refusal) else 413 if isinstance(error, LimitError) else 400
    return failure(status, {"error": str(error)})


DIALECT = Dialect("/v2/models/{model}/infer", _read, _refuse)
