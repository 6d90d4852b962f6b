"""A bundle's history as text."""

import shlex
import time
from pathlib import Path

from caveat.versions.history import Entry, History, Measurement
from caveat.versions.store import Versions
from caveat.wording import number, page, printable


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


def rebuilding(name: str, folder: Path, versions: list[str], record: str | None) -> str:
    """Lines that say what to do about repairs that rest on erased answers. A database's URL is left out."""
    if folder.is_dir():  # Elsewhere, as in another container, nothing shows which of them are still kept.
        versions = [version for version in versions if Versions(folder).kept(version)]
    if not versions:
        return ""
    bundle, location = shlex.quote(str(folder)), shlex.quote(record or "URL")
    lines = [
        f'These versions of "{name}" were calibrated on an erased answer: {", ".join(versions)}. '
        "To rebuild the model without it, and to delete them, run:",
        f"  caveat repair {bundle} --record {location} --name {shlex.quote(name)} --force",
        *(f"  caveat versions {bundle} --discard {version}" for version in versions),
    ]
    return "".join(f"{printable(line)}\n" for line in lines)


def measurement(measured: Measurement) -> str:
    return page([f"On {measured.cases:,} cases:"], [("", "in service", "candidate"), *figures(measured)])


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
