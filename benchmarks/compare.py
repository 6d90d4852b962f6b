"""Caveat beside plain FastAPI, Mosec, LitServe and MLServer: `python -m benchmarks.compare`.

Needs Linux, two idle cores and wrk. docs/performance.md has the method.
"""

import json
import os
import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import click

from benchmarks import report
from benchmarks.inprocess import bare_graph, mathematics_share
from benchmarks.servers import LOAD_CORE, PEERS, Server, install
from benchmarks.traffic import LARGE_PHOTO, varied_inputs
from caveat.bundle import find_bundle, read_bundle, shipped_folder
from caveat.predictor import Predictor
from tests.answers import assert_same_answers

CLIENTS = 32
# A peer's largest batch and its wait in milliseconds. The fastest of these, or none, meets the 32 clients.
BATCHINGS = [(16, 1), (32, 1), (32, 10)]


class Trial:
    """One model's requests, and what is measured with them."""

    def __init__(self, folder, device, seconds):
        self.folder, self.device, self.seconds = folder, device, seconds
        self.predictor = Predictor(read_bundle(folder), device, threads=1)
        self.manifest = self.predictor.manifest
        self.inputs = varied_inputs(self.manifest, min(64, 4 * self.predictor.network.runtime.max_batch))
        self.requests = [self.request([given]) for given in self.inputs]
        self.expected = [result.to_dict() for result in self.predictor.predict(self.inputs)]

    def request(self, inputs):
        return {"model": self.folder.name, "inputs": inputs}

    def start(self, name, batching=(1, 0)):
        return closing(Server(name, [self.folder], self.device, self.requests[0], batching))

    def check(self, server):
        for answer, expected in zip(server.answers(self.requests), self.expected, strict=True):
            assert answer["version"] == self.predictor.bundle.version
            assert_same_answers(answer["results"], [expected], tolerance=1e-3, place=server.name)

    def tuned(self, unbatched, stack):
        """The same peer with the batching that serves the most requests a second."""
        if unbatched.name in ("Caveat", "FastAPI") or self.predictor.network.runtime.max_batch == 1:
            return unbatched
        candidates = [unbatched, *(stack.enter_context(self.start(unbatched.name, b)) for b in BATCHINGS)]
        return max(
            candidates, key=lambda server: server.load(self.requests, CLIENTS, self.seconds / 2)["rate"]
        )

    def compare(self, names, repeats):
        with ExitStack() as stack:
            # Waiting for a batch can only slow a lone client, so that one meets a peer with batching off.
            alone = {name: stack.enter_context(self.start(name)) for name in names}
            crowded = {name: self.tuned(server, stack) for name, server in alone.items()}
            for server in {*alone.values(), *crowded.values()}:
                self.check(server)
            servers, bare = {name: {"alone": [], "crowded": []} for name in names}, []
            for repeat in range(repeats):
                bare.append(bare_graph(self.predictor, self.inputs, self.seconds / 2))
                for name in names[repeat % len(names) :] + names[: repeat % len(names)]:
                    servers[name]["alone"].append(alone[name].load(self.requests, 1, self.seconds))
                    servers[name]["crowded"].append(crowded[name].load(self.requests, CLIENTS, self.seconds))
            for name, server in crowded.items():
                self.check(server)
                servers[name] |= {
                    "batching": server.batching,
                    "megabytes": server.megabytes(),
                    "ready_seconds": server.ready_seconds,
                }
            return {"task": self.manifest.task, "servers": servers, "bare": bare} | self.alone(
                alone["Caveat"]
            )

    def alone(self, caveat):
        """What only Caveat is asked: large requests, and the cost of its mathematics."""
        if self.manifest.input.kind == "table":
            rows = varied_inputs(self.manifest, 10_000)
            times = {
                count: caveat.load([self.request(rows[:count])], 1, self.seconds)["p50"]
                for count in (1000, 10_000)
            }
            return {"thousand_rows_ms": times[1000], "ten_thousand_rows_ms": times[10_000]}
        inputs = self.inputs[: min(32, self.predictor.network.runtime.max_batch)]
        found = {"mathematics_share": mathematics_share(self.predictor, inputs, self.seconds)}
        if self.manifest.task == "depth":
            large = self.request(varied_inputs(self.manifest, 1, LARGE_PHOTO))
            found["large_photo_ms"] = caveat.load([large], 1, self.seconds)["p50"]
            found["large_photo_megabytes"] = 0.75 * len(large["inputs"][0]["image"]) / 1e6
        return found


def together(trials, device):
    """One Caveat with every model loaded, after each has answered."""
    requests = [request for trial in trials for request in trial.requests]
    with closing(Server("Caveat", [trial.folder for trial in trials], device, requests[0])) as server:
        server.answers(requests)
        return {"ready_seconds": server.ready_seconds, "megabytes": server.megabytes(shared=True)}


@click.command(context_settings={"show_default": True})
@click.argument("models", nargs=-1)
@click.option("--peers", default=",".join(PEERS), help="Separated by commas; empty for Caveat alone.")
@click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu")
@click.option("--seconds", type=click.FloatRange(0.1), default=5.0, help="Of each run of wrk.")
@click.option("--repeats", type=click.IntRange(1), default=3)
@click.option("--out", type=click.Path(path_type=Path), default="benchmarks/results", help="A folder.")
def main(models, peers, device, seconds, repeats, out):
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
    trials = [Trial(folder.resolve(), device, seconds) for folder in folders]
    results = {"device": device, "seconds": seconds, "together": together(trials, device), "models": {}}
    out.mkdir(parents=True, exist_ok=True)
    for trial in trials:
        click.echo(f"measuring {trial.folder.name}", err=True)
        results["models"][trial.folder.name] = trial.compare(["Caveat", *peers], repeats)
        (out / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    report.plot(results, out / "performance.png")
    click.echo(report.markdown(results))


if __name__ == "__main__":
    main()
