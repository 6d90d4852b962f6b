"""An assessment as one HTML page that loads nothing and runs no script."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from caveat.evaluation import Assessment
from caveat.evaluation.report.breakdowns import breakdowns
from caveat.evaluation.report.cases import scenes, worst_cases
from caveat.evaluation.report.plots import plots
from caveat.wording import LABEL_READING, automation, figure_rows, label_rows, percent, printable

# Only the product's own commands, flags and options: a label may hold backticks too.
_CODE = re.compile(r"`((?:caveat |--)[a-z -]+|[a-z]+_[a-z_]+|tolerance|costs|accept)`")


def render(assessment: Assessment, data: str) -> str:
    """`data` is what the reader calls the labelled examples."""
    bundle = assessment.predictor.bundle
    depth = bundle.manifest.has_maps
    templates = Environment(
        loader=PackageLoader("caveat.evaluation.report", ""),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": percent, "with_code": _with_code}
    overall = {name: figure for name, figure in assessment.metrics.items() if "_by_" not in name}
    return templates.get_template("page.html").render(
        bundle=bundle,
        data=data,
        statements=assessment.statements(),
        breakdowns=breakdowns(assessment),
        hints=[]
        if assessment.evaluator.levels or bundle.manifest.labels
        else automation(bundle.manifest, assessment.metrics),
        label_reading=LABEL_READING,
        label_rows=label_rows(assessment.metrics),
        figures=figure_rows(overall, bundle.manifest.targets),
        plots=plots(assessment),
        cases=[] if depth else worst_cases(assessment),
        scenes=scenes(assessment) if depth else [],
    )


def _as_text(value: Any) -> Any:
    return value if isinstance(value, Markup) else printable(str(value))


def _with_code(text: str) -> Markup:
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(printable(text)))))
