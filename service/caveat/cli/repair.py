"""`caveat repair` and `caveat promote`."""

import signal
import threading
from collections.abc import Callable
from pathlib import Path

import click

from caveat.bundle import find_bundle
from caveat.cli.job_options import FiniteRange
from caveat.cli.record import record_option, since_option
from caveat.cli.recorded import name_option

every_option = click.option(
    "--every",
    metavar="SECONDS",
    type=FiniteRange(0, 86400, min_open=True),
    default=5,
    help="Seconds between checks of the record, with --watch.",
)


@click.command()
@click.argument("bundle")
@record_option()
@click.option("--watch", is_flag=True, help="Keep running, and repair whenever a promise is broken.")
@click.option("--force", is_flag=True, help="Put the repair in service even if the gate would hold it.")
@every_option
@since_option
@name_option
def repair(
    bundle: str, location: str, watch: bool, force: bool, every: float, since: float | None, name: str | None
) -> None:
    """Restore a served model's promises from its truths.

    The repair is fitted to the record's audited truths. If it passes the gate, it replaces BUNDLE in place, and
    a running service takes it at once. If the gate doubts it, it is held for a person. With --watch, BUNDLE may
    also be a folder of bundles.
    """
    from caveat.record.database import Record, open_record
    from caveat.repair.repairer import Repairer, watch_folder

    if watch and force:
        raise click.UsageError(
            "--force is for one repair that a person has checked, so it cannot go with --watch"
        )
    folder = (Path(bundle) if watch and Path(bundle).is_dir() else find_bundle(bundle)).absolute()
    if not watch:
        with open_record(location) as record:
            click.echo(Repairer(record, folder, name, since).repair(force=force))
        return
    with Record(location) as record:
        for line in watch_folder(record, folder, name, since, _stopped(every)):
            click.echo(line)


@click.command()
@click.argument("candidate")
@click.argument("bundle")
@record_option(required=False, from_environment=True)
@click.option("--watch", is_flag=True, help="Wait for enough truths to decide.")
@click.option(
    "--force", is_flag=True, help="Put CANDIDATE in service without the gate. This needs no record."
)
@every_option
@since_option
@name_option
def promote(
    candidate: str,
    bundle: str,
    location: str | None,
    watch: bool,
    force: bool,
    every: float,
    since: float | None,
    name: str | None,
) -> None:
    """Test a retrained model, and put it in service.

    CANDIDATE is a bundle's folder, or the version of a held candidate. It answers the recorded inputs again,
    and is compared with BUNDLE on their audited truths. It replaces BUNDLE if it keeps its promises and is no
    worse. Otherwise it is held, or the command says how many more truths it needs.
    """
    from caveat.record.database import open_record
    from caveat.repair import promote as promoting
    from caveat.versions.store import Versions

    folder = find_bundle(bundle).absolute()
    source = Versions(folder).kept(candidate) or find_bundle(candidate)
    if force:
        click.echo(promoting.force(source, folder))
        return
    if location is None:
        raise click.UsageError("give --record, whose truths judge the candidate, or --force")
    stopped = _stopped(every) if watch else lambda: True
    with open_record(location) as record:
        for said in promoting.promote(record, source, folder, name, since, stopped):
            click.echo(said)


def _stopped(seconds: float) -> Callable[[], bool]:
    """It waits that long, unless the process is told to stop."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    return lambda: stop.wait(seconds)
