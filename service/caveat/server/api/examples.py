"""What "Try it out" in `/docs` starts from: requests that the models in service answer."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from caveat.engine.predictor import Predictor
from caveat.kinds import KINDS
from caveat.server.api.oip.inputs import input_metadata
from caveat.server.models.example import example_input


def with_examples(document: dict[str, Any], predictors: Iterable[Predictor]) -> dict[str, Any]:
    """Rows and texts come before images, since a person can read and change them."""
    document = deepcopy(document)
    served = sorted(
        predictors, key=lambda each: (list(KINDS).index(each.manifest.input.kind), each.bundle.name)
    )
    for path, operations in document["paths"].items() if served else ():
        first = served[-1] if path == "/predict/{model}" else served[0]
        named = {"model": first.bundle.name, "name": first.bundle.name, "version": first.bundle.version}
        for operation in operations.values():
            for parameter in operation.get("parameters", ()):
                if parameter["name"] in named:
                    parameter["example"] = named[parameter["name"]]
            if path == "/predict" or path.endswith("/infer"):
                body = _predict_body if path == "/predict" else _infer_body
                examples = {each.bundle.name: {"value": body(each)} for each in served}
                operation["requestBody"]["content"]["application/json"]["examples"] = examples
    return document


def _predict_body(predictor: Predictor) -> dict[str, Any]:
    return {"model": predictor.bundle.name, "inputs": [example_input(predictor.manifest)]}


def _infer_body(predictor: Predictor) -> dict[str, Any]:
    given = example_input(predictor.manifest)
    return {
        "inputs": [
            {"name": tensor.name, "datatype": tensor.datatype, "shape": [1], "data": [given.get(tensor.name)]}
            for tensor in input_metadata(predictor.manifest)
        ]
    }
