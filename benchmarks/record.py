"""What the record costs: `python -m benchmarks.record rate` and `python -m benchmarks.record growth`."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from functools import partial

import click
import httpx
import numpy as np
import orjson

import caveat
from benchmarks.against import shown, turn
from benchmarks.harness.rounds import rounds
from benchmarks.harness.servers import LOAD_CORE, Server
from caveat.bundle import find_bundle, read_bundle
from caveat.inputs.samples import varied_inputs
from caveat.record.database import open_record
from caveat.record.entries import Ids, Label, NewAnswer
from caveat.record.labelling import add_truths
from caveat.record.writing import add_answers, add_version

BATCH = 10_000


@click.group(context_settings={"show_default": True})
def main():
    os.sched_setaffinity(0, {LOAD_CORE})


@main.command()
@click.argument("models", nargs=-1)
@click.option("--record", help="A PostgreSQL URL. Default: SQLite in a temporary folder.")
@click.option("--clients", default=32)
@click.option("--seconds", default=2.0, help="Of each turn. Far longer than the 0.2 s between two writes.")
@click.option("--repeats", default=7)
def rate(models, record, clients, seconds, repeats):
    """Requests a second with the record on, over off. The writer shares the server's one core."""
    for name in models or ("concrete", "fashion"):
        bundle = find_bundle(name)
        inputs = varied_inputs(read_bundle(bundle).manifest, 32)
        requests = [{"inputs": [given], "references": [f"order-{at}"]} for at, given in enumerate(inputs)]
        costs, turns = {"on": [], "off": []}, {}
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            for side, flags in (("on", [f"--record={record or folder}"]), ("off", [])):
                server = stack.enter_context(closing(Server("Caveat", [bundle, *flags], "cpu", requests[0])))
                turns[side] = partial(settled_turn, server, requests, clients, seconds, costs[side])
            on, off = rounds(turns, repeats).values()
        click.echo(
            f"{name}: requests a second {shown(on['rates'], off['rates'])} of {np.median(off['rates']):,.0f}, "
            f"CPU time a request {shown(*costs.values())}, p99 {on['p99']:.3g} ms against {off['p99']:.3g}"
        )


def settled_turn(server, *load):
    """A server that dropped answers would look fast."""
    with server.awake():
        time.sleep(0.3)  # It was stopped, and has not heard from its record since.
    run = turn(server, *load)
    with server.awake():
        metrics = httpx.get(server.url.replace("/predict", "/metrics"), trust_env=False).text.splitlines()
    assert all(line.endswith(" 0.0") for line in metrics if line.startswith("caveat_record_dropped_total"))
    return run


@main.command()
@click.option("--sizes", default=(100_000, 1_000_000), nargs=2)
@click.option(
    "--records", nargs=2, help="Two empty PostgreSQL databases. Default: SQLite in temporary folders."
)
@click.option("--repeats", default=41)
def growth(sizes, records, repeats):
    """The routes' times and the server's memory with many answers on record, over those with fewer."""
    bundle, random = find_bundle("concrete"), np.random.default_rng(0)
    sides = []
    with ExitStack() as stack:
        for at, size in enumerate(sizes):
            location = records[at] if records else stack.enter_context(tempfile.TemporaryDirectory())
            known = fill(location, bundle, size, random)
            probe = {"inputs": [read_bundle(bundle).manifest.example]}
            server = stack.enter_context(
                closing(Server("Caveat", [bundle, f"--record={location}"], "cpu", probe))
            )
            stack.enter_context(server.awake())
            client = httpx.Client(base_url=server.url.removesuffix("/predict"), timeout=600, trust_env=False)
            sides.append((server, stack.enter_context(client), known))
            if not records:
                held = subprocess.check_output(["du", "-sb", location]).split()[0]
                click.echo(f"{size:,} answers: {int(held) / size:,.0f} bytes each on disk")
        for name, ask in ASKS.items():
            times = np.array([[ask(*side[1:], random) for side in sides] for _ in range(repeats)])
            few, many = 1000 * np.median(times, axis=0)
            click.echo(f"{name}: {shown(times[:, 1], times[:, 0])}, {many:.3g} ms against {few:.3g}")
        few, many = (server.megabytes() for server, *_ in sides)
        click.echo(f"memory: {many:.0f} MB against {few:.0f}")


def timed(client, path, body=None):
    started = time.perf_counter()
    reply = client.request("POST" if body else "GET", path, json=body).raise_for_status().json()
    assert not reply.get("unknown")
    return time.perf_counter() - started


def feedback(key, client, known, random):
    chosen = (known[at] for at in random.choice(len(known), 20))
    labels = [{key: getattr(answer, key), "truth": 30.0} for answer in chosen]
    return timed(client, "/feedback", {"labels": labels})


def deep_page(client, known, random):
    before = known[random.integers(len(known))].id
    return timed(client, f"/answers?audit=true&labelled=true&before={before}")


def promises(client, *_):
    """After a new audited truth, since the service keeps its last finding until there is one."""
    waiting = client.get("/answers?audit=true&labelled=false&limit=1").json()["answers"][0]
    timed(client, "/feedback", {"labels": [{"id": waiting["id"], "truth": waiting["result"]["prediction"]}]})
    return timed(client, "/models/concrete/promises")


ASKS = {
    "the promises": promises,
    "20 truths by id": partial(feedback, "id"),
    "20 truths by reference": partial(feedback, "reference"),
    "the first page": lambda client, *_: timed(client, "/answers"),
    "a deep page of labelled, audited answers": deep_page,
    "the next to review": lambda client, *_: timed(client, "/review/next", {"reviewer": "a"}),
}


def fill(location, folder, size, random):
    """Real answers, over and over. A twentieth is audited, and most of those have a truth. Returns a sample."""
    bundle, model, ids, known = read_bundle(folder), caveat.load(folder), Ids(), []
    inputs = varied_inputs(bundle.manifest, 1000)
    results = model.predict(inputs)
    options = bundle.manifest.defaults.model_dump_json()
    said = [
        (r.verdict, orjson.dumps(r).decode(), orjson.dumps(i)) for r, i in zip(results, inputs, strict=True)
    ]
    with open_record(location, create=True) as record:
        add_version(record, model.name, model.version, bundle.manifest)
        for start in range(0, size, BATCH):
            now, new, labels = time.time(), [], []
            for at, id in enumerate(ids.take(min(BATCH, size - start), now), start):
                (verdict, result, given), audit = said[at % 1000], random.random() < 0.05
                facts = model.name, model.version, verdict, audit, f"order-{at}"
                new.append(NewAnswer(id, now, *facts, options, result, "json", given))
                if audit and random.random() < 0.95:
                    bounds = results[at % 1000].interval
                    missed = random.random() > bundle.manifest.defaults.confidence
                    labels.append(
                        Label(id, truth=bounds.upper + 1 if missed else results[at % 1000].prediction)
                    )
            add_answers(record, new)
            add_truths(record, model.name, labels)
            known += new[::100]
            print(f"\rfilling: {start + len(new):,} of {size:,}", end="", file=sys.stderr)
    print(file=sys.stderr)
    return known


if __name__ == "__main__":
    main()
