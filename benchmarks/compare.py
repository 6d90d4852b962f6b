"""Caveat beside plain FastAPI, Mosec, LitServe and MLServer: `python -m benchmarks.compare`.

Needs Linux, two idle cores and wrk. docs/reference/performance.md has the method.
"""

import json
import os
import shutil
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import click

from benchmarks import report
from benchmarks.harness.inprocess import bare_graph, mathematics_share
from benchmarks.harness.rounds import fastest, rounds
from benchmarks.harness.servers import CORES, LOAD_CORE, PEERS, SERVER_CORE, Server, install
from benchmarks.report import BARE, PHOTO, TEN_THOUSAND, THOUSAND
from caveat.bundle import find_bundle, read_bundle, shipped_folder
from caveat.engine.predictor import Predictor
from caveat.inputs.samples import varied_inputs
from tests.answers import assert_same_answers

CLIENTS, LARGE_PHOTO = 32, (4000, 3000)
# A peer's largest batch and its wait in milliseconds. The fastest of these, or none, meets the 32 clients.
BATCHINGS = [(16, 1), (32, 1), (32, 10)]


class Trial:
    """One model's requests, and what is measured with them."""

    def __init__(self, folder, device, seconds, cores):
        self.folder, self.device, self.seconds, self.cores = folder, device, seconds, cores
        self.predictor = Predictor(read_bundle(folder), device, threads=1)
        self.manifest = self.predictor.manifest
        self.max_batch = self.predictor.network.runtime.max_batch
        self.inputs = varied_inputs(self.manifest, min(64, 4 * self.max_batch))
        self.requests = [self.request([given]) for given in self.inputs]
        self.expected = [result.to_dict() for result in self.predictor.predict(self.inputs)]

    def request(self, inputs):
        return {"model": self.folder.name, "inputs": inputs}

    def start(self, name, batching=(1, 0), workers=1):
        probe = self.requests[0]
        return closing(
            Server(name, [self.folder], self.device, probe, batching, cores=self.cores, workers=workers)
        )

    def check(self, server):
        for answer, expected in zip(server.answers(self.requests), self.expected, strict=True):
            assert answer["version"] == self.predictor.bundle.version
            assert_same_answers(answer["results"], [expected], tolerance=1e-3, place=server.name)

    def loader(self, server, clients, requests=None):
        return partial(server.load, requests or self.requests, clients, self.seconds)

    def bare(self, size, at_least):
        batch = self.predictor.prepare(self.inputs[:size])
        cores = self.cores if at_least == CLIENTS and self.device == "cpu" else self.cores[-1:]
        return partial(bare_graph, self.predictor.network.runtime, batch, self.seconds, at_least, cores)

    def tuned(self, plain, stack, repeats):
        """The same peer with the workers and the batching that serve the most requests a second."""
        if plain.name == "Caveat":
            return plain

        def best(servers):
            turns = {server: self.loader(server, CLIENTS) for server in servers}
            return fastest(turns, repeats) if len(turns) > 1 else servers[0]

        def start(batching, workers):
            return stack.enter_context(self.start(plain.name, batching, workers))

        batchings = [(1, 0), *(BATCHINGS if plain.name != "FastAPI" and self.max_batch > 1 else [])]
        cores = len(self.cores)
        on_each_core = best(
            [plain if (each, cores) == ((1, 0), 1) else start(each, cores) for each in batchings]
        )
        # Then one worker with all the threads, and one more worker than cores, which hides a worker's waits.
        return best([on_each_core, *(start(on_each_core.batching, n) for n in (1, cores + 1) if cores > 1)])

    def compare(self, names, repeats):
        trials = 1 + repeats // 4
        sizes = {size: self.bare(size, CLIENTS) for size in (1, 8, 32) if size <= self.max_batch}
        with ExitStack() as stack:
            # Waiting for a batch can only slow a lone client, so that one meets a peer with batching off.
            alone = {name: stack.enter_context(self.start(name)) for name in names}
            crowded = {name: self.tuned(server, stack, trials) for name, server in alone.items()}
            for server in {*alone.values(), *crowded.values()}:
                self.check(server)
            one = {name: self.loader(server, 1) for name, server in alone.items()}
            many = {name: self.loader(server, CLIENTS) for name, server in crowded.items()}
            one |= {BARE: self.bare(1, 3)} | self.large_requests(alone["Caveat"])
            many[BARE] = sizes[fastest(sizes, trials) if len(sizes) > 1 else 1]
            found = {"alone": rounds(one, repeats), "crowded": rounds(many, repeats), "servers": {}}
            for name, server in crowded.items():
                self.check(server)
                found["servers"][name] = {
                    "batching": server.batching,
                    "workers": server.workers,
                    "megabytes": server.megabytes(),
                    "ready_seconds": server.ready_seconds,
                }
        if self.manifest.input.kind == "image":
            inputs = self.inputs[: min(32, self.max_batch)]
            found["mathematics_share"] = mathematics_share(self.predictor, inputs, trials * self.seconds)
        return found

    def large_requests(self, caveat):
        """What only Caveat is asked."""
        large = {}
        if self.manifest.input.kind == "table":
            rows = varied_inputs(self.manifest, 10_000)
            large = {THOUSAND: rows[:1000], TEN_THOUSAND: rows}
        elif self.manifest.task == "depth":
            large = {PHOTO: varied_inputs(self.manifest, 1, LARGE_PHOTO)}
        return {name: self.loader(caveat, 1, [self.request(inputs)]) for name, inputs in large.items()}


def together(trials, device):
    """One Caveat with every model loaded, after each has answered."""
    requests = [request for trial in trials for request in trial.requests]
    with closing(
        Server("Caveat", [trial.folder for trial in trials], device, requests[0], cores=trials[0].cores)
    ) as server:
        server.answers(requests)
        return {"ready_seconds": server.ready_seconds, "megabytes": server.megabytes()}


@click.command(context_settings={"show_default": True})
@click.argument("models", nargs=-1)
@click.option("--peers", default=",".join(PEERS), help="Separated by commas; empty for Caveat alone.")
@click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu")
@click.option("--cores", type=click.Choice(["all", "one"]), default="all", help="With one, wrk has another.")
@click.option("--seconds", type=click.FloatRange(0.1), default=0.5, help="Of each turn.")
@click.option(
    "--repeats", type=click.IntRange(1), default=21, help="Rounds, in which each server has one turn."
)
@click.option("--out", type=click.Path(path_type=Path), default="benchmarks/results", help="A folder.")
def main(models, peers, device, cores, seconds, repeats, out):
    """Measure MODELS, which are shipped names or bundles' paths. With none, the shipped ones."""
    if not shutil.which("wrk"):
        raise click.ClickException("wrk is not installed")
    peers = [click.Choice(list(PEERS), case_sensitive=False)(peer) for peer in peers.split(",") if peer]
    folders = [find_bundle(model) for model in models] or [
        manifest.parent for manifest in sorted(shipped_folder().glob("*/manifest.json"))
    ]
    for peer in peers:
        install(peer, device)
    os.sched_setaffinity(0, {LOAD_CORE})
    trials = [
        Trial(folder.resolve(), device, seconds, CORES if cores == "all" else [SERVER_CORE])
        for folder in folders
    ]
    results = {
        "device": device,
        "seconds": seconds,
        "cores": len(trials[0].cores),
        "together": together(trials, device),
        "models": {},
    }
    out.mkdir(parents=True, exist_ok=True)
    for trial in trials:
        click.echo(f"measuring {trial.folder.name}", err=True)
        results["models"][trial.folder.name] = trial.compare(["Caveat", *peers], repeats)
        (out / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    report.plot(results, out / "performance.png")
    click.echo(report.markdown(results))


if __name__ == "__main__":
    main()
