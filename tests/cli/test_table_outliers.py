"""`train table --outliers`, with foreign rows whose every value is familiar."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from caveat.errors import CaveatError
from tests.cli.test_time import answers, run


def parcels(count, seed, foreign=False, first_day=0):
    """Nothing heavy goes by air, but for the foreign rows. Five more numbers hide that from a distance."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(count, 5))).add_prefix("x")
    frame["weight"] = random.uniform(6 * foreign, 10, count)
    frame["carrier"] = np.where(foreign | ((frame.weight < 5) & (frame.x1 > 0)), "air", "road")
    frame["day"] = [date(2024, 1, 1) + timedelta(first_day + at % 200) for at in range(count)]
    frame["hours"] = 30 + frame.weight + frame.x0 + random.normal(size=count)
    return frame.assign(late=np.where(frame.hours > 35, "yes", "no"))


@pytest.mark.parametrize(("target", "other"), [("hours", "late"), ("late", "hours")])
def test_rows_like_the_outliers_are_flagged_and_lose_their_evidence(tmp_path, monkeypatch, target, other):
    monkeypatch.chdir(tmp_path)
    parcels(500, 0).to_csv("in.csv", index=False)
    # They were found later, which must not be what the model learns of them.
    outliers = parcels(30, 1, foreign=True, first_day=400).drop(columns=[target, other])
    outliers.loc[0, "carrier"] = "pigeon"
    outliers.to_csv("foreign.csv", index=False)
    said = run(
        f"train table in.csv --target {target} --drop {other} --epochs 3 --outliers foreign.csv --out m"
    )
    assert "read 30 outliers; 1 hold a new category" in said.stderr
    familiar, foreign = (answers("m", parcels(400, 2, foreign)) for foreign in (False, True))
    assert np.mean([r.ood for r in familiar]) < 0.09
    assert np.mean([r.ood for r in foreign]) > 0.9
    assert np.median([r.vacuity for r in foreign]) > max(
        0.9, np.quantile([r.vacuity for r in familiar], 0.95)
    )


def test_the_training_data_is_refused_as_outliers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parcels(100, 0).to_csv("in.csv", index=False)
    with pytest.raises(CaveatError, match="is the training data"):
        run("train table in.csv --target hours --outliers ./in.csv --out m")
