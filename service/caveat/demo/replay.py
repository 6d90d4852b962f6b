"""A labelled stream sent through a real service, with the repairer beside it."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from caveat.bundle.folder import copy_bundle, read_version
from caveat.client import Client
from caveat.datasets.examples import Examples
from caveat.errors import CaveatError
from caveat.promises import PROMISES
from caveat.record.database import open_record
from caveat.repair.repairer import Repairer
from caveat.versions.history import read_history

_TRUTHS_A_STEP, _LONGEST_STEP, _PATIENCE = 5, 100, 120


@dataclass
class Replay:
    results: list[Any] = field(default_factory=list)
    broken: list[int] = field(default_factory=list)
    """After how many inputs the service called a promise broken."""
    repaired: list[int] = field(default_factory=list)
    held: list[int] = field(default_factory=list)


def replay(
    source: Path, stream: Examples, audit_share: float, report: Callable[[str], None], **asked: Any
) -> Replay:
    """On a copy of the bundle, and a record that is removed afterwards. Audited answers get their truth at once."""
    found, name = Replay(), source.resolve().name
    with tempfile.TemporaryDirectory() as scratch:
        folder, location = Path(scratch, "bundles", name), Path(scratch, "record")
        copy_bundle(source, folder)
        with (
            service(folder, location, audit_share) as url,
            Client(url, api_key="") as client,
            open_record(location) as record,
        ):
            repairer, said, suspended = Repairer(record, folder), "", False
            for chunk in stream.chunks(min(round(_TRUTHS_A_STEP / audit_share), _LONGEST_STEP)):
                found.results += (results := client.predict(name, list(chunk.inputs), **asked))
                pairs, count = zip(results, chunk.truths, strict=True), len(found.results)
                if not (labels := [{"id": r.id, "truth": truth} for r, truth in pairs if r.audit]):
                    continue
                client.feedback(name, labels)
                live, news = client.promises(name), []
                if breaks := list(_breaks(live)):
                    found.broken.append(count)
                if live["suspended"] and not suspended:
                    news.append(
                        f"{', '.join(live['suspended'])} is suspended: its answers now go to a person."
                    )
                suspended = bool(live["suspended"])
                if why := repairer.due():
                    # Of the tries that end alike, such as those that wait for truths, only the first is told.
                    outcome = repairer.repair(why).splitlines()[0].partition(" `caveat promote")[0]
                    if outcome.startswith("Repaired") or outcome[:4] != said[:4]:
                        news.append(said := outcome)
                if news:
                    report(
                        "\n  ".join(
                            [f"After {count:,} inputs, {'; '.join([why or 'broken', *breaks])}.", *news]
                        )
                    )
                if repairer.outdated:
                    found.repaired.append(count)
                    wait_for_swap(client, folder)
                    repairer = Repairer(record, folder)
                elif not found.held and read_history(folder).held:
                    found.held.append(count)
            if doubtful := client.promises(name)["doubtful"]:
                report(
                    f"{doubtful:,} truth(s) were so far off that they wait for a person, and are not used."
                )
    return found


def _breaks(live: dict[str, Any]) -> Iterator[str]:
    for name in (promise.name for promise in PROMISES):
        if live[name]["status"] == "broken" and (since := live[name]["since_break"]):
            yield (
                f"{name} is {since['observed']:.0%} of the last {since['examples']} truths, "
                f"where {live[name]['promised']:.0%} is promised"
            )


def wait_for_swap(client: Client, folder: Path) -> None:
    _wait(lambda: client.model(folder.name)["version"] == read_version(folder))


@contextmanager
def service(folder: Path, location: Path, audit_share: float) -> Iterator[str]:
    """On a free port of the loopback address, with none of the user's own settings."""
    settings = {name: value for name, value in os.environ.items() if not name.startswith("CAVEAT_")}
    command = [
        "serve",
        folder,
        "--port",
        0,
        "--record",
        location,
        "--audit-share",
        audit_share,
        "--device",
        "cpu",
    ]
    log = location.with_name("service.log")
    with log.open("wb") as file:
        process = subprocess.Popen(
            [sys.executable, "-m", "caveat", *map(str, command)],
            env=settings | {"CAVEAT_POLL_SECONDS": "0.1", "CAVEAT_WORKERS": "1"},
            stdout=file,
            stderr=file,
        )

    def url() -> str | None:
        lines = log.read_text().splitlines(keepends=True)
        if process.poll() is not None:
            raise CaveatError(f"the service did not start: {''.join(lines[-1:])}")
        logged = (orjson.loads(line) for line in lines if line.startswith("{") and line.endswith("\n"))
        return next((line["url"] for line in logged if "url" in line), None)

    try:
        yield _wait(url)
    finally:
        process.terminate()
        process.wait()


def _wait(condition: Callable[[], Any]) -> Any:
    end = time.monotonic() + _PATIENCE
    while not (found := condition()):
        if time.monotonic() > end:
            raise CaveatError(f"the service did not answer within {_PATIENCE} s")
        time.sleep(0.05)
    return found
