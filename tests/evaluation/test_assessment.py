import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import caveat
from caveat.evaluation import assess
from tests import sites, tiny


@pytest.mark.parametrize("name", tiny.NAMES)
def test_the_promises_hold_on_familiar_data_and_the_figures_are_plain_json(bundles, name):
    model, examples = sites.predictor(bundles / name), tiny.examples(name, 120 if name == "depth" else 1000)
    assessment = assess(model, examples)
    assert assessment.metrics["coverage_holds"] and assessment.metrics["false_alarms_hold"]
    verdict = "holds" if assessment.metrics["coverage"] >= 0.875 else "is in doubt"
    assert assessment.summary().startswith(f"The coverage promise {verdict}")
    text = json.dumps(assessment.metrics, allow_nan=False)
    assert "null" not in text
    assert json.loads(text) == assess(model, examples).metrics


def test_a_regressors_figures_are_those_of_the_served_answers(bundles):
    examples = tiny.examples("regression", 200)
    found = assess(
        sites.predictor(bundles / "regression"), examples, confidence=0.8, false_alarm_rate=0.2
    ).metrics
    results = caveat.load(bundles / "regression").predict(
        examples.inputs, confidence=0.8, false_alarm_rate=0.2
    )
    middle, lower, upper = np.array([(r.prediction, r.interval.lower, r.interval.upper) for r in results]).T
    squares = np.square(middle - examples.truths)
    expected = {
        "rmse": np.sqrt(squares.mean()),
        "coverage": np.mean((lower <= examples.truths) & (examples.truths <= upper)),
        "mean_width": np.mean(upper - lower),
        "false_alarms": np.mean([result.ood for result in results]),
        "surest_half_rmse_ratio": np.sqrt(squares[np.argsort(upper - lower)[:100]].mean() / squares.mean()),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_nll_is_in_the_targets_own_units(bundles):
    model, examples = sites.predictor(bundles / "regression"), tiny.examples("regression", 50)
    nig = model.network.observe(model.prepare(examples.inputs)).opinion
    expected = -stats.t.logpdf(examples.truths, nig.degrees_of_freedom, 100 + 10 * nig.gamma, 10 * nig.scale)
    assert assess(model, examples).metrics["nll"] == pytest.approx(expected.mean(), rel=1e-5)


def test_a_classifiers_figures_are_those_of_the_served_answers(bundles):
    examples = tiny.examples("shapes", 200)
    found = assess(sites.predictor(bundles / "shapes"), examples).metrics
    pairs = list(zip(caveat.load(bundles / "shapes").predict(examples.inputs), examples.truths, strict=True))
    assert found["accuracy"] == np.mean([result.prediction == truth for result, truth in pairs])
    assert found["mean_set_size"] == np.mean([len(result.prediction_set) for result, _ in pairs])
    assert found["nll"] == pytest.approx(-np.mean([np.log(r.probabilities[t]) for r, t in pairs]), rel=1e-5)
    boxes = np.mean(["box" in result.prediction_set for result, truth in pairs if truth == "box"])
    assert found["coverage_by_class"]["box"] == pytest.approx(boxes, rel=1e-5)


def test_depth_is_judged_where_there_is_a_reading_and_each_photo_weighs_the_same(bundles):
    examples = tiny.examples("depth", 20)
    examples.truths[0][:] = 0
    examples.truths[1][2:] = 0
    examples.truths[1][:2] *= 2
    results = caveat.load(bundles / "depth").predict(examples.inputs[1:], map_size="input")
    covered, relative = [], []
    for result, truth in zip(results, examples.truths[1:], strict=True):
        valid = truth > 0
        covered.append(((result.interval.lower <= truth) & (truth <= result.interval.upper))[valid].mean())
        relative.append(np.mean(np.abs(result.prediction - truth)[valid] / truth[valid]))
    found = assess(sites.predictor(bundles / "depth"), examples).metrics
    assert (found["coverage"], found["abs_rel"]) == pytest.approx(
        (np.mean(covered), np.mean(relative)), rel=1e-5
    )
    ratios = [result.interval.upper / result.interval.lower for result in results]
    assert found["median_upper_over_lower"] == pytest.approx(np.median(ratios), rel=0.01)


@pytest.mark.parametrize("name", ["regression", "multi_regression", "classification", "depth"])
def test_the_curves_pass_through_the_served_coverage(bundles, name):
    model, examples = sites.predictor(bundles / name), tiny.examples(name, 40)
    confidences, coverages, _ = assess(model, examples).curves
    on_curve = coverages[confidences.index(0.7)]
    assert on_curve == pytest.approx(assess(model, examples, confidence=0.7).metrics["coverage"], abs=0.005)


def test_a_row_with_an_empty_target_counts_for_the_other_targets_error_but_not_for_coverage(bundles):
    model, whole = sites.predictor(bundles / "multi_regression"), tiny.examples("multi_regression", 60)
    gaps = replace(
        whole, truths=[(price, np.nan) for price, _ in whole.truths[:20]] + list(whole.truths[20:])
    )
    found, rest = assess(model, gaps).metrics, assess(model, whole.take(range(20, 60))).metrics
    assert found["rmse"] == {
        "price": assess(model, whole).metrics["rmse"]["price"],
        "weight": rest["rmse"]["weight"],
    }
    assert found["coverage"] == rest["coverage"]
    with pytest.raises(caveat.CaveatError, match="no example has a complete truth"):
        assess(model, gaps.take(range(20)))


def test_broken_promises_are_called_broken(bundles):
    assessment = assess(sites.predictor(bundles / "regression"), sites.other_plant(200, seed=0))
    coverage, alarms, advice = assessment.sentences()
    assert coverage.startswith("The coverage promise does not hold")
    assert alarms.startswith("The false-alarm promise does not hold")
    assert "caveat calibrate" in advice


def test_one_missed_class_breaks_a_per_class_promise_that_holds_overall(bundles):
    examples = tiny.examples("shapes", 200)
    truths = np.array(examples.truths)
    common = examples.take(np.flatnonzero(truths != "box"))
    mislabelled = replace(common, truths=["box"] * 8 + list(common.truths)[8:])
    assessment = assess(sites.predictor(bundles / "shapes"), mislabelled)
    assert not assessment.metrics["coverage_holds"]
    assert assessment.sentences()[0].startswith("The coverage promise holds overall")
    assert assessment.sentences()[1].startswith('It does not hold for the class "box"')


def test_a_few_examples_or_many_copies_of_them_confirm_nothing(bundles):
    model, few = sites.predictor(bundles / "regression"), tiny.examples("regression", 4)
    copies = replace(few.take([0, 1, 2, 3] * 100), groups=np.arange(400) % 4)
    for examples in (few.take([0]), few, copies):
        assert assess(model, examples).summary().startswith("There are too few independent examples")


def test_twice_the_promised_false_alarms_are_in_doubt_even_where_chance_explains_them(bundles):
    model = sites.predictor(bundles / "regression")
    examples = tiny.examples("regression", 40)
    rows = [tiny.ROW | {"colour": "teal"}] * 5 + [tiny.ROW] * 35
    assessment = assess(model, replace(examples, inputs=rows))
    assert assessment.metrics["false_alarms_hold"]
    assert any(s.startswith("The false-alarm promise is in doubt: 12.5%") for s in assessment.sentences())


def test_each_ood_set_gets_its_share_flagged_and_its_auroc(bundles):
    examples = tiny.examples("regression", 100)
    ood = {"far": sites.with_inputs(examples, lambda row: row | {"x": 1e30}), "same": examples}
    found = assess(sites.predictor(bundles / "regression"), examples, ood).metrics
    assert (found["ood"]["far"]["flagged"], found["ood"]["far"]["auroc"]) == (1, 1)
    assert found["ood"]["same"] == {
        "examples": 100,
        "flagged": found["false_alarms"],
        "auroc": 0.5,
        "vacuity_auroc": 0.5,
    }
