"""Whether each promise holds, in plain sentences."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from caveat.evaluation.findings import Checks
from caveat.evaluation.wording import MOST_ROWS, asked, holder, percent
from caveat.promises.checks import Check, Status

_SHORTFALLS: dict[Status, str] = {"broken": "does not hold", "in doubt": "is in doubt"}


class Statement(NamedTuple):
    status: Status | None
    """None where it judges no promise."""
    text: str


def statements(task: str, checks: Checks, metrics: dict[str, Any]) -> list[Statement]:
    said = [
        *_baseline(task, metrics),
        _coverage(task, checks),
        *_classes(checks, metrics),
        _false_alarms(checks.unflagged),
        *_uneven_alarms(checks),
        *_accepted(checks, metrics),
        *_segments(checks, metrics),
    ]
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


def _baseline(task: str, metrics: dict[str, Any]) -> Iterator[Statement]:
    if not metrics.get("beats_baseline", True):
        constant = "the labels' shares" if task == "classification" else "the mean"
        yield Statement(
            None,
            f"Warning: the model{' of some target' * (task == 'multi_regression')} is no better than always answering "
            f"with {constant}, beyond what chance explains. The promises can hold even so, by wide answers. It needs "
            "more examples, or inputs that tell more.",
        )


def _judged(name: str, check: Check, finding: str, extreme: str, scope: str = "") -> Statement:
    verdict = {
        "holds": f"The {name} promise holds",
        "too few": f"There are too few independent examples to judge the {name} promise",
        "in doubt": f"The {name} promise is in doubt",
        "broken": f"The {name} promise does not hold",
    }[check.status]
    if check.found.value >= check.promise - 1e-12:
        chance = ""
    elif not check.holds:
        chance = f" Sampling error can give {extreme}, which does not explain it."
    elif check.status == "in doubt":
        chance = f" With so few examples to calibrate or to judge it, chance can give {extreme}."
    else:
        chance = f" That is within sampling error, which can give {extreme}."
    return Statement(check.status, f"{verdict}{scope}: {finding}.{chance}")


def _coverage(task: str, checks: Checks) -> Statement:
    check = checks.coverage
    count = f"{check.found.examples:,}"
    what = f"the pixels of {count} photos" if task == "depth" else f"{count} examples"
    held = percent(check.found.value)
    finding = (
        f"the {holder(task)} held the truth for {held} of {what}, where {asked(check.promise)} is promised"
    )
    parts = [*checks.classes.values(), *(each.coverage for each in checks.segments.values())]
    short = check.holds and any(part.status in ("broken", "in doubt") for part in parts)
    return _judged("coverage", check, finding, f"as little as {percent(check.lowest)}", " overall" * short)


def _false_alarms(check: Check) -> Statement:
    flagged, most = percent(1 - check.found.value), asked(1 - check.promise)
    finding = f"{flagged} were flagged as unfamiliar, where at most {most} is promised"
    return _judged("false-alarm", check, finding, f"as much as {percent(1 - check.lowest)}")


def _accepted(checks: Checks, metrics: dict[str, Any]) -> Iterator[Statement]:
    """The level that was asked for, and any other of the table's that falls short."""
    max_error = metrics.get("max_error")
    if max_error and not any(f"{level:.6g}" == f"{max_error:.6g}" for level in checks.accepted):
        yield Statement(
            None, f"No answer was sure enough to be accepted at a `max_error` of {asked(max_error)}."
        )
    for level, check in checks.accepted.items():
        if f"{level:.6g}" == f"{max_error or 0:.6g}" or not check.holds:
            finding = (
                f"{percent(1 - check.found.value)} of the {check.found.examples:,} accepted answers were wrong, "
                f"where at most {asked(level)} is promised"
            )
            yield _judged("accepted-error", check, finding, f"as much as {percent(1 - check.lowest)}")


def _short(checks: Mapping[str, Check], status: Status, misses: bool = False) -> list[str]:
    return [
        f'"{name}" ({percent(1 - check.found.value if misses else check.found.value)} of {check.found.examples:,})'
        for name, check in checks.items()
        if check.status == status
    ][:MOST_ROWS]


def _classes(checks: Checks, metrics: dict[str, Any]) -> list[Statement]:
    if not (shares := metrics.get("coverage_by_class")):
        return []
    said = [
        Statement(status, f"It {verb} for the class{'es' * (len(named) > 1)} {', '.join(named)}.")
        for status, verb in _SHORTFALLS.items()
        if (named := _short(checks.classes, status))
    ]
    least = min(shares, key=shares.__getitem__)
    lowest = f'the lowest is "{least}", at {percent(shares[least])}'
    if not checks.classes:
        return [Statement(None, f"This model promises nothing for a single class; {lowest}.")]
    return said or [
        Statement(
            "holds",
            f"No class falls short by more than chance in calibration and testing explains; {lowest}.",
        )
    ]


def _uneven_alarms(checks: Checks) -> Iterator[Statement]:
    often = 2 * (1 - checks.unflagged.promise)
    shares = checks.flagged_by_class.items()
    if uneven := [
        f'"{name}" ({percent(share.value)})'
        for name, share in shares
        if share.value > often and share.bounds[0] > often / 2
    ][:MOST_ROWS]:
        yield Statement(
            None,
            f"That promise is over all classes, and these are flagged far more often: {', '.join(uneven)}.",
        )


def _segments(checks: Checks, metrics: dict[str, Any]) -> Iterator[Statement]:
    if not checks.segments:
        return
    by, said = f'"{metrics["by"]}"', False
    for promised in (True, False):
        own = {name: each for name, each in checks.segments.items() if each.promised == promised}
        for promise, found in {
            "coverage": {name: each.coverage for name, each in own.items()},
            "false-alarm": {name: each.unflagged for name, each in own.items()},
            "accepted-error": {name: each.accepted for name, each in own.items() if each.accepted},
        }.items():
            for status, verb in _SHORTFALLS.items():
                if named := ", ".join(_short(found, status, misses=promise != "coverage")):
                    said, advice = (
                        True,
                        " The model was not calibrated for that by itself: see `--by` in `caveat calibrate`.",
                    )
                    text = f"The {promise} promise {verb} where {by} is {named}.{advice * (not promised)}"
                    yield Statement(status if promised else None, text)
    if not said:
        yield Statement("holds", f"No value of {by} falls short by more than chance explains.")
