"""Whether each promise holds, in plain sentences."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from caveat.evaluation.checking import Checks
from caveat.evaluation.evaluator import Evaluator
from caveat.promises.accepted_error import AcceptedError
from caveat.promises.base import OTHER_VALUES, TOTAL, Part, Promise
from caveat.promises.checks import Check, Status
from caveat.tasks.figures.base import Figures
from caveat.wording import MOST_ROWS, asked, percent

_SHORTFALLS: dict[Status, str] = {"broken": "does not hold", "in doubt": "is in doubt"}


class Statement(NamedTuple):
    status: Status | None
    """None where it judges no promise."""
    text: str


def statements(evaluator: Evaluator, checks: Checks, metrics: dict[str, Any]) -> list[Statement]:
    said = list(_baseline(evaluator.figures, metrics))
    for name, promise in evaluator.promises.each.items():
        if total := checks.promised[name].get(TOTAL):
            parts = [*checks.promised[name].values(), *checks.values.get(name, {}).values()]
            short = total.status == "holds" and any(part.status in _SHORTFALLS for part in parts)
            said.append(_judged(promise, evaluator.figures, total, " overall" * short))
        said += [
            Statement(status, f"It {verb} for the class{'es' * (len(named) > 1)} {', '.join(named)}.")
            for status, verb in _SHORTFALLS.items()
            if (named := _short(promise, checks.labels[name], status))
        ]
        said += _REMARKS[name](checks, metrics) if name in _REMARKS else ()
    said += [*_levels(evaluator, checks), *_segments(evaluator, checks, metrics)]
    for name, found in metrics.get("ood", {}).items():
        flagged = (
            f'Of the {found["examples"]:,} inputs in "{name}", {percent(found["flagged"])} were flagged.'
        )
        said.append(Statement(None, flagged))
    statuses = {statement.status for statement in said}
    if "broken" in statuses:
        advice = (
            "This data probably differs from what the model was calibrated on. If it is what the model will meet, "
            "`caveat calibrate` restores the promises from a labelled sample of it."
        )
    else:
        advice = "More labelled examples, given to `caveat calibrate`, would settle what is in doubt."
    return [*said, Statement(None, advice)] if statuses & {"broken", "in doubt"} else said


def _baseline(figures: Figures, metrics: dict[str, Any]) -> Iterator[Statement]:
    if not metrics.get("beats_baseline", True):
        yield Statement(
            None,
            f"Warning: the model{' of some target' * (len(figures.spec.targets) > 1)} is no better than always "
            f"answering with {figures.constant}, beyond what chance explains. Wide intervals or sets can "
            "still keep the promises. The model needs more examples, or more informative inputs.",
        )


def _judged(promise: Promise[Any], figures: Figures, check: Check, scope: str = "") -> Statement:
    name, count = promise.title, f"{check.found.examples:,}"
    verdict = {
        "holds": f"The {name} promise holds",
        "too few": f"There are too few independent examples to judge the {name} promise",
        "in doubt": f"The {name} promise is in doubt",
        "broken": f"The {name} promise does not hold",
    }[check.status]
    finding = promise.finding.format(
        observed=percent(promise.shown(1 - check.found.value)),
        promised=asked(promise.shown(1 - check.promise)),
        count=count,
        region=figures.region,
        examples=figures.examples.format(count=count),
    )
    extreme = (
        f"as {'little' if promise.counts_hits else 'much'} as {percent(promise.shown(1 - check.lowest))}"
    )
    if check.found.value >= check.promise - 1e-12:
        chance = ""
    elif not check.holds:
        chance = f" Sampling error can give {extreme}, which does not explain it."
    elif check.status == "in doubt":
        chance = f" With so few calibration or test examples, chance can give {extreme}."
    else:
        chance = f" That is within sampling error, which can give {extreme}."
    return Statement(check.status, f"{verdict}{scope}: {finding}.{chance}")


def _levels(evaluator: Evaluator, checks: Checks) -> Iterator[Statement]:
    """Where the `max_error` that was asked for accepts nothing, and any other of the table's that falls short."""
    max_error, promise = evaluator.options.max_error, evaluator.promises[AcceptedError]
    if max_error and not checks.promised[promise.name]:
        limit = f"a `max_error` of {asked(max_error)}" if isinstance(max_error, float) else "its `max_error`"
        yield Statement(None, f"No answer was sure enough to be accepted at {limit}.")
    for level, check in checks.at_levels.items():
        if level != max_error and not check.holds:
            yield _judged(promise, evaluator.figures, check)


def _short(promise: Promise[Any], checks: Mapping[str, Check], status: Status) -> list[str]:
    return [
        f'"{name}" ({percent(promise.shown(1 - check.found.value))} of {check.found.examples:,})'
        for name, check in checks.items()
        if check.status == status
    ][:MOST_ROWS]


def _lowest_class(checks: Checks, metrics: dict[str, Any]) -> Iterator[Statement]:
    if not (shares := metrics.get("coverage_by_class")):
        return
    least, classes = min(shares, key=shares.__getitem__), checks.labels["coverage"]
    lowest = f'the lowest is "{least}", at {percent(shares[least])}'
    if not classes:
        yield Statement(None, f"This model does not promise coverage for each class; {lowest}.")
    elif not any(check.status in _SHORTFALLS for check in classes.values()):
        yield Statement(
            "holds",
            f"No class is significantly below the promise; {lowest}.",
        )


def _uneven_alarms(checks: Checks, metrics: dict[str, Any]) -> Iterator[Statement]:
    often = 2 * metrics["false_alarm_rate"]
    shares = checks.flagged_by_class.items()
    if uneven := [
        f'"{name}" ({percent(share.value)})'
        for name, share in shares
        if share.value > often and share.bounds[0] > often / 2
    ][:MOST_ROWS]:
        yield Statement(
            None,
            "That promise is over all classes together, and these classes are flagged far more often: "
            f"{', '.join(uneven)}.",
        )


_REMARKS = {"coverage": _lowest_class, "false_alarms": _uneven_alarms}


def _segments(evaluator: Evaluator, checks: Checks, metrics: dict[str, Any]) -> list[Statement]:
    said, by = [], f'"{metrics.get("by")}"'
    advice = " The model was not calibrated for each value separately: see `--by` in `caveat calibrate`."
    for promised in (True, False):
        for name, values in checks.values.items():
            own = {
                value: check for value, check in values.items() if (value in checks.own_values) == promised
            }
            if (
                promised
                and checks.own_values
                and (pool := checks.promised[name].get(Part(segment=len(checks.own_values))))
            ):
                own[OTHER_VALUES] = pool
            promise = evaluator.promises.each[name]
            for status, verb in _SHORTFALLS.items():
                if named := ", ".join(_short(promise, own, status)):
                    text = (
                        f"The {promise.title} promise {verb} where {by} is {named}.{advice * (not promised)}"
                    )
                    said.append(Statement(status if promised else None, text))
    if said or not checks.values:
        return said
    return [Statement("holds", f"No value of {by} is significantly below the promise.")]
