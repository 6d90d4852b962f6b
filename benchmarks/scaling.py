"""How well one service uses all the cores, and could feed a GPU: `python -m benchmarks.scaling OTHER_CHECKOUT`."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import median

import click
from threadpoolctl import threadpool_limits

from benchmarks.harness.rounds import ratio, rounds
from benchmarks.harness.servers import CORES, HERE, Server, cpu_seconds
from benchmarks.report import figure, table
from caveat.bench.stages import stage_seconds
from caveat.bundle import read_bundle
from caveat.engine.predictor import Predictor
from caveat.inputs.samples import varied_inputs

CLIENTS_A_CORE = 16
CLIENTS = CLIENTS_A_CORE * len(CORES)
# Of a machine with 16 cores, one is the device process's.
ESTIMATED_WORKERS = 15


class Trial:
    def __init__(self, folder, other, seconds, repeats):
        self.folder, self.other, self.seconds, self.repeats = folder, other, seconds, repeats
        self.bundle = read_bundle(folder)
        self.inputs = varied_inputs(self.bundle.manifest, 32)
        self.requests = [{"model": folder.name, "inputs": [given]} for given in self.inputs]

    def start(self, stack, *flags, waiting=False, cores=CORES, **settings):
        program = [HERE / "harness/waiting.py"] if waiting else ["-m", "caveat"]
        command = [sys.executable, *program, "serve", self.folder, "--device=cpu", *flags, "--port"]
        server = Server("Caveat", [], "cpu", self.requests[0], command=command, cores=cores, **settings)
        return stack.enter_context(closing(server))

    def load(self, server, clients=CLIENTS):
        return server.load(self.requests, clients, self.seconds)

    def load_together(self, servers):
        """One wrk for each core, whether its server is one of several or the same."""
        with ThreadPoolExecutor(len(servers)) as pool, ExitStack() as stack:
            for server in set(servers):
                stack.enter_context(server.awake())
            runs = list(pool.map(lambda each: each.wrk(self.requests, CLIENTS_A_CORE, self.seconds), servers))
        return {
            "rate": sum(run["requests"] for run in runs) / max(run["requests"] / run["rate"] for run in runs),
            "latencies": [latency for run in runs for latency in run["latencies"]],
        }

    def on_all_cores(self):
        with ExitStack() as stack:
            one, old = self.start(stack), self.start(stack, checkout=self.other)
            separate = [self.start(stack, "--workers=1", "--threads=1") for _ in CORES]
            turns = {
                "one": partial(self.load_together, [one] * len(CORES)),
                "separate": partial(self.load_together, separate),
                "alone": partial(self.load, one, 1),
                "alone before": partial(self.load, old, 1),
            }
            found = rounds(turns, self.repeats)
            own = max(worker.memory_full_info().uss for worker in workers_and_device(one)[0]) / 1e6
        return {
            "Requests a second": figure(median(found["one"]["rates"])),
            "Over separate one-thread services, one for each core": shown(
                found["one"]["rates"], found["separate"]["rates"]
            ),
            "A lone request's time, over the other checkout's": shown(
                found["alone"]["p50s"], found["alone before"]["p50s"]
            ),
            "A worker's own memory after the load, MB": figure(own),
        }

    def with_a_waiting_graph(self):
        with ExitStack() as stack:
            new = self.start(stack, waiting=True, env={"CAVEAT_DEVICE_PROCESS": "1"})
            old = self.start(stack, waiting=True, checkout=self.other)
            self.load(new)
            (workers, device), counts = workers_and_device(new), []
            before = sum(map(cpu_seconds, workers)), cpu_seconds(device)

            def counted():
                counts.append((run := self.load(new))["requests"])
                return run

            found = rounds({"new": counted, "old": partial(self.load, old)}, self.repeats)
            worker = (sum(map(cpu_seconds, workers)) - before[0]) / sum(counts)
            owner = (cpu_seconds(device) - before[1]) / sum(counts)
        return {
            "With a graph that waits 1 ms: requests a second": figure(median(found["new"]["rates"])),
            "The same, over the other checkout's": shown(found["new"]["rates"], found["old"]["rates"]),
            "A worker's CPU time for an input, µs": figure(1e6 * worker),
            "The device process's, µs": figure(1e6 * owner),
            "The device process's, over a worker's": f"{owner / worker:.3f}",
            "Estimate for 16 cores and a GPU that keeps up: requests a second": figure(
                float(f"{min(ESTIMATED_WORKERS / worker, 1 / owner):.2g}")
            ),
        }

    def stages(self):
        predictor = Predictor(self.bundle, "cpu", 1)
        inputs = self.inputs[: min(CLIENTS_A_CORE, predictor.network.runtime.max_batch)]
        with threadpool_limits(1):
            found = stage_seconds(predictor, inputs, self.seconds)
        return {f"{stage.capitalize()}, µs for an input": figure(1e6 * cost) for stage, cost in found.items()}


def workers_and_device(server):
    children = server.processes()[1:]
    workers = [
        child for child in children if any(each.status == "LISTEN" for each in child.net_connections())
    ]
    (device,) = set(children) - set(workers)
    return workers, device


def shown(these, those):
    return "{:.2f} ({:.2f} to {:.2f})".format(*ratio(these, those))


@click.command(context_settings={"show_default": True})
@click.argument("other", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.argument("models", nargs=-1)
@click.option("--seconds", default=0.5, help="Of each turn.")
@click.option("--repeats", default=11, help="Rounds, in which each server has one turn.")
def main(other, models, seconds, repeats):
    """Both checkouts serve OTHER's shipped MODELS. The servers and wrk share all the cores."""
    shipped = {path.parent.name: path.parent for path in sorted(other.glob("models/**/manifest.json"))}
    columns = {}
    for name in models or shipped:
        click.echo(f"measuring {name}", err=True)
        trial = Trial(shipped[name], other, seconds, repeats)
        columns[f"`{name}`"] = trial.on_all_cores() | trial.stages() | trial.with_a_waiting_graph()
    rows = [[what, *(column[what] for column in columns.values())] for what in next(iter(columns.values()))]
    click.echo(table([f"On {len(CORES)} cores", *columns], rows))


if __name__ == "__main__":
    main()
