"""Starts a real service, loads it, and says what it gave."""

import json
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import Any

import httpx
import numpy as np
import orjson
from prometheus_client.parser import text_string_to_metric_families
from threadpoolctl import threadpool_limits

from caveat.bench.load import send_load
from caveat.bench.stages import GRAPH, stage_seconds
from caveat.bundle import Bundle, read_bundle
from caveat.engine.agreement import MOST_DEVIATION
from caveat.engine.machine import usable_cores
from caveat.engine.predictor import Predictor
from caveat.engine.runtime import CPU, Device
from caveat.errors import ServiceError
from caveat.inputs.samples import varied_inputs

HTTP, CLIENTS = "HTTP and queues", "the clients of this command"
_INPUTS, _CLIENTS_A_WORKER = 32, 16
# A GPU or a client that is busier than this is the limit.
_SATURATED = 0.85
# Rounding can move an OOD score past a few of the calibration scores.
_P_VALUE_GAP = 0.02


def measure(
    folder: Path, device: Device, workers: int | None, clients: int | None, seconds: float
) -> dict[str, Any]:
    """The figures that `caveat bench --json` prints."""
    bundle = read_bundle(folder)
    inputs = varied_inputs(bundle.manifest, _INPUTS)
    bodies = [orjson.dumps({"inputs": [given]}) for given in inputs]
    stages, bare_rate = _in_this_process(bundle, device, inputs, seconds / 3)
    with (
        _service(folder, device, workers) as (url, workers),
        httpx.Client(base_url=url, timeout=120, trust_env=False) as http,
    ):
        (model,), port = http.get("/models").json()["models"], http.base_url.port or 0
        agreement = _agreement(bundle, inputs, http)
        alone = send_load(port, bodies, 1, seconds / 3)
        clients, spent = clients or _CLIENTS_A_WORKER * workers, _cpu_seconds(http)
        senders = min(clients, max(1, usable_cores() // 4))
        with ProcessPoolExecutor(senders, multiprocessing.get_context("spawn")) as pool:
            shares = [len(range(at, clients, senders)) for at in range(senders)]
            loads = [
                load.result() for load in [pool.submit(send_load, port, bodies, n, seconds) for n in shares]
            ]
        spent = _cpu_seconds(http) - spent
    latencies, rate = (
        np.concatenate([load.latencies for load in loads]),
        sum(len(load.latencies) / load.seconds for load in loads),
    )
    on_cpu = model["provider"] == CPU
    costs = {stage: cost for stage, cost in stages.items() if on_cpu or stage != GRAPH}
    if spent:
        costs[HTTP] = max(spent / len(latencies) - sum(costs.values()), 0)
    limit = max(costs, key=costs.__getitem__)
    if max(load.cpu_seconds / load.seconds for load in loads) > _SATURATED:
        limit = CLIENTS
    elif not on_cpu and rate > _SATURATED * bare_rate:
        limit = GRAPH
    return {
        **{key: model[key] for key in ("name", "provider", "precision", "cuda_graphs", "deviation")},
        "cores": usable_cores(),
        "workers": workers,
        "clients": clients,
        "requests_a_second": rate,
        "bare_graph_a_second": bare_rate,
        "alone_ms": _percentiles(alone.latencies),
        "loaded_ms": _percentiles(latencies),
        "stage_ms": {stage: 1000 * cost for stage, cost in (stages | costs).items()},
        "limit": limit,
        **agreement,
    }


def report(found: dict[str, Any]) -> str:
    way = found["precision"] + " with CUDA graphs" * found["cuda_graphs"]
    agrees = (
        f"{'yes' if found['agrees'] else 'NO'}: {found['same_verdicts']} of {_INPUTS} verdicts are the same, "
        f"and OOD p-values differ by at most {found['p_value_gap']:.3f}"
    )
    if found["deviation"] is not None:
        agrees += f"; at load the outputs were {found['deviation']:.2%} apart, where {MOST_DEVIATION:.0%} is allowed"
    latency = "{p50:.3g} ms, and {p99:.3g} ms at the 99th percentile".format
    rate, bare = found["requests_a_second"], found["bare_graph_a_second"]
    lines = {
        "Model": f"{found['name']} on {found['provider']} in {way}",
        "Workers": f"{found['workers']} on {found['cores']} cores, which the clients also use",
        "Requests a second": f"{rate:,.1f} with {found['clients']} clients, and one input in each request",
        "Share of the bare graph": f"{rate / bare:.0%} of {bare:,.1f} inputs a second",
        "Latency alone": latency(**found["alone_ms"]),
        "Latency under load": latency(**found["loaded_ms"]),
        "Agrees with the CPU": agrees,
        "Time for one input": ", ".join(
            f"{stage} {cost:.3g} ms" for stage, cost in found["stage_ms"].items()
        ),
        "The limit": found["limit"],
    }
    return "\n".join(f"{name:25}{line}" for name, line in lines.items())


def _in_this_process(
    bundle: Bundle, device: Device, inputs: list[Any], seconds: float
) -> tuple[dict[str, float], float]:
    """The stages' times, and the graph's inputs a second: on the GPU, or on every core at once."""
    predictor = Predictor(bundle, device, threads=1)
    runtime = predictor.network.runtime
    with threadpool_limits(1):
        stages = stage_seconds(predictor, inputs[: min(runtime.max_batch, _CLIENTS_A_WORKER)], seconds)
    size = min(runtime.max_batch, _INPUTS if runtime.provider == CPU else runtime.max_batch)
    arrays = predictor.prepare([inputs[at % len(inputs)] for at in range(size)]).arrays

    def graph_rate(_: int) -> float:
        started, runs = perf_counter(), 0
        while not runs or perf_counter() < started + seconds:
            runtime.run(arrays)
            runs += 1
        return size * runs / (perf_counter() - started)

    threads = usable_cores() if runtime.provider == CPU else 1
    with ThreadPoolExecutor(threads) as pool:
        return stages, sum(pool.map(graph_rate, range(threads)))


@contextmanager
def _service(folder: Path, device: Device, workers: int | None) -> Iterator[tuple[str, int]]:
    """Its URL and its number of workers. It takes only those settings from the environment that bear on speed."""
    kept = {f"CAVEAT_{name}" for name in ("THREADS", "WORKERS", "PRECISION", "DEVICE_PROCESS", "FAST_PATH")}
    environment = {
        name: text for name, text in os.environ.items() if name in kept or not name.startswith("CAVEAT_")
    }
    flags = ["--port=0", f"--device={device}", *([f"--workers={workers}"] if workers else [])]
    command = [sys.executable, "-m", "caveat", "serve", str(folder.absolute()), *flags]
    environment["CAVEAT_LOG_REQUESTS"] = "none"
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = ""
            for line in process.stderr or ():
                if line.startswith("{") and "url" in (facts := json.loads(line)):
                    yield facts["url"], facts["workers"]
                    return
            raise ServiceError(f"the service did not start: {line.removeprefix('error: ')}")
        finally:
            process.terminate()


def _agreement(bundle: Bundle, inputs: list[Any], http: httpx.Client) -> dict[str, Any]:
    """The service's answers beside those of this process's CPU."""
    response = http.post("/predict", content=orjson.dumps({"inputs": inputs}))
    if response.is_error:
        raise ServiceError(f"the service answered {response.status_code} {response.text[:200]}")
    pairs = list(zip(response.json()["results"], Predictor(bundle, "cpu").predict(inputs), strict=True))
    same = sum(served["verdict"] == own.verdict for served, own in pairs)
    gap = max(abs(served["ood_p_value"] - own.ood_p_value) for served, own in pairs)
    # One input may lie on a threshold.
    return {
        "agrees": same >= len(inputs) - 1 and gap <= _P_VALUE_GAP,
        "same_verdicts": same,
        "p_value_gap": gap,
    }


def _cpu_seconds(http: httpx.Client) -> float:
    """0 where the system does not say."""
    families = text_string_to_metric_families(http.get("/metrics").text)
    return sum(family.samples[0].value for family in families if family.name == "process_cpu_seconds")


def _percentiles(seconds: Any) -> dict[str, float]:
    return dict(zip(("p50", "p99"), (1000 * np.percentile(seconds, [50, 99])).tolist(), strict=True))
