"""Mixed traffic, mistakes and model swaps, and then killed workers, on loopback: `python -m benchmarks.soak`."""

import asyncio
import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import click

from benchmarks.harness import flood
from caveat.bundle import MANIFEST, find_bundle, read_bundle, shipped_folder

# Requests a second for each model, before --scale.
TABLE_RATE, IMAGE_RATE, DEPTH_RATE = 100, 25, 2.5
CLIENTS, KILL_SECONDS = 8, 3
REQUESTS = "caveat_request_duration_seconds_count"


@click.command()
@click.argument("models", nargs=-1)
@click.option("--seconds", default=600)
@click.option("--scale", default=1.0, help="Multiplies every rate.")
@click.option("--swaps", default=20, help="Spread over the run, and over the models in turn.")
@click.option("--kills", default=3, help="Of a worker, with SIGKILL, under load at the end.")
def main(models, seconds, scale, swaps, kills):
    """Soak MODELS, or the shipped ones."""
    sources = list(map(find_bundle, models)) or [
        file.parent for file in shipped_folder().glob(f"*/{MANIFEST}")
    ]
    with tempfile.TemporaryDirectory() as served:
        folders = [shutil.copytree(source, Path(served, source.name)) for source in sorted(sources)]
        with flood.deployed(served) as server:
            checks = asyncio.run(soak(server, folders, seconds, scale, swaps))
            checks |= asyncio.run(kill_workers(server, folders, kills))
            replaced = sum(line["message"] == "model replaced" for line in server.logs())
    flood.verdict(checks | {f"all {swaps} swaps took effect": replaced == swaps})


async def soak(server, folders, seconds, scale, swaps):
    bodies = {folder: flood.bodies_for(folder) for folder in folders}
    whole = [some[0] for some in bodies.values()]
    mistakes = [*(body[:-9] for body in whole), b'{"model": "none", "inputs": [{}]}']
    mistakes += [
        json.dumps({"model": folder.name, "inputs": [{"image": "AAAA"}]}).encode() for folder in folders
    ]
    idle_files = open_files(server)
    async with flood.session(server.url) as client:
        (memory, threads, _, refused, left, scrapes, *answered) = await asyncio.gather(
            flood.megabytes(server, seconds),
            count_threads(server, seconds),
            swap(folders, swaps, seconds),
            flood.arrive(client, 5 * scale, seconds, bodies=mistakes),
            flood.arrive(client, scale, seconds, bodies=whole, patience=0.01),
            flood.arrive(client, 0.2, seconds, "/metrics"),
            *(
                flood.arrive(client, scale * rate_for(folder), seconds, bodies=bodies[folder])
                for folder in folders
            ),
        )
        await asyncio.sleep(2)
        given = sum(tally.statuses[200] for tally in [left, *answered])
        unseen = await flood.counted(client, REQUESTS, status="200") - given
        with closing(sqlite3.connect(server.record)) as record:
            (stored,) = record.execute("SELECT count(*) FROM caveat_answers").fetchone()
        results = await flood.counted(client, "caveat_ood_p_value_count")
    await asyncio.sleep(1)
    for name, tally in [
        *zip([folder.name for folder in folders], answered, strict=True),
        ("mistakes", refused),
    ]:
        print(f"{name:10} {tally}")
    print(f"{'impatient':10} {left}")
    step = max(1, seconds // 10)
    print(
        "MB        ", *(f"{reading:.0f}" for reading in memory[step - 1 :: step]), f"(peak {max(memory):.0f})"
    )
    print("threads   ", *threads)
    return {
        "every good request is answered": all(
            tally.statuses.keys() == {200} for tally in [scrapes, *answered]
        ),
        "every mistake is a 4xx": refused.statuses.keys() <= {400, 404, 422},
        # An impatient client may leave just as its answer is sent.
        "every answer is counted once": 0 <= unseen <= left.statuses["TimeoutError"],
        f"all {results:.0f} results are in the record": stored == results,
        "memory grows less than 3% in the second half": flood.growth(memory) < 1.03,
        "no thread is left behind": min(threads[-3:]) <= max(threads[:3]),
        # Each process opens a few files of its own after the port is announced.
        "no connection is left open": open_files(server) <= idle_files + 24 * len(flood.processes(server)),
    }


async def kill_workers(server, folders, kills):
    bodies, before = flood.bodies_for(max(folders, key=rate_for)), len(flood.processes(server))

    async def kill():
        for _ in range(kills):
            await asyncio.sleep(KILL_SECONDS / 2)
            # The busiest, which is never the idle device process.
            max(flood.processes(server)[1:], key=lambda process: len(process.net_connections())).kill()
            await asyncio.sleep(KILL_SECONDS / 2)

    async with flood.session(server.url) as client:
        counted = await flood.counted(client, REQUESTS, status="200")
        (tally, _), _ = await asyncio.gather(
            flood.take_turns(client, CLIENTS, kills * KILL_SECONDS, bodies), kill()
        )
        unseen = await flood.counted(client, REQUESTS, status="200") - counted - tally.statuses[200]
    print(f"{'kills':10} {tally}")
    broken = tally.statuses.total() - tally.statuses[200]
    return {
        "a killed worker fails only its own requests": broken <= kills * CLIENTS,
        "and every answer is still counted once": 0 <= unseen <= broken,
        "and it is replaced": len(flood.processes(server)) == before,
    }


def open_files(server):
    return sum(process.num_fds() for process in flood.processes(server))


def rate_for(folder):
    manifest = read_bundle(folder).manifest
    return (
        DEPTH_RATE
        if manifest.task == "depth"
        else IMAGE_RATE
        if manifest.input.kind == "image"
        else TABLE_RATE
    )


async def count_threads(server, seconds):
    counts = []
    for _ in range(10):
        await asyncio.sleep(seconds / 10)
        counts.append(sum(process.num_threads() for process in flood.processes(server)))
    return counts


async def swap(folders, swaps, seconds):
    """Any change to a manifest makes a new version."""
    for number in range(swaps):
        await asyncio.sleep(seconds / (swaps + 1))
        file = folders[number % len(folders)] / MANIFEST
        manifest = json.loads(file.read_text())
        manifest["origin"]["description"] = f"swap {number}"
        file.write_text(json.dumps(manifest))


if __name__ == "__main__":
    main()
