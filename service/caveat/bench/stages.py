"""What each stage costs for one input, on one thread of this process."""

import os
from collections.abc import Callable, Sequence
from statistics import median
from time import perf_counter, thread_time
from typing import Any

from caveat.engine.predictor import Predictor
from caveat.engine.runtime import CPU
from caveat.server.api.calls import render_json

GRAPH = "the graph"


def stage_seconds(predictor: Predictor, inputs: Sequence[Any], seconds: float) -> dict[str, float]:
    """In batches of all of `inputs`, each of which is its own request. The stages alternate, as in service."""
    network, options = predictor.network, predictor.default_options
    # Other programs disturb the CPU time less, but it misses a GPU's work, and is too coarse on Windows.
    clock = thread_time if network.runtime.provider == CPU and os.name == "posix" else perf_counter
    times: dict[str, list[float]] = {}

    def timed(stage: str, work: Callable[[], Any]) -> Any:
        started, outcome = clock(), work()
        times.setdefault(stage, []).append((clock() - started) / len(inputs))
        return outcome

    def one_round() -> None:
        batch = timed("decoding", lambda: predictor.prepare(inputs))
        outputs = timed(GRAPH, lambda: network.runtime.run(batch.arrays))
        results = timed(
            "concluding",
            lambda: predictor.conclude(batch, network.interpret(batch, outputs), [options] * len(batch)),
        )
        timed("encoding", lambda: [render_json(predictor, options, [result]) for result in results])

    end = perf_counter() + seconds
    while len(times.get(GRAPH, ())) < 3 or perf_counter() < end:
        one_round()
    return {stage: median(found) for stage, found in times.items()}
