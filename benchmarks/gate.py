"""What the repairer does on bad traffic, on healthy traffic with some garbage, and when it is killed.

    python -m benchmarks.gate bad BUNDLE TEST.csv NUMBER
    python -m benchmarks.gate healthy BUNDLE TEST.csv NUMBER --streams 200
    python -m benchmarks.gate kill BUNDLE TEST.csv NUMBER --kills 200

NUMBER is a numeric column. Half of TEST.csv is the traffic, and the other half judges the version that is left.
"""

import os
import shutil
import signal
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

import click
import numpy as np
import orjson

from benchmarks.harness.bad_traffic import CASES, BadTraffic, quality, watched
from caveat.bundle import read_bundle
from caveat.bundle.folder import copy_bundle
from caveat.client import Client
from caveat.datasets.load import DataOptions
from caveat.demo.replay import service, wait_for_swap
from caveat.engine.predictor import Predictor
from caveat.errors import CaveatError
from caveat.kinds.load import load_labelled
from caveat.record.database import open_record
from caveat.record.entries import Ids, Label, NewAnswer
from caveat.record.labelling import add_truths
from caveat.record.reading import find_answers
from caveat.record.writing import add_answers, add_version
from caveat.repair.repairer import Repairer
from caveat.versions.history import Entry, read_history, stored_history
from caveat.versions.store import OvertakenError, Versions


class Bench:
    """A real service on copies of one bundle, with every answer audited."""

    def __init__(self, bundle, data, number):
        self.bundle, self.number, self.model = bundle, number, load(bundle)
        examples = load_labelled(data, self.model.manifest, DataOptions())
        pairs = list(zip(examples.inputs, examples.truths, strict=True))
        self.pool, self.clean = pairs[::2], pairs[1::2][:3000]
        self.junk = [self.traffic(0).absurd(row) for row, _ in self.clean[:100]]

    def traffic(self, seed):
        return BadTraffic(self.model, self.pool, self.number, seed)

    def quality(self, folder):
        return quality(load(folder), self.clean, self.junk)

    @contextmanager
    def serving(self, names):
        with tempfile.TemporaryDirectory() as scratch:
            self.served, self.location = Path(scratch, "bundles"), Path(scratch, "record")
            for name in names:
                copy_bundle(self.bundle, self.served / name)
            with (
                service(self.served, self.location, 1) as self.url,
                Client(self.url, api_key="") as self.client,
                open_record(self.location) as self.record,
            ):
                yield

    def repairer(self, name):
        wait_for_swap(self.client, self.served / name)
        return Repairer(self.record, self.served / name)

    def send(self, name, pairs, batch=10):
        return list(watched(self.client, partial(self.repairer, name), name, pairs, batch))


def load(folder):
    return Predictor(read_bundle(folder), "cpu", threads=1)


@click.group(help=__doc__)
def main():
    pass


def command(function):
    for name, kind in [("number", str), ("data", Path), ("bundle", Path)]:
        function = click.argument(name, type=kind)(function)
    return main.command()(function)


@command
@click.option("--seed", default=0)
def bad(bundle, data, number, seed):
    bench = Bench(bundle, data, number)
    print("before", rounded(bench.quality(bundle)))
    with bench.serving(CASES):
        for case in CASES:
            traffic, folder = bench.traffic(seed), bench.served / case
            said = bench.send(case, traffic.clean(300), 100) if case != "few" else []
            said += bench.send(case, getattr(traffic, case)())
            said += [bench.repairer(case).repair()] if case == "few" else []
            print(case, f"{len(read_history(folder).served) - 1} repairs", rounded(bench.quality(folder)))
            print("   ", *[last.splitlines()[0][:230] for last in said[-1:]])


@command
@click.option("--streams", default=200)
@click.option("--truths", default=1000)
@click.option("--first-seed", default=0)
def healthy(bundle, data, number, streams, truths, first_seed):
    """A version is worse if its error or score is over 1.05 times the first's, or its coverage is under 87%."""
    bench, tally = Bench(bundle, data, number), Counter()
    before, ids, version = bench.quality(bundle), Ids(), bench.model.bundle.version
    with bench.serving(["model"]):
        # The service answers the pool once. Each stream is a sample of those answers, under a name of its own.
        bench.send("model", bench.pool[:3000], 1000)
        answered, folder = (
            list(find_answers(bench.record, "model", labelled=True)),
            bench.served.with_name("own"),
        )
        for seed in range(streams):
            traffic, name = bench.traffic(first_seed + seed), f"stream{seed}"
            shutil.rmtree(folder, ignore_errors=True)
            copy_bundle(bundle, folder / name)
            add_version(bench.record, name, version, bench.model.manifest)
            repairer, tried = Repairer(bench.record, folder / name), False
            for rows in np.array_split(traffic.random.permutation(len(answered))[:truths], 5):
                own = dict(
                    zip(ids.take(len(rows), time.time()), (answered[row] for row in rows), strict=True)
                )
                add_answers(bench.record, [again(answer, id, name) for id, answer in own.items()])
                said = (
                    traffic.garbage() if traffic.random.random() < 0.02 else a.truth for a in own.values()
                )
                add_truths(bench.record, name, [Label(id, truth=t) for id, t in zip(own, said, strict=True)])
                if why := repairer.due():
                    tried = bool(repairer.repair(why))
                if repairer.outdated:  # Later answers would be another version's, so the stream ends here.
                    after = bench.quality(folder / name)
                    worse = any(after[key] > 1.05 * before[key] for key in ("error", "score"))
                    tally.update({"repaired": 1, "made worse": int(worse or after["coverage"] < 0.87)})
                    break
            tally["tried a repair"] += tried
            if (seed + 1) % 25 == 0 or seed + 1 == streams:
                print(f"Of {seed + 1} streams:", dict(tally), flush=True)


def again(answer, id, model):
    options, result, row = map(orjson.dumps, (answer.options, answer.result, answer.input))
    served = answer.version, answer.verdict, True, None
    return NewAnswer(id, time.time(), model, *served, options.decode(), result.decode(), "json", row)


@command
@click.option("--kills", default=200)
def kill(bundle, data, number, kills):
    """Two repairers and a rollback run without a pause, and whichever begins to write is killed at a random moment."""
    bench, tally, stop = Bench(bundle, data, number), Counter(), threading.Event()
    random, context = np.random.default_rng(0), get_context("forkserver")
    context.set_forkserver_preload(
        ["caveat.repair.repairer", "caveat.demo.replay", "caveat.kinds.load", "click"]
    )
    writer = context.Value("i", 0, lock=False)
    with bench.serving(["model"]):
        traffic, folder = bench.traffic(0), bench.served / "model"

        def start(at):
            process = context.Process(target=change, args=[folder, repairs[at], writer], daemon=True)
            process.start()
            return process

        def predict():
            with Client(bench.url, api_key="", retries=0) as client:
                while not stop.wait(0.02):
                    try:
                        client.predict("model", [bench.clean[0][0]])
                        tally["predictions"] += 1
                    except CaveatError:
                        tally["failed predictions"] += 1

        # The two repairs are made beforehand, so that the processes spend their time writing.
        repairs = [bench.served.with_name("first"), bench.served.with_name("second"), None]
        for repair in repairs[:2]:
            bench.send("model", traffic.clean(40), 40)
            bench.repairer("model").repair(force=True)
            copy_bundle(folder, repair)
        (load_thread := threading.Thread(target=predict)).start()
        processes, known = [start(at) for at in range(3)], []
        try:
            for _ in range(kills):
                writer.value, end = 0, time.monotonic() + 120
                while writer.value not in (pids := [process.pid for process in processes]):
                    if time.monotonic() > end:
                        raise click.ClickException("no process wrote for two minutes")
                    time.sleep(0.002)
                at = pids.index(pid) if (pid := writer.value) in pids else 0
                time.sleep(random.exponential(0.02))
                processes[at].kill()
                processes[at].join()
                tally["crashes"] += processes[at].exitcode != -signal.SIGKILL
                processes[at] = start(at)
                read_bundle(folder)
                tally["killed in mid-change"] += stored_history(folder).pending is not None
                served = Versions(folder).update().served
                whole = served[: len(known)] == known and all(
                    new.parent == old.version and new.cause != "copy" and "found" not in new.reason
                    for old, new in pairwise(served)
                )
                tally["broken histories"] += not whole
                known = served
        finally:
            stop.set()
            for process in processes:
                process.kill()
                process.join()
            load_thread.join()
        wait_for_swap(bench.client, folder)
    print(
        f"{kills} kills, {len(known)} versions:", dict(tally), dict(Counter(entry.cause for entry in known))
    )


def change(folder, repair, writer):
    """Installs `repair` as a repairer does, or with None rolls back. `writer` says who has begun to write."""
    switch, versions = Versions._switch, Versions(folder)

    def announced(*arguments):
        writer.value = os.getpid()
        switch(*arguments)

    Versions._switch = announced
    while True:
        if repair:
            with suppress(OvertakenError):
                versions.install(repair, Entry(cause="repair", reason="benchmark"), read_history(folder))
        elif read_history(folder).earlier():
            versions.roll_back()
        time.sleep(0.1)


def rounded(figures):
    return {name: float(f"{value:.4g}") for name, value in figures.items()}


if __name__ == "__main__":
    main()
