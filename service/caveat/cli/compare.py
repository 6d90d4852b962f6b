"""`caveat compare`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import orjson

from caveat.bundle import find_bundle, read_bundle
from caveat.cli.data_options import data_options
from caveat.cli.job_options import EXISTING
from caveat.cli.options import option_flags
from caveat.cli.record import record_option, since_option
from caveat.cli.recorded import name_option, recorded_examples, require_one_source
from caveat.datasets.known import warn_of_seen
from caveat.datasets.load import DataOptions
from caveat.engine.predictor import Predictor
from caveat.errors import CaveatError
from caveat.kinds.load import load_labelled


@click.command()
@click.argument("first")
@click.argument("second")
@click.argument("data", type=EXISTING, required=False)
@record_option(required=False)
@since_option
@name_option
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@option_flags()
@data_options
def compare(
    first: str,
    second: str,
    data: Path | None,
    location: str | None,
    since: float | None,
    name: str | None,
    as_json: bool,
    asked: dict[str, Any],
    options: DataOptions,
) -> None:
    """Say which of two models is better.

    FIRST and SECOND are shipped models' names or bundles' folders. They are judged on DATA, in the form that
    `caveat train` reads, or on the audited truths of a --record. The examples must be new to both models. The
    command also says whether the difference could be luck.
    """
    from caveat.evaluation import assess
    from caveat.evaluation.compare import differences, require_comparable, summary
    from caveat.wording import printable

    require_one_source(data, location, since, name, options)
    folders = find_bundle(first), find_bundle(second)
    one, other = (Predictor(read_bundle(folder), "cpu") for folder in folders)
    require_comparable(one.manifest, other.manifest)
    asked = {"confidence": one.default_options.confidence} | asked
    if data is None:
        assert location is not None
        recorded = [name] if name else [one.bundle.name, other.bundle.name]
        judged = [(folders[0], one), (folders[1], other)]
        ours, theirs = (found.examples for found in recorded_examples(location, recorded, judged, since))
    else:
        ours, theirs = (load_labelled(data, each.manifest, options) for each in (one, other))
        warn_of_seen(one.bundle, ours, data)
        warn_of_seen(other.bundle, theirs, data)
        if list(ours.names) != list(theirs.names):
            raise CaveatError(f"the two models do not read the same examples from {data}")
    assessments = assess(one, ours, **asked), assess(other, theirs, **asked)
    found, names = differences(*assessments), (printable(first), printable(second))
    if not as_json:
        click.echo(summary(names, assessments, found))
        return
    better = next(iter(found.values())).better
    document = {
        "better": None if better is None else names[better],
        "examples": len(ours),
        "losses": {loss: asdict(difference) for loss, difference in found.items()},
    }
    click.echo(orjson.dumps(document, option=orjson.OPT_INDENT_2).decode())
