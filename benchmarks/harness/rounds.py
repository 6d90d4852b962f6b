"""Short turns, taken in rounds, so that a machine whose speed drifts still gives true ratios."""

import numpy as np


def rounds(turns, repeats):
    """For each of `turns`: its rate and percentiles in every round, and those over all of its requests."""
    runs, random = {name: [] for name in turns}, np.random.default_rng(0)
    for _ in range(repeats):
        for name in sorted(turns, key=lambda _: random.random()):
            runs[name].append(turns[name]())
    return {name: _summary(found) for name, found in runs.items()}


def _summary(runs):
    p50, p99 = np.percentile(np.concatenate([run["latencies"] for run in runs]), [50, 99])
    return {
        "rates": [run["rate"] for run in runs],
        "p50s": [np.median(run["latencies"]) for run in runs],
        "p99s": [np.percentile(run["latencies"], 99) for run in runs],
        "p50": p50,
        "p99": p99,
    }


def fastest(turns, repeats):
    rates = np.array([found["rates"] for found in rounds(turns, repeats).values()])
    return list(turns)[np.median(rates / rates.max(axis=0), axis=1).argmax()]


def ratio(these, those):
    """The median of the rounds' own ratios, and their quartiles."""
    return np.percentile(np.divide(these, those), [50, 25, 75])
