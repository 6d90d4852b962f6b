"""The requests a second of a model that reads text, over its bare graph's: `python -m benchmarks.text BUNDLE FILE`.

FILE is a table of its inputs, as `caveat predict` takes it. Needs Linux, two idle cores and wrk.
"""

import os
from contextlib import closing
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks.harness.inprocess import bare_graph
from benchmarks.harness.rounds import ratio, rounds
from benchmarks.harness.servers import LOAD_CORE, Server
from caveat.bundle import read_bundle
from caveat.datasets.load import DataOptions
from caveat.engine.predictor import Predictor
from caveat.kinds.load import load_unlabelled
from tests.answers import assert_same_answers

CLIENTS = 32


@click.command(context_settings={"show_default": True})
@click.argument("bundle", type=click.Path(exists=True, path_type=Path))
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--seconds", type=click.FloatRange(0.1), default=2.0, help="Of each turn.")
@click.option("--repeats", type=click.IntRange(1), default=15, help="Rounds, in which each has one turn.")
def main(bundle, file, seconds, repeats):
    os.sched_setaffinity(0, {LOAD_CORE})
    predictor = Predictor(read_bundle(bundle), "cpu", threads=1)
    runtime, every = (
        predictor.network.runtime,
        load_unlabelled(file, predictor.manifest, DataOptions()).inputs,
    )
    # A text's cost follows its length, so both get the same ones, and the graph gets them as one batch.
    inputs = [every[at] for at in np.random.default_rng(0).choice(len(every), 2 * CLIENTS)]
    requests = [{"model": predictor.bundle.name, "inputs": [given]} for given in inputs]
    batch = predictor.prepare(inputs)
    with closing(Server("Caveat", [bundle.resolve()], "cpu", requests[0])) as server:
        for answer, result in zip(server.answers(requests), predictor.predict(inputs), strict=True):
            assert_same_answers(answer["results"], [result.to_dict()], tolerance=1e-3)
        turns = {
            "Caveat": partial(server.load, requests, CLIENTS, seconds),
            "The bare graph": partial(bare_graph, runtime, batch, seconds, len(batch)),
        }
        found = rounds(turns, repeats)
    layouts = predictor.network.encoder.layouts
    tokens = sum((batch.arrays[name] >= 0).sum() for name in layouts if layouts[name].ragged)
    click.echo(f"{runtime.precision}, {tokens / len(batch):.1f} tokens an input, {CLIENTS} clients")
    for name, figures in found.items():
        click.echo(f"{name}: {np.median(figures['rates']):,.0f} a second")
    middle, low, high = ratio(*(figures["rates"] for figures in found.values()))
    click.echo(f"Caveat over the bare graph: {middle:.0%}, with quartiles of {low:.0%} and {high:.0%}")


if __name__ == "__main__":
    main()
