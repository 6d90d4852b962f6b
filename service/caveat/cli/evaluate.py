"""`caveat evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import orjson

from caveat.bundle import find_bundle, read_bundle
from caveat.cli.data_options import data_options
from caveat.cli.job_options import EXISTING, by_option, time_option
from caveat.cli.options import option_flags
from caveat.cli.record import record_option, since_option
from caveat.cli.recorded import name_option, recorded_examples, require_one_source
from caveat.datasets.known import warn_of_seen
from caveat.datasets.load import DataOptions
from caveat.engine.predictor import Predictor
from caveat.errors import CaveatError
from caveat.files.writing import replacing
from caveat.kinds.load import load_labelled, load_unlabelled
from caveat.progress import say


@click.command()
@click.argument("model")
@click.argument("data", type=EXISTING, required=False)
@record_option(required=False)
@since_option
@name_option
@click.option(
    "--ood",
    type=EXISTING,
    multiple=True,
    help="Also measure how many of these unlabelled, foreign inputs are flagged. Can be repeated.",
)
@click.option(
    "--report",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    metavar="FILE.html",
    help="Also write an HTML report with plots to this file.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@option_flags()
@by_option
@time_option
@data_options
def evaluate(
    model: str,
    data: Path | None,
    location: str | None,
    since: float | None,
    name: str | None,
    ood: tuple[Path, ...],
    report: Path | None,
    as_json: bool,
    asked: dict[str, Any],
    by: str | None,
    time: str | None,
    options: DataOptions,
) -> None:
    """Measure a model, and say whether its promises hold.

    MODEL is a shipped model's name or a bundle's folder. DATA is labelled data that is new to the model, in the
    form that `caveat train` reads. With --record in place of DATA, the command uses a served model's audited
    truths, and treats the inputs marked foreign as an OOD set.
    """
    from caveat.calibration.timeline import Timeline
    from caveat.datasets.segments import segments_by
    from caveat.evaluation.assessment import assess, evaluator_for
    from caveat.wording import printable

    require_one_source(data, location, since, name, options)
    folder = find_bundle(model)
    bundle = read_bundle(folder)
    predictor = Predictor(bundle, "cpu")
    # Whatever can be refused is refused before the data is read.
    evaluator_for(predictor, asked | {"field_of_view": options.field_of_view})
    segments_by(bundle.manifest, by)
    if report:
        _check_report(report, folder)
    foreign = outside = None
    if data is None:
        [found] = recorded_examples(str(location), [name or bundle.name], [(folder, predictor)], since)
        examples, foreign, outside = found.examples, found.foreign, found.outside
    else:
        examples = load_labelled(data, bundle.manifest, options)
        warn_of_seen(bundle, examples, data)
    short = len({path.resolve().name for path in ood}) == len(set(ood))
    unfamiliar = {
        printable(path.resolve().name if short else str(path)): load_unlabelled(
            path, bundle.manifest, options
        )
        for path in ood
    }
    unfamiliar |= {"marked foreign": foreign} if foreign else {}
    periods = {} if time is None else Timeline.of(bundle.manifest, examples, time).periods()
    assessment = replace(assess(predictor, examples, unfamiliar, by, outside, **asked), periods=periods)
    if as_json:
        about = {"model": printable(bundle.name), "version": bundle.version, "task": bundle.manifest.task}
        click.echo(orjson.dumps(about | assessment.metrics, option=orjson.OPT_INDENT_2).decode())
    else:
        click.echo(assessment.summary())
    if report:
        from caveat.evaluation.report.page import render

        page = render(assessment, data.resolve().name if data else "its audited answers")
        with replacing(report) as file:
            file.write(page.encode())
        say(f"wrote {report}")


def _check_report(report: Path, bundle: Path) -> None:
    if report.suffix.lower() not in (".html", ".htm"):
        raise CaveatError(f"--report {report} must end in .html")
    if bundle.resolve() in report.resolve().parents:
        raise CaveatError(f"--report {report} is inside the bundle, whose folder must hold nothing else")
