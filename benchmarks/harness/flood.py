"""Load that arrives at a set rate whatever the service does, as real traffic would. For overload and soak."""

import asyncio
import itertools
import json
import resource
import statistics
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
import psutil
from prometheus_client.parser import text_string_to_metric_families

from caveat.bundle import read_bundle
from caveat.inputs.samples import varied_inputs
from tests.server.harness import total
from tests.serving import serving


@dataclass
class Tally:
    statuses: Counter = field(default_factory=Counter)
    seconds: dict = field(default_factory=dict)
    started: float = field(default_factory=time.perf_counter)
    ended: float = 0

    def add(self, status, seconds):
        self.ended = time.perf_counter()
        self.statuses[status] += 1
        self.seconds.setdefault(status, []).append(seconds)

    def rate(self):
        """Answers a second, up to the last response."""
        return self.statuses[200] / (self.ended - self.started)

    def median_ms(self, status=200):
        return 1000 * statistics.median(self.seconds[status])

    def __str__(self):
        return "; ".join(
            f"{count} × {status}: p50 {self.median_ms(status):.1f} ms, max {1000 * max(self.seconds[status]):.0f} ms"
            for status, count in self.statuses.most_common()
        )


def session(url, force_close=False):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0, force_close=force_close))


def bodies_for(folder, inputs=1):
    """A few different requests for a bundle."""
    varied = itertools.cycle(varied_inputs(read_bundle(folder).manifest, 9))
    requests = ({"model": folder.name, "inputs": list(itertools.islice(varied, inputs))} for _ in range(8))
    return [json.dumps(request).encode() for request in requests]


async def ask(client, tally, path, body=None, patience=120):
    """A connection that breaks is counted under its error's name."""
    started = time.perf_counter()
    try:
        async with (
            asyncio.timeout(patience),
            client.request("POST" if body else "GET", path, data=body) as response,
        ):
            await response.read()
            status = response.status
    except (aiohttp.ClientError, TimeoutError) as error:
        status = type(error).__name__
    tally.add(status, time.perf_counter() - started)


async def arrive(client, rate, seconds, path="/predict", bodies=(None,), patience=120):
    """Open loop: no request waits for an earlier one."""
    tally, started = Tally(), time.perf_counter()
    async with asyncio.TaskGroup() as group:
        for number, body in zip(range(round(rate * seconds)), itertools.cycle(bodies), strict=False):
            await asyncio.sleep(started + number / rate - time.perf_counter())
            group.create_task(ask(client, tally, path, body, patience))
    return tally


async def take_turns(client, clients, seconds, bodies):
    """Closed loop: each client waits for its answer. Returns the tally, and the answers a second."""
    tally, started = Tally(), time.perf_counter()

    async def one_client():
        for body in itertools.cycle(bodies):
            await ask(client, tally, "/predict", body)
            if time.perf_counter() - started > seconds:
                return

    await asyncio.gather(*(one_client() for _ in range(clients)))
    return tally, tally.rate()


@contextmanager
def deployed(*paths):
    """The service with its default workers, and a record, whose file is its `record`."""
    defaults = {"CAVEAT_WORKERS": "", "CAVEAT_THREADS": ""}
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(*paths, env=defaults | {"CAVEAT_RECORD": folder}) as server,
    ):
        server.record = Path(folder, "record.sqlite")
        yield server


def processes(server):
    parent = psutil.Process(server.process.pid)
    return [parent, *parent.children()]


def memory(server):
    """In MB, over all its processes. A page that several share counts once."""
    return sum(process.memory_full_info().pss for process in processes(server)) / 1e6


async def megabytes(server, seconds):
    """Once a second."""
    readings, started = [], time.perf_counter()
    for second in range(1, round(seconds) + 1):
        await asyncio.sleep(started + second - time.perf_counter())
        readings.append(await asyncio.to_thread(memory, server))
    return readings


async def counted(client, metric, **labels):
    async with client.get("/metrics") as response:
        families = text_string_to_metric_families(await response.text())
    return total([sample for family in families for sample in family.samples], metric, **labels) or 0


def growth(readings):
    """The last quarter's median over the third's. The first half is left for queues and allocators to fill."""
    half, quarter = len(readings) // 2, len(readings) // 4
    return statistics.median(readings[-quarter:]) / statistics.median(readings[half:-quarter])


def verdict(checks):
    for claim, holds in checks.items():
        print(f"{'ok    ' if holds else 'FAILED'} {claim}")
    raise SystemExit(not all(checks.values()))
