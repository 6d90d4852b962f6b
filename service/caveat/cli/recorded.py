"""Labelled examples from a file, or from a record."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
import numpy as np

from caveat.bundle import MANIFEST
from caveat.datasets.known import seen_by
from caveat.datasets.load import DataOptions
from caveat.engine.predictor import Predictor
from caveat.errors import CaveatError
from caveat.progress import say, warn
from caveat.truths import truths_of

if TYPE_CHECKING:
    from caveat.record.examples import Recorded

_FEWEST_NEW = 30

name_option = click.option(
    "--name", metavar="MODEL", help="The model's name in the record.  [default: the bundle's]"
)


def require_one_source(
    data: Path | None, location: str | None, since: float | None, name: str | None, options: DataOptions
) -> None:
    if (data is None) == (location is None):
        raise click.UsageError("give either DATA or --record")
    if location is None and (since is not None or name is not None):
        raise click.UsageError("--since and --name are for --record")
    if data is None and options != DataOptions():
        raise click.UsageError("the flags for reading DATA have no meaning with --record")


def recorded_examples(
    location: str, names: Sequence[str], judged: Sequence[tuple[Path, Predictor]], since: float | None
) -> "list[Recorded]":
    """The audited truths of the first of `names` that is recorded.

    Each of `judged` gets the truths of the same answers, in its own columns and spelling.
    """
    from caveat.record.database import open_record
    from caveat.record.examples import has_model, read_recorded

    record = click.get_current_context().with_resource(open_record(location))
    name = next((name for name in names[:-1] if has_model(record, name)), names[-1])
    readings = [read_recorded(record, name, predictor, since) for _, predictor in judged]
    for note in dict.fromkeys(note for found in readings for note in found.notes()):
        say(note)
    labels = set(readings[0].examples.truths if judged[0][1].manifest.labels else ())
    for folder, predictor in judged:
        if unknown := set(filter(truths_of(predictor.manifest).is_new, labels)):
            raise CaveatError(f'{folder} does not know the label "{min(unknown)}", which the record holds')
    shared = set.intersection(*({answer.id for answer in found.answers} for found in readings))
    if not shared:
        when = "" if since is None else " in that time"
        raise CaveatError(f'the record has no audited answer of "{name}" with a truth{when}')
    readings = [found.take(at for at, a in enumerate(found.answers) if a.id in shared) for found in readings]
    known = [seen_by([p.bundle], found.examples) for (_, p), found in zip(judged, readings, strict=True)]
    new = np.flatnonzero(~np.any(known, axis=0))
    if seen := len(shared) - len(new):
        if len(new) < _FEWEST_NEW:
            warn(
                f"{seen:,} of the {len(shared):,} answers were in a model's training data, and make it look "
                "better than it is. "
                f"Wait until {_FEWEST_NEW} newer ones have a truth: then those alone are used"
            )
            return readings
        say(f"left out {seen:,} audited answer(s) that were in a model's training data")
        readings = [found.take(new.tolist()) for found in readings]
    for folder, predictor in judged:
        made, version = (folder / MANIFEST).stat().st_mtime, predictor.bundle.version
        if older := sum(answer.time < made and answer.version != version for answer in readings[0].answers):
            warn(
                f"{older:,} of the answers are older than {folder.name}. If they trained or repaired that "
                "bundle, they make it look better than it is: leave them out with --since"
            )
    return readings
