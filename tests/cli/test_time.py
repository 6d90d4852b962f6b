"""`--time`, on days of sales whose level climbs. The day's number and its month repeat the date."""

import json
import shlex
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import caveat
from caveat.cli import caveat as command
from caveat.datasets.splits import split
from caveat.errors import CaveatError
from caveat.job import Job


def sales(first, count, seed=0):
    random, numbers = np.random.default_rng(seed), first + np.arange(count) // 2
    days = [date(2023, 1, 1) + timedelta(int(number)) for number in numbers]
    price, rain = random.normal(size=(2, count))
    columns = {"day": map(str, days), "number": numbers + 0.5, "month": [day.month for day in days]}
    sold = 50 - 5 * price + numbers / 200 + random.normal(size=count)
    return pd.DataFrame(columns | {"price": price, "rain": rain, "sold": sold}).sample(
        frac=1, random_state=seed
    )


def run(words):
    return CliRunner().invoke(command, shlex.split(words), catch_exceptions=False)


def answers(bundle, frame):
    return caveat.load(bundle, device="cpu", threads=1).predict(frame.to_dict("records"))


def assert_time_alone_flags_nothing(bundle):
    early, late = (answers(bundle, sales(first, 400, seed=1)) for first in (0, 2000))
    assert [r.ood_p_value for r in late] == pytest.approx([r.ood_p_value for r in early])
    assert np.mean([r.ood for r in late]) < 0.12
    (strange,) = answers(bundle, sales(2000, 1).assign(price=30))
    assert (strange.ood, [reason.feature for reason in strange.reasons]) == (True, ["price"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sales")
    sales(0, 500).to_csv(folder / "old.csv", index=False)
    sales(250, 300, seed=2).to_csv(folder / "new.csv", index=False)
    return folder


def test_trained_with_the_flag_later_rows_are_familiar_and_the_trend_is_not_drawn_out(folder):
    said = run(
        f"train table {folder}/old.csv --target sold --time Day --epochs 20 --out {folder}/timed"
    ).stderr
    assert "split by time" in said and "pass --time" not in said
    assert 'in "day", "number", "month"' in said
    assert_time_alone_flags_nothing(folder / "timed")
    assert np.mean([r.prediction for r in answers(folder / "timed", sales(20_000, 400))]) == pytest.approx(
        51, abs=1.5
    )

    figures = json.loads(run(f"evaluate {folder}/timed {folder}/new.csv --time day --json").stdout)
    assert next(iter(figures["coverage_by_period"])) == "1: 2023-09-08 to 2023-10-07"
    assert np.mean(list(figures["coverage_by_period"].values())) == pytest.approx(
        figures["coverage"], abs=1e-4
    )
    with pytest.raises(CaveatError, match="--time sold must name a date or number feature"):
        run(f"evaluate {folder}/timed {folder}/new.csv --time sold")


def test_without_the_flag_there_is_a_warning_and_calibrating_with_it_mends_the_model(folder):
    said = run(
        f"train table {folder}/old.csv --target sold --epochs 3 --network ensemble --out {folder}/plain"
    )
    assert "pass --time day" in said.stderr
    assert all(r.ood for r in answers(folder / "plain", sales(2000, 50)))
    assert (
        "latest fifth"
        in run(f"calibrate {folder}/plain {folder}/new.csv --time day --out {folder}/mended").stdout
    )
    assert_time_alone_flags_nothing(folder / "mended")


def test_the_latest_rows_validate_calibrate_and_judge_in_that_order(tmp_path):
    times = np.random.default_rng(0).permutation(1000).astype(float)
    times[times == 999] = np.nan
    parts = split(1000, Job(tmp_path), times=times)
    ranked = np.nan_to_num(times, nan=-1)
    ends = [end(ranked[rows]) for rows in vars(parts).values() for end in (min, max)]
    assert ends == sorted(ends)
    assert list(map(len, vars(parts).values())) == [650, 100, 150, 100]
