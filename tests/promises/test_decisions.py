"""`max_error`, `tolerance`, `costs` and `reasons`, by every way in."""

import csv
import json
from pathlib import Path

import httpx
import numpy as np
import pytest
from click.testing import CliRunner

import caveat
from caveat.bundle.manifest import ModelSpec
from caveat.cli import caveat as command_line
from caveat.promises.rules import LabelRule
from caveat.tasks import task_for
from tests import sites, tiny
from tests.serving import serving

ASKED = {
    "classification": {"max_error": 0.2, "costs": {"high": 3}},
    "regression": {"max_error": 0.25, "tolerance": "6%"},
    "shapes": {"max_error": 0.1},
}


@pytest.fixture(scope="module")
def url(bundles):
    with serving(bundles) as server:
        yield server.url


def run(*words):
    return CliRunner().invoke(command_line, list(map(str, words)), catch_exceptions=False).stdout


def wrong(result, truth):
    return (
        result.prediction != truth
        if isinstance(truth, str)
        else abs(result.prediction - truth) > 0.06 * truth
    )


@pytest.mark.parametrize("name", ASKED)
def test_accepted_answers_are_as_right_and_as_many_as_the_response_says(bundles, url, name):
    examples, asked = tiny.examples(name, 2000, seed=5), ASKED[name]
    results = caveat.load(bundles / name).predict(examples.inputs, **asked)
    mistakes = [
        wrong(r, truth) for r, truth in zip(results, examples.truths, strict=True) if r.verdict == "accept"
    ]
    request = {"model": name, "inputs": [tiny.request_input(examples.inputs[0])], **asked}
    response = httpx.post(f"{url}/predict", json=request).json()
    assert asked.items() <= response.items()
    assert np.mean(mistakes) <= asked["max_error"]
    assert len(mistakes) / 2000 == pytest.approx(response["accept_share"], abs=0.08)
    assert [r.verdict == "unfamiliar" for r in results] == [r.ood for r in results]


@pytest.mark.parametrize("name", ASKED)
def test_the_client_scoring_and_evaluation_decide_as_the_model_does(bundles, url, name, tmp_path):
    examples, asked = tiny.examples(name, 60, seed=6), ASKED[name]
    local = caveat.load(bundles / name).predict(examples.inputs, **asked)
    with caveat.Client(url) as client:
        remote = client.predict(name, examples.inputs, **asked)
    assert [(r.verdict, r.reasons) for r in remote] == [(r.verdict, r.reasons) for r in local]

    data = sites.save(name, examples, tmp_path / "data")
    flags = ["--max-error", asked["max_error"]]
    flags += {"classification": ["--cost", "HIGH=3"], "regression": ["--tolerance", "6%"], "shapes": []}[name]
    scored = [
        json.loads(line)["verdict"] for line in run("predict", bundles / name, data, *flags).splitlines()
    ]
    assert sorted(scored) == sorted(r.verdict for r in local)
    figures = json.loads(run("evaluate", bundles / name, data, "--json", *flags))
    mistakes = [
        wrong(r, truth) for r, truth in zip(local, examples.truths, strict=True) if r.verdict == "accept"
    ]
    expected = {"share": len(mistakes) / 60, "error": np.mean(mistakes)}
    assert figures["accepted"][str(asked["max_error"])] == pytest.approx(expected, rel=1e-5)
    assert {"0.01", "0.02", "0.05", "0.1"} <= figures["accepted"].keys()


def test_limits_by_label_decide_alike_by_every_way_in(bundles, url, tmp_path):
    asked = {"max_missed": {"box": 0.05}, "max_error": {"row": 0.15}}
    flags = ["--max-missed", "BOX=0.05", "--max-error", "row=0.15"]
    examples, model = tiny.examples("shapes", 300, seed=7), caveat.load(bundles / "shapes")
    local = [result.verdict for result in model.predict(examples.inputs, **asked)]
    assert local != [result.verdict for result in model.predict(examples.inputs)]
    with caveat.Client(url) as client:
        assert [result.verdict for result in client.predict("shapes", examples.inputs, **asked)] == local
    query = {name: json.dumps(limits) for name, limits in asked.items()}
    response = httpx.post(
        f"{url}/predict/shapes", content=tiny.image_file(examples.inputs[0]), params=query
    ).json()
    assert asked.items() <= response.items()

    data = sites.save("shapes", examples, tmp_path / "data")
    for where in ([bundles / "shapes"], ["shapes", "--url", url]):
        scored = [json.loads(line)["verdict"] for line in run("predict", *where, data, *flags).splitlines()]
        assert sorted(scored) == sorted(local)
    figures = json.loads(run("evaluate", bundles / "shapes", data, "--json", *flags))
    boxes = [verdict for verdict, truth in zip(local, examples.truths, strict=True) if truth == "box"]
    assert figures["label_shares"]["box"]["to_person"] == pytest.approx(
        1 - boxes.count("accept") / len(boxes), abs=1e-5
    )
    assert figures["label_shares"]["box"] == pytest.approx(response["label_shares"]["box"], abs=0.12)
    assert figures["missed_holds"] and figures["accepted_error_holds"]

    assert "to a person" in run("calibrate", bundles / "shapes", data, "--out", tmp_path / "new", *flags)
    new = caveat.load(tmp_path / "new")
    assert new.predict(examples.inputs) == new.predict(examples.inputs, **asked)
    mixed = CliRunner().invoke(
        command_line, ["evaluate", str(bundles / "shapes"), str(data), *flags, "--max-error=0.1"]
    )
    assert "either one number or LABEL=N" in mixed.stderr


def test_a_photo_is_accepted_by_its_mean_error(bundles):
    examples = tiny.examples("depth", 150, seed=8)
    results = caveat.load(bundles / "depth").predict(
        examples.inputs, max_error=0.2, tolerance="9%", map_size="input"
    )
    errors = np.array(
        [np.mean(abs(r.prediction - t) / t) for r, t in zip(results, examples.truths, strict=True)]
    )
    accepted = np.array([result.verdict == "accept" for result in results])
    assert accepted.mean() > 0.5 and np.mean(errors[accepted] > 0.09) <= 0.2
    with pytest.raises(caveat.InputError, match="no level at all"):
        caveat.load(bundles / "depth").predict(examples.inputs[:1], max_error=0.2, tolerance="1%")


def test_a_label_is_predicted_by_its_evidence_where_probabilities_round_to_the_same():
    spec = ModelSpec(task="classification", method="", input=tiny._TABLE, labels=["a", "b"])
    forecast = task_for(spec).forecast(task_for(spec).opinion(np.array([[-39.0, -38.0]])))
    assert forecast.probabilities.tolist() == [[0.5, 0.5]]
    assert LabelRule().predictions(forecast) == LabelRule(np.ones(2)).predictions(forecast) == [1]


def test_v2_takes_the_options_and_gives_the_reasons(bundles, url):
    rows = [tiny.ROW, tiny.ROW | {"x": 30}]
    kinds = {"x": "FP64", "y": "FP64", "wet": "BOOL"}
    inputs = [
        {
            "name": name,
            "datatype": kinds.get(name, "BYTES"),
            "shape": [2],
            "data": [row[name] for row in rows],
        }
        for name in tiny.ROW
    ]
    parameters = {"max_error": 0.2, "costs": '{"low": 1000}'}
    response = httpx.post(
        f"{url}/v2/models/classification/infer", json={"inputs": inputs, "parameters": parameters}
    ).json()
    outputs = {output["name"]: output["data"] for output in response["outputs"]}
    local = caveat.load(bundles / "classification").predict(rows, max_error=0.2, costs={"low": 1000})
    assert outputs["prediction"] == [result.prediction for result in local]
    assert list(map(json.loads, outputs["reasons"])) == [[], local[1].to_dict()["reasons"]]
    assert json.loads(response["parameters"]["costs"]) == {"low": 1000}


def test_the_prediction_has_the_least_expected_cost_and_is_in_its_set(bundles):
    model, costs = caveat.load(bundles / "classification"), {"low": 20, "middle": 0.5}
    rows = tiny.examples("classification", 200).inputs
    plain, results = model.predict(rows), model.predict(rows, costs=costs)
    for result, before in zip(results, plain, strict=True):
        risks = {
            said: sum(p * costs.get(label, 1) for label, p in result.probabilities.items() if label != said)
            for said in result.probabilities
        }
        assert result.prediction == min(risks, key=risks.get)
        assert set(result.prediction_set) == {*before.prediction_set, result.prediction}
    assert sum(r.prediction == "low" for r in results) > 1.2 * sum(r.prediction == "low" for r in plain)


def test_a_level_that_cannot_be_kept_is_refused_with_the_least_that_can(url):
    request = {"model": "classification", "inputs": [tiny.ROW]}
    refusal = httpx.post(f"{url}/predict", json=request | {"max_error": 0.001})
    (problem,) = refusal.json()["detail"]
    assert (refusal.status_code, problem["loc"]) == (422, ["body", "max_error"])
    least = float(problem["msg"].split()[-1])
    assert least == httpx.get(f"{url}/models/classification").json()["options"]["max_error"]["minimum"]
    assert httpx.post(f"{url}/predict", json=request | {"max_error": least}).json()["accept_share"] > 0


@pytest.mark.parametrize(
    ("name", "asked", "message"),
    [
        ("regression", {"max_error": 0.2}, '"tolerance": is needed'),
        ("regression", {"tolerance": 5}, "without max_error"),
        ("regression", {"costs": {"a": 1}}, "only to a classifier"),
        ("multi_regression", {"max_error": 0.2}, "labels, of one number or of depth"),
        ("depth", {"max_error": 0.2}, '"tolerance": is needed'),
        ("classification", {"tolerance": 1, "max_error": 0.2}, "one number or of depth"),
        ("regression", {"max_missed": 0.1}, "only to a classifier"),
        ("regression", {"max_error": {"a": 0.1}}, "only to a classifier"),
        ("classification", {"max_missed": {"tall": 0.1}}, "this model lacks"),
        *[("classification", {"max_missed": bad}, "up to 1") for bad in (0, 1.5, True, "a", {"low": 2})],
        ("classification", {"costs": {"tall": 2}}, 'it has "low", "middle", "high"'),
        ("classification", {"costs": {"low": 2, "LOW": 3}}, "twice"),
        ("classification", {"costs": dict.fromkeys(["low", "middle", "high"], 0)}, "above 0"),
        *[
            ("classification", {"costs": bad}, "0 or more")
            for bad in ([5], {"low": -1}, {"low": "5"}, {"low": np.nan}, {"low": 10**400})
        ],
        *[
            ("regression", {"max_error": 0.2, "tolerance": bad}, "above 0")
            for bad in (0, "5", "%", "nan%", "-1%", True, [1])
        ],
    ],
)
def test_an_option_that_does_not_suit_the_model_says_why(bundles, name, asked, message):
    with pytest.raises(caveat.InputError, match=message):
        caveat.load(bundles / name).predict(tiny.examples(name, 1).inputs, **asked)


def test_a_format_1_bundle_asks_for_calibration_and_then_makes_the_promise(tmp_path):
    old = Path(__file__).parents[1] / "fixtures/format-1/classification"
    for asked in ({"max_error": 0.2}, {"costs": {"low": 2}}):
        with pytest.raises(caveat.InputError, match="run `caveat calibrate`"):
            caveat.load(old).predict([tiny.ROW], **asked)
    data = sites.save("classification", tiny.examples("classification", 900), tmp_path / "data")
    assert "of those wrong" in run(
        "calibrate", old, data, "--out", tmp_path / "new", "--max-error", 0.1, "--cost", "low=2"
    )
    rows, new = tiny.examples("classification", 50, seed=1).inputs, caveat.load(tmp_path / "new")
    assert (
        new.predict(rows)
        == new.predict(rows, max_error=0.1, costs={"low": 2})
        != new.predict(rows, max_error=0.3)
    )


def test_a_default_that_cannot_be_kept_is_warned_of_and_accepts_nothing(bundles, tmp_path, capsys):
    data = sites.save("classification", tiny.examples("classification", 100), tmp_path / "data")
    words = ["calibrate", bundles / "classification", data, "--out", tmp_path / "new", "--max-error", 0.001]
    assert "no answer can be accepted" in CliRunner().invoke(command_line, list(map(str, words))).stderr
    results = caveat.load(tmp_path / "new").predict(tiny.examples("classification", 50).inputs)
    assert "accept" not in {result.verdict for result in results}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"x": 30, "y": -9}, ("x", "out_of_range", "above 3, the most seen in training")),
        ({"x": 9, "y": -30}, ("y", "out_of_range", "below -3, the least seen in training")),
        ({"day": "2040-01-01"}, ("day", "out_of_range", "later than nearly every date seen in training")),
        ({"colour": "teal", "x": 30}, ("x", "out_of_range", "above 3, the most seen in training")),
        ({"colour": "teal"}, ("colour", "new_category", "a category that training never saw")),
        ({"wet": None}, ("wet", "missing", "missing, as it never was in training")),
        (
            {"x": 2.9, "y": -2.9, "day": "2024-01-02"},
            ("y", "combination", "unusual beside the row's other values"),
        ),
    ],
)
def test_an_unfamiliar_row_says_why_with_the_weightiest_reason_first(bundles, change, reason):
    usual, strange = caveat.load(bundles / "regression").predict([tiny.ROW, tiny.ROW | change])
    assert "reasons" not in usual.to_dict() and not usual.reasons
    assert strange.reasons[0] == caveat.Reason(*reason)
    assert {each.feature for each in strange.reasons if each.kind != "combination"} <= change.keys()


def test_every_flagged_row_has_a_reason_and_a_scored_file_shows_it(bundles, tmp_path):
    examples = sites.with_inputs(tiny.examples("regression", 200), lambda row: row | {"x": 1.5 * row["x"]})
    run(
        "predict",
        bundles / "regression",
        sites.save("regression", examples, tmp_path / "in"),
        "--out",
        tmp_path / "out.csv",
    )
    with (tmp_path / "out.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [bool(row["reasons"]) for row in rows] == [row["verdict"] == "unfamiliar" for row in rows]
    assert max(rows, key=lambda row: float(row["x"]))["reasons"].startswith(
        "x: above 3, the most seen in training"
    )
