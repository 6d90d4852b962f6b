"""`caveat predict`."""

import gc
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

import caveat
from caveat.cli.options import option_flags
from caveat.errors import CaveatError
from caveat.files import Reading, reading_options


@click.command()
@click.argument("model")
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="Write the results to this .csv, .tsv, .parquet, .xlsx or .jsonl file, or for depth to a folder.  "
    "[default: print JSON Lines]",
)
@option_flags("map_size", "field_of_view")
@click.option(
    "--url", help="Send the inputs to the service at this URL. Its key is read from CAVEAT_API_KEY."
)
@click.option(
    "--reference",
    metavar="COLUMN",
    help="With --url, store this column as each answer's reference, so that truths can find the answer "
    "later.",
)
@click.option(
    "--context",
    metavar="COLUMN",
    multiple=True,
    help="With --url, store this column for reviewers to see. Can be repeated.",
)
@click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    help="Where the model runs, if there is no --url.",
)
@click.option(
    "--threads",
    type=click.IntRange(1, 1024),
    help="How many threads run the model, if there is no --url.  [default: every usable core]",
)
@click.option("--no-maps", is_flag=True, help="For depth, do not write the arrays and pictures.")
@reading_options
def predict(
    model: str,
    files: tuple[Path, ...],
    out: Path | None,
    url: str | None,
    reference: str | None,
    context: tuple[str, ...],
    device: str,
    threads: int | None,
    no_maps: bool,
    reading: Reading,
    asked: dict[str, Any],
) -> None:
    """Score files of rows, texts or images.

    MODEL is a shipped model's name or a bundle's folder. With --url, it is a served model's name. Each input
    gives one row with its own columns, the result's fields and `error`. If an input has an error, the rest are
    still scored and the exit status is 1.
    """
    from caveat.scoring.references import RecordedColumns
    from caveat.scoring.run import score_files
    from caveat.scoring.scorers import local_scorer, remote_scorer

    options = asked | ({"maps": False} if no_maps else {})
    with ExitStack() as stack:
        # Rows are many small objects with no cycles, which the collector would search again and again.
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(100_000)
        if url is None:
            scorer = local_scorer(model, device, threads)
        else:
            scorer = remote_scorer(model, stack.enter_context(caveat.Client(url)))
        tally = score_files(scorer, files, out, options, reading, RecordedColumns(reference, context))

    for note in tally.notes:
        click.echo(f"note: {note}", err=True)
    scored = tally.verdicts.total()
    if tally.failed:
        raise CaveatError(
            f"{tally.failed:,} of {tally.failed + scored:,} inputs could not be scored, each with its reason "
            f"under `error`. The first: {tally.first_failure}"
        )
    if out:
        verdicts = ", ".join(f"{count:,} {verdict}" for verdict, count in sorted(tally.verdicts.items()))
        click.echo(f"Scored {scored:,} input(s) into {out}{f': {verdicts}' * bool(verdicts)}.", err=True)
