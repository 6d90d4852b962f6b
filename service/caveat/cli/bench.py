"""`caveat bench`."""

import json
from typing import Literal

import click


@click.command()
@click.argument("model")
@click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"], case_sensitive=False),
    default="auto",
    envvar="CAVEAT_DEVICE",
    help="Where the model runs. auto uses the GPU if it works, and otherwise the CPU.",
)
@click.option(
    "--workers",
    type=click.IntRange(1, 256),
    help="The number of processes that answer requests.  [default: as for serve]",
)
@click.option(
    "--clients",
    type=click.IntRange(1, 1000),
    help="The number of connections that send requests.  [default: 16 for each worker]",
)
@click.option("--seconds", type=click.IntRange(1, 3600), default=6, help="How many seconds the load lasts.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def bench(
    model: str,
    device: Literal["auto", "cpu", "cuda"],
    workers: int | None,
    clients: int | None,
    seconds: int,
    as_json: bool,
) -> None:
    """Measure how fast this machine serves a model.

    MODEL is a bundle or a shipped model's name. This starts a service on loopback and sends it generated inputs.
    The exit status is 1 if the device's answers differ from the CPU's.
    """
    from caveat.bench.run import measure, report
    from caveat.bundle import find_bundle

    found = measure(find_bundle(model), device, workers, clients, seconds)
    click.echo(json.dumps(found, indent=2) if as_json else report(found))
    if not found["agrees"]:
        raise click.ClickException("the device does not answer as the CPU does: serve with --device cpu")
