"""Truths in a spreadsheet, as `Client.feedback` takes them."""

import math
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from caveat.datasets.load import DataOptions
from caveat.datasets.tables.columns import SUBTOTAL, closing_totals
from caveat.errors import CaveatError, InputError
from caveat.files import Reading, Table
from caveat.files.header import TOTAL, first_words, name_key
from caveat.files.table import Row
from caveat.inputs.cells import quoted, read_boolean, read_text, whole_form
from caveat.record.entries import ID, read_reference
from caveat.record.truths import pack_truth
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
        new_labels: bool = False,
    ) -> None:
        """`model` is what `GET /models/{name}` says. `reference` and `truth` name columns."""
        self._truths = truths = described_truths(model)
        self._new_labels = new_labels
        targets, several = truths.targets, truths.several
        if truth and several:
            raise CaveatError(f"leave out --truth, and name the columns as the targets: {', '.join(targets)}")
        wanted = [
            truth or "truth",
            *targets,
            *truths.further_columns,
            "id",
            reference or "reference",
            "foreign",
        ]
        self._table = table = Table(path, wanted, reading)
        self._id = None if reference else self._find("id")
        self._reference = table.find(reference) if reference else self._find("reference")
        if self._id is None and self._reference is None:
            raise CaveatError(f'{path} has no column "id" or "reference": name yours with --reference')
        # A file that holds the inputs too may have a feature of that name.
        features = [feature["name"] for feature in model["input"].get("features", ())]
        own = map(name_key, [*features, *targets, truth or ""])
        self._foreign = None if "foreign" in own else self._find("foreign")
        names = targets if several else [truth] if truth else ["truth", *targets, *truths.further_columns]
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
        self._columns = found if several else dict(list(found.items())[: 1 + len(truths.further_columns)])
        self._read = truths.row_reader(table, self._columns, DataOptions(depth_scale=depth_scale))
        self._empty, self._rows = 0, self._without_totals(list(table.rows()))

    def labels(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each with its row's number. Raises where two rows give one answer different truths."""
        firsts: dict[tuple[str, str], tuple[int, str]] = {}
        for row, label in self._row_labels():
            truth = pack_truth(label.get("truth"))[0]
            reference = whole_form(self._cell(row, self._reference, read_text) or "")
            # A truth by reference goes to every answer with that reference, also to one named by its id.
            own = ("id", label["id"]) if "id" in label else ("reference", reference)
            rival = ("reference" if "id" in label else "reference of an id", reference)
            for key in (own, rival):
                if key in firsts and firsts[key][1] != truth:
                    raise CaveatError(
                        f"{self._table.path}, rows {firsts[key][0]} and {row.number}: give {quoted(key[1])} "
                        "different truths; keep one of them"
                    )
            if "id" in label:
                firsts.setdefault(("reference of an id", reference), (row.number, truth))
            firsts.setdefault(own, (row.number, truth))
            yield row.number, label

    def _row_labels(self) -> Iterator[tuple[Row, dict[str, Any]]]:
        self._empty = 0
        for row in self._rows:
            if row.error:
                raise CaveatError(f"{self._table.path}, {row.error}")
            truth = self._read(row)
            if self._cell(row, self._foreign, read_boolean):
                if truth is not None:
                    raise self._fault(row, "has a truth and is marked foreign: keep one")
                yield row, self._key(row) | {"foreign": True}
            elif truth is not None:
                yield row, self._key(row) | self._checked(row, truth)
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
        skipped = {why: rows for why, rows in self._table.skipped.items() if rows and why != "empty"}
        notes += [f"skipped {len(rows):,} row(s), from row {rows[0]}: {why}" for why, rows in skipped.items()]
        return notes + [f"{self._table.path.name}: {note}" for note in self._table.notes]

    def _without_totals(self, rows: list[Row]) -> list[Row]:
        """Such a row says so in the place of its key, or is among the last and has no key or a count there."""
        closing, places = closing_totals(rows), [at for at in (self._id, self._reference) if at is not None]

        def is_total(row: Row) -> bool:
            keys = [key for at in places if (key := read_text(row.cells[at]))]
            if any(ID.fullmatch(key.lower()) for key in keys):
                return False
            words = [key.rstrip(":") for key in keys or [first_words(row.cells)[1]]]
            if row.number in closing or any(TOTAL.fullmatch(w) or SUBTOTAL.fullmatch(w) for w in words):
                return True
            return not keys and row is rows[-1] and self._sums_up(row, rows[:-1])

        totals = self._table.skipped["totals"] = [row.number for row in rows if is_total(row)]
        return [row for row in rows if row.number not in totals]

    def _sums_up(self, last: Row, above: list[Row]) -> bool:
        """A spreadsheet's AutoSum puts no word beside its result."""
        if self._truths.maps or (total := self._read(last)) is None:
            return False
        rows = [self._truths.cells(truth) for row in above if (truth := self._read(row)) is not None]
        return len(rows) > 1 and any(
            type(own) is float and math.isclose(own, sum(filter(None, column)), rel_tol=1e-3)
            for own, *column in zip(self._truths.cells(total), *rows, strict=True)
        )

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

    def _checked(self, row: Row, truth: Any) -> dict[str, Any]:
        """What the service would refuse is refused here, before anything is sent."""
        new = self._new_labels and not self._truths.can_give(truth)
        try:
            (self._truths.read_new_label if new else self._truths.read)(truth)
        except InputError as error:
            place = self._table.place(row.number, min(self._columns.values()))
            raise CaveatError(f"{self._table.path}, {place}: {error}") from None
        return {"truth": truth, "new_label": True} if new else {"truth": truth}

    def _fault(self, row: Row, reason: str) -> CaveatError:
        return CaveatError(f"{self._table.path}, row {row.number}: {reason}")
