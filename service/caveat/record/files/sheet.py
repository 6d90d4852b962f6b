"""Truths in a spreadsheet, as `Client.feedback` takes them."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from caveat.datasets.load import DataOptions
from caveat.errors import CaveatError, InputError
from caveat.files import Reading, Table
from caveat.files.header import name_key
from caveat.files.table import Row
from caveat.inputs.cells import quoted, read_boolean, read_text, whole_form
from caveat.record.entries import ID, read_reference
from caveat.truths import described_truths


class TruthSheet:
    def __init__(
        self,
        path: Path,
        model: dict[str, Any],
        reading: Reading,
        reference: str | None,
        truth: str | None,
        depth_scale: float,
    ) -> None:
        """`model` is what `GET /models/{name}` says. `reference` and `truth` name columns."""
        self._truths = truths = described_truths(model)
        targets, several = truths.targets, truths.several
        if truth and several:
            raise CaveatError(f"leave out --truth, and name the columns as the targets: {', '.join(targets)}")
        wanted = [truth or "truth", *targets, "id", reference or "reference", "foreign"]
        self._table = table = Table(path, wanted, reading)
        self._id = None if reference else self._find("id")
        self._reference = table.find(reference) if reference else self._find("reference")
        if self._id is None and self._reference is None:
            raise CaveatError(f'{path} has no column "id" or "reference": name yours with --reference')
        # A file that holds the inputs too may have a feature of that name.
        features = [feature["name"] for feature in model["input"].get("features", ())]
        own = map(name_key, [*features, *targets, truth or ""])
        self._foreign = None if "foreign" in own else self._find("foreign")
        names = targets if several else [truth] if truth else ["truth", *targets]
        found = {name: at for name in names if (at := self._find(name)) is not None}
        if not found and (truth or self._foreign is None):
            try:
                table.find(names[0])
            except CaveatError as error:
                raise CaveatError(
                    f"{error}{'' if truth or several else '; name yours with --truth'}"
                ) from None
        for name in targets if several and found else ():
            if name not in found:
                table.note(f"has no column {quoted(name)}, so that target stays unknown")
        self._columns = found if several else dict(list(found.items())[:1])
        self._read = truths.row_reader(table, self._columns, DataOptions(depth_scale=depth_scale))
        self._empty = 0

    def labels(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each with its row's number. It reads the file anew."""
        self._empty = 0
        for row in self._table.rows():
            if row.error:
                raise CaveatError(f"{self._table.path}, {row.error}")
            truth = self._read(row)
            if self._cell(row, self._foreign, read_boolean):
                if truth is not None:
                    raise self._fault(row, "has a truth and is marked foreign: keep one")
                yield row.number, self._key(row) | {"foreign": True}
            elif truth is not None:
                yield row.number, self._key(row) | {"truth": self._checked(row, truth)}
            else:
                self._empty += 1

    def respelled(self, numbers: Collection[int]) -> Iterator[tuple[int, dict[str, Any]]]:
        """Of these rows, those with a reference such as 1001.0, which is how a data frame may write 1001."""
        for number, label in self.labels() if numbers and self._reference is not None else ():
            if number in numbers and whole_form(given := label.get("reference", "")) != given:
                yield number, label | {"reference": whole_form(given)}

    def notes(self) -> list[str]:
        """Once `labels` has run to its end."""
        notes = [f"skipped {self._empty:,} row(s) with no truth"] if self._empty else []
        skipped = {why: rows for why, rows in self._table.skipped.items() if why != "empty"}
        notes += [f"skipped {len(rows):,} row(s), from row {rows[0]}: {why}" for why, rows in skipped.items()]
        return notes + [f"{self._table.path.name}: {note}" for note in self._table.notes]

    def _key(self, row: Row) -> dict[str, Any]:
        """A file may have a column "id" of its own beside its references."""
        id = self._cell(row, self._id, read_text)
        if id and ID.fullmatch(id := id.lower()):
            return {"id": id}
        if reference := self._cell(
            row, self._reference, lambda cell: read_text(cell) and read_reference(cell)
        ):
            return {"reference": reference}
        if id and self._reference is None:
            raise self._fault(
                row, f"{quoted(id)} is not an answer's id; for your own key, pass --reference id"
            )
        raise self._fault(row, "has a truth, but no id or reference")

    def _find(self, name: str) -> int | None:
        return self._table.find(name) if self._table.has(name) else None

    def _cell(self, row: Row, column: int | None, read: Callable[[Any], Any]) -> Any:
        return None if column is None else self._table.cell_reader(column, read)(row)

    def _checked(self, row: Row, truth: Any) -> Any:
        """What the service would refuse is refused here, before anything is sent."""
        try:
            self._truths.read(truth)
        except InputError as error:
            place = self._table.place(row.number, min(self._columns.values()))
            raise CaveatError(f"{self._table.path}, {place}: {error}") from None
        return truth

    def _fault(self, row: Row, reason: str) -> CaveatError:
        return CaveatError(f"{self._table.path}, row {row.number}: {reason}")
