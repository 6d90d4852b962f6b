"""A classifier's truth: one of its labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from caveat.datasets.examples import Examples
from caveat.datasets.load import DataOptions
from caveat.errors import CaveatError, InputError
from caveat.files import Table
from caveat.inputs.categories import Categories
from caveat.inputs.cells import is_missing, quoted, read_text
from caveat.progress import some
from caveat.truths.base import ReadCell, Truths

_LONGEST_LABEL = 200


class LabelTruths(Truths):
    task, stored_type = "classification", str

    @cached_property
    def _known(self) -> Categories:
        return Categories(self.labels)

    def read(self, given: Any) -> str:
        if not isinstance(given, str | int | float):
            raise InputError("must be one of the model's labels")
        if (label := self._known.find(given if isinstance(given, str) else read_text(given) or "")) is None:
            known = ", ".join(self.labels[:30]) + (", ..." if len(self.labels) > 30 else "")
            raise InputError(
                f"{quoted(given)} is not a label of this model; its labels are {known}. "
                'For a new label, send "new_label": true, or pass --new-labels to `caveat feedback`'
            )
        return label

    def read_new_label(self, given: Any) -> str:
        """One that the model does have, in any spelling, is simply that label."""
        text = " ".join((read_text(given) or "").split()) if isinstance(given, str | int | float) else ""
        if not 0 < len(text) <= _LONGEST_LABEL or not text.isprintable():
            raise InputError(f"must be a label of 1 to {_LONGEST_LABEL} printable characters")
        return self._known.find(text) or text

    def can_give(self, truth: Any) -> bool:
        return isinstance(truth, str) and truth in self.labels

    def cell_readers(self, table: Table, columns: Sequence[int], options: DataOptions) -> dict[int, ReadCell]:
        return dict.fromkeys(columns, self._read_cell)

    def checked(self, examples: Examples, path: Path) -> Examples:
        """With each truth in the model's own spelling."""
        truths = list(examples.truths)
        known = {truth: self._known.find(truth) for truth in set(truths)}
        if unknown := sorted(truth for truth, label in known.items() if label is None):
            raise CaveatError(
                f"{path} has labels that the model does not know: {some(map(quoted, unknown))} (see "
                f"{examples.names[truths.index(unknown[0])]}). It knows {some(map(quoted, self.labels), 20)}. "
                "Rename or remove those examples; to see whether a new class is flagged, give it to "
                "`caveat evaluate` as --ood"
            )
        return replace(examples, truths=[known[truth] for truth in truths])

    def _read_cell(self, cell: Any) -> str | None:
        """A label that the model lacks stays as it is spelled. "NA" is a label only where the model has it."""
        text = read_text(cell) or ""
        return self._known.find(text) or (None if is_missing(text) else text)
