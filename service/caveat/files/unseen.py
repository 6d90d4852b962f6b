"""What a file's rows hold that training never saw. It makes them unfamiliar, and is often a slip."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from caveat.bundle.schema import Input
from caveat.inputs.categories import Categories, missing_test
from caveat.inputs.cells import quoted
from caveat.inputs.features import cell_encoder

# So that a column of ids does not fill the memory.
_MOST_KEPT, _MOST_NAMED = 1000, 3


class UnseenTally:
    def __init__(self, schema: Input) -> None:
        self._schema = schema
        self._steps = [cell_encoder(feature)[1:] for feature in schema.features]
        self._gaps, self._rows = Counter[str](), Counter[str]()
        self._new = {feature.name: Counter[str]() for feature in schema.features}

    def add(self, rows: Sequence[dict[str, Any]]) -> None:
        """Rows that the model accepts."""
        for feature, (read, encode) in zip(self._schema.features, self._steps, strict=True):
            if feature.missing and feature.type != "category":
                continue
            is_marked = missing_test(self._schema.missing_values, feature.name)
            cells = [row[feature.name] for row in rows]
            if feature.type != "category" and not is_marked and set(map(type, cells)) <= {float, int, bool}:
                continue
            for cell, count in Counter(cells).items():
                value = None if cell is None or (is_marked and is_marked(cell)) else read(cell)
                if value is None:
                    self._gaps[feature.name] += 0 if feature.missing else count
                elif feature.type == "category" and encode(value) is None:
                    self._rows[feature.name] += count
                    if value in (new := self._new[feature.name]) or len(new) < _MOST_KEPT:
                        new[value] += count

    def notes(self) -> list[str]:
        notes = []
        for feature in self._schema.features:
            start = f"column {quoted(feature.name)}:"
            if gaps := self._gaps[feature.name]:
                notes.append(
                    f"{start} {gaps:,} row(s) are unfamiliar because of a missing value, since training saw none there"
                )
            if feature.type == "category" and (new := self._new[feature.name]):
                like = Categories((*feature.categories, *feature.rare)).like
                found = sorted(
                    ((text, like(text)) for text, _ in new.most_common()), key=lambda pair: not pair[1]
                )
                named = [
                    quoted(text) + (f" (did you mean {quoted(near)}?)" if near else "")
                    for text, near in found
                ]
                notes.append(
                    f"{start} {self._rows[feature.name]:,} row(s) are unfamiliar because of a category that training "
                    f"never saw: {', '.join(named[:_MOST_NAMED])}{' and more' * (len(named) > _MOST_NAMED)}"
                )
        return notes
