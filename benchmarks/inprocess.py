"""Timings in this process, on the server's core: the bare graph, and the mathematics after it."""

import os
import time
from contextlib import contextmanager
from statistics import median

from threadpoolctl import threadpool_limits

from benchmarks.servers import LOAD_CORE, SERVER_CORE


@contextmanager
def on_server_core():
    os.sched_setaffinity(0, {SERVER_CORE})
    try:
        with threadpool_limits(1):
            yield
    finally:
        os.sched_setaffinity(0, {LOAD_CORE})


def timed(call):
    """Its result, and milliseconds."""
    started = time.perf_counter()
    return call(), 1000 * (time.perf_counter() - started)


def repeated(call, seconds):
    """Its results over `seconds`, and at least three, after one to warm up."""
    with on_server_core():
        call()
        results, end = [], time.perf_counter() + seconds
        while len(results) < 3 or time.perf_counter() < end:
            results.append(call())
    return results


def bare_graph(predictor, inputs, seconds):
    """ONNX Runtime alone on decoded inputs: one input's time, and the rate at the best batch size up to 32."""
    runtime, tensor = predictor.network.runtime, predictor.prepare(inputs[:32]).tensor
    sizes = [size for size in (1, 8, 32) if size <= min(runtime.max_batch, len(tensor))]
    times = {
        size: median(
            repeated(lambda part=tensor[:size]: timed(lambda: runtime.run(part))[1], seconds / len(sizes))
        )
        for size in sizes
    }
    return {"p50": times[1], "rate": max(1000 * size / taken for size, taken in times.items())}


def mathematics_share(predictor, inputs, seconds):
    """All that follows the graph, up to typed results, over the graph's time. They alternate, as in service."""
    network, batch = predictor.network, predictor.prepare(inputs)
    options = [predictor.default_options] * len(batch)

    def share():
        outputs, graph = timed(lambda: network.runtime.run(batch.tensor))
        return (
            timed(lambda: predictor.conclude(network.interpret(batch, outputs), options, batch.sizes))[1]
            / graph
        )

    return median(repeated(share, seconds))
