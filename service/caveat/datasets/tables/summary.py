"""What was read from a table, in words, so that nothing is dropped or retyped in silence."""

from collections import Counter

from caveat.datasets.tables.columns import Column
from caveat.files import Table
from caveat.inputs.cells import quoted
from caveat.progress import some

NO_TARGET = "no target"
_SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}


def summary(table: Table, rows: int, columns: dict[int, str], task: str) -> str:
    """`columns` says, by position, what became of each."""
    sheet = table.sheet
    heading = f"{table.path.name}: {rows:,} rows"
    if sheet.name:
        heading += f" in the sheet {quoted(sheet.name)}"
    if sheet.separator:
        heading += f", separated by {_SEPARATORS[sheet.separator]}"
    if table.header_number > 1:
        heading += f", below the header in row {table.header_number}"
    names = [quoted(name)[1:-1] for name in table.columns]
    width = max(map(len, names))
    lines = [f"  {name:{width}}  {columns[at]}" for at, name in enumerate(names)]
    return "\n".join([heading, *lines, *skipped_rows(table), f"task: {task}"])


def skipped_rows(table: Table) -> list[str]:
    return [
        f"skipped {len(numbers):,} {'row' if len(numbers) == 1 else 'rows'} ({reason}): {some(map(str, numbers))}"
        for reason, numbers in table.skipped.items()
        if numbers
    ]


def describe(column: Column, respelled: dict[str, str]) -> str:
    present = [value for value in column.values if value is not None]
    text: str = column.type
    if column.type == "number":
        text += f", {min(present):.6g} to {max(present):.6g}"
    elif column.type == "date":
        text += f", {min(present)} to {max(present)}"
    elif column.type == "boolean":
        text += f", {sum(present):,} true"
    elif column.type == "text":
        text += f", {min(map(len, present), default=0):,} to {max(map(len, present), default=0):,} characters"
    elif column.type == "confidence":
        usual = [quoted(name) for name, _ in Counter(present).most_common(3)]
        text = f"the stated confidence, such as {', '.join(usual)}"
    else:
        counts = Counter(present).most_common()
        text += f", {len(counts):,} values: {some(f'{quoted(name)} ({count:,})' for name, count in counts)}"
    if respelled:
        text += f"; read {some(f'{quoted(rare)} as {quoted(usual)}' for rare, usual in respelled.items())}"
    if missing := len(column.values) - len(present):
        text += f"; {missing:,} missing"
    return text
