from datetime import date, timedelta

import numpy as np
import pytest

from caveat.datasets.tables.columns import Column
from caveat.datasets.tables.drift import with_its_time
from caveat.datasets.tables.training import TrainingTable
from caveat.job import Job
from caveat_training.recipes.tables.splits import split_table

COUNT = 1200
RANDOM = np.random.default_rng(0)
X, NOISE, SHUFFLED = RANDOM.normal(size=(COUNT, 3)), RANDOM.normal(size=COUNT), RANDOM.permutation(COUNT)
STEADY = X.sum(axis=1) + NOISE
RISING = STEADY + np.linspace(0, 4, COUNT)
DAYS = [str(date(2020, 1, 1) + timedelta(at)) for at in range(COUNT)]


def table(y, rows=range(COUNT), **more):
    def column(name, values):
        values = np.array(values)[list(rows)].tolist()
        kind = "number" if type(values[0]) is float else "date" if values[0] in DAYS else "category"
        return Column(name, kind, values)

    features = {f"x{at}": values for at, values in enumerate(X.T)} | more
    return TrainingTable([column(*pair) for pair in features.items()], [column("y", y)], list(range(COUNT)))


@pytest.mark.parametrize("rows", [range(COUNT), range(COUNT)[::-1], SHUFFLED])
@pytest.mark.parametrize("y", [RISING, np.where(RISING > 4, "late", "on time")])
def test_a_date_along_which_the_target_drifts_is_the_time(y, rows):
    assert with_its_time(table(y, rows, ordered=DAYS))[1] == "ordered"


@pytest.mark.parametrize(("name", "values"), [("year", np.arange(COUNT) // 100), ("id", np.arange(COUNT))])
def test_a_number_that_runs_with_a_drifting_file_is_the_time(name, values):
    assert with_its_time(table(RISING, **{name: 1.0 * values}))[1] == name


def test_a_drifting_file_with_no_such_column_is_split_in_its_order(tmp_path):
    found, time = with_its_time(table(RISING))
    (parts,) = split_table(found, Job(tmp_path), time)
    assert parts.train.max() < parts.calibration.min() and parts.calibration.max() < parts.held_out.min()


@pytest.mark.parametrize(
    "steady",
    [
        table(STEADY),
        table(STEADY, ordered=DAYS),
        table(RISING, SHUFFLED, birth_date=DAYS),
        table(STEADY, np.argsort(STEADY)),
        table(STEADY, np.argsort(X[:, 0])),
        table(np.where(STEADY > 1, "a", "b"), np.argsort(STEADY > 1, kind="stable")),
        table(STEADY + 3 * (np.arange(COUNT) > 1000), site=np.where(np.arange(COUNT) > 1000, "b", "a")),
    ],
)
def test_a_table_that_is_steady_or_only_sorted_has_no_time(steady):
    assert with_its_time(steady) == (steady, None)
