"""An ONNX graph that takes a table's rows: an input for each column, or one matrix."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx

from caveat.arrays import Array
from caveat.errors import CaveatError
from caveat.files.header import name_key
from caveat.inputs.cells import quoted, read_text
from caveat_training.importers.labels import match_labels
from caveat_training.importers.onnx_file import Input, OnnxFile
from caveat_training.importers.source import SOFTMAX, ConversionError, Converted, FreeTextError, Given
from caveat_training.importers.tables.reading import Data, Header
from caveat_training.importers.tables.rows import Coded, Rows, numbers

_WORDS = ("cats_strings", "keys_strings")
# What a gap in a column of text became when the model was converted.
_GAPS = ("nan", "None", "")
_FAR = 2.0**31 - 128


def convert(given: Given, file: OnnxFile) -> Converted:
    header = Header.of(given, [each.name for each in file.inputs])
    taken, named = _columns(header, file)
    known = {
        name: _vocabulary(file, header, name) if each.dtype == object else ()
        for each, names in taken.items()
        for name in names
    }
    labelled = _is_classifier(header, file)
    rows = Rows(Data.read(header, known, labelled))
    feed = {
        each.name: _typed(each, np.array([rows.values(name) for name in names]).T)
        for each, names in taken.items()
    }
    alone = file.needs_batch_of_one(feed)
    outputs, examples = file.run(feed, alone), rows.data.table.examples()
    scores = file.scores(outputs, len(given.labels or set(examples.truths)) if labelled else 0, given.output)
    if not labelled and scores.width > 1:
        raise CaveatError(
            f"{file.path.name} gives {scores.width} numbers for a row; if they are for labels, name each with --label"
        )

    graph, first = rows.graph, {name: values[:1] for name, values in feed.items()}
    inner = file.embedded(
        graph, {each.name: _written(rows, file, first, each, names) for each, names in taken.items()}
    )
    unnamed = [] if named else next(iter(taken.values()))
    _note_splits(rows, file, unnamed)
    if not labelled:
        found, numbers = (
            graph.matrix(inner + scores.name, 1),
            outputs[scores.name].reshape(-1, 1).astype(float),
        )
        return rows.converted("ONNX", found, lambda: numbers, None, unnamed, alone=alone)
    count, own = max(2, scores.width), scores.of(outputs[scores.name])
    classes = file.classes if file.classes and len(file.classes) == count else None
    for values in outputs.values():  # Its own label is the prediction, where it gives one.
        if (
            classes
            and values.dtype.kind != "f"
            and values.size == len(own)
            and set(values.ravel()) <= set(classes)
        ):
            chosen = np.eye(count)[[classes.index(value) for value in values.ravel()]]
            own = np.where(((own * chosen).sum(axis=1) < own.max(axis=1))[:, None], chosen, own)
    softmax = not classes and scores.kind == "logits" and scores.width > 1 and not given.output
    return rows.converted(
        "ONNX",
        scores.logits(graph, inner),
        lambda: own,
        match_labels(given, classes, count, examples),
        unnamed,
        alone=alone,
        margins=bool(classes) and scores.kind == "logits" and not given.output,
        assumed=[SOFTMAX] if softmax else [],
        suspect_sigmoids=softmax,
    )


def _columns(header: Header, file: OnnxFile) -> tuple[dict[Input, list[str]], bool]:
    """DATA's columns for each input, and whether the graph names them."""
    if any(len(each.shape) > 2 for each in file.inputs):
        raise ConversionError(f"{file.path.name} takes neither rows nor images")
    first, *others = file.inputs
    # Converters turn "loan amount ($)" into loan_amount____.
    plain = {_letters(name): name for name in header.cells}
    if not others and first.shape[1:] not in [(), (1,)]:
        return {first: header.columns(None, first.shape[1])}, False
    if not others and _letters(first.name) not in plain:
        return {first: header.columns(None, 1)}, False
    if wide := [each.name for each in file.inputs if each.shape[1:] not in [(), (1,), (None,)]]:
        raise ConversionError(
            f"{file.path.name} must take one matrix, or an input for each column, unlike {quoted(wide[0])}"
        )
    names = [
        each.name if each.name in header.cells else plain.get(_letters(each.name), each.name)
        for each in file.inputs
    ]
    return {
        each: [name] for each, name in zip(file.inputs, header.columns(names, len(names)), strict=True)
    }, True


def _letters(name: str) -> str:
    return re.sub(r"\W", "", name_key(name))


def _is_classifier(header: Header, file: OnnxFile) -> bool:
    if file.classes or header.given.output:
        return True
    if any(node.op_type.endswith("Regressor") for node in file.model.graph.node):
        return False
    wide = any(len(each.shape) == 2 and each.shape[1] not in (1, None) for each in file.session.get_outputs())
    return wide or header.has_labels()


def _note_splits(rows: Rows, file: OnnxFile, names: list[str]) -> None:
    for node in file.model.graph.node:
        if names and node.op_type.startswith("TreeEnsemble") and node.input[0] == file.inputs[0].name:
            own = {each.name: np.array(each.ints or each.floats or each.strings) for each in node.attribute}
            if "nodes_values" in own:
                splits = ~np.isin(own["nodes_modes"], [b"LEAF", b"BRANCH_EQ", b"BRANCH_NEQ"])
                rows.note_splits(
                    list(map(rows.cell, names)), own["nodes_featureids"][splits], own["nodes_values"][splits]
                )


def _vocabulary(file: OnnxFile, header: Header, name: str) -> list[Any]:
    """The graph's list of categories that is most like the column's values. Its nodes do not say whose each is."""
    present = {read_text(cell) for cell in header.cells[name]} - {None}

    def likeness(words: list[str]) -> float:
        texts = set(map(read_text, words))
        return len(texts & present) / len(texts | present)

    found = max(_word_lists(file.model), key=likeness, default=[])
    words = (
        [word for word in found if word not in _GAPS or word in present] if found and likeness(found) else []
    )
    if not words and header.has_free_text(name):
        raise FreeTextError(f"{file.path.name} takes {quoted(name)}, which holds free text or ids")
    gap = next((word for word in _GAPS if word in found and word not in words), "")
    return [*(words or sorted(filter(None, present))), _Gap(gap)]


class _Gap(float):
    """A NaN that is written as the graph's own word for it."""

    word: str

    def __new__(cls, word: str) -> "_Gap":
        gap = super().__new__(cls, "nan")
        gap.word = word
        return gap

    def __str__(self) -> str:
        return self.word


def _word_lists(model: onnx.ModelProto) -> Iterator[list[str]]:
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name in _WORDS and attribute.strings:
                yield [word.decode(errors="replace") for word in attribute.strings]


def _typed(taken: Input, values: Array) -> Array:
    """From (N, W) values. An integer has no NaN, so a gap there is 0."""
    if taken.dtype == object:
        typed = np.array([str(value) for value in values.ravel()], object)
    else:
        typed = numbers(values.ravel())
        typed = (typed if taken.dtype.kind == "f" else np.nan_to_num(typed)).astype(taken.dtype)
    return typed.reshape(values.shape[: len(taken.shape)])


def _written(rows: Rows, file: OnnxFile, first: dict[str, Array], taken: Input, names: list[str]) -> str:
    """One odd row must not fail its whole batch, so a value that the graph fails on never reaches it.

    Such a row is unfamiliar in any case: it has a new category or a gap, or lies outside all of DATA.
    """
    graph, shape = rows.graph, np.array([-1, len(names)][: len(taken.shape)])

    def fails(at: int, value: Any) -> bool:
        row = first[taken.name].copy()
        row.flat[at] = value
        try:
            file.run(first | {taken.name: row}, alone=True)
        except ConversionError:
            return True
        return False

    if taken.dtype == object:
        parts = []
        for at, name in enumerate(names):
            cell = rows.cell(name)
            assert isinstance(cell, Coded)
            words = [str(value) for value in cell.values]
            words[-2:] = [first[taken.name].flat[at] if fails(at, word) else word for word in words[-2:]]
            parts.append(rows.looked_up(name, np.array(words, object)[:, None]))
        return graph("Reshape", graph.joined(parts), shape)
    matrix, whole = rows.matrix(list(map(rows.cell, names))), taken.dtype.kind != "f"
    odd = (
        [-1, _FAR, -_FAR]
        if taken.dtype.itemsize >= 4
        else [np.iinfo(taken.dtype).max]
        if taken.dtype.kind in "iu"
        else []
    )
    seen = np.array([numbers(rows.values(name)) for name in names]).T
    least, most = np.nan_to_num(np.fmin.reduce(seen)), np.nan_to_num(np.fmax.reduce(seen))
    frail = np.array(
        [any(fails(at, value) for value in [*odd, 0 if whole else np.nan]) for at in range(len(names))]
    )
    if whole or frail.any():
        gaps = np.where(frail, least, 0 if whole else np.nan)
        kept = graph(
            "Min", graph("Max", matrix, np.where(frail, least, -np.inf)), np.where(frail, most, np.inf)
        )
        matrix = graph("Where", graph("IsNaN", matrix), gaps, kept)
    return graph("Reshape", graph.cast(matrix, taken.kind), shape)
