"""The OOD flag and its reasons, in bundles as the commands write them."""

import json
from pathlib import Path

import lightgbm
import numpy as np
import pytest

import caveat
from tests import sites, tiny
from tests.loans import NUMBERS, imported, loans, requests, run

ROOT = Path(__file__).parents[2]
MIX = json.loads((ROOT / "examples/concrete.json").read_text())["inputs"][0]


def with_towns(count, seed):
    """About one row in eight is from a town that no other row is from."""
    random = np.random.default_rng(seed)
    towns = [f"town {number}" for number in random.zipf(1.35, count)]
    frame = loans(count, seed)[[*NUMBERS, "home", "status"]]
    return frame.assign(town=towns, good=random.beta(1 + (good := frame["status"] == "good"), 2 - good))


def flagged(model, rows, **change):
    return np.array([result.ood for result in model.predict([row | change for row in rows])])


def assert_honest(model, rows, least=0.035):
    assert least < flagged(model, rows).mean() < 0.065
    for change in ({"income ($)": 1e12}, {"age": -28}, {"home": "boat"}, {"age": None}):
        assert flagged(model, rows[:200], **change).all()


@pytest.mark.parametrize("flags", ["", "--by home"])
def test_a_long_tailed_category_does_not_switch_the_flag_off(tmp_path, flags):
    model, said = imported(tmp_path, f"--scores good --target status {flags}", with_towns(3000, 0))
    rows = requests(with_towns(4000, 1))
    assert "new categories are usual" in said
    assert_honest(model, rows)

    with_towns(3000, 2).to_csv(tmp_path / "site.csv", index=False)
    assert run(f"calibrate {tmp_path}/bundle {tmp_path}/site.csv --out {tmp_path}/site").exit_code == 0
    assert_honest(caveat.load(tmp_path / "site", threads=1), rows)


def test_false_alarms_hold_where_a_models_list_of_categories_was_made_with_the_data(tmp_path):
    frame = with_towns(5000, 0).drop(columns="good")
    typed = frame.drop(columns="status").astype({"home": "category", "town": "category"})
    data = lightgbm.Dataset(typed[:2500], frame["status"][:2500] == "good")
    lightgbm.train({"objective": "binary", "verbose": -1}, data, 5).save_model(tmp_path / "model.txt")
    model, _ = imported(tmp_path, f"--target status {tmp_path}/model.txt", frame[2500:])
    assert_honest(model, requests(with_towns(4000, 1)), least=0.025)


def test_tied_rows_get_the_same_p_value_alone_and_in_a_batch(tmp_path):
    frame = loans(1500, 0)[["home", "status"]]
    frame["good"] = np.random.default_rng(0).choice([0.1, 0.25, 0.4], len(frame)) + 0.3 * (
        frame["status"] == "good"
    )
    model, _ = imported(tmp_path, "--scores good --target status", frame)
    rows = requests(frame[:100])
    together = [result.ood_p_value for result in model.predict(rows)]
    assert [model.predict([row])[0].ood_p_value for row in rows] == together == [1] * 100


@pytest.mark.parametrize("change", [{"age": -28}, {"slag": -20}, {"cement": 51}], ids=str)
def test_concrete_names_an_impossible_number_and_nothing_else(change):
    (result,) = caveat.load("concrete", threads=1).predict([MIX | change])
    assert result.verdict == "unfamiliar"
    assert [(reason.feature, reason.kind) for reason in result.reasons] == [(*change, "out_of_range")]


def test_concrete_names_the_column_that_was_set_to_its_maximum():
    model, named = caveat.load("concrete", threads=1), {}
    features = json.loads((ROOT / "models/caveat_models/concrete/manifest.json").read_text())["input"][
        "features"
    ]
    for feature in features:
        (result,) = model.predict([MIX | {feature["name"]: feature["maximum"]}])
        if result.ood:
            named[feature["name"]] = [reason.feature for reason in result.reasons]
    assert len(named) >= 6
    assert named == {name: [name] for name in named}


def test_a_released_bundle_gets_the_new_flag_when_it_is_calibrated(tmp_path):
    old, odd = ROOT / "tests/fixtures/format-2/regression", tiny.ROW | {"colour": "teal", "x": 30}
    data = sites.save("regression", tiny.examples("regression", 200), tmp_path / "data")
    assert run(f"calibrate {old} {data} --out {tmp_path}/new").exit_code == 0
    before, after = (caveat.load(folder).predict([odd])[0].reasons for folder in (old, tmp_path / "new"))
    assert [reason.feature for reason in before] == ["colour", "x"]
    assert [reason.feature for reason in after] == ["x", "colour"]
