"""A result's fields as data, for whatever lays them out another way: tensors, columns, a client's reader."""

from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any, Literal, get_args, get_origin

from caveat.tasks.results import RESULTS, Bound, Interval, Map


@dataclass(frozen=True)
class Part:
    """One field, or one end of an interval."""

    path: tuple[str, ...]
    kind: Any
    """Of its values: str, float, bool, list (of labels), Sequence (of reasons), Map, or None for always null."""
    axes: int
    """How many dicts lie around the values, each keyed by the model's labels or its targets."""
    optional: bool = False
    """Whether only some results have it."""

    @property
    def name(self) -> str:
        return "_".join(self.path)


_RECORDED = [Part(("id",), str, 0, optional=True), Part(("audit",), bool, 0, optional=True)]


@cache
def field_types(task: str) -> dict[str, Any]:
    """Each field's type, with the task's own in the place of `Bound`."""
    (base,) = RESULTS[task].__dict__.get("__orig_bases__", [None])
    bound = next(iter(get_args(base)), None)
    known = {Bound: bound, Interval[Bound]: Interval[bound]}  # type: ignore[valid-type]
    return {field.name: known.get(field.type, field.type) for field in fields(RESULTS[task])}


@cache
def parts(task: str, inputs: frozenset[str], recorded: bool = False) -> list[Part]:
    """`inputs` are the kinds that the model reads. `recorded` adds those that a service with a record gives."""
    laid_out = [f for f in fields(RESULTS[task]) if inputs.intersection(f.metadata.get("inputs", inputs))]
    return [
        replace(part, optional=not field.init)
        for field in laid_out
        for part in _parts((field.name,), field_types(task)[field.name], 0)
    ] + (_RECORDED if recorded else [])


@cache
def has_maps(task: str) -> bool:
    return Map in field_types(task).values()


def _parts(path: tuple[str, ...], kind: Any, axes: int) -> list[Part]:
    outer, inner = get_origin(kind), get_args(kind)
    if outer is Interval:
        return [part for end in ("lower", "upper") for part in _parts((*path, end), inner[0], axes)]
    if outer is dict:
        return _parts(path, inner[1], axes + 1)
    return [Part(path, Map if kind == Map else str if outer is Literal else outer or kind, axes)]
