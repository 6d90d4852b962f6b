"""More load than the service sustains, on loopback: `python -m benchmarks.overload [photos|tables|connections]`."""

import asyncio
import resource
import subprocess
import tempfile

import click

from benchmarks.harness import flood
from benchmarks.harness.servers import cpu_seconds
from caveat.bundle import find_bundle

WATCH_RATE = 5
# The model to flood, the inputs in each request, and a model that must keep answering.
KINDS = {
    "photos": ("depth", 1, "concrete"),
    "tables": ("concrete", 3000, "fashion"),
    "connections": ("concrete", 1, "fashion"),
}


@click.command(context_settings={"show_default": True})
@click.argument("kinds", nargs=-1, type=click.Choice(list(KINDS)))
@click.option("--model", help="Another one to flood: a shipped name or a bundle's path.")
@click.option("--inputs", type=int, help="Another number of them in each request.")
@click.option("--bystander", help="Another model that must keep answering.")
@click.option("--seconds", type=click.IntRange(4), default=60, help="Of each flood.")
@click.option("--factor", default=10, help="For photos and tables: the load over what the model sustains.")
@click.option("--connections", default=2500, help="Of wrk, each of which asks again as soon as it can.")
def main(kinds, model, inputs, bystander, seconds, factor, connections):
    """With no kind, all three."""
    checks = {}
    for kind in kinds or KINDS:
        print(f"\n{kind}")
        usual_model, usual_inputs, usual_bystander = KINDS[kind]
        flooded, other = find_bundle(model or usual_model), find_bundle(bystander or usual_bystander)
        bodies = flood.bodies_for(flooded, inputs or usual_inputs), flood.bodies_for(other)
        with flood.deployed(flooded, other) as server:
            trial, size = (crowd, connections) if kind == "connections" else (overload, factor)
            found = asyncio.run(trial(server, *bodies, seconds, size))
        checks |= {f"{kind}: {claim}": holds for claim, holds in found.items()}
    flood.verdict(checks)


async def overload(server, bodies, other_bodies, seconds, factor):
    calm = min(5, seconds / 4)
    async with flood.session(server.url) as client:
        _, sustained = await flood.take_turns(client, 4, calm, bodies)
        before, cpu_before = await alone(client, server, bodies, calm)
        print(f"sustains {sustained:.1f} requests a second, in {flood.memory(server):.0f} MB")
        print(f"before     {before}; {cpu_before:.1f} ms of CPU each")
        during, watched, memory = await asyncio.gather(
            flood.arrive(client, factor * sustained, seconds, bodies=bodies),
            watch(server, other_bodies, seconds),
            flood.megabytes(server, seconds),
        )
        after, cpu_after = await alone(client, server, bodies, calm)
        # Measured on both sides of the flood, since a machine's speed drifts.
        sustained = (sustained + (await flood.take_turns(client, 4, calm, bodies))[1]) / 2
    kept = during.rate() / sustained
    print(
        f"flood      {during}\n           {during.rate():.1f} answers a second, {kept:.0%} of what it sustains"
    )
    print(f"after      {after}; {cpu_after:.1f} ms of CPU each")
    print("MB        ", *(f"{reading:.0f}" for reading in memory[4::5]), f"(peak {max(memory):.0f})")
    return watched | {
        "the flood gets only 200, 429 and 504": during.statuses.keys() <= {200, 429, 504},
        "it is refused in part and answered in part": during.statuses.keys() >= {200, 429},
        "80% of the capacity is kept": kept >= 0.8,
        "a refusal takes under 2 s": max(during.seconds.get(429, [0])) < 2,
        "memory grows less than 5% in the second half": flood.growth(memory) < 1.05,
        "the median latency after is within 1.5 times that before": after.median_ms()
        < 1.5 * before.median_ms(),
    }


async def crowd(server, bodies, other_bodies, seconds, connections):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.NamedTemporaryFile("w", buffering=1, suffix=".lua") as script:
        script.write(f'wrk.method = "POST"\nwrk.body = [==[{bodies[0].decode()}]==]\n')
        flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", f"-s{script.name}"]
        wrk = await asyncio.create_subprocess_exec(
            "wrk", *flags, f"{server.url}/predict", stdout=subprocess.PIPE
        )
        watched, (report, _) = await asyncio.gather(watch(server, other_bodies, seconds), wrk.communicate())
    print(report.decode(), end="")
    return watched | {"no connection fails": wrk.returncode == 0 and b"Socket errors" not in report}


async def watch(server, other_bodies, seconds):
    """Each on a new connection, as a probe of Kubernetes comes."""
    async with flood.session(server.url, force_close=True) as client:
        other, health = await asyncio.gather(
            flood.arrive(client, WATCH_RATE, seconds, bodies=other_bodies),
            flood.arrive(client, WATCH_RATE, seconds, "/health/live"),
        )
    print(f"bystander  {other}\nhealth     {health}")
    return {
        "the other model and health always answer": other.statuses.keys() == health.statuses.keys() == {200},
        "health answers within 1 s": max(map(max, health.seconds.values())) < 1,
    }


async def alone(client, server, bodies, seconds):
    """One client's tally, and the service's CPU time for a request, which other programs disturb less."""
    spent = sum(map(cpu_seconds, flood.processes(server)))
    tally, _ = await flood.take_turns(client, 1, seconds, bodies)
    return tally, 1000 * (sum(map(cpu_seconds, flood.processes(server))) - spent) / tally.statuses.total()


if __name__ == "__main__":
    main()
