import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from caveat import InputError
from caveat.bundle import read_bundle
from caveat.engine.predictor import Predictor
from caveat.inputs import Batch
from tests import tiny
from tests.answers import assert_same_answers


@pytest.fixture(scope="module")
def predictors(bundles):
    return {name: Predictor(read_bundle(bundles / name), "cpu", 1) for name in tiny.NAMES}


def covered(result, truth):
    if isinstance(truth, str):
        return truth in result.prediction_set
    lower, upper = (
        list(bound.values()) if isinstance(bound, dict) else bound
        for bound in (result.interval.lower, result.interval.upper)
    )
    inside = np.less_equal(lower, truth) & np.less_equal(truth, upper)
    return inside.mean() if inside.ndim == 2 else inside.all()


@pytest.mark.parametrize("name", tiny.NAMES)
def test_both_promises_hold_on_average_over_calibrations(name, tmp_path):
    hits, alarms = [], []
    for seed in range(6):
        predictor = Predictor(tiny.build(name, tmp_path / name, seed), "cpu", 1)
        examples = tiny.examples(name, 300, seed)
        results = predictor.predict(
            examples.inputs, predictor.options(confidence=0.8, false_alarm_rate=0.1, map_size="input")
        )
        hits += map(covered, results, examples.truths)
        alarms += [result.ood for result in results]
    # Near ties join a set whatever the threshold, so sets may cover more than was asked.
    assert 0.77 < np.mean(hits) < (0.97 if predictor.manifest.labels else 0.83)
    assert 0.075 < np.mean(alarms) < 0.125


@pytest.mark.parametrize("name", tiny.NAMES)
def test_an_answer_does_not_depend_on_its_batch_mates_or_their_options(predictors, name):
    predictor, inputs = predictors[name], tiny.examples(name, 40).inputs
    options = [
        predictor.options(confidence=0.5 + at / 100, false_alarm_rate=0.01 + at / 50) for at in range(40)
    ]
    together = predictor.answer(Batch.join([predictor.prepare([one]) for one in inputs]), options)
    alone = [predictor.predict([one], asked)[0] for one, asked in zip(inputs, options, strict=True)]
    assert_same_answers([r.to_dict() for r in together], [r.to_dict() for r in alone])


@pytest.mark.parametrize("name", tiny.NAMES[:3])
@given(st.floats(100, 3e38), st.floats(-3e38, 3e38))
def test_a_far_row_is_unfamiliar_and_its_answer_is_finite(predictors, name, x, y):
    (result,) = predictors[name].predict([tiny.ROW | {"x": x, "y": y}])
    assert (result.verdict, result.ood, result.ood_p_value) == ("unfamiliar", True, 1 / 200)
    assert json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize("name", tiny.NAMES)
def test_what_passes_between_the_stages_can_go_to_another_process(predictors, name):
    def sent(data):
        return pickle.loads(pickle.dumps(data))

    predictor, inputs = predictors[name], tiny.examples(name, 3).inputs
    batch, options = sent(predictor.prepare(inputs)), sent([predictor.default_options] * 3)
    outputs = sent(predictor.network.runtime.run(batch.arrays))
    results = sent(predictor.conclude(batch, predictor.network.interpret(batch, outputs), options))
    assert_same_answers([r.to_dict() for r in results], [r.to_dict() for r in predictor.predict(inputs)])


def test_an_unseen_category_is_answered_with_the_highest_ood_score(predictors):
    known, unseen = predictors["regression"].predict([tiny.ROW, tiny.ROW | {"colour": "mauve"}])
    assert (known.verdict, unseen.verdict, unseen.ood_p_value) == ("accept", "unfamiliar", 1 / 200)


def test_outputs_that_overflowed_are_unfamiliar_and_spare_their_batch_mates(predictors):
    predictor = predictors["regression"]
    batch = predictor.prepare([tiny.ROW] * 2)
    batch.tensor[1] = np.nan_to_num(np.inf * batch.tensor[1].clip(1))
    results = predictor.answer(batch, [predictor.default_options] * 2)
    assert [result.verdict for result in results] == ["accept", "unfamiliar"]
    assert json.dumps(results[1].to_dict(), allow_nan=False)


def test_a_set_is_likeliest_first_and_decides_the_verdict(predictors):
    results = predictors["classification"].predict(tiny.examples("classification", 200).inputs)
    assert {result.verdict for result in results} == {"accept", "ambiguous", "unfamiliar"}
    for result in results:
        chances = [result.probabilities[label] for label in result.prediction_set]
        assert chances == sorted(chances, reverse=True)
        assert result.probabilities[result.prediction] == chances[0] == max(result.probabilities.values())
        assert (result.verdict == "ambiguous") == (len(chances) > 1 and not result.ood)


def test_a_class_with_too_few_examples_for_the_confidence_is_in_every_set(predictors):
    predictor = predictors["classification"]
    (result,) = predictor.predict([tiny.ROW | {"x": 3}], predictor.options(confidence=0.995))
    assert sorted(result.prediction_set) == ["high", "low", "middle"]


def test_an_error_counts_inputs_from_the_start_of_the_request(predictors):
    with pytest.raises(InputError, match='input 3000, "x"'):
        predictors["regression"].predict([tiny.ROW] * 3000 + [{}])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confidence": 0.996}, '"confidence": .* at most 0.995$'),
        ({"false_alarm_rate": 0.004}, '"false_alarm_rate": .* no less than 0.005$'),
        *[({"confidence": value}, "between 0 and 1") for value in (0, 1, 90, True, "0.9", float("nan"))],
        ({"maps": ["depth"]}, "list from prediction"),
        ({"maps": "prediction"}, "list from prediction"),
        ({"map_size": "large"}, '"model" or "input"'),
    ],
)
def test_an_option_that_cannot_be_kept_is_refused_with_what_can(predictors, options, message):
    with pytest.raises(InputError, match=message):
        predictors["regression"].options(**options)
