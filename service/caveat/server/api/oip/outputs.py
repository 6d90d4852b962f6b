"""Results to output tensors, each named for a result's field."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import orjson

from caveat.arrays import Array
from caveat.bundle.manifest import Manifest
from caveat.errors import LimitError
from caveat.kinds import kind_of
from caveat.server.api.oip.messages import Datatype, TensorMetadata
from caveat.server.api.oip.tensors import DTYPES
from caveat.tasks import MAP_FIELDS
from caveat.tasks.fields import has_maps, parts
from caveat.tasks.results import Map, Result

_DATATYPES: dict[Any, Datatype] = {
    str: "BYTES",
    list: "BYTES",
    Sequence: "BYTES",
    float: "FP64",
    bool: "BOOL",
    Map: "FP32",
}
# A client may read the outputs by position, and these have always followed a task's own. New ones come after.
_LAST = {"map_shape": 1, "vacuity": 2, "ood_p_value": 3, "ood": 4}


def output_metadata(manifest: Manifest, recorded: bool = False) -> dict[str, TensorMetadata]:
    """Every output by name. The first axis is the inputs'."""
    axis, keys = (
        "labels" if manifest.labels else "targets",
        manifest.labels or [t.name for t in manifest.targets],
    )
    found = parts(manifest.task, kind_of(manifest.input).reads, recorded)
    places = _LAST | {part.name: len(_LAST) + 1 for part in found if part.optional}
    outputs = [
        TensorMetadata(
            name=part.name,
            datatype=_DATATYPES[part.kind],
            shape=[-1] * 3 if part.kind is Map else [-1] + [len(keys)] * (part.axes + (part.kind is list)),
            # A parameter must be a scalar, so the names along an axis travel as JSON text.
            parameters={axis: orjson.dumps(keys).decode()} if part.axes else {},
        )
        for part in found
        if part.kind and (manifest.camera or part.name != "field_of_view")
    ]
    if has_maps(manifest.task):
        outputs.append(TensorMetadata(name="map_shape", datatype="INT64", shape=[-1, 2], parameters={}))
    return {output.name: output for output in sorted(outputs, key=lambda output: places.get(output.name, 0))}


def map_field(output: TensorMetadata) -> str | None:
    """The field of the `maps` option that this output needs, if it is a map."""
    field = "interval" if output.name.startswith("interval_") else output.name
    return field if output.datatype == "FP32" and field in MAP_FIELDS else None


def output_tensor(output: TensorMetadata, results: list[Result]) -> Array:
    """Text is an array of Python objects."""
    if output.name == "map_shape":
        return np.array(_map_shapes(results), DTYPES["INT64"])
    values = list(map(attrgetter(output.name.replace("interval_", "interval.")), results))
    if map_field(output):
        return _padded(values)
    if output.name == "prediction_set":
        values = [labels + [""] * (output.shape[1] - len(labels)) for labels in values]
    elif output.name == "id":
        values = [id or "" for id in values]
    elif output.name == "reasons":
        values = [orjson.dumps(reasons).decode() for reasons in values]
    elif isinstance(values[0], dict):
        values = list(map(_unnamed, values))
    return np.array(values, DTYPES.get(output.datatype, object))


def check_padded_size(results: list[Result], maps: int, max_bytes: int) -> None:
    """A tall photo beside a wide one makes a tensor far larger than both."""
    shapes = _map_shapes(results)
    height, width = map(max, zip(*shapes, strict=True))
    if len(set(shapes)) > 1 and 4 * maps * len(results) * height * width > max_bytes:
        raise LimitError(
            f"padded to one shape, the maps pass the limit of {max_bytes / 2**20:g} MiB for a response: "
            "send photos of different shapes in separate requests",
            field="image",
        )


def _map_shapes(results: list[Result]) -> list[tuple[int, int]]:
    return list(map(attrgetter("prediction.shape"), results))


def _padded(maps: list[Array]) -> Array:
    """Each map in the top left corner, with zeros beyond it."""
    tensor = np.zeros((len(maps), *np.max([values.shape for values in maps], axis=0)), DTYPES["FP32"])
    for place, values in zip(tensor, maps, strict=True):
        place[: values.shape[0], : values.shape[1]] = values
    return tensor


def _unnamed(value: Any) -> Any:
    return [_unnamed(inner) for inner in value.values()] if isinstance(value, dict) else value
