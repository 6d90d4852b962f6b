"""Table 1 of Ye, Chen, Wei and Zhan (2024): RMSE and NLL on nine UCI tables.

Nothing is calibrated: the NLL is the raw Student-t's. Each training split is cross-fitted, as the
command would do. Protein is too large for that, and a tenth of it stops training early.
"""

import io
from contextlib import redirect_stderr

import numpy as np
import torch

from caveat.arrays import Integers
from caveat.bundle.manifest import Origin
from caveat.bundle.schema import TableInput
from caveat.datasets.splits import Split
from caveat.inputs import TableEncoder
from caveat.job import Job
from caveat.progress import progress, say
from caveat.tasks.figures.metrics import rmse, student_nll
from caveat.tasks.regression import Regression
from caveat_training.papers.setup import Setup, Table
from caveat_training.papers.ur_ern.uci_data import Benchmark, load, mean_and_error
from caveat_training.recipes.tables.options import TableOptions
from caveat_training.recipes.tables.recipe import prepare
from caveat_training.recipes.tables.splits import MOST_ROWS_CROSS_FITTED, split_table

# UR-ERN's RMSE and NLL in the paper.
PAPER = {
    "boston": (2.91, 2.33),
    "concrete": (5.74, 3.05),
    "energy": (1.88, 1.35),
    "kin8nm": (0.06, -1.37),
    "naval": (0.00, -6.27),
    "power": (3.02, 2.55),
    "protein": (3.70, 2.44),
    "wine": (0.56, 0.89),
    "yacht": (1.57, 1.00),
}


def run(setup: Setup) -> list[Table]:
    names = setup.pick(["concrete"], list(PAPER), list(PAPER))
    benchmarks = {
        name: load(setup, name, setup.pick(2, 2, 5) if name == "protein" else setup.pick(2, 5, 20))
        for name in names
    }
    rows: list[dict[str, str | float]] = []
    for name, benchmark in benchmarks.items():
        figures = []
        with progress(name, len(benchmark.tests)) as bar:
            for test in benchmark.tests:
                figures.append(measure(setup, benchmark, benchmark.others(test), test))
                bar.update()
        (error, error_error), (nll, nll_error) = map(mean_and_error, np.array(figures).T)
        say(f"{name}: RMSE {error:.4g} ± {error_error:.2g}, NLL {nll:.3f} ± {nll_error:.3f}")
        rows.append(
            {
                "table": name,
                "splits": len(figures),
                "RMSE": error,
                "RMSE's standard error": error_error,
                "paper's RMSE": PAPER[name][0],
                "NLL": nll,
                "NLL's standard error": nll_error,
                "paper's NLL": PAPER[name][1],
            }
        )
    return [Table("UR-ERN on the UCI tables, with the defaults of caveat train table", rows)]


def measure(setup: Setup, benchmark: Benchmark, train: Integers, test: Integers) -> tuple[float, float]:
    """RMSE and NLL on the `test` rows, in the target's units."""
    table = Benchmark(benchmark.values[train], []).table()
    if len(train) <= MOST_ROWS_CROSS_FITTED:
        with redirect_stderr(io.StringIO()):
            folds = split_table(table, Job(setup.folder, Origin(seed=setup.seed)))
    else:
        validation, rest = np.split(
            np.random.default_rng(setup.seed).permutation(len(train)), [len(train) // 10]
        )
        folds = [Split(rest, validation, rest[:0], rest[:0])]
    prepared = prepare(table, folds, TableOptions())
    model, task = prepared.fit(setup.pick(15, None, None), setup.start()), Regression(prepared.spec)
    assert isinstance(prepared.spec.input, TableInput)
    rows = TableEncoder(prepared.spec.input).encode(
        Benchmark(benchmark.values[test], []).table().examples().inputs
    )
    forecast, truths = (
        task.forecast(task.opinion(model(torch.from_numpy(rows.tensor)))),
        benchmark.values[test, -1:],
    )
    nll = student_nll(truths - forecast.location, forecast.scale, forecast.freedom)
    return rmse(truths - forecast.prediction), float(np.mean(nll))
