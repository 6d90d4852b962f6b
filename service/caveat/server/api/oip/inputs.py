"""Input tensors to the rows, images or texts that `POST /predict` would have held."""

import math
from collections.abc import Iterator
from typing import Any

from caveat.bundle.manifest import Manifest
from caveat.errors import InputError
from caveat.kinds import InputKind, kind_of
from caveat.server.api.oip.messages import Datatype, RequestInput, TensorMetadata
from caveat.server.api.oip.tensors import unpack
from caveat.server.request import BYTES_PER_VALUE, HttpRequest

_DATATYPES: dict[str, Datatype] = {"number": "FP64", "boolean": "BOOL"}


def input_metadata(manifest: Manifest) -> list[TensorMetadata]:
    return [
        TensorMetadata(name=name, datatype=_DATATYPES.get(kind, "BYTES"), shape=[-1])
        for name, kind in kind_of(manifest.input).fields.items()
    ]


def read_inputs(
    manifest: Manifest, tensors: list[RequestInput], binary: memoryview, http: HttpRequest
) -> list[dict[str, Any]]:
    """As in a row, a tensor that a table or text model does not use is ignored."""
    kind = kind_of(manifest.input)
    names = kind.fields
    columns: dict[str, list[Any]] = {}
    for tensor, packed in _with_binary_data(tensors, binary):
        name = tensor.name
        if name not in names and not kind.in_own_files:
            continue
        try:
            if name not in names:
                raise InputError(f'is not an input: this model takes only "{kind.name}"')
            if name in columns:
                raise InputError("is given more than once")
            count = _count(tensor)
            http.check_count(count, kind.counted_as)
            http.reservation.grow(BYTES_PER_VALUE * count)
            values = _listed(tensor, count) if packed is None else unpack(packed, tensor.datatype, count)
        except InputError as error:
            error.field = name[:40]
            raise
        columns[name] = _values(kind, name, values)

    for name in names:
        if name not in columns:
            raise InputError("this required input tensor is missing", field=name)
    if len(set(map(len, columns.values()))) > 1:
        raise InputError("the tensors differ in length: each needs one element for each row", field="inputs")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _with_binary_data(
    tensors: list[RequestInput], binary: memoryview
) -> Iterator[tuple[RequestInput, memoryview | None]]:
    """The binary parts follow the JSON, in the tensors' order."""
    for tensor in tensors:
        size = (tensor.parameters or {}).get("binary_data_size")
        if size is None:
            yield tensor, None
        elif type(size) is int and 0 <= size <= len(binary):
            yield tensor, binary[:size]
            binary = binary[size:]
        else:
            raise InputError("binary_data_size does not fit what follows the JSON", field=tensor.name[:40])
    if binary:
        raise InputError("more binary data follows the JSON than the tensors account for", field="inputs")


def _count(tensor: RequestInput) -> int:
    count, *others = tensor.shape or [1]
    if count == 0 or math.prod(others) != 1:
        raise InputError("its shape must be [N] or [N, 1], with one element for each row, text or image file")
    return count


def _listed(tensor: RequestInput, count: int) -> list[Any]:
    if tensor.data is None or len(tensor.data) != count:
        raise InputError('its "data" does not match its shape')
    # The protocol allows nested data, which for the shape [N, 1] is [[a], [b]].
    return [value[0] if type(value) is list and len(value) == 1 else value for value in tensor.data]


def _values(kind: InputKind[Any], name: str, elements: list[Any]) -> list[Any]:
    values: list[Any] = []
    try:
        values.extend(map(kind.from_tensor, elements))
    except InputError as error:
        raise InputError(error.reason, index=len(values), field=name) from None
    return values
