"""The options of a request. The API, its document, V2, Python's keywords and the flags derive from `Asked`."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Annotated, Any, Literal, TypedDict, get_args, get_type_hints

import orjson
from pydantic import Field

from caveat.errors import InputError
from caveat.promises import Suspension
from caveat.promises.base import Limits

MapSize = Literal["model", "input"]
MapField = Literal["prediction", "interval", "aleatoric_variance", "epistemic_variance"]
MAP_FIELDS: dict[str, int] = dict.fromkeys(get_args(MapField), 1) | {"interval": 2}
"""The fields that hold maps, and how many each holds."""


def number_from_text(text: str) -> Any:
    """Text that fits no form is passed on, for `read` to say what the option must be."""
    try:
        return float(text)
    except ValueError:
        return text


@dataclass(frozen=True)
class Option:
    meaning: str
    json: Any
    """Its type in the OpenAPI document."""
    read: Callable[[Any], Any]
    """From what a caller gave to a hashable value. Raises InputError."""
    from_text: Callable[[str], Any] = number_from_text
    """For a query, a V2 parameter and a flag."""
    to_text: Callable[[Any], str] = str
    """The reverse, for what `read` gives."""
    default: Any = None
    promise: bool = False
    """Whether a bundle can set its default, and a response repeats it."""
    pairs_flag: tuple[str, str] | None = None
    """For a mapping: the flag that is repeated for each entry, and its form. In brackets, the label is optional."""


def _share(value: Any) -> float:
    if not isinstance(value, Real) or not 0 < value < 1:  # type: ignore[operator]
        raise InputError("must be a number between 0 and 1, both excluded, such as 0.05 for 5%")
    return float(value)


def _amount(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= value < 1e300  # type: ignore[operator]


def _tolerance(value: Any) -> float | str:
    if isinstance(value, str) and value.rstrip().endswith("%"):
        if _amount(percent := number_from_text(value.rstrip()[:-1])) and percent:
            return f"{percent:.15g}%"
    elif _amount(value) and value:
        return float(value)
    raise InputError('must be a number above 0 in the target\'s units, or a share of the truth such as "10%"')


class _ByLabel(dict[str, float]):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def _costs(costs: Any) -> _ByLabel:
    if not isinstance(costs, Mapping) or not all(map(_amount, costs.values())):
        raise InputError('must give labels the cost of missing them, 0 or more, such as {"bad": 5}')
    return _ByLabel({str(label): float(cost) for label, cost in costs.items()})


def _shares_by_label(read_share: Callable[[Any], float]) -> Callable[[Any], float | _ByLabel]:
    def read(given: Any) -> float | _ByLabel:
        if isinstance(given, Mapping):
            return _ByLabel({str(label): read_share(share) for label, share in given.items()})
        return read_share(given)

    return read


def _share_or_all(value: Any) -> float:
    if not _amount(value) or not 0 < value <= 1:
        raise InputError("must be a number above 0 and up to 1, which turns the limit off")
    return float(value)


def _number_or_json_from_text(text: str) -> Any:
    return _json_from_text(text) if text.lstrip().startswith("{") else number_from_text(text)


def _json_from_text(text: str) -> Any:
    try:
        return orjson.loads(text)
    except ValueError:
        return text


def _maps(maps: Any) -> frozenset[str]:
    if isinstance(maps, bool):
        return frozenset(MAP_FIELDS if maps else ())
    names = [None] if isinstance(maps, str | Mapping) or not isinstance(maps, Iterable) else list(maps)
    if not all(isinstance(name, str) and name in MAP_FIELDS for name in names):
        raise InputError(f"must be true, false or a list from {', '.join(MAP_FIELDS)}")
    return frozenset(map(str, names))


def _maps_from_text(text: str) -> Any:
    return {"true": True, "false": False}.get(text.lower(), [part.strip() for part in text.split(",")])


def _map_size(size: Any) -> Any:
    if size not in get_args(MapSize):
        raise InputError('must be "model" or "input"')
    return size


def _angle(value: Any) -> float:
    if not _amount(value) or not 1 <= value <= 179:
        raise InputError("must be an angle in degrees from 1 to 179, such as 69 for a phone held level")
    return float(value)


_Share = Annotated[float, Field(gt=0, lt=1)]
_ShareOrAll = Annotated[float, Field(gt=0, le=1)]


class Asked(TypedDict, total=False):
    """The options as a caller gives them. None is the same as leaving one out."""

    confidence: Annotated[
        float | None,
        Option(
            "The share of inputs whose interval or prediction set must hold the truth",
            _Share,
            _share,
            promise=True,
        ),
    ]
    false_alarm_rate: Annotated[
        float | None,
        Option(
            "The share of familiar inputs that may be flagged as unfamiliar", _Share, _share, promise=True
        ),
    ]
    max_error: Annotated[
        float | Mapping[str, float] | None,
        Option(
            "The share of accepted answers that may be wrong. With a label, it limits the answers that "
            "are accepted as that label",
            _Share | dict[str, _Share],
            _shares_by_label(_share),
            _number_or_json_from_text,
            json.dumps,
            promise=True,
            pairs_flag=("--max-error", "[LABEL=]N"),
        ),
    ]
    max_missed: Annotated[
        float | Mapping[str, float] | None,
        Option(
            "The share of a label's cases that may be accepted as another label. A plain number applies "
            "to every label, and 1 turns the limit off. If it is not set, it is 1 - `confidence` under "
            "per-class coverage",
            _ShareOrAll | dict[str, _ShareOrAll],
            _shares_by_label(_share_or_all),
            _number_or_json_from_text,
            json.dumps,
            promise=True,
            pairs_flag=("--max-missed", "[LABEL=]N"),
        ),
    ]
    tolerance: Annotated[
        float | str | None,
        Option(
            "The error above which a number, or a depth map on average, counts as wrong for `max_error`. "
            "Give the target's units, or a share of the truth such as 10%",
            Annotated[float, Field(gt=0)] | Annotated[str, Field(pattern="%$")],
            _tolerance,
            promise=True,
        ),
    ]
    costs: Annotated[
        Mapping[str, float] | None,
        Option(
            "The cost of missing a label. A label that is not given costs 1",
            dict[str, Annotated[float, Field(ge=0)]],
            _costs,
            _json_from_text,
            json.dumps,
            promise=True,
            pairs_flag=("--cost", "LABEL=N"),
        ),
    ]
    maps: Annotated[
        bool | Iterable[str],
        Option(
            "For depth, the maps whose pixels are returned in `data`",
            bool | list[MapField],
            _maps,
            _maps_from_text,
            lambda fields: ",".join(sorted(fields)) or "false",
            default=True,
        ),
    ]
    map_size: Annotated[
        MapSize,
        Option(
            "For depth, return maps at the model's resolution (`model`) or at the photo's (`input`)",
            MapSize,
            _map_size,
            default="model",
        ),
    ]
    field_of_view: Annotated[
        float | None,
        Option(
            "For depth, the photo's horizontal angle in degrees. By default it comes from the photo's "
            "EXIF, or else from the bundle's camera",
            Annotated[float, Field(ge=1, le=179)],
            _angle,
        ),
    ]


OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0] for name, hint in get_type_hints(Asked, include_extras=True).items()
}


@dataclass(frozen=True, slots=True)
class Options:
    """A request's options, checked and with the defaults filled in, and what the promises make of them."""

    confidence: float
    false_alarm_rate: float
    maps: frozenset[str]
    map_size: MapSize
    limits: Limits
    fitted: Mapping[str, Any]
    """Each promise's thresholds for `limits`."""
    field_of_view: float | None = None
    max_error: float | Mapping[str, float] | None = None
    max_missed: float | Mapping[str, float] | None = None
    tolerance: float | str | None = None
    costs: Mapping[str, float] | None = None
    accept_share: float | None = None
    label_shares: Mapping[str, Mapping[str, float]] | None = None
    suspensions: tuple[Suspension, ...] = ()
    """The broken promises that guard some of this request's answers."""
    promised: Mapping[str, Any] = field(init=False)
    """What a response says of them."""

    def __post_init__(self) -> None:
        stated = {name: value for name in PROMISED if (value := getattr(self, name)) is not None}
        object.__setattr__(self, "promised", stated)

    @property
    def suspended(self) -> list[str] | None:
        return sorted({name for name, _ in self.suspensions}) or None


PROMISED = [
    *(name for name, option in OPTIONS.items() if option.promise),
    "accept_share",
    "label_shares",
    "suspended",
]


def read_options(asked: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are given, each checked by itself."""
    given = {}
    for name, value in asked.items():
        try:
            if name not in OPTIONS:
                raise InputError(f"is not an option; the options are {', '.join(OPTIONS)}")
            if value is not None:
                given[name] = OPTIONS[name].read(value)
        except InputError as error:
            raise InputError(error.reason, field=name[:40]) from None
    return given


def option_from_text(name: str, text: str) -> Any:
    return OPTIONS[name].from_text(text) if name in OPTIONS else text
