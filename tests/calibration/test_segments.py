from dataclasses import replace

import numpy as np
import pytest

from caveat import CaveatError
from caveat.bundle import write_bundle
from caveat.bundle.manifest import Defaults
from caveat.calibration.recalibrate import recalibrate
from caveat.calibration.segments import pooling
from caveat.evaluation.assessment import assess, assess_cross_validated
from tests import sites, tiny


def noisy_when_blue(name, count, seed):
    examples, random = tiny.examples(name, count, seed), np.random.default_rng(seed)

    def spoil(truth):
        return (
            truth + random.normal(0, 10)
            if name == "regression"
            else random.choice([truth, "low", "high"]).item()
        )

    pairs = zip(examples.inputs, examples.truths, strict=True)
    return replace(
        examples, truths=[spoil(truth) if row["colour"] == "blue" else truth for row, truth in pairs]
    )


def calibrated(bundles, name, examples, by, **defaults):
    old = sites.predictor(bundles / name)
    return recalibrate(old, examples, Defaults(**defaults), old.manifest.calibration.coverage, by).bundle


@pytest.mark.parametrize("name", ["regression", "classification"])
def test_a_segment_that_the_average_hides_is_covered_once_it_is_named(bundles, tmp_path, name):
    examples, fresh = noisy_when_blue(name, 3000, 1), noisy_when_blue(name, 3000, 2)
    pooled = assess(sites.predictor(calibrated(bundles, name, examples, None)), fresh, by="Colour")
    assert pooled.metrics["coverage_holds"] and pooled.metrics["coverage_by_segment"]["blue"] < 0.85
    assert any('does not hold where "colour" is "blue"' in sentence for sentence in pooled.sentences())

    model = sites.predictor(write_bundle(calibrated(bundles, name, examples, "colour"), tmp_path / "new"))
    found = assess(model, fresh).metrics
    assert min(*found["coverage_by_segment"].values(), *found.get("coverage_by_class", {}).values()) > 0.87
    assert max(found["false_alarms_by_segment"].values()) < 0.08
    answers = zip(fresh.inputs, model.predict(fresh.inputs), fresh.truths, strict=True)
    served = [
        truth in r.prediction_set
        if name == "classification"
        else r.interval.lower <= truth <= r.interval.upper
        for row, r, truth in answers
        if row["colour"] == "blue"
    ]
    assert found["coverage_by_segment"]["blue"] == pytest.approx(np.mean(served), rel=1e-5)
    assert model.predict([tiny.ROW | {"colour": "teal"}])[0].verdict == "unfamiliar"


def test_the_third_promise_holds_within_each_segment(bundles):
    examples, fresh = (noisy_when_blue("classification", 3000, seed) for seed in (1, 2))

    def blue_mistakes(by):
        results = sites.predictor(
            calibrated(bundles, "classification", examples, by, max_error=0.25, max_missed=1)
        ).predict(fresh.inputs)
        answers = zip(fresh.inputs, results, fresh.truths, strict=True)
        assert sum(result.verdict == "accept" for result in results) > 1000
        return [
            r.prediction != truth
            for row, r, truth in answers
            if row["colour"] == "blue" and r.verdict == "accept"
        ]

    assert np.mean(blue_mistakes(None)) > 0.35
    assert blue_mistakes("colour") == []


def test_a_rare_value_is_pooled_with_the_next_rarest_and_both_are_named(bundles):
    examples = tiny.examples("regression", 600)
    colours = iter(["red"] * 400 + ["green"] * 190 + ["blue"] * 10)
    new = calibrated(
        bundles,
        "regression",
        sites.with_inputs(examples, lambda row: row | {"colour": next(colours)}),
        "colour",
    )
    assert new.manifest.calibration.by.values == ("red",)
    assert pooling(new.manifest)[0].endswith('are pooled: "green", "blue".')


def test_a_boolean_has_two_segments_and_a_number_has_none(bundles):
    examples = tiny.examples("regression", 300)
    new = calibrated(bundles, "regression", examples, "wet")
    values = np.array(new.manifest.calibration.by.values)[new.arrays.examples.segments]
    assert (values == "true").tolist() == [row["wet"] for row in examples.inputs]
    with pytest.raises(
        CaveatError,
        match="--by x must name a category or boolean feature of the model, which has colour, wet",
    ):
        calibrated(bundles, "regression", examples, "x")


def test_cross_validation_of_a_bundles_own_examples_exposes_a_group_unlike_the_rest(bundles):
    model = sites.predictor(bundles / "regression")
    answers = model.promises.answers
    answers.groups[:] = np.arange(len(answers)) % 5
    answers.truths[answers.groups == 0] += 100
    examples = tiny.examples("regression", len(answers))
    assert assess_cross_validated(model, examples, np.zeros(len(answers))).metrics["coverage"] <= 0.8
