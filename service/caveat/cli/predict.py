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
    help="A .csv, .tsv, .parquet, .xlsx or .jsonl file; for depth also a folder. Default: print JSON Lines.",
)
@option_flags("map_size", "field_of_view")
@click.option("--url", help="Score on this server, with the key in CAVEAT_API_KEY, and not in this process.")
@click.option(
    "--reference",
    metavar="COLUMN",
    help="With --url: your own key for each input, by which truths later find it.",
)
@click.option(
    "--context",
    metavar="COLUMN",
    multiple=True,
    help="With --url: a column to show reviewers. Can be repeated.",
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
@click.option("--no-maps", is_flag=True, help="For depth, write no arrays and no pictures.")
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
    """Score tables of rows or texts, JSON, images or folders of images.

    MODEL is a shipped name or a bundle's path, or with --url a served model's name. Each input gives one
    row, in order: its own columns, the result's fields, and `error`. If any input has an error, the rest are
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
        click.echo(f"Scored {scored:,} into {out}. {verdicts}".strip(), err=True)
