"""What a task knows of its truths. A truth's stored form is the one that the record keeps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from caveat.arrays import Array
from caveat.bundle.manifest import Target
from caveat.datasets.examples import Examples
from caveat.datasets.images import read_images
from caveat.datasets.load import DataOptions
from caveat.errors import InputError
from caveat.files import Table
from caveat.files.images import folder_for_label
from caveat.files.table import Row

ReadCell = Callable[[Any], Any]
Doubter = Callable[[Any], str | None]


class Truths(ABC):
    task: ClassVar[str]
    stored_type: ClassVar[Any]
    several: ClassVar[bool] = False
    """Whether a truth is `{target: value}`, with a table's column for each target."""
    maps: ClassVar[bool] = False
    """Whether a truth is a map of a photo, which needs the photo's lens and is too large to hold many of."""
    further_columns: ClassVar[tuple[str, ...]] = ()
    """Of a sheet of truths: those that may hold a row's truth where its column "truth" is empty."""
    train_command: ClassVar[str | None] = None
    """The `caveat train` command, where it is not that of the input kind."""

    def __init__(
        self,
        labels: Sequence[str],
        targets: Sequence[str],
        label_column: str = "label",
        features: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        self.labels, self.targets, self.features = labels, targets, features
        self.columns = dict.fromkeys(targets, "number") or {label_column: "category"}
        """The names and types of the columns that hold the truth in a table."""

    @abstractmethod
    def read(self, given: Any) -> Any:
        """From a request's JSON to the stored form. Raises `InputError`."""

    def request_reader(self, max_pixels: int) -> Callable[[Any], Any]:
        """`read` for one request, whose maps together may hold `max_pixels`."""
        return self.read

    def doubter(self, targets: Sequence[Target], known: Array | None) -> Doubter:
        """Says why a stored truth must wait for a person, or gives None. `known` are the calibration truths."""
        return lambda truth: None

    def can_give(self, truth: Any) -> bool:
        """Whether this model can be judged on a stored truth, which may be of another version's answer."""
        return isinstance(truth, self.stored_type)

    def read_new_label(self, given: Any) -> Any:
        raise InputError("cannot be a new label, since this model has no labels")

    def is_new(self, truth: Any) -> bool:
        """Whether a stored truth is a label that this model lacks."""
        return bool(self.labels) and isinstance(truth, str) and truth not in self.labels

    def as_example(self, truth: Any) -> Any:
        """From the stored form to that of `Examples.truths`."""
        return truth

    @abstractmethod
    def cell_readers(self, table: Table, columns: Sequence[int], options: DataOptions) -> dict[int, ReadCell]:
        """By each column's position. A reader gives None for a cell with no truth."""

    def row_reader(
        self, table: Table, columns: Mapping[str, int], options: DataOptions
    ) -> Callable[[Row], Any]:
        """Gives a row's truth in the stored form, or None. `columns` has each position by its target's name."""
        readers = self.cell_readers(table, list(columns.values()), options)
        readers = {at: table.cell_reader(at, read) for at, read in readers.items()}

        def read(row: Row) -> Any:
            values = {name: readers[at](row) for name, at in columns.items()}
            known = [value for value in values.values() if value is not None]
            return None if not known else values if self.several else known[0]

        return read

    def beside(self, truth: Any, given: Any) -> Any:
        """A stored truth in the form that training has, once it is exported beside its input."""
        return truth

    def cells(self, truth: Any) -> list[Any]:
        """From the stored form to a cell for each of `columns`."""
        return [truth.get(name) for name in self.columns] if self.several else [truth]

    def checked(self, examples: Examples, path: Path) -> Examples:
        """The examples of a file or folder. Raises if the model cannot give one of their truths."""
        return examples

    def image_examples(self, path: Path, options: DataOptions) -> Examples:
        return read_images(path).examples

    def file_image(self, truth: Any, root: Path, name: str) -> str:
        """Writes what `image_examples` needs beside an image, and gives the sub-folder for the image."""
        return folder_for_label(str(truth))
