"""From a service's record to its live promises, a repair, and the way back."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest

import caveat
from caveat.bundle import read_bundle, write_bundle
from caveat.bundle.manifest import Camera
from caveat.datasets.examples import Examples
from caveat.errors import RecordUnavailableError
from caveat.record.database import open_record
from caveat.record.entries import Retention
from caveat.record.removing import trim
from caveat.repair.change import last_change
from caveat.repair.repairer import Repairer
from caveat.versions.history import read_history
from tests import loans, sites, tiny
from tests.record.loop import looping, run, shifted
from tests.server.harness import eventually, samples, total


@pytest.fixture
def served(bundles, tmp_path):
    return partial(looping, bundles, tmp_path)


def test_an_imported_model_is_repaired_and_rolled_back(served, tmp_path):
    def examples(count, seed, rise):
        frame = loans.loans(count, seed)[["loan amount", "home", "cost"]]
        frame = frame.assign(estimate=frame["loan amount"], cost=frame["cost"] + rise)
        return frame, Examples(loans.requests(frame.drop(columns="cost")), list(frame["cost"]), [])

    loans.imported(tmp_path, "--scores estimate --target cost", examples(500, 0, 0)[0])
    frame, later = examples(300, 2, 600)
    with served("cost", source=tmp_path / "bundle") as loop:
        loop.send(examples(250, 1, 600)[1])
        assert loop.live()["coverage"]["status"] == "broken"
        loop.repair()
        pairs = zip(loop.client.predict("cost", later.inputs), later.truths, strict=True)
        assert np.mean([r.interval.lower <= truth <= r.interval.upper for r, truth in pairs]) > 0.83
        run("rollback", loop.folder)
        loop.swapped()
        loans.assert_same_numbers(loop.client.predict("cost", later.inputs), frame["estimate"])


@pytest.mark.parametrize("name", ["regression", "multi_regression", "classification", "depth"])
def test_a_promise_holds_then_breaks_and_a_repair_restores_it(served, name):
    good, bad = (64, 64) if name == "depth" else (300, 250)
    with served(name) as loop:
        assert loop.live()["coverage"] == {
            "promised": 0.9,
            "observed": None,
            "examples": 0,
            "status": "unknown",
            "since_break": None,
            "parts": ANY,
        }
        loop.send(tiny.examples(name, good, seed=1))
        assert [loop.live()[promise]["status"] for promise in ("coverage", "false_alarms")] == [
            "holds",
            "holds",
        ]
        loop.send(shifted(name, bad, 2))
        coverage = loop.live()["coverage"]
        assert (coverage["status"], coverage["examples"]) == ("broken", good + bad)
        assert coverage["since_break"]["examples"] == pytest.approx(bad, rel=0.25)
        eventually(
            lambda: total(samples(loop.service.client), "caveat_promise_broken", promise="coverage") == 1
        )
        assert (
            total(samples(loop.service.client), "caveat_promise_observed", promise="coverage")
            == coverage["observed"]
        )

        assert "Repaired" in loop.repair()
        assert read_history(loop.folder).served[-1].gate.cases == pytest.approx(bad, rel=0.2)
        assert loop.live()["coverage"]["examples"] == 0
        loop.send(shifted(name, 64 if name == "depth" else 500, 3))
        assert loop.live()["coverage"]["status"] == "holds"
        assert loop.live()["coverage"]["observed"] > 0.85


def test_the_figures_are_those_of_the_audited_answers_whatever_else_is_labelled(served):
    examples = tiny.examples("classification", 1500, seed=1)
    with served("classification", audit_share=0.3) as loop:
        results = loop.send(
            examples, lambda result: result.audit or result.verdict != "accept", max_error=0.2
        )
        live = loop.live()
        report = json.loads(run("evaluate", loop.folder, "--record", loop.record, "--since", "1h", "--json"))
        assert "Repaired" in loop.repair()
    audited = [
        (result, truth) for result, truth in zip(results, examples.truths, strict=True) if result.audit
    ]
    expected = {
        "coverage": [truth in result.prediction_set for result, truth in audited],
        "false_alarms": [result.ood for result, _ in audited],
        "accepted_error": [
            result.prediction != truth for result, truth in audited if result.verdict == "accept"
        ],
    }
    for promise, outcomes in expected.items():
        assert (live[promise]["observed"], live[promise]["examples"]) == (
            pytest.approx(np.mean(outcomes), abs=1e-6),
            len(outcomes),
        )
    assert (live["accepted_error"]["promised"], live["warnings"]) == (0.2, [])
    assert (report["examples"], report["coverage"]) == (
        len(audited),
        pytest.approx(live["coverage"]["observed"]),
    )
    assert read_bundle(loop.folder).manifest.calibration.examples <= len(audited)


def test_truths_for_the_unfamiliar_alone_break_nothing_and_repair_nothing(served):
    with served("regression") as loop:
        loop.send(tiny.examples("regression", 1500, seed=1), lambda result: result.ood)
        live = loop.live()
        assert (live["false_alarms"]["observed"], live["false_alarms"]["status"]) == (1, "unknown")
        assert "have no truth yet" in live["warnings"][0] and "0% of `accept`" in live["warnings"][1]
        assert "needs 30 more" in loop.repair()


def test_a_corrected_truth_counts_in_place_of_the_old_one_and_a_foreign_input_not_at_all(served):
    with served("regression") as loop:
        results = loop.send(shifted("regression", 60, 1))
        assert loop.live()["coverage"]["status"] == "broken"
        loop.client.feedback("regression", [{"id": r.id, "truth": r.prediction} for r in results[:40]])
        loop.client.feedback("regression", [{"id": r.id, "foreign": True} for r in results[40:]])
        assert loop.live()["coverage"] | {"promised": 0} == {
            "promised": 0,
            "observed": 1,
            "examples": 40,
            "status": "holds",
            "since_break": None,
            "parts": ANY,
        }


def test_a_repair_waits_for_enough_truths_from_after_the_change(served):
    with served("regression") as loop:
        loop.send(tiny.examples("regression", 200, seed=1))
        loop.send(shifted("regression", 18, 2))
        version = loop.live()["version"]
        lacking = int(re.search(r"needs (\d+) more", loop.repair())[1])
        assert (lacking, loop.live()["version"]) == (pytest.approx(30 - 18, abs=2), version)
        loop.send(shifted("regression", lacking + 1, 3))
        assert re.search("from its latest 3[012] audited truths", loop.repair())


def test_new_inputs_become_familiar_but_foreign_ones_do_not(served):
    far = [tiny.ROW | {"x": 40 + at / 50} for at in range(100)]
    with served("regression") as loop:
        loop.send(sites.other_plant(150, 1))
        loop.client.feedback(
            "regression", [{"id": r.id, "foreign": True} for r in loop.client.predict("regression", far)]
        )
        assert loop.live()["false_alarms"]["status"] == "broken"
        loop.repair()
        assert np.mean([result.ood for result in loop.send(sites.other_plant(200, 2))]) < 0.15
        assert all(result.ood for result in loop.client.predict("regression", far))


def test_once_dates_have_passed_training_a_repair_stops_time_from_flagging_rows(served):
    def written_in(year, count, seed):
        """As a spreadsheet would have them, which the record keeps as they came."""
        return sites.with_inputs(
            tiny.examples("regression", count, seed),
            lambda row: row | {"day": f"13 March {year}", "x": f" {row['x']:.3f}"},
        )

    with served("regression") as loop:
        loop.send(written_in(2030, 100, 1))
        assert loop.live()["false_alarms"]["status"] == "broken"
        assert 'a later time no longer makes a row unfamiliar, in "day"' in loop.repair()
        assert np.mean([result.ood for result in loop.send(written_in(2040, 200, 2))]) < 0.15
        assert loop.client.predict("regression", [tiny.ROW | {"x": 40}])[0].ood
        report = run("evaluate", loop.folder, "--record", loop.record, "--time", "day", "--json")
        assert "5: 2040-03-13 to 2040-03-13" in report


def test_repairs_keep_up_with_a_world_that_never_stops_moving(served):
    examples, results = tiny.examples("regression", 900, seed=1), []
    examples = replace(examples, truths=(examples.truths + np.linspace(10, 40, 900)).tolist())
    with served("regression") as loop, open_record(loop.record) as record:
        repairer, factors = Repairer(record, loop.folder), []
        for chunk in examples.chunks(10):
            results += loop.send(replace(chunk, inputs=list(chunk.inputs)))
            if repairer.due() and "Repaired" in repairer.repair():
                loop.swapped()
                repairer = Repairer(record, loop.folder)
                factors.append(read_bundle(loop.folder).manifest.calibration.miss_factor)
    held = [r.interval.lower <= t <= r.interval.upper for r, t in zip(results, examples.truths, strict=True)]
    assert factors[0] == 1 > min(factors)
    assert np.mean(held[30:]) == pytest.approx(0.9, abs=0.03)


def test_a_photo_is_judged_and_repaired_through_the_lens_that_its_request_named(served, bundles, tmp_path):
    bundle, camera = (
        read_bundle(bundles / "depth"),
        Camera(field_of_view=60, reference=60, narrowest=50, widest=70),
    )
    write_bundle(
        replace(bundle, manifest=bundle.manifest.model_copy(update={"camera": camera})), tmp_path / "a"
    )
    # Twice as long a lens as 60°, which is more than the model knows.
    lens, far = (
        {"field_of_view": 32.2},
        sites.with_truths(tiny.examples("depth", 60, 1), lambda depth: 2 * depth),
    )
    with served("depth", source=tmp_path / "a") as loop:
        loop.send(far, **lens)
        live, flags = loop.live(), ["--record", loop.record]
        assert (live["coverage"]["status"], live["false_alarms"]["status"]) == ("holds", "broken")
        report = json.loads(run("evaluate", loop.folder, *flags, "--json"))
        assert report["coverage"] == pytest.approx(live["coverage"]["observed"], abs=0.02)
        assert "no significant bias" in loop.repair()
        assert np.mean([result.ood for result in loop.send(far, **lens)]) < 0.2
        assert read_bundle(loop.folder).manifest.camera.field_of_view == 60
        assert "--field-of-view" in run("export", "depth", *flags, "--out", tmp_path / "rooms")


def test_a_repair_never_starts_to_refuse_the_options_that_callers_use(served):
    with served("classification") as loop:
        loop.send(tiny.examples("classification", 60, seed=1), confidence=0.99, max_error=0.1)
        assert "needs 70 more" in loop.repair()
        loop.send(tiny.examples("classification", 80, seed=2))
        assert "Repaired" in loop.repair()
        assert (
            loop.client.predict("classification", [tiny.ROW], confidence=0.99, max_error=0.001)[0].verdict
            != "accept"
        )


def test_truths_that_the_model_cannot_follow_say_to_retrain(served):
    noise = iter(np.random.default_rng(0).normal(100, 10, 200).tolist())
    with served("regression") as loop:
        loop.send(tiny.examples("regression", 100, seed=1))
        assert not re.search("retrain|a later time", loop.repair())
        loop.send(sites.with_truths(tiny.examples("regression", 200, seed=2), lambda _: next(noise)))
        assert "so retrain" in loop.repair()


def test_rollback_steps_back_through_each_repair_to_the_very_bundle_of_format_1(served):
    old = Path(__file__).parents[1] / "fixtures/format-1/regression"
    with served("regression", source=old) as loop:
        versions = [loop.live()["version"]]
        for seed in (1, 2):
            loop.send(shifted("regression", 80, seed))
            loop.repair()
            versions.append(loop.live()["version"])
        assert read_bundle(loop.folder).manifest.calibration.repaired_from == versions[0]
        for version in versions[1::-1]:
            run("rollback", loop.folder)
            loop.swapped()
            assert loop.live()["version"] == version
        assert (loop.folder / "manifest.json").read_bytes() == (old / "manifest.json").read_bytes()
        with pytest.raises(caveat.CaveatError, match=f"no earlier version .* {versions[2]}"):
            run("rollback", loop.folder)
        run("rollback", loop.folder, "--to", versions[2])
        assert read_bundle(loop.folder).version == versions[2]
        assert [model["name"] for model in loop.client.models()] == ["regression"]


def test_the_watcher_repairs_a_broken_promise_without_torch_and_respects_a_rollback(served):
    script = "import sys; sys.modules['torch'] = None; from caveat.cli import main; main()"
    with served("regression") as loop:
        words = ["repair", loop.folder.parent, "--record", loop.record, "--watch", "--every", 0.05]
        with subprocess.Popen(
            [sys.executable, "-c", script, *map(str, words)], stdout=subprocess.PIPE, text=True
        ) as watcher:
            try:
                first = loop.live()["version"]
                loop.send(shifted("regression", 100, 1))
                eventually(lambda: loop.live()["version"] != first)
                run("rollback", loop.folder)
                loop.swapped()
                # Once it has dealt with a bundle that comes later in its round, it has passed over this one.
                (loop.folder.parent / "zzz").mkdir()
                (loop.folder.parent / "zzz" / "manifest.json").write_text("{")
                lines = takewhile(lambda line: "zzz" not in line, watcher.stdout)
                assert sum("Repaired" in line for line in lines) == 1
                assert read_bundle(loop.folder).version == first
            finally:
                watcher.terminate()
        assert watcher.returncode == 0


def test_the_watcher_acts_though_old_truths_have_left_the_record_or_it_was_away(served, monkeypatch):
    def away(*_):
        raise RecordUnavailableError("away")

    with served("regression") as loop, open_record(loop.record) as record:
        repairer = Repairer(record, loop.folder)
        loop.send(tiny.examples("regression", 200, 1))
        assert repairer.due() is None
        assert trim(record, Retention(days=90, input_bytes=2**30, answers=20))
        loop.send(shifted("regression", 100, 2))
        assert repairer.due() == "broken: coverage"
        monkeypatch.setattr("caveat.repair.repairer.read_recorded", away)
        with pytest.raises(RecordUnavailableError):
            repairer.repair()
        assert repairer.due() == "broken: coverage"


def test_a_repair_from_the_same_truths_keeps_no_further_version(served):
    with served("regression") as loop:
        loop.send(shifted("regression", 80, 1))
        assert "Repaired" in loop.repair()
        assert "Nothing was changed" in loop.repair()
        assert len(json.loads(run("versions", loop.folder, "--json"))["served"]) == 2


def test_a_shipped_model_is_never_changed():
    with pytest.raises(caveat.CaveatError, match="copy"):
        run("rollback", "concrete")


def test_compare_finds_the_better_model_and_does_not_mistake_luck_for_it(served, bundles, tmp_path):
    data = sites.save("regression", shifted("regression", 300, 5), tmp_path / "data")
    with served("regression") as loop:
        loop.send(shifted("regression", 100, 1))
        loop.repair()
        recorded = run("compare", bundles / "regression", loop.folder, "--record", loop.record)
    assert f"{loop.folder} is better" in recorded and "make it look better" in recorded
    found = json.loads(run("compare", loop.folder, bundles / "regression", data, "--json"))
    assert found["better"] == str(loop.folder) and found["losses"]["interval score"]["low"] > 0
    assert "Neither is clearly better" in run("compare", loop.folder, loop.folder, data)


def test_a_series_is_cut_at_its_last_change_and_seldom_where_there_is_none():
    random = np.random.default_rng(0)
    assert np.mean([last_change(random.normal(size=(1000, 2))) > 0 for _ in range(300)]) < 0.02
    steps = np.repeat([0, 3, 1], [500, 200, 100])[:, None] + random.normal(size=(800, 1))
    assert last_change(steps) == pytest.approx(700, abs=5)


def test_the_demo_breaks_a_promise_and_repairs_it(tmp_path):
    said = run("demo", "--plot", tmp_path / "plot.png")
    alone, repaired = (
        float(word.rstrip("%")) for word in said.rpartition("alone repaired coverage ")[2].split()[:2]
    )
    assert re.search("broken.*Repaired.*Held a repair of concrete: the truths look like another unit", said)
    assert "accepted_error is suspended" in said and alone < 70 < 80 < repaired
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
