"""`--scores`, and with it what any imported bundle can do."""

import json
import subprocess
import sys

import httpx
import numpy as np
import pandas as pd
import pytest
import scipy

import caveat
from caveat.errors import CaveatError, InputError
from tests.answers import assert_same_answers
from tests.loans import COLUMNS, assert_same_labels, assert_same_numbers, imported, loans, requests, run
from tests.serving import serving


def scored(count, seed):
    """With the outputs of three models that are nearly as good as can be."""
    frame = loans(count, seed)
    risk = np.log(frame["loan amount"]) - 7 - (frame["age"] - 50) / 25 + (frame["home"] == "rent")
    risk += (
        frame["job title"].isna() * 1.0 + frame["income ($)"].isna() - 1.5 * (frame["job title"] == "pilot")
    )
    good, first, second = (scipy.special.expit(2 * (edge - risk)) for edge in (0.5, -0.3, 1))
    grades = {"p_C": 1 - second, "p_A": first, "p_B": second - first}
    return frame.assign(good=good, estimate=frame["loan amount"] * (1 + 0.05 * risk), **grades)


DATA, NEW = scored(1500, 4), scored(3000, 5)


def judge(folder, target, *scores, flags="", data=DATA):
    words = "".join(f"--scores {name} " for name in scores)
    return imported(folder, f"{words} --target {target} {flags}", data[[*COLUMNS, *scores, target]])


@pytest.fixture(scope="module")
def status(tmp_path_factory):
    folder = tmp_path_factory.mktemp("status")
    return folder, *judge(folder, "status", "good", flags="--by home --max-error 0.1")


@pytest.fixture(scope="module")
def cost(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cost")
    return folder, *judge(folder, "cost", "estimate", flags="--unit EUR")


def test_one_column_is_the_probability_of_the_last_label_and_all_three_promises_hold(status):
    _, model, said = status
    results = model.predict(requests(NEW))
    assert_same_labels(results, np.c_[1 - NEW["good"], NEW["good"]], ["bad", "good"], 1e-9)
    found = NEW.assign(
        held=[truth in r.prediction_set for truth, r in zip(NEW["status"], results, strict=True)],
        wrong=NEW["status"] != [r.prediction for r in results],
        verdict=[r.verdict for r in results],
    )
    assert found.groupby("home")["held"].mean().min() > 0.87
    assert 0.02 < (found["verdict"] == "unfamiliar").mean() < 0.08
    accepted = found[found["verdict"] == "accept"]
    assert len(accepted) > 0.3 * len(found) and accepted["wrong"].mean() < 0.1
    assert '"good" is the probability of "good"' in said and 'each of 3 values of "home"' in said
    assert "probably trained" not in said


def test_only_costs_change_the_prediction(status):
    rows = [requests(NEW[:1])[0] | {"good": good} for good in (0.0, 0.5, 0.7, 1.0)]
    assert [r.prediction for r in status[1].predict(rows)] == ["bad", "bad", "good", "good"]
    assert [r.prediction for r in status[1].predict(rows, costs={"bad": 5})] == ["bad", "bad", "bad", "good"]


def test_a_column_for_each_label_is_matched_by_its_name(tmp_path):
    model, _ = judge(tmp_path, "grade", "p_C", "p_A", "p_B")
    assert_same_labels(model.predict(requests(NEW)), NEW[["p_A", "p_B", "p_C"]].to_numpy(), "ABC", 1e-9)


def test_labels_that_are_numbers_are_sorted_as_numbers(tmp_path):
    model, _ = judge(
        tmp_path, "status", "good", data=DATA.assign(status=np.where(DATA["status"] == "good", 10, 2))
    )
    assert_same_labels(model.predict(requests(NEW)), np.c_[1 - NEW["good"], NEW["good"]], [2, 10])


@pytest.mark.parametrize("kind", ["sorted", "with a total", "with a mark for no label"])
def test_zeros_and_ones_are_labels_in_any_file(tmp_path, kind):
    data = scored(12_000 if kind == "sorted" else 300, 6)
    data = data[["home", "good"]].assign(y=1 * (data["status"] == "good")).sort_values("y", ignore_index=True)
    if kind == "sorted":
        assert not data["y"][:5000].any()
    else:
        data.loc[300] = ["Total", 150, 150] if kind == "with a total" else ["own", 0.5, -1]
    model, _ = imported(tmp_path, "--scores good --target y --missing -1", data)
    assert_same_labels(model.predict([{"home": "own", "good": 0.8}]), np.array([[0.2, 0.8]]), [0, 1])


def test_the_probability_of_the_other_label_is_noticed(tmp_path):
    with pytest.raises(CaveatError, match="--label good --label bad"):
        judge(tmp_path, "status", "good", data=DATA.assign(good=1 - DATA["good"]))


def test_an_interval_is_wider_where_the_model_errs_more(cost):
    results = cost[1].predict(requests(NEW))
    assert_same_numbers(results, NEW["estimate"])
    lower, upper = np.array([(r.interval.lower, r.interval.upper) for r in results]).T
    truths, thirds = NEW["cost"].to_numpy(), pd.qcut(NEW["loan amount"], 3)
    assert pd.Series((lower <= truths) & (truths <= upper)).groupby(thirds).mean().between(0.84, 0.96).all()

    def interval_score(lower, upper):
        return np.mean(
            upper - lower + 20 * np.maximum(lower - truths, 0) + 20 * np.maximum(truths - upper, 0)
        )

    reach = np.quantile(np.abs(truths - NEW["estimate"]), 0.9)
    assert interval_score(lower, upper) < 0.85 * interval_score(
        NEW["estimate"] - reach, NEW["estimate"] + reach
    )
    # The noise was drawn with a deviation of 0.15 of the loan.
    ratios = np.sqrt([r.aleatoric_variance for r in results]) / (0.15 * NEW["loan amount"])
    assert 0.75 < np.median(ratios) < 1.4


def test_a_row_far_from_the_data_has_little_evidence_and_a_reason(cost):
    usual = requests(NEW[:1])[0] | {"loan amount": 1100, "estimate": 1100, "age": 50, "income ($)": 50}
    near, far, below = cost[1].predict([usual, usual | {"age": 400}, usual | {"estimate": -70}])
    assert near.vacuity < 0.3 and far.vacuity > 0.9
    assert far.epistemic_variance > 10 * near.epistemic_variance
    assert (far.verdict, far.reasons[0].feature, far.reasons[0].kind) == ("unfamiliar", "age", "out_of_range")
    assert below.prediction == pytest.approx(-70) and below.interval.lower <= below.prediction


@pytest.mark.parametrize(
    ("value", "reason"), [(None, "cannot be null"), (1.2, "from 0 to 1"), (-0.1, "from 0 to 1")]
)
def test_a_request_needs_a_score_that_can_be_one(status, value, reason):
    with pytest.raises(InputError, match=f'input 1, "good": .*{reason}'):
        status[1].predict([requests(NEW[:1])[0] | {"good": good} for good in (0.5, value)])


@pytest.mark.parametrize(
    ("words", "change", "reason"),
    [
        (
            "--scores good --target status",
            {"good": DATA["good"] * 100},
            'row 2, column "good": must be a probability',
        ),
        (
            "--scores estimate --target cost",
            {"estimate": DATA["estimate"].mask(DATA.index == 3)},
            "row 5, column",
        ),
        ("--scores home --target cost", {}, "must be a column of numbers"),
        ("--scores good --target grade", {}, "has 3 labels, so give --scores once for each"),
        ("--scores p_A --scores p_B --scores good --target grade", {}, "sum to"),
        ("--scores cost --target cost", {}, "cannot be the target"),
        ("--scores nothing --target cost", {}, 'has no column "nothing"'),
        ("--scores estimate", {}, "--target"),
        ("--scores estimate --target cost --image-size 9", {}, "--image-size has no meaning"),
        ("--scores estimate --target cost --by age", {}, "category or boolean"),
        ("--scores estimate model.txt --target cost", {}, "SOURCE and DATA, or else"),
        ("model.txt --target cost", {}, "there is no file model.txt"),
    ],
)
def test_a_mistake_is_named(tmp_path, words, change, reason):
    with pytest.raises(CaveatError, match=reason):
        imported(tmp_path, words, DATA.assign(**change)[:100])


def test_time_alone_makes_no_row_unfamiliar(tmp_path):
    def dated(frame, start):
        days = pd.Timestamp(start) + pd.to_timedelta(np.arange(len(frame)) // 3, "D")
        return frame[[*COLUMNS, "estimate", "cost"]].assign(day=days.strftime("%Y-%m-%d"))

    model, said = imported(tmp_path, "--scores estimate --target cost --time day", dated(DATA, "2021-01-01"))
    early, late = (model.predict(requests(dated(NEW[:300], start))) for start in ("2021-01-01", "2031-05-01"))
    assert_same_answers([r.to_dict() for r in late], [r.to_dict() for r in early])
    assert "split by time" in said


def test_it_is_served_over_http_and_v2_and_its_answers_are_recorded(status, tmp_path):
    folder, model, _ = status
    rows = requests(NEW[[*COLUMNS, "good"]][:40])
    expected = [result.to_dict() for result in model.predict(rows)]
    with (
        serving(folder / "bundle", env={"CAVEAT_RECORD": tmp_path}) as server,
        httpx.Client(base_url=server.url) as http,
    ):
        results = http.post("/predict", json={"model": "bundle", "inputs": rows}).json()["results"]
        assert_same_answers(
            [{name: r[name] for name in e} for r, e in zip(results, expected, strict=True)], expected
        )
        kinds = {each["name"]: each["datatype"] for each in http.get("/v2/models/bundle").json()["inputs"]}
        tensors = [
            {"name": n, "datatype": kind, "shape": [40], "data": [row[n] for row in rows]}
            for n, kind in kinds.items()
        ]
        outputs = {
            each["name"]: each["data"]
            for each in http.post("/v2/models/bundle/infer", json={"inputs": tensors}).json()["outputs"]
        }
        assert outputs["prediction"] == [each["prediction"] for each in expected]
        assert (
            http.post("/predict", json={"model": "bundle", "inputs": [rows[0] | {"good": 7}]}).status_code
            == 422
        )
        assert caveat.Client(server.url).predict("bundle", rows)[0].prediction == expected[0]["prediction"]
        labels = [{"id": results[0]["id"], "truth": "bad"}]
        assert http.post("/feedback", json={"model": "bundle", "labels": labels}).json()["stored"] == 1
        assert http.get(f"/answers/{results[0]['id']}").json()["input"] == rows[0]


def test_it_is_scored_evaluated_and_calibrated_with_none_of_the_extras(cost, tmp_path):
    NEW[:600].to_csv(tmp_path / "new.csv", index=False)
    code = f"""
import sys
sys.modules.update(dict.fromkeys(["torch", "onnx", "sklearn", "skl2onnx", "lightgbm", "xgboost", "joblib"]))
from caveat.cli import caveat
bundle = "{cost[0]}/bundle"
for words in [
    f"predict {{bundle}} new.csv --out scored.csv",
    f"calibrate {{bundle}} new.csv --out again",
    "evaluate again new.csv"
]:
    caveat.main(words.split(), standalone_mode=False)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert "The coverage promise holds" in done.stdout, done.stderr
    assert list(pd.read_csv(tmp_path / "scored.csv")["prediction"]) == pytest.approx(
        list(NEW["estimate"][:600]), rel=1e-5
    )
    assert_same_numbers(caveat.load(tmp_path / "again").predict(requests(NEW[:50])), NEW["estimate"][:50])


def test_the_summary_can_come_from_test_data(tmp_path):
    NEW[:200].to_csv(tmp_path / "test.csv", index=False)
    judge(tmp_path, "status", "good", flags=f"--test {tmp_path}/test.csv", data=DATA[:300])
    assert json.loads((tmp_path / "bundle/metrics.json").read_text())["examples"] == 200


def test_the_help_lists_the_command_and_no_flag_of_training():
    said = " ".join(run("import --help").output.split())
    assert "labelled examples that did not train the model" in said
    assert "--from" not in said and "--epochs" not in said
