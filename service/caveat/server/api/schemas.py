"""The JSON form of `POST /predict`, for the OpenAPI document. Tests hold real responses to it."""

from dataclasses import fields
from functools import cache, reduce
from operator import or_
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, RootModel, create_model

from caveat.bundle.manifest import Defaults
from caveat.record.entries import LARGEST_CONTEXT, LONGEST_REFERENCE, Context
from caveat.tasks import results
from caveat.tasks.fields import field_types
from caveat.tasks.options import OPTIONS

_Reference = Annotated[str, Field(min_length=1, max_length=LONGEST_REFERENCE)]
_REFERENCE = "For the record: your own key for each input, such as an order number"


def _header(name: str, meaning: str) -> dict[str, Any]:
    return {"name": name, "in": "header", "schema": {"type": "string"}, "description": meaning}


IDEMPOTENCY_KEY = _header(
    "Idempotency-Key", "A request that is sent again with the same key and body takes effect once"
)
TRIAL = _header("Caveat-Trial", "`true` keeps the answers out of the record, and so out of the audit")


class _Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")


def _model(name: str, members: dict[str, Any]) -> Any:
    return create_model(name, __base__=_Closed, **members)


class Image(_Closed):
    image: str = Field(description="An image file as base64, or as a `data:` URI. Never a URL")


class Text(BaseModel):
    text: str = Field(min_length=1, description="Up to the model's `max_characters`")


class _Inputs(_Closed):
    model: str | None = Field(
        None, description="The model's name. It can be left out if only one model is served"
    )
    inputs: list[Image | Text | dict[str, Any]] = Field(
        min_length=1, description="Images, texts, or rows with the features that `GET /models/{name}` lists"
    )
    references: list[_Reference | int | None] | None = Field(None, description=f"{_REFERENCE}, or null")
    context: list[Context | None] | None = Field(
        None,
        description=f"For the record: a flat object of up to {LARGEST_CONTEXT} bytes for each input, or null. "
        "Reviewers see it, and the model does not",
    )


_OPTIONS: dict[str, Any] = {
    name: (option.json | None, Field(option.default, description=option.meaning))
    for name, option in OPTIONS.items()
}
PredictRequest: Any = create_model("PredictRequest", __base__=_Inputs, **_OPTIONS)
QueryOptions = _model(
    "QueryOptions",
    _OPTIONS
    | {"maps": (str, Field("true", description="`true`, `false`, or fields such as `prediction,interval`"))}
    | {"reference": (_Reference | None, Field(None, description=_REFERENCE))},
)


class Map(_Closed):
    """One value for each pixel of the whole upright photo."""

    shape: list[int] = Field(min_length=2, max_length=2, description="Height and width")
    dtype: Literal["float32"]
    min: float
    mean: float
    max: float
    data: str = Field(
        "", description="Base64 of little-endian values, row by row. Absent unless `maps` keeps it"
    )


@cache
def _json_type(kind: Any) -> Any:
    if get_origin(kind) is results.Interval:
        bound = _json_type(*get_args(kind))
        return _model(f"Interval_{bound.__name__}", {"lower": (bound, ...), "upper": (bound, ...)})
    return Map if kind == results.Map else kind


_FITTED = {
    "accept_share": (
        float,
        "With `max_error` or `max_missed`: the share of familiar inputs expected to be accepted",
    ),
    "label_shares": (
        dict[str, dict[Literal["passed", "stopped", "missed", "to_person"], float]],
        "With a limit by label, what is expected for each: the share of all inputs that is accepted as another label, "
        "and the shares of its own cases that are accepted as it, accepted as another, and sent to a person",
    ),
    "suspended": (list[str], "The broken promises that now make some answers `ambiguous`"),
}


def _response(task: Any) -> Any:
    kind, types = results.RESULTS[task], field_types(task)
    members = {
        field.name: (
            _json_type(types[field.name]),
            Field(... if field.init else None, description=field.metadata.get("meaning")),
        )
        for field in fields(kind)
    }
    return _model(
        kind.__name__.replace("Result", "Response"),
        {"model": str, "version": str, "task": Literal[task]}
        | {
            name: (option.json, ... if name in Defaults.model_fields else None)
            for name, option in OPTIONS.items()
            if option.promise
        }
        | {name: (kind, Field(None, description=meaning)) for name, (kind, meaning) in _FITTED.items()}
        | {"results": list[_model(kind.__name__, members)]},  # type: ignore[misc]
    )


PredictResponse = create_model(
    "PredictResponse",
    __base__=RootModel[Any],
    __doc__="One result for each input, in the inputs' order.",
    root=(reduce(or_, map(_response, results.RESULTS)), Field(discriminator="task")),
)


class Problem(_Closed):
    type: Literal["value_error", "too_large", "doubtful"]
    loc: list[str | int] = Field(description='The path to the fault, such as `["body", "inputs", 3, "age"]`')
    msg: str


class PredictError(_Closed):
    detail: str | list[Problem] = Field(
        description="A list if an input or an option is at fault, and otherwise a sentence"
    )
