"""The live check of a real service: what it sees, and what it suspends."""

import gc
import json
import threading
import weakref
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import caveat
from caveat.bundle import read_bundle
from caveat.evaluation import assess
from caveat.promises import PROMISES
from caveat.promises.base import Outcomes, Promise
from caveat.record.audit import Auditor
from caveat.record.database import open_record
from caveat.record.examples import read_recorded
from caveat.record.reading import find_answers
from caveat.server.telemetry.promises import Audits
from tests import sites, tiny
from tests.record.loop import looping, run, shifted
from tests.server.harness import eventually, running, samples, total


def part(live, promise, **which):
    return next(each for each in live[promise]["parts"] if which.items() <= each.items())


def verdicts(loop, **options):
    request = {"model": loop.name, "inputs": tiny.examples(loop.name, 200, seed=9).inputs, **options}
    response = loop.service.client.post("/predict", json=request).json()
    return response, [result["verdict"] for result in response["results"]]


def test_one_labels_collapse_breaks_its_promises_and_suspends_what_could_hide_it(bundles, tmp_path):
    examples = tiny.examples("classification", 900, seed=1)
    with looping(bundles, tmp_path, "classification") as loop:
        loop.send(examples)
        live = loop.live()
        assert (live["missed"]["status"], live["suspended"]) == ("holds", [])
        assert live["accepted_error"]["promised"] is None and 0 < live["accepted_error"]["observed"] < 0.2
        hidden = [tiny.ROW | {"x": -1.5 - at / 100} for at in range(25)]
        loop.send(replace(examples, inputs=hidden, truths=["high"] * 25))
        live = loop.live()
        for promise in ("coverage", "missed"):
            assert live[promise]["status"] == part(live, promise, label="high")["status"] == "broken"
            assert part(live, promise, label="low")["status"] == "holds"
        response, _ = verdicts(loop)
        assert response["suspended"] == live["suspended"] == ["missed"]
        assert {r["prediction"] for r in response["results"] if r["verdict"] == "accept"} <= {"high"}
        assert "suspended" not in verdicts(loop, max_missed=1)[0]
        metrics = samples(loop.service.client)
        assert total(metrics, "caveat_promise_part_broken", promise="missed", label="high") == 1
        assert total(metrics, "caveat_promise_suspended") == 1


def test_suspended_answers_that_wait_for_their_truths_neither_end_the_suspension_nor_skew_a_repair(
    bundles, tmp_path
):
    with looping(bundles, tmp_path, "classification") as loop, open_record(loop.record) as record:
        examples = tiny.examples("classification", 200, 1)
        loop.send(replace(examples, truths=[*examples.truths[:100], *["high"] * 100]))
        assert loop.live()["suspended"] == ["missed"]
        results = loop.client.predict(loop.name, tiny.examples(loop.name, 1000, 2).inputs * 3)
        assert sum(result.suspended for result in results) > 500
        eventually(lambda: loop.live()["audited"] == 3200)
        live = loop.live()
        assert (live["missed"]["status"], live["suspended"]) == ("broken", ["missed"])
        assert len(read_recorded(record, loop.name, sites.predictor(loop.folder)).answers) == 200
        waiting = list(find_answers(record, loop.name, verdict="ambiguous", labelled=False))
        assert {answer.verdict for answer in waiting} == {"ambiguous"}
        assert len(waiting) == sum(result.verdict == "ambiguous" for result in results)


def test_a_suspension_reaches_every_replica_and_ends_when_the_promise_holds_again(bundles, tmp_path):
    asked = {"max_error": 0.2, "tolerance": 8}
    with (
        looping(bundles, tmp_path, "regression") as loop,
        running(loop.folder, record=str(loop.record), poll_seconds=0.05) as other,
        running(loop.folder, record=str(loop.record), keep_accepting=True) as heedless,
    ):
        assert "accept" in verdicts(loop, **asked)[1]
        loop.send(shifted("regression", 40, 1), **asked)
        for service in (loop.service, other):
            replica = type(loop)("regression", None, None, service, None)
            eventually(lambda replica=replica: "accept" not in verdicts(replica, **asked)[1])
        assert "accept" in verdicts(loop)[1]
        live = heedless.client.get("/models/regression/promises").json()
        assert (live["accepted_error"]["status"], live["suspended"]) == ("broken", [])
        results = loop.send(tiny.examples("regression", 60, 2), **asked)
        assert {(r.verdict, r.suspended) for r in results if not r.ood} == {("ambiguous", True)}
        # The break is over, but its misses still make up too much of all the truths.
        assert (loop.live()["accepted_error"]["status"], loop.live()["suspended"]) == ("unknown", [])
        assert any(r.verdict == "accept" for r in loop.send(tiny.examples("regression", 60, 3), **asked))
        assert loop.live()["accepted_error"]["status"] == "holds"


def test_a_worker_that_audits_only_when_asked_lets_go_of_replaced_versions(bundles, record):
    in_service = [sites.predictor(bundles / "regression")]
    audits, old = Audits(record, in_service.copy, threading.TIMEOUT_MAX), weakref.ref(in_service[0])
    audits.look(in_service[0])
    in_service[0] = sites.predictor(bundles / "regression")
    audits.look(in_service[0])
    audits.close()
    gc.collect()
    assert old() is None


def test_a_segments_collapse_is_seen_and_suspends_that_segment_alone(bundles, tmp_path):
    data = sites.save("regression", tiny.examples("regression", 1500, 3), tmp_path / "data")
    limits = ["--max-error", 0.2, "--tolerance", 8]
    run("calibrate", bundles / "regression", data, "--by", "colour", *limits, "--out", tmp_path / "by")
    examples = tiny.examples("regression", 900, 4)
    kept = [at for at, row in enumerate(examples.inputs) if row["colour"] != "blue" or at % 15 == 0]
    rows = [examples.inputs[at] for at in kept]
    truths = [examples.truths[at] + 20 * (examples.inputs[at]["colour"] == "blue") for at in kept]
    with looping(bundles, tmp_path, "regression", source=tmp_path / "by") as loop:
        loop.send(replace(examples, inputs=rows, truths=truths))
        live = loop.live()
        assert live["coverage"]["status"] == part(live, "coverage", segment="blue")["status"] == "broken"
        assert part(live, "coverage", segment="red")["status"] == "holds"
        results = verdicts(loop)[0]["results"]
        assert {r["segment"] for r in results if r["verdict"] == "accept"} == {"red", "green"}


@pytest.mark.parametrize("truth", [{"foreign": True}, {"truth": " Chargeback ", "new_label": True}], ids=str)
def test_an_accepted_answer_that_was_foreign_or_of_a_new_label_is_a_wrong_one(bundles, tmp_path, truth):
    with looping(bundles, tmp_path, "classification") as loop:
        examples = tiny.examples("classification", 200, 1)
        results = loop.send(examples, max_error=0.1)
        accepted = [result for result in results if result.verdict == "accept"]
        loop.client.feedback(loop.name, [{"id": result.id} | truth for result in accepted[::2]])
        live = loop.live()
        assert live["accepted_error"]["status"] == "broken" and live["accepted_error"]["observed"] >= 0.5
        assert live["coverage"]["examples"] == 200 - len(accepted[::2]) * ("foreign" in truth)
        assert (live["coverage"]["observed"] > 0.8) == ("foreign" in truth)
        figures = json.loads(
            run("evaluate", loop.folder, "--record", loop.record, "--max-error", 0.1, "--json")
        )
        assert figures["accepted_error"] == pytest.approx(live["accepted_error"]["observed"], abs=1e-5)
        assert not figures["accepted_error_holds"]
        if "new_label" in truth:
            assert part(live, "missed", label="(new label)")["observed"] == 1
            run("export", loop.name, "--record", loop.record, "--out", tmp_path / "rows.csv")
            assert (tmp_path / "rows.csv").read_text().count(",Chargeback") == len(accepted[::2])


@pytest.mark.parametrize("named", [True, False], ids=["with references", "without"])
def test_a_case_that_is_sent_again_counts_once(bundles, tmp_path, named):
    examples = tiny.examples("regression", 50, 1)
    options = {"references": list(range(50))} if named else {}
    with looping(bundles, tmp_path, "regression") as loop:
        for _ in range(10):
            loop.send(examples, **options)
        assert loop.live()["coverage"]["examples"] == 50
        assert '"examples": 50,' in run("evaluate", loop.folder, "--record", loop.record, "--json")


OPTIONS = {
    "regression": [{}, {"max_error": 0.3, "tolerance": "5%"}],
    "multi_regression": [{"confidence": 0.7}],
    "classification": [
        {},
        {"max_error": 0.2, "costs": {"low": 3}},
        {"max_error": {"low": 0.2}, "max_missed": 0.3},
    ],
    "shapes": [{"max_missed": {"box": 0.2}}],
    "depth": [{"max_error": 0.5, "tolerance": "8%"}],
}


@pytest.mark.parametrize("name", OPTIONS)
@settings(max_examples=4)
@given(data=st.data())
def test_evaluation_the_audit_and_repair_see_the_same_outcomes(bundles, tmp_path_factory, name, data):
    asked, seed = data.draw(st.sampled_from(OPTIONS[name])), data.draw(st.integers(0, 99))
    examples = tiny.examples(name, 40, seed)
    with looping(bundles, tmp_path_factory.mktemp("loop"), name) as loop, open_record(loop.record) as record:
        loop.send(examples, **asked)
        loop.send(examples.take([3, 3, 7]), **asked)
        predictor = sites.predictor(loop.folder)
        (auditor := Auditor(record, predictor)).look()
        repaired_from = assess(predictor, read_recorded(record, name, predictor).examples, **asked).outcomes
    for promise, evaluated in assess(predictor, examples, **asked).outcomes.items():
        counted = ~np.isnan(evaluated.misses + evaluated.promised)
        for other in (auditor.outcomes(promise), repaired_from[promise][counted]):
            for column, values in vars(evaluated[counted]).items():
                np.testing.assert_allclose(getattr(other, column), values, atol=1e-6, err_msg=promise)


class Overshoots(Promise):
    """At most a fifth of the answers are accepted and too high. It accepts no prediction above a ceiling."""

    name, title = "overshoots", "overshoot"
    finding = "{observed} of {count} answers were accepted and too high, where at most {promised} is promised"

    def fit(self, limits, so_far):
        predictions, truths = so_far().prediction[:, 0], self.answers.truths[:, 0]
        too_high = np.sort(predictions[predictions > truths])
        return np.r_[too_high, np.inf][min(len(truths) // 5, len(too_high))]

    def apply(self, fitted, limits, answers, decisions):
        decisions.accepted &= decisions.prediction[:, 0] < fitted

    def outcomes(self, limits, decisions, truths):
        misses = decisions.accepted & (decisions.prediction > truths.values)[:, 0]
        return Outcomes.of(misses, truths.familiar, 0.2, on_average=True)


@pytest.fixture
def overshoots():
    PROMISES.append(Overshoots)
    yield
    PROMISES.remove(Overshoots)


def test_a_new_promise_is_one_class_and_one_entry_in_the_list(bundles, tmp_path, overshoots):
    examples = tiny.examples("regression", 600, 1)
    results = caveat.load(bundles / "regression").predict(examples.inputs)
    assert max(r.prediction for r in results if r.verdict == "accept") < np.median(examples.truths) + 3

    data, report = sites.save("regression", examples, tmp_path / "data"), tmp_path / "report.html"
    assert "The overshoot promise holds" in run("evaluate", bundles / "regression", data, "--report", report)
    assert "answers were accepted and too high" in report.read_text()
    figures = json.loads(run("evaluate", bundles / "regression", data, "--json"))
    assert figures["overshoots"] == pytest.approx(0.2, abs=0.06) and figures["overshoots_hold"]

    def lower(seed):
        """The inputs and the errors' sizes stay, so every other promise holds: more are below the ceiling."""
        fresh = tiny.examples("regression", 700, seed)
        said = np.array([r.prediction for r in caveat.load(bundles / "regression").predict(fresh.inputs)])
        return replace(fresh, truths=(said - np.abs(said - fresh.truths)).tolist())

    with looping(bundles, tmp_path, "regression") as loop:
        loop.send(lower(2))
        assert [loop.live()[name]["status"] for name in ("overshoots", "coverage")] == ["broken", "holds"]
        assert total(samples(loop.service.client), "caveat_promise_broken", promise="overshoots") == 1
        old = read_bundle(loop.folder).version
        loop.repair()
        loop.send(lower(3))
        assert loop.live()["version"] != old and loop.live()["overshoots"]["status"] == "holds"
