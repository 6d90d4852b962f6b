"""Labelled inputs, in the form that `caveat train` reads. Foreign ones go beside them, for `--outliers`."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import orjson

from caveat.bundle.manifest import ModelSpec
from caveat.errors import InputError
from caveat.files.writing import replacing
from caveat.kinds import kind_of
from caveat.kinds.base import Export
from caveat.record.entries import Answer
from caveat.truths import truths_of


def foreign_path(out: Path, spec: ModelSpec) -> Path:
    return kind_of(spec.input).path_beside(_absolute(out), "-foreign")


def context_path(out: Path) -> Path:
    """Context has a file of its own, since `train` would take a column of it for a feature."""
    return _absolute(out).with_name(f"{_absolute(out).stem}-context.jsonl")


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100  A link stays where it is.


def export_answers(answers: Iterable[Answer], spec: ModelSpec, out: Path) -> Counter[str]:
    """Written whole or not at all.

    Counts those that are `labelled`, `foreign`, `without input` and `unsuited`, photos that were asked about
    `with an angle`, rows `marked` as no formula, and answers `with context`.
    """
    kind, truths, tally = kind_of(spec.input), truths_of(spec), Counter[str]()
    exporters = {"labelled": (out, truths), "foreign": (foreign_path(out, spec), None)}
    writers: dict[str, Export] = {}
    contexts: IO[bytes] | None = None
    with ExitStack() as stack:
        for answer in answers:
            if answer.input is None:
                tally["without input"] += 1
                continue
            if (which := "foreign" if answer.foreign else "labelled") not in writers:
                writers[which] = stack.enter_context(kind.exporter(*exporters[which], tally))
            try:
                # An earlier version under the model's name may have had another task or other columns.
                if not answer.foreign and not isinstance(answer.truth, truths.stored_type):
                    raise InputError("is the truth of another task")
                writers[which](answer.id, kind.restored(answer.input), answer.truth)
                tally[which] += 1
                tally["with an angle"] += "field_of_view" in answer.options
            except InputError:
                tally["unsuited"] += 1
                continue
            if answer.context is not None:
                contexts = contexts or stack.enter_context(replacing(context_path(out)))
                place = {"row": tally[which], "foreign": answer.foreign, "id": answer.id}
                line = place | {"reference": answer.reference, "context": answer.context}
                contexts.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
                tally["with context"] += 1
    return tally
