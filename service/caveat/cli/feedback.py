"""`caveat feedback`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

import caveat
from caveat.errors import CaveatError
from caveat.files import Reading, reading_options
from caveat.files.depth_maps import MILLIMETRES

_NOTES = {
    "unknown": 'match no answer of "{model}" in the record: {rows}',
    "doubtful": "are doubtful, since they are far outside all that the model has known: {rows}. Check their unit. "
    "They are not used until they are corrected, or confirmed on the review page or with --confirm",
    "conflicts": "differ from a reviewer's truth, which stands: {rows}. Decide on the review page, "
    "or send them with --replace",
}


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--model", required=True, help="The served model's name.")
@click.option(
    "--url", default="http://localhost:8000", help="The service's URL. Its key is read from CAVEAT_API_KEY."
)
@click.option(
    "--reference", metavar="COLUMN", help="Read the references from this column.  [default: reference]"
)
@click.option(
    "--truth",
    metavar="COLUMN",
    help="Read the truths from this column.  [default: truth, or the target's name]",
)
@click.option(
    "--depth-scale",
    type=click.FloatRange(1),
    default=MILLIMETRES,
    help="For depth, how many stored units make a metre: 1000 for millimetres.",
)
@click.option(
    "--new-labels", is_flag=True, help="Store a label that the model lacks, instead of refusing it."
)
@click.option(
    "--confirm",
    is_flag=True,
    help="Confirm that you have checked the truths, so that none is held as doubtful.",
)
@click.option("--replace", is_flag=True, help="Also replace the truths that reviewers gave.")
@reading_options
def feedback(
    file: Path,
    model: str,
    url: str,
    reference: str | None,
    truth: str | None,
    depth_scale: float,
    new_labels: bool,
    confirm: bool,
    replace: bool,
    reading: Reading,
) -> None:
    """Send a spreadsheet of truths to a service.

    The service must keep a record. FILE needs a column `id` or `reference`, and a column `truth` or one column
    for each target. For depth, the truth is the path of a depth map. To mark an input as foreign, put `yes` in
    a column `foreign`. Nothing is sent unless every row can be read, and sending a file twice changes nothing.
    """
    from caveat.record.files.sheet import TruthSheet

    with caveat.Client(url) as client:
        sheet = TruthSheet(file, client.model(model), reading, reference, truth, depth_scale, new_labels)
        numbers = [number for number, _ in sheet.labels()]
        if not numbers:
            raise CaveatError(f"{file} has no row with a truth")
        flags = {name: True for name, given in [("confirm", confirm), ("replace", replace)] if given}

        def send(labels: Iterable[tuple[int, dict[str, Any]]], rows: list[int]) -> dict[str, set[int]]:
            reply = client.feedback(model, (label | flags for _, label in labels))
            return {name: {rows[at] for at in reply.get(name, ())} for name in _NOTES}

        found = send(sheet.labels(), numbers)
        if again := [number for number, _ in sheet.respelled(found["unknown"])]:
            second = send(sheet.respelled(found["unknown"]), again)
            found = {name: rows.difference(again) | second[name] for name, rows in found.items()}
    for note in sheet.notes():
        click.echo(f"note: {note}", err=True)
    stored = len(numbers) - len(found["unknown"])
    for name, rows in found.items():
        if rows:
            listed = ", ".join(map(str, sorted(rows)[:10])) + (", ..." if len(rows) > 10 else "")
            problem = f"{len(rows):,} row(s) " + _NOTES[name].format(model=model, rows=f"row {listed}")
            if not stored:
                raise CaveatError(problem)
            click.echo(f"note: {problem}", err=True)
    held = len(found["doubtful"] | found["conflicts"])
    click.echo(f"Stored {stored:,} truth(s){f', of which {held:,} need a person' * bool(held)}.", err=True)
