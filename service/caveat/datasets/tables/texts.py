"""A table of texts to train on, or of texts to reject."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from caveat.arrays import Array
from caveat.bundle.manifest import ModelSpec
from caveat.bundle.schema import LONGEST_TEXT, TextInput
from caveat.datasets.examples import Examples
from caveat.datasets.tables.columns import read_groups, text_rows
from caveat.datasets.tables.copies import copy_key, joined_groups
from caveat.datasets.tables.summary import describe, summary
from caveat.datasets.tables.training import read_labels
from caveat.errors import CaveatError, InputError
from caveat.files import Reading, Table
from caveat.files.columns import text_reader
from caveat.files.header import name_key
from caveat.inputs import TextEncoder
from caveat.inputs.batch import NO_TOKEN
from caveat.inputs.categories import Categories
from caveat.inputs.cells import quoted
from caveat.progress import say, warn


@dataclass(frozen=True)
class TextTable:
    examples: Examples
    column: str
    label_column: str
    """This and `column` as the file spells them."""

    def spelled_as(self, earlier: ModelSpec) -> "TextTable":
        """In its spelling of the columns and labels, so that programs that call it can call the new model."""
        assert isinstance(earlier.input, TextInput)
        find = Categories(earlier.labels).find
        names = [(earlier.input.column, self.column), (earlier.label_column, self.label_column)]
        return TextTable(
            replace(self.examples, truths=[find(truth) or truth for truth in self.examples.truths]),
            *(old if name_key(old) == name_key(new) else new for old, new in names),
        )


def read_texts(path: Path, text: str, target: str, reading: Reading, group: str | None = None) -> TextTable:
    """Prints a summary of what it read."""
    table = Table(path, [text, target, *filter(None, [group])], reading)
    at, label_at = table.find(text), table.find(target)
    if at == label_at:
        raise CaveatError(f"the column {quoted(table.columns[at])} is given to --text and to --target")
    rows, labels, respelled, warnings = read_labels(table, text_rows(table, at), label_at)
    texts = list(map(table.cell_reader(at, text_reader(LONGEST_TEXT).read), rows))
    copies = np.unique(list(map(copy_key, texts)), return_inverse=True)[1]
    groups = joined_groups(copies, read_groups(table, rows, group)) if group else copies

    notes = dict.fromkeys(range(len(table.columns)), "not used")
    if group:
        notes[table.find(group)] = "groups: each stays on one side of every split"
    lengths = list(map(len, texts))
    notes[at] = f"text, {min(lengths):,} to {max(lengths):,} characters"
    if repeats := len(texts) - int(copies.max()) - 1:
        notes[at] += f"; {repeats:,} repeat another, and stay on its side of every split"
    notes[label_at] = f"target: {describe(labels, respelled)}"
    say(summary(table, len(rows), notes, "classification"))
    for warning in (*warnings, *table.notes):
        warn(warning)
    examples = Examples(
        [{"text": text} for text in texts],
        labels.values,
        [f"row {row.number}" for row in rows],
        groups if group or repeats else None,
    )
    return TextTable(examples, table.columns[at], table.columns[label_at])


def tokenised(encoder: TextEncoder, examples: Examples) -> tuple[list[Array], int]:
    """Each text's token ids, and how many were cut."""
    tokens, cut = [], 0
    for chunk in examples.chunks(1024):
        try:
            batch = encoder.encode(chunk.inputs)
        except InputError as error:
            raise CaveatError(f"{chunk.names[error.index or 0]}: the text {error.reason}") from None
        tokens += [row[row != NO_TOKEN] for row in batch.tensor]
        cut += sum(batch.truncated)
    return tokens, cut
