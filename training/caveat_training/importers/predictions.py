"""`--predictions`: what the owner's own code gave for DATA, which the bundle must reproduce."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from caveat.arrays import Flags, Floats
from caveat.datasets.tables.columns import read_columns
from caveat.errors import CaveatError
from caveat.files import Table
from caveat.files.images import read_npz
from caveat.inputs.categories import Categories
from caveat.inputs.cells import quoted, read_text
from caveat.progress import some
from caveat_training.importers.checks import close
from caveat_training.importers.labels import named_in
from caveat_training.importers.source import Converted, Given

# The gap allowed in a probability. A network's depend on the hardware that ran it.
_FOR_A_TABLE, _FOR_A_NETWORK = 2e-4, 5e-3
# Saved predictions may be rounded, but by no more than this share of their standard deviation.
_MOST_ROUNDING = 0.25
# The source's own name for each column, with its cells or numbers in the order of the examples.
Columns = dict[str, list[Any]]


@dataclass(frozen=True)
class Predictions:
    values: Floats
    """(N, K) probabilities in the order of the model's labels, or (N, 1) numbers."""
    tolerance: Floats | float = 0.0
    only_labels: bool = False
    """Whether the owner gave labels, which `values` holds as zeros and ones."""
    named: bool = False
    """Whether they say which label each output stands for."""

    def matched_by(self, answers: Floats) -> Flags:
        if self.only_labels:
            return np.asarray((answers * self.values).sum(axis=1) >= answers.max(axis=1) - self.tolerance)
        return close(answers, self.values, self.tolerance)


def read_predictions(given: Given, source: Converted, answers: Floats) -> Predictions:
    """`answers` are the converted model's. They only settle which of two labels a lone probability is for."""
    if given.data.is_dir():
        columns = _for_a_folder(given, source)
    elif given.data.suffix.lower() == ".npz":
        columns = _from_arrays(given, source)
    else:
        table = Table(given.data, given.predictions, replace(given.reading, missing=()))
        rows = {f"row {row.number}": row for row in table.rows()}
        columns = _from_table(table, list(map(table.find, given.predictions)), rows, source)
    labels, count = list(source.labels), len(columns)
    if labels and count == 1 and (chosen := _as_labels(next(iter(columns.values())), labels)):
        return chosen
    if count != answers.shape[1] and (count, len(labels)) != (1, 2):
        each = f"the predicted label, or a probability for each of the {len(labels)} labels"
        raise CaveatError(
            f"--predictions must give {each if labels else 'one number'}, not {count} column(s)"
        )
    values = np.array(list(columns.values()), float).T
    if len(gaps := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        raise CaveatError(
            f"--predictions has no value for {some(source.examples.names[at] for at in gaps.tolist())}"
        )
    rounding = _rounding(values)
    if not labels:
        return Predictions(values, rounding)

    logits = values.min() < -1e-6 or values.max() > 1 + 1e-6
    if count == 1:
        values = np.c_[0 * values if logits else 1 - values, values]
    if logits and given.output == "sigmoids":
        values = scipy.special.expit(values)
    elif logits:
        values = scipy.special.softmax(values, axis=1)
    # Independent sigmoids are compared as the bundle serves them: scaled to sum to 1.
    sums = values.sum(axis=1, keepdims=True).clip(1e-300)
    values, rounding = values / sums, rounding * (1 + count * values / sums) / sums
    if order := named_in(list(columns), labels):
        values, rounding = (each[:, [order.index(label) for label in labels]] for each in (values, rounding))
    elif count == 1 and np.abs(values[:, ::-1] - answers).sum() < np.abs(values - answers).sum():
        values = values[:, ::-1]
    return Predictions(
        values, rounding + (_FOR_A_TABLE if source.table else _FOR_A_NETWORK), named=bool(order)
    )


def _as_labels(cells: list[Any], labels: list[str]) -> Predictions | None:
    """Each cell is a label, or else each is the place of a label among the outputs."""
    texts = [read_text(cell) or "" for cell in cells]
    for names in (labels, [str(at) for at in range(len(labels))]):
        found = list(map(Categories(names).find, texts))
        if None not in found:
            chosen = np.eye(len(labels))[[names.index(str(name)) for name in found]]
            return Predictions(chosen, 1e-6, only_labels=True, named=names is labels)
    return None


def _from_table(table: Table, places: list[int], rows: dict[str, Any], source: Converted) -> Columns:
    if lacking := [name for name in source.examples.names if name not in rows]:
        raise CaveatError(f"{table.path} has no prediction for {some(lacking)}")
    own = [rows[name] for name in source.examples.names]
    cells = [row.cells[places[0]] for row in own]
    if len(places) == 1 and source.labels and _as_labels(cells, list(source.labels)):
        return {table.columns[places[0]]: cells}
    labels = f", or else all be among the labels {some(map(quoted, source.labels))}" * bool(source.labels)
    advice = dict.fromkeys(places, f"predictions must be numbers{labels}")
    columns = read_columns(table, own, dict.fromkeys(places, "number"), advice)
    return {column.name: column.values for column in columns.values()}


def _for_a_folder(given: Given, source: Converted) -> Columns:
    path = Path(given.predictions[0])
    form = "a table with each image's path in its first column, and the model's output in the others"
    if len(given.predictions) > 1 or not path.is_file():
        raise CaveatError(f"for a folder of images, --predictions names one file: {form}")
    table = Table(path, [], replace(given.reading, missing=()))
    if len(table.columns) < 2:
        raise CaveatError(f"{path} must be {form}")
    # A path may start anywhere above the class folder.
    rows = {
        "/".join(parts[start:]): row
        for row in table.rows()
        for parts in [str(row.cells[0]).strip().replace("\\", "/").split("/")]
        for start in range(len(parts))
    }
    return _from_table(table, list(range(1, len(table.columns))), rows, source)


def _from_arrays(given: Given, source: Converted) -> Columns:
    name = given.predictions[0]
    arrays = read_npz(given.data, (name,))
    if len(given.predictions) > 1 or name not in arrays or arrays[name].shape[:1] != (len(arrays["images"]),):
        raise CaveatError(f"--predictions must name one array of {given.data}, with a row for each image")
    places = [int(image.split()[-1]) for image in source.examples.names]
    values = arrays[name][places].reshape(len(places), -1)
    if values.dtype.kind not in "fiub" and not _as_labels(
        list(values.astype(str).ravel()), list(source.labels)
    ):
        raise CaveatError(f"the array {quoted(name)} must hold numbers, or the model's labels")
    values = values.astype(str) if values.dtype.kind == "S" else values
    return {name + "." * at: column for at, column in enumerate(values.T.tolist())}


def _rounding(values: Floats) -> float:
    """Half of the last decimal place that the values were saved with."""
    places = next((n for n in range(9) if np.allclose(values.round(n), values, rtol=0, atol=1e-12)), 9)
    return min(0.5 * 10.0**-places, _MOST_ROUNDING * float(values.std(axis=0).max()))
