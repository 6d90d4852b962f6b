"""Figures and tables in plain words, for the terminal and for the report."""

import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from caveat.bundle.manifest import Manifest, Target
from caveat.promises import PROMISES

MOST_ROWS = 20
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\ud800-\udfff]")


def percent(share: float) -> str:
    return f"{share:.1%}"


def number(value: float, digits: int = 4) -> str:
    """With an exponent only where it would be a long row of zeros."""
    whole = 10 ** (digits - 1) <= abs(value) < 1e15
    return f"{value:,.0f}" if whole else f"{value:,.{digits}g}"


def amount(value: float, unit: str | None, digits: int = 4) -> str:
    return f"{number(value, digits)} {unit or ''}".rstrip()


def asked(share: float) -> str:
    return f"{100 * share:.6g}%"


FIGURES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "examples": ("examples", "{:,}".format),
    "answers_right": ("answers that were right", percent),
    "accuracy": ("accuracy", percent),
    "baseline_accuracy": ("accuracy of the commonest label", percent),
    "auc": ("AUC", "{:.3f}".format),
    "stated_auc": ("AUC of the stated confidence alone", "{:.3f}".format),
    "mean_cost": ("mean cost", "{:.3f}".format),
    "surest_half_accuracy": ("accuracy of the surest half", percent),
    "delta1": ("δ1 (within 25% of the truth)", "{:.3f}".format),
    "abs_rel": ("AbsRel", "{:.3f}".format),
    "rmse": ("RMSE", number),
    "baseline_rmse": ("RMSE of the mean", number),
    "mae": ("mean absolute error", number),
    "surest_half_rmse_ratio": ("RMSE of the surest half, over all", "{:.2f}".format),
    "nll": ("NLL", "{:.3f}".format),
    "baseline_nll": ("NLL of the labels' shares", "{:.3f}".format),
    "calibration_error": ("calibration error of the network", "{:.3f}".format),
    "mean_set_size": ("mean set size", "{:.2f}".format),
    "mean_width": ("mean interval width", number),
    "median_upper_over_lower": ("median upper/lower", "{:.2f}".format),
    "coverage": ("coverage", percent),
    "coverage_by_class": ("coverage of", percent),
    "coverage_by_distance": ("coverage at", percent),
    "coverage_by_segment": ("coverage within", percent),
    "coverage_by_period": ("coverage in period", percent),
    "false_alarms": ("false alarms", percent),
    "false_alarms_by_class": ("false alarms of", percent),
    "false_alarms_by_period": ("false alarms in period", percent),
    "missed": ("cases accepted as another label", percent),
    "accepted_error": ("error of the accepted answers", percent),
}
"""What a reader calls each figure and how it is written, in the table's order. A `number` is in its target's unit."""


def figure_rows(metrics: dict[str, Any], targets: Sequence[Target], worst: int = 5) -> list[tuple[str, str]]:
    """Of more than `MOST_ROWS` classes or segments, only the `worst` are listed."""
    rows: list[tuple[str, str]] = []
    promised = {promise.name: (promise.name.replace("_", " "), percent) for promise in PROMISES}
    for key, (title, written) in (
        FIGURES | {name: promised[name] for name in promised if name not in FIGURES}
    ).items():
        found = metrics.get(key)
        if written is number and found is not None:
            for target in targets:
                name, value = (f", {target.name}", found[target.name]) if targets[1:] else ("", found)
                rows += [] if value is None else [(title + name, amount(value, target.unit))]
        elif not isinstance(found, dict):
            rows += [] if found is None else [(title, written(found))]
        elif "_by_" in key and len(found) > MOST_ROWS:
            end = "lowest" if key.startswith("coverage") else "highest"
            names = sorted(found, key=found.__getitem__, reverse=end == "highest")[:worst]
            rows += [(f"{title} {name} (among the {end})", written(found[name])) for name in names]
        else:
            rows += [
                (f"{title} {name}", written(value)) for name, value in found.items() if value is not None
            ]
    for name, found in metrics.get("ood", {}).items():
        rows.append((f"{name}: flagged", percent(found["flagged"])))
        rows.append((f"{name}: AUROC", f"{found['auroc']:.3f}"))
        rows.append((f"{name}: AUROC of vacuity alone", f"{found['vacuity_auroc']:.3f}"))
    return rows


_AT_A_LEVEL: dict[str, tuple[str, Callable[[Any], str]]] = {
    "share": ("accepted", percent),
    "error": ("of those wrong", percent),
    "stated_share": ("by the stated confidence alone", percent),
    "more_labels": ("more labels needed", lambda count: f"about {count:,}" if count else "out of reach"),
}


def accepted_rows(metrics: dict[str, Any]) -> list[tuple[str, ...]]:
    """With a heading. Empty for a model that cannot limit its error."""
    levels = metrics.get("accepted", {})
    shown = {
        name: own
        for name, own in _AT_A_LEVEL.items()
        if name == "error" or any(name in found for found in levels.values())
    }
    rows = [
        (
            asked(float(level)),
            *(written(found[name]) if name in found else "-" for name, (_, written) in shown.items()),
        )
        for level, found in levels.items()
    ]
    return rows and [("max_error", *(title for title, _ in shown.values())), *rows]


def label_rows(metrics: dict[str, Any]) -> list[tuple[str, ...]]:
    """With a heading. Of more than `MOST_ROWS` labels, those that are missed most. Empty for a model of numbers."""
    shares = metrics.get("label_shares", {})
    worst = set(sorted(shares, key=lambda label: -shares[label]["missed"])[:MOST_ROWS])
    rows = [(label, *map(percent, own.values())) for label, own in shares.items() if label in worst]
    return rows and [("label", "passed", "stopped", "missed", "to a person"), *rows]


LABEL_READING = (
    'The effect on each label. "passed" is the share of all inputs that is accepted as another label. The other '
    'columns are shares of the cases of that label: "stopped" are accepted correctly, and "missed" are accepted as '
    "another label, which `max_missed` limits."
)


def wrong_when(manifest: Manifest) -> str:
    return (
        "A photo is wrong when its mean error is"
        if manifest.has_maps
        else "A number is wrong when it misses by"
    )


def automation(manifest: Manifest, metrics: dict[str, Any]) -> list[str]:
    """The tables of what can be accepted, or what it would take to have one."""
    labels = [page([LABEL_READING], rows) for rows in [label_rows(metrics)] if rows]
    if accepted := accepted_rows(metrics):
        reading = "The share that can be accepted with no person, if at most `max_error` of those answers may be wrong."
        if "tolerance" in metrics:
            reading += f" {wrong_when(manifest)} more than {metrics['tolerance']}."
        if any(found.get("more_labels", 0) is None for found in metrics["accepted"].values()):
            reading += (
                " A level is out of reach where even the surest answers are wrong more often than that."
            )
        return [*labels, page([reading], accepted)]
    if len(manifest.targets) == 1 and not manifest.calibration.scores_only:
        return ["Add --tolerance, such as 5 or 10%, to see what share can be accepted with no person."]
    return labels


def page(said: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Sentences, then a table whose first column names each row."""
    cells = [[printable(cell) for cell in row] for row in rows]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    table = [
        "  ".join(["", title.ljust(first), *map(str.rjust, values, others)]).rstrip()
        for title, *values in cells
    ]
    return "\n".join(
        [*(textwrap.fill(printable(sentence), 100, break_on_hyphens=False) for sentence in said), "", *table]
    )


def printable(text: str) -> str:
    """A label or a file's name can hold line breaks, a terminal's escape codes, or bytes that are not text."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
