"""A bundle's history as text."""

import shlex
import time

from caveat.versions.history import Entry, History, Measurement
from caveat.wording import number, printable


def listing(history: History, bundle: str) -> str:
    """Newest first."""
    lines = [line for entry in reversed(history.held) for line in _lines(entry, "held")]
    for age, entry in enumerate(reversed(history.served)):
        lines += _lines(entry, "earlier" if age else "in service")
    if history.waiting:
        lines += ["", f"No repair is made: {history.waiting}."]
    if history.held:
        lines += ["", choices(history.held[-1].version, bundle)]
    return "\n".join(map(printable, lines))


def choices(version: str, bundle: str) -> str:
    """What a person can do with a held candidate."""
    folder = shlex.quote(bundle)
    return (
        f"`caveat promote {version} {folder} --force` puts it in service, and "
        f"`caveat versions {folder} --discard {version}` deletes it."
    )


def timestamp(seconds: float | None = None) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def figures(measured: Measurement) -> list[tuple[str, str, str]]:
    """Each figure's name, and its value for the version in service and for the candidate."""

    def written(value: float | None) -> str:
        return "-" if value is None else number(value)

    return [(each.name, written(each.current), written(each.candidate)) for each in measured.figures]


def _lines(entry: Entry, state: str) -> list[str]:
    cause = entry.cause + " --force" * entry.forced + (f", after {entry.parent}" if entry.parent else "")
    lines = [f"{entry.version}  {state:10}  {timestamp(entry.time)}  {cause}", f"    {entry.reason}"]
    if entry.gate:
        changes = "; ".join(f"{name} {old} -> {new}" for name, old, new in figures(entry.gate))
        lines.append(f"    on {entry.gate.cases:,} cases: {changes}")
    return lines
