"""`caveat serve`."""

from pathlib import Path

import click


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(path_type=Path))
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1; env: CAVEAT_HTTP_HOST]")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="The port to listen on. 0 picks a free port.  [default: 8000; env: CAVEAT_HTTP_PORT]",
)
@click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"], case_sensitive=False),
    help="Where the models run. auto uses the GPU if it works, and otherwise the CPU.  [default: auto; "
    "env: CAVEAT_DEVICE]",
)
@click.option(
    "--threads",
    type=click.IntRange(1, 1024),
    help="The number of threads for each model in each worker.  [default: the cores, shared out; env: "
    "CAVEAT_THREADS]",
)
@click.option(
    "--workers",
    type=click.IntRange(1, 256),
    help="The number of processes that answer requests.  [default: as many as the cores and memory allow; "
    "env: CAVEAT_WORKERS]",
)
@click.option(
    "--record",
    metavar="DIR|URL",
    help="Store answers and their truths in this folder (SQLite), or at this postgresql:// URL.  [env: "
    "CAVEAT_RECORD]",
)
@click.option(
    "--audit-share",
    type=click.FloatRange(0, 1),
    help="The share of answers that is drawn at random for the audit of the promises.  [default: 0.05; "
    "env: CAVEAT_AUDIT_SHARE]",
)
@click.option(
    "--keep-accepting",
    is_flag=True,
    default=None,
    help="Go on accepting answers while a promise about them is broken.  [env: CAVEAT_KEEP_ACCEPTING]",
)
@click.option(
    "--keep-days",
    type=click.FloatRange(0, min_open=True),
    help="Remove an answer that has no truth after this many days.  [default: 90; env: CAVEAT_KEEP_DAYS]",
)
@click.option(
    "--keep-labelled-days",
    type=click.FloatRange(0, min_open=True),
    help="Remove even a labelled answer after this many days.  [default: never; env: "
    "CAVEAT_KEEP_LABELLED_DAYS]",
)
@click.option(
    "--keep-inputs",
    metavar="SIZE",
    help="The most space that inputs may take in the record. 0 stores no inputs.  [default: 10GB; env: "
    "CAVEAT_KEEP_INPUTS]",
)
def serve(
    paths: tuple[Path, ...],
    host: str | None,
    port: int | None,
    device: str | None,
    threads: int | None,
    workers: int | None,
    record: str | None,
    **of_record: object,
) -> None:
    """Serve models over HTTP.

    PATH is a bundle, a folder of bundles or a shipped model's name (env: CAVEAT_PATHS). With none, the
    shipped models are served. Bundles that are added, replaced or removed take effect while it runs.
    """
    # Imported here, so that `caveat --help` does not wait for FastAPI.
    from caveat.server.run import run
    from caveat.server.settings import read_settings

    settings = read_settings(
        paths=paths or None,
        http_host=host,
        http_port=port,
        device=device,
        threads=threads,
        workers=workers,
        record=record,
        **of_record,
    )
    for name, value in of_record.items():
        if value is not None and not settings.record:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --record")
    run(settings)
