"""What each kind of input is outside the graph: in Python, in a request, in files and in the record.

Its schema is in `bundle/schema.py`, and the encoder that turns it into arrays is in `inputs/`.
"""

from typing import Any

from caveat.bundle.schema import Input
from caveat.kinds.base import InputKind
from caveat.kinds.image import ImageKind
from caveat.kinds.table import TableKind
from caveat.kinds.text import TextKind

__all__ = ["KINDS", "InputKind", "kind_of"]

# The easiest for a person to read and type comes first.
KINDS: dict[str, type[InputKind[Any]]] = {kind.name: kind for kind in (TableKind, TextKind, ImageKind)}


def kind_of(schema: Input) -> InputKind[Any]:
    return KINDS[schema.kind](schema)
