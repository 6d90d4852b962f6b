"""`caveat repair`."""

import signal
import threading
from pathlib import Path

import click

from caveat.bundle import find_bundle
from caveat.cli.job_options import FiniteRange
from caveat.cli.record import record_option, since_option
from caveat.cli.recorded import name_option


@click.command()
@click.argument("bundle")
@record_option()
@click.option("--watch", is_flag=True, help="Keep running, and repair whenever a promise is broken.")
@click.option(
    "--every",
    metavar="SECONDS",
    type=FiniteRange(0, 86400, min_open=True),
    default=5,
    help="Between looks, with --watch.",
)
@since_option
@name_option
def repair(
    bundle: str, location: str, watch: bool, every: float, since: float | None, name: str | None
) -> None:
    """Restore a served model's promises from the record's audited truths.

    BUNDLE is changed in place, so a service that serves it takes the new version at once, and the old one is kept
    for `caveat rollback`. With --watch, BUNDLE may also be a folder of bundles. Too few truths are no error.
    """
    from caveat.record.database import Record, open_record
    from caveat.repair.repairer import Repairer, watch_folder

    folder = Path(bundle) if watch and Path(bundle).is_dir() else find_bundle(bundle)
    folder = folder.absolute()
    if not watch:
        with open_record(location) as record:
            click.echo(Repairer(record, folder, name, since).repair())
        return
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    with Record(location) as record:
        for line in watch_folder(record, folder, name, since, lambda: stop.wait(every)):
            click.echo(line)
