"""Which way of running a graph on a device is the fastest of those that answer as the CPU does."""

import logging
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from time import perf_counter

import numpy as np

from caveat.arrays import Array
from caveat.engine.sessions import Arrays, Placement, batch_sizes, count_of, one_line
from caveat.errors import DeviceError

Run = Callable[[Arrays], dict[str, Array]]
Way = tuple[Placement, Callable[[], Run]]
"""With the function that opens it."""

MOST_DEVIATION = 0.01
# A later way is less plain, and must take less than this share of the time.
_WORTHWHILE = 0.95
_TIMED_RUNS = 5

log = logging.getLogger(__name__)


def fastest_agreeing(ways: Iterable[Way], inputs: Arrays, expected: Arrays) -> tuple[Placement, Run]:
    """`expected` are the CPU's outputs for `inputs`, which must differ. `ways` begin with the plainest."""
    best, least, faults = None, math.inf, []
    for placement, open_way in ways:
        try:
            run = open_way()
            found = _largest_deviation(run, placement.max_batch, inputs, expected)
            if not found <= MOST_DEVIATION:
                raise DeviceError(f"its outputs are {found:.1%} from the CPU's, past {MOST_DEVIATION:.0%}")
            if (seconds := _seconds(run, placement.max_batch, inputs)) < _WORTHWHILE * least:
                best, least = (replace(placement, deviation=found), run), seconds
        except Exception as error:  # A GPU that is too old or too full shows only once the graph runs.
            faults.append(one_line(error))
            log.info("not using %s: %s", way_name(placement), faults[-1])
    if best is None:
        raise DeviceError(faults[0])
    return best


def way_name(placement: Placement) -> str:
    return placement.precision + " with CUDA graphs" * placement.cuda_graphs


def deviation(found: Arrays, expected: Arrays, rows: Array) -> float:
    """The largest root mean square error of any input's output, as a share of how much that output varies.

    `found` is for these `rows` of `expected`. Each channel is measured against its own spread between the inputs,
    so the answer to another input is far off, however alike the outputs look.
    """
    worst = []
    for name, output in expected.items():
        truth = output.astype(np.float32).reshape(len(output), *output.shape[1:2] or (1,), -1)
        spread = np.sqrt(truth.var(axis=0).mean(axis=1, keepdims=True))
        # A channel that hardly varies is allowed the rounding of its own size.
        floor = 0.1 * np.abs(truth).mean(axis=(0, 2))[:, None] + 0.01 * np.abs(truth).mean() + 1e-12
        errors = (found[name].reshape(len(rows), *truth.shape[1:]) - truth[rows]) / (spread + floor)
        worst.append(np.sqrt((errors**2).mean(axis=(1, 2))).max())
    return float(np.max(worst))


def _largest_deviation(run: Run, largest: int, inputs: Arrays, expected: Arrays) -> float:
    """Every batch size runs several times, with other inputs in each place, so that a stale buffer shows."""
    count, found = count_of(inputs), []
    for size in batch_sizes(largest):
        for shift in range(max(3, count // size)):
            rows = (np.arange(size) + shift) % count
            outputs = run({name: array[rows] for name, array in inputs.items()})
            found.append(deviation(outputs, expected, rows))
    return float(np.max(found))


def _seconds(run: Run, largest: int, inputs: Arrays) -> float:
    """The geometric mean of a lone input's time and a full batch's."""
    product = 1.0
    for size in (1, largest):
        batch, times = {name: array[np.arange(size) % len(array)] for name, array in inputs.items()}, []
        for _ in range(_TIMED_RUNS):
            started = perf_counter()
            run(batch)
            times.append(perf_counter() - started)
        product *= min(times)
    return math.sqrt(product)
