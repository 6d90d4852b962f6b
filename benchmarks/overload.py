"""Ten times the load that a model sustains, on loopback: `python -m benchmarks.overload`."""

import asyncio

import click
import psutil

from benchmarks import flood
from caveat.bundle import find_bundle
from tests.serving import serving

WATCH_RATE = 5


@click.command()
@click.option("--model", default="depth", help="The one to flood: a shipped name or a bundle's path.")
@click.option(
    "--inputs", default=1, help="In each request. One client cannot flood a table model with single rows."
)
@click.option("--bystander", default="concrete", help="Another model, which must keep answering.")
@click.option("--seconds", default=60)
@click.option("--factor", default=10)
def main(model, inputs, bystander, seconds, factor):
    flooded, other = find_bundle(model), find_bundle(bystander)
    with serving(flooded, other) as server:
        bodies = flood.bodies_for(flooded, inputs), flood.bodies_for(other)
        checks = asyncio.run(overload(server, *bodies, seconds, factor))
    flood.verdict(checks)


async def overload(server, bodies, other_bodies, seconds, factor):
    process = psutil.Process(server.process.pid)
    async with flood.session(server.url) as client:
        _, sustained = await flood.take_turns(client, 4, 5, bodies)
        before, cpu_before = await alone(client, process, bodies)
        print(f"sustains {sustained:.1f} requests a second, in {process.memory_info().rss / 1e6:.0f} MB")
        print(f"before     {before}; {cpu_before:.1f} ms of CPU each")
        during, other, health, memory = await asyncio.gather(
            flood.arrive(client, factor * sustained, seconds, bodies=bodies),
            flood.arrive(client, WATCH_RATE, seconds, bodies=other_bodies),
            flood.arrive(client, WATCH_RATE, seconds, "/health/ready"),
            flood.megabytes(process, seconds),
        )
        after, cpu_after = await alone(client, process, bodies)
    print(f"flood      {during}\nbystander  {other}\nhealth     {health}")
    print(f"after      {after}; {cpu_after:.1f} ms of CPU each")
    print("MB        ", *(f"{reading:.0f}" for reading in memory[4::5]), f"(peak {max(memory):.0f})")
    return {
        "the flood gets only 200, 429 and 504": during.statuses.keys() <= {200, 429, 504},
        "it is refused in part and answered in part": during.statuses.keys() >= {200, 429},
        "the other model and health always answer": other.statuses.keys() == health.statuses.keys() == {200},
        "memory grows less than 5% in the second half": flood.growth(memory) < 1.05,
        "the median latency after is within 1.5 times that before": after.median_ms()
        < 1.5 * before.median_ms(),
    }


async def alone(client, process, bodies):
    """One client's tally, and the service's CPU time for a request, which other programs disturb less."""
    spent = sum(process.cpu_times()[:2])
    tally, _ = await flood.take_turns(client, 1, 5, bodies)
    return tally, 1000 * (sum(process.cpu_times()[:2]) - spent) / tally.statuses.total()


if __name__ == "__main__":
    main()
