"""The shipped concrete model's recipe, from a CSV file to a served graph, on each standard split."""

import io
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np

import caveat
from caveat.arrays import Floats
from caveat.bundle.manifest import Origin
from caveat.datasets.tables.training import Roles, read_training_table
from caveat.job import Job
from caveat.progress import progress
from caveat_training.papers.setup import Setup, Table
from caveat_training.papers.ur_ern.uci_data import load, mean_and_error
from caveat_training.recipes.tables.options import TableOptions
from caveat_training.recipes.tables.recipe import train_table

MIX = {
    "cement": 540,
    "slag": 0,
    "fly_ash": 0,
    "water": 162,
    "superplasticizer": 2.5,
    "coarse_aggregate": 1040,
    "fine_aggregate": 676,
    "age": 28,
}
FIGURES = {
    "rmse": "RMSE",
    "nll": "NLL",
    "coverage": "coverage",
    "mean_width": "width",
    "false_alarms": "false alarms",
}


def run(setup: Setup) -> list[Table]:
    """Leaves each split's two files and its bundle in a folder, split-0 and so on."""
    benchmark = load(setup, "concrete", setup.pick(2, 5, 20))
    rows: list[dict[str, float]] = []
    with progress("splits", len(benchmark.tests)) as bar:
        for at, test in enumerate(benchmark.tests):
            folder = setup.folder / f"split-{at}"
            folder.mkdir(exist_ok=True)
            train = _write(folder / "concrete-train.csv", benchmark.values[benchmark.others(test)])
            job = Job(
                folder / "concrete",
                Origin(seed=setup.seed),
                epochs=setup.pick(15, None, None),
                device=setup.device,
                test=_write(folder / "concrete-test.csv", benchmark.values[test]),
            )
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                table = read_training_table(train, Roles(("strength",), units=("MPa",)))
                metrics = train_table(job, table, TableOptions(network="light")).metrics
            (absurd,) = caveat.load(job.out, device="cpu").predict([MIX | {"cement": 5000}])
            figures = {name: metrics[key] for key, name in FIGURES.items()}
            rows.append(figures | {"5,000 kg of cement flagged": float(absurd.ood)})
            bar.update()
    summary = {name: mean_and_error(np.array([row[name] for row in rows])) for name in rows[0]}
    return [
        Table(
            f"Over {len(rows)} splits",
            [
                {"figure": name, "mean": mean, "standard error": error}
                for name, (mean, error) in summary.items()
            ],
        ),
        Table("Each split", [{"split": at} | row for at, row in enumerate(rows)]),
    ]


def _write(path: Path, values: Floats) -> Path:
    np.savetxt(path, values, "%.12g", ",", header=",".join([*MIX, "strength"]), comments="")
    return path
