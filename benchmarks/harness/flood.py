"""Load that arrives at a set rate whatever the service does, as real traffic would. For overload and soak."""

import asyncio
import itertools
import json
import resource
import statistics
import time
from collections import Counter
from dataclasses import dataclass, field

import aiohttp

from caveat.bundle import read_bundle
from caveat.inputs.samples import varied_inputs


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


async def megabytes(process, seconds):
    """Resident memory, once a second."""
    readings = []
    for _ in range(round(seconds)):
        await asyncio.sleep(1)
        readings.append(process.memory_info().rss / 1e6)
    return readings


def growth(readings):
    """The last quarter's median over the third's. The first half is left for queues and allocators to fill."""
    half, quarter = len(readings) // 2, len(readings) // 4
    return statistics.median(readings[-quarter:]) / statistics.median(readings[half:-quarter])


def verdict(checks):
    for claim, holds in checks.items():
        print(f"{'ok    ' if holds else 'FAILED'} {claim}")
    raise SystemExit(not all(checks.values()))
