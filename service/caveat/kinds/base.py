"""What every kind of input does."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar

from caveat.bundle.schema import Input
from caveat.datasets.examples import Examples
from caveat.datasets.load import DataOptions
from caveat.errors import CaveatError, InputError
from caveat.files import Reading
from caveat.files.images import name_text
from caveat.files.json_records import Record, json_records
from caveat.files.sources import Part, Source, batched, kinds_of
from caveat.inputs.cells import quoted
from caveat.truths import Truths

Schema = TypeVar("Schema", bound=Input)
Export = Callable[[str, Any, Any], None]
"""Takes an answer's id, its restored input and its stored truth."""


class InputKind(ABC, Generic[Schema]):
    name: ClassVar[str]
    plural: ClassVar[str]
    counted_as: str
    """The setting `max_<counted_as>` limits how many inputs a request holds."""
    train_command: ClassVar[str]
    part_size: int
    """How many inputs of a file are scored at once."""
    stored_as: ClassVar[Literal["json", "image"]] = "json"
    in_own_files: ClassVar[bool] = False
    """Whether each input is a file, and not a table's row. Its source then has a column `file`."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.fields: dict[str, str] = {each.name: each.type for each in schema.features} or {
            self.name: self.name
        }
        """The keys of an input in a request, each with its type."""
        self.text_fields = [name for name, own in self.fields.items() if own == "text"]
        self.reads = frozenset([self.name, *["text"] * bool(self.text_fields)])
        """The kinds of input that decide a result's fields. A row with texts is of two."""

    @abstractmethod
    def example(self) -> dict[str, Any]:
        """An input that the model answers, as a request holds it."""

    @abstractmethod
    def listed(self, inputs: Any) -> list[Any]:
        """From what a Python caller holds, such as a data frame or an array."""

    @abstractmethod
    def from_tensor(self, value: Any) -> Any:
        """From an element of a V2 tensor to a field's value. Raises `InputError`."""

    def from_body(self, body: bytes, content_type: bytes) -> Any:
        """From a request whose whole body is one input."""
        raise CaveatError(
            f"this route takes an image file, and this model takes {self.plural}: use POST /predict"
        )

    @abstractmethod
    def stored(self, given: Any) -> bytes:
        """What the record keeps of an input that was answered: only what the model reads."""

    @abstractmethod
    def restored(self, stored: Any) -> Any:
        """From the record to the form that `examples` gives. Raises `InputError` for another model's input."""

    @abstractmethod
    def exporter(
        self, path: Path, truths: Truths | None, tally: Counter[str]
    ) -> AbstractContextManager[Export]:
        """Writes what `examples` reads, whole or not at all. Without `truths`, only the inputs."""

    @abstractmethod
    def path_beside(self, path: Path, suffix: str) -> Path:
        """A second export's place. Raises if `path` cannot hold an export."""

    @abstractmethod
    def examples(self, path: Path, truths: Truths | None, options: DataOptions) -> Examples:
        """To evaluate or calibrate on. Without `truths`, the data needs none."""

    @abstractmethod
    def source(self, path: Path, reading: Reading, typed: bool) -> Source:
        """To score. With `typed`, it also finds the types of the file's own columns."""

    def as_stated(self, reading: Reading) -> Schema:
        """The schema with what the flags for reading a table say."""
        return self.schema

    def train_flags(self) -> dict[str, Any]:
        """What `train --from` takes from the schema, by the name of each parameter."""
        return {}

    def json_reader(self, reading: Reading, keys: Collection[str]) -> Callable[[Any], Any]:
        """From a JSON file's record to an input. It raises `InputError` early, where the record's place is known.

        `keys` are all that the file's records have.
        """
        return lambda given: given

    def json_cells(self, file: str, at: int, given: Any) -> dict[str, Any]:
        """What the output of scoring repeats of a JSON file's record."""
        return given if isinstance(given, dict) else {}

    def json_source(self, path: Path, reading: Reading) -> Source:
        """Each record is read as in a request, and not as a table's row."""
        name = name_text(str(path))
        records, options = json_records(path, reading.encoding)
        count, kinds = 0, dict[str, set[type]]()
        for count, record in enumerate(records(), 1):
            for column, cell in self.json_cells(name, count - 1, record.value).items():
                kinds.setdefault(column, set()).update(kinds_of([cell]))
        read = self.json_reader(reading, kinds.keys())

        def outcome(record: Record) -> tuple[Any, str | None]:
            _, place, given, problem = record
            try:
                return (None, f"{place}: {problem}") if problem else (read(given), None)
            except InputError as error:
                return None, f"{place}{f', {quoted(error.field)}' if error.field else ''}: {error.reason}"

        def parts(size: int) -> Iterator[Part]:
            for some in batched(enumerate(records()), size):
                rows = [self.json_cells(name, at, record.value) for at, record in some]
                inputs, errors = zip(*(outcome(record) for _, record in some), strict=True)
                yield Part({column: [row.get(column) for row in rows] for column in kinds}, inputs, errors)

        return Source(name, count, kinds, parts, options=options)
