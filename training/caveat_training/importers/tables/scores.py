"""`--scores`: the model runs elsewhere, and its output comes with each row."""

from dataclasses import replace

import numpy as np

from caveat.arrays import Floats
from caveat.datasets.tables.training import TrainingTable, read_training_table
from caveat.errors import CaveatError
from caveat.inputs.cells import quoted
from caveat.progress import say, some
from caveat_training.importers.labels import in_order, match_labels, named_in
from caveat_training.importers.source import Converted, Given
from caveat_training.importers.tables.reading import Data, Header, roles_for
from caveat_training.importers.tables.rows import Rows

# Scores that were rounded, or that leave out a rare label, do not quite sum to 1.
_SUM_TOLERANCE = 0.1


def convert(given: Given) -> Converted:
    header = Header.of(given, given.scores)
    names = header.columns(given.scores, len(given.scores))
    roles = roles_for(given, labelled=len(names) > 1 or header.has_labels())
    checking = {name for name in map(header.spelled, given.predictions) if name not in names}
    roles = replace(roles, drop=(*checking.union(map(header.spelled, roles.drop)),))
    table = read_training_table(given.data, roles, given.reading)
    values = np.array([_column(table, name) for name in names]).T
    data = Data.of(header, table, {})
    kind = "probability" if table.labelled else "number"
    features = tuple(
        f.model_copy(update={"score": kind}) if f.name in names else f for f in data.schema.features
    )
    rows = Rows(replace(data, schema=data.schema.model_copy(update={"features": features})))
    scores = rows.matrix(list(map(rows.cell, names)))
    if not table.labelled:
        return rows.converted("scores", scores, lambda: values, None)

    found = in_order(set(table.targets[0].values))
    if not given.labels and len(found) != max(2, len(names)):
        raise CaveatError(
            f"the target has {len(found)} labels, so give --scores once for each: {some(map(quoted, found), 20)}. "
            "If DATA lacks some of the model's, name them all with --label"
        )
    named = None if given.labels else named_in(names, found)
    labels, examples, _ = match_labels(given, named or found, max(2, len(names)), table.examples())
    pairs = zip(names, labels[-len(names) :], strict=True)
    say(
        meaning := "; ".join(f"{quoted(name)} is the probability of {quoted(label)}" for name, label in pairs)
    )
    own = np.c_[1 - values, values] if len(names) == 1 else values
    if len(off := np.flatnonzero(np.abs(own.sum(axis=1) - 1) > _SUM_TOLERANCE)):
        raise CaveatError(
            f"{examples.names[off[0]]}: the probabilities of the labels sum to {own[off[0]].sum():.3g}, not 1"
        )
    logits, guessed = (
        rows.graph.logits(scores, len(names), probabilities=True),
        not given.labels and not named,
    )
    return rows.converted(
        "scores",
        logits,
        lambda: own / own.sum(axis=1, keepdims=True),
        (labels, examples, guessed),
        assumed=[f"{meaning} (--label)"] if named else [],
    )


def _column(table: TrainingTable, name: str) -> Floats:
    column = next((column for column in table.features if column.name == name), None)
    if column is None or column.type != "number":
        raise CaveatError(f"--scores {quoted(name)} must be a column of numbers, and not all the same")
    values = np.array(column.values, float)
    wrong = np.isnan(values) | (table.labelled & ((values < 0) | (values > 1)))
    if wrong.any():
        needs = "a probability, from 0 to 1" if table.labelled else "the model's prediction"
        raise CaveatError(f"row {table.numbers[wrong.argmax()]}, column {quoted(name)}: must be {needs}")
    return values
