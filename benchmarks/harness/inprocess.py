"""Timings in this process, on the server's core: the bare graph, and the mathematics after it."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from threadpoolctl import threadpool_limits

from benchmarks.harness.servers import LOAD_CORE, SERVER_CORE


def timed(call):
    """Its result, and milliseconds."""
    started = time.perf_counter()
    return call(), 1000 * (time.perf_counter() - started)


def repeated(call, seconds, at_least=3, core=SERVER_CORE):
    """Its results over `seconds`, after one to warm up. Only this thread moves to the core."""
    os.sched_setaffinity(0, {core})
    try:
        call()
        results, end = [], time.perf_counter() + seconds
        while len(results) < at_least or time.perf_counter() < end:
            results.append(call())
        return results
    finally:
        os.sched_setaffinity(0, {LOAD_CORE})


def bare_graph(runtime, batch, seconds, inputs, cores=(SERVER_CORE,)):
    """ONNX Runtime alone on a decoded batch, for at least so many inputs, in the form of a server's turn."""

    def on(core):
        return repeated(lambda: timed(lambda: runtime.run(batch.arrays))[1], seconds, runs, core)

    runs = inputs / len(batch) / len(cores)
    with ThreadPoolExecutor(len(cores)) as pool:
        found = list(pool.map(on, cores))
    rate = sum(1000 * len(batch) * len(times) / sum(times) for times in found)
    return {"rate": rate, "latencies": [each for times in found for each in times]}


def mathematics_share(predictor, inputs, seconds):
    """All that follows the graph, up to typed results, over the graph's time. They alternate, as in service."""
    network, batch = predictor.network, predictor.prepare(inputs)
    options = [predictor.default_options] * len(batch)

    def share():
        outputs, graph = timed(lambda: network.runtime.run(batch.arrays))
        return timed(lambda: predictor.conclude(batch, network.interpret(batch, outputs), options))[1] / graph

    with threadpool_limits(1):
        return median(repeated(share, seconds))
