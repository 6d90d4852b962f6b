"""The nine UCI tables, with the standard splits of Hernández-Lobato and Adams (2015)."""

from dataclasses import dataclass

import numpy as np
import orjson

from caveat.arrays import Floats, Integers
from caveat.datasets.tables.columns import Column, data_rows, read_columns
from caveat.datasets.tables.training import TrainingTable
from caveat.errors import CaveatError
from caveat.files import Table
from caveat_training.papers.setup import Setup

OFFICIAL_FOLDERS = {
    "boston": "bostonHousing",
    "concrete": "concrete",
    "energy": "energy",
    "kin8nm": "kin8nm",
    "naval": "naval-propulsion-plant",
    "power": "power-plant",
    "protein": "protein-tertiary-structure",
    "wine": "wine-quality-red",
    "yacht": "yacht",
}


@dataclass(frozen=True)
class Benchmark:
    values: Floats
    """(N, features + 1), with the target last."""
    tests: list[Integers]
    """The test rows of each split."""

    def others(self, rows: Integers) -> Integers:
        return np.setdiff1d(np.arange(len(self.values)), rows)

    def table(self) -> TrainingTable:
        *features, target = (Column(f"x{at}", "number", own) for at, own in enumerate(self.values.T.tolist()))
        return TrainingTable(features, [target], list(range(len(self.values))))


def load(setup: Setup, name: str, splits: int) -> Benchmark:
    """From the official folder, or from NAME.csv with the target last and test-rows.json beside it."""
    if setup.generated:
        random = np.random.default_rng(setup.seed)
        features = random.normal(size=(200, 8))
        target = 30 + 10 * features[:, 0] + random.normal(size=200)
        return Benchmark(np.c_[features, target], [random.permutation(200)[:20] for _ in range(splits)])
    path = setup.find(f"{name}.csv", f"{OFFICIAL_FOLDERS[name]}/data/data.txt")
    try:
        if path.suffix == ".csv":
            table = Table(path, [])
            places = range(len(table.columns))
            advice = dict.fromkeys(places, "fetch the file again")
            columns = read_columns(table, data_rows(table), dict.fromkeys(places, "number"), advice)
            tests = orjson.loads(path.with_name("test-rows.json").read_bytes())[name][:splits]
            return Benchmark(
                np.array([c.values for c in columns.values()], float).T, list(map(np.array, tests))
            )

        def indices(what: str) -> Integers:
            return np.loadtxt(path.with_name(f"index_{what}.txt"), ndmin=1).astype(int)

        values = np.loadtxt(path)[:, np.r_[indices("features"), indices("target")]]
        return Benchmark(values, [indices(f"test_{at}") for at in range(splits)])
    except (ValueError, LookupError) as error:
        raise CaveatError(f"{path.parent} does not hold {name} and its splits as expected: {error}") from None


def mean_and_error(figures: Floats) -> tuple[float, float]:
    """The mean over two or more splits, and its standard error."""
    return float(figures.mean()), float(figures.std(ddof=1) / np.sqrt(len(figures)))
