"""This checkout beside another, in alternating turns: `python -m benchmarks.against OTHER [MODEL]...`."""

import json
import os
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks.harness.rounds import ratio, rounds
from benchmarks.harness.servers import HERE, LOAD_CORE, Server
from caveat.bundle import read_bundle
from caveat.engine.predictor import Predictor
from caveat.inputs.samples import varied_inputs


@click.command(context_settings={"show_default": True})
@click.argument("other", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.argument("models", nargs=-1)
@click.option("--clients", default=32)
@click.option("--seconds", default=0.5, help="Of each turn.")
@click.option("--repeats", default=11, help="Rounds, in which each checkout has one turn.")
@click.option(
    "--familiar", is_flag=True, help="Send only familiar inputs. An unfamiliar row also costs its reasons."
)
@click.option("--own", is_flag=True, help="Each checkout serves its own model of that name.")
@click.option("--options", default="{}", help="As JSON, for this checkout's requests alone.")
def main(other, models, clients, seconds, repeats, familiar, own, options):
    """Both serve OTHER's shipped MODELS, but for --own. Ratios are this checkout's over OTHER's."""
    os.sched_setaffinity(0, {LOAD_CORE})
    shipped = {path.parent.name: path.parent for path in sorted(other.glob("models/**/manifest.json"))}
    for name in models or shipped:
        bundle = read_bundle(shipped[name])
        inputs = varied_inputs(bundle.manifest, 32)
        if familiar:
            results = Predictor(bundle, "cpu", 1).predict(inputs)
            inputs = [given for given, result in zip(inputs, results, strict=True) if not result.ood]
        requests = [{"model": name, "inputs": [given]} for given in inputs]
        costs, turns = {"this": [], "other": []}, {}
        with ExitStack() as stack:
            for side, checkout in (("this", HERE.parent), ("other", other)):
                folder = checkout / shipped[name].relative_to(other) if own else shipped[name]
                sent = [request | (json.loads(options) if side == "this" else {}) for request in requests]
                server = Server("Caveat", [folder], "cpu", sent[0], checkout=checkout)
                stack.enter_context(closing(server))
                turns[side] = partial(turn, server, sent, clients, seconds, costs[side])
            found = rounds(turns, repeats)
        this, that = found["this"], found["other"]
        click.echo(
            f"{name}: requests a second {shown(this['rates'], that['rates'])}, "
            f"CPU time a request {shown(*costs.values())} at {np.median(costs['this']):.3g} ms, "
            f"p99 {this['p99']:.3g} ms against {that['p99']:.3g}"
        )


def turn(server, requests, clients, seconds, costs):
    """Also notes the CPU time for a request, which other programs disturb less than they do the rate."""
    spent = server.cpu_seconds()
    run = server.load(requests, clients, seconds)
    costs.append(1000 * (server.cpu_seconds() - spent) / run["requests"])
    return run


def shown(these, those):
    return "×{:.3f} ({:.2f} to {:.2f})".format(*ratio(these, those))


if __name__ == "__main__":
    main()
