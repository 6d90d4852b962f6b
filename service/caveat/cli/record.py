"""`caveat export` and `caveat erase`, and the flags of every command that opens a record."""

import math
import re
import time
from collections.abc import Callable
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import click

from caveat.errors import CaveatError, InputError
from caveat.inputs.features import seconds

Command = TypeVar("Command", bound=Callable[..., Any])
# Rebuilding this much takes less time than a server's buffer can wait.
_REWRITE_BYTES = 2**26
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def _since(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if span := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip()):
        return time.time() - float(span[1]) * _UNITS[span[2]]
    try:
        return seconds(datetime.fromisoformat(text.strip()))
    except ValueError:
        raise click.BadParameter(
            "must be a span such as 7d, 12h or 30m, or a date such as 2025-03-31"
        ) from None


def record_option(required: bool = True, from_environment: bool = False) -> Callable[[Command], Command]:
    """Gives the argument `location`."""
    return click.option(
        "--record",
        "location",
        metavar="DIR|URL",
        envvar="CAVEAT_RECORD" if required or from_environment else None,
        show_envvar=required or from_environment,
        required=required,
        help="The record's folder or postgresql:// URL, as given to `caveat serve`.",
    )


since_option = click.option(
    "--since",
    metavar="WHEN",
    callback=_since,
    help="Use only the answers of the last 7d, 12h or 30m, or those since a date (UTC).",
)
"""Gives seconds since 1970, or None."""


@click.command()
@click.argument("name")
@record_option()
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    help="Write to this .csv, .tsv or .parquet file, or for images to this new folder.",
)
@since_option
@click.option("--audited", is_flag=True, help="Export only the audited answers, which are a fair sample.")
def export(name: str, location: str, out: Path, since: float | None, audited: bool) -> None:
    """Write a model's labelled inputs to a file for training.

    NAME is the model's name in the record. Inputs that were marked foreign go to a second file, with "-foreign"
    added to its name, for `train --outliers`.
    """
    from caveat.record.database import open_record
    from caveat.record.files.export import context_path, export_answers, foreign_path
    from caveat.record.reading import find_answers, model_spec
    from caveat.record.review import waiting

    with open_record(location) as record:
        spec = model_spec(record, name)
        answers = find_answers(record, name, labelled=True, audit=audited or None, since=since)
        tally = export_answers(answers, spec, out)
        if doubtful := waiting(record, name)["doubtful"]:
            click.echo(
                f"note: left out {doubtful:,} doubtful truth(s), which wait on the review page", err=True
            )
    for kind, why in [
        ("without input", "whose inputs are not kept"),
        ("unsuited", "of a version with other columns"),
    ]:
        if tally[kind]:
            click.echo(f"note: left out {tally[kind]:,} labelled answer(s) {why}", err=True)
    if tally["marked"]:
        click.echo(
            f"note: {tally['marked']:,} row(s) have text that a spreadsheet would run, which now starts with an "
            "apostrophe. A .parquet file keeps it as it was",
            err=True,
        )
    if tally["with an angle"]:
        click.echo(
            f"note: {tally['with an angle']:,} photo(s) came with a field_of_view, which their files do not hold: "
            "give it to `train` as --field-of-view",
            err=True,
        )
    if tally["with context"]:
        click.echo(
            f"Wrote the context of {tally['with context']:,} input(s) to {context_path(out)}.", err=True
        )
    if tally["foreign"]:
        click.echo(
            f"Wrote {tally['foreign']:,} foreign input(s) to {foreign_path(out, spec)}, for --outliers.",
            err=True,
        )
    if tally["labelled"]:
        click.echo(f"Wrote {tally['labelled']:,} labelled input(s) to {out}.", err=True)
    elif not tally["foreign"]:
        raise CaveatError(
            f'found no labelled input of "{name}": send truths with `caveat feedback`, or use /review'
        )


@click.command()
@click.argument("references", metavar="REFERENCE...", nargs=-1, required=True)
@record_option()
@click.option("--model", help="Erase only this model's answers.  [default: those of every model]")
@click.option(
    "--wait",
    type=click.FloatRange(0),
    default=30,
    metavar="SECONDS",
    help="Seconds to wait for other programs that are reading a SQLite record.",
)
@click.option("--rewrite", is_flag=True, help="Rebuild even a large SQLite file, which pauses recording.")
def erase(references: tuple[str, ...], location: str, model: str | None, wait: float, rewrite: bool) -> None:
    """Erase the answers with a reference from the record.

    Their inputs, context and truths are erased too.
    """
    from caveat.record import removing
    from caveat.record.buffer import flush_all_writers
    from caveat.record.database import open_record
    from caveat.record.entries import read_reference
    from caveat.record.reading import model_spec
    from caveat.record.sources import versions_using
    from caveat.versions.listing import rebuilding

    try:
        wanted = list(map(read_reference, references))
    except InputError as error:
        raise click.BadParameter(error.reason, param_hint="REFERENCE") from None
    with open_record(location) as record:
        flush_all_writers(record)
        if model is not None:
            model_spec(record, model)
        erased = removing.erase(record, wanted, model)
        for (name, folder), versions in versions_using(record, chain(*erased.values())).items():
            click.echo(rebuilding(name, folder, versions, location if record.embedded else None), nl=False)
        rewritten = record.embedded and record.rewrite(math.inf if rewrite else _REWRITE_BYTES)
        if not record.scrub(wait):
            raise CaveatError(
                f"{sum(map(len, erased.values())):,} answer(s) are deleted, but their bytes are still in the "
                f"record's files, because another program has been reading it for {wait:g} s. "
                "Run this command again when that program has finished"
            )
        for reference, ids in erased.items():
            click.echo(f"{reference}: erased {len(ids):,} answer(s)")
        if not record.embedded:
            click.echo(
                "note: PostgreSQL keeps deleted rows in its files and its log until it reuses the space",
                err=True,
            )
        elif not rewritten:
            click.echo(
                "note: the rows are overwritten, but in rare cases SQLite has left a copy of one in unused space. "
                "To be certain, run this again with --rewrite, during which no answer is recorded",
                err=True,
            )
