"""One text."""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from caveat.bundle.schema import TextInput
from caveat.datasets.tables.columns import text_rows
from caveat.errors import CaveatError, InputError
from caveat.files import Reading, Table
from caveat.files.columns import CellReader, text_reader
from caveat.files.table import Row
from caveat.inputs.frames import list_texts
from caveat.inputs.text import read_text_input
from caveat.kinds.tabular import Tabular

_REQUEST = re.compile(rb'\s*\{\s*"(?:text|inputs|model)"\s*:')


class TextKind(Tabular[TextInput]):
    """A table or a JSON record keeps it under the name that training had, or else under "text"."""

    name, plural, train_command, part_size = "text", "texts in a column", "text", 256
    counted_as = "texts"

    @property
    def columns(self) -> dict[str, str]:
        return {self.schema.column: "text"}

    def example(self) -> dict[str, Any]:
        return {"text": "Hello, can you help me?"}

    def listed(self, inputs: Any) -> list[Any]:
        return list_texts(inputs, self.schema.column)

    def from_body(self, body: bytes, content_type: bytes) -> Any:
        # Read as a text, a request that took the wrong route would get an answer, and a wrong one.
        if b"json" in content_type.lower() or _REQUEST.match(body):
            raise CaveatError("this route takes the text itself as its body: send JSON to POST /predict")
        try:
            return {"text": body.decode("utf-8-sig")}
        except UnicodeDecodeError:
            raise InputError("is not UTF-8 text", index=0, field="text") from None

    def stored(self, given: Any) -> bytes:
        return super().stored({"text": given} if isinstance(given, str) else given)

    def open(self, path: Path, reading: Reading) -> Table:
        return Table(path, [self.schema.column, "text"], reading)

    def places(self, table: Table) -> list[int]:
        return [
            table.find("text" if table.has("text") and not table.has(own) else own) for own in self.columns
        ]

    def cell_readers(self, table: Table) -> dict[int, CellReader]:
        return dict.fromkeys(self.places(table), text_reader(self.schema.max_characters))

    def data_rows(self, table: Table) -> list[Row]:
        return text_rows(table, self.places(table)[0])

    def train_flags(self) -> dict[str, Any]:
        return {"column": self.schema.column}

    def json_reader(self, reading: Reading, keys: Collection[str]) -> Callable[[Any], Any]:
        def read(given: Any) -> Any:
            if isinstance(given, dict) and self.schema.column in given:
                given = {"text": given[self.schema.column]}
            return read_text_input(given, self.schema.max_characters)

        return read

    def json_cells(self, file: str, at: int, given: Any) -> dict[str, Any]:
        return {"text": given} if isinstance(given, str) else super().json_cells(file, at, given)
