"""What the repairer must refuse, and what it must still do by itself."""

import json
import re
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.harness.bad_traffic import CASES, BadTraffic, watched
from caveat.bundle import read_bundle, write_bundle
from caveat.bundle.manifest import Defaults
from caveat.calibration.recalibrate import recalibrate
from caveat.record.database import open_record
from caveat.record.examples import read_recorded
from caveat.repair.repair import repair
from caveat.repair.repairer import Repairer, watch_folder
from caveat.versions.history import read_history
from tests import sites, tiny
from tests.record.loop import run, shifted
from tests.server.harness import eventually, samples, total


def pairs(examples):
    return list(zip(examples.inputs, examples.truths, strict=True))


def watch(loop, sent, batch=10):
    """All that the repairer says while they arrive."""
    with open_record(loop.record) as record:

        def repairer():
            loop.swapped()
            return Repairer(record, loop.folder)

        return " ".join(watched(loop.client, repairer, loop.name, sent, batch))


def changed(count, seed, change, name="regression"):
    """`change` gives a row's new truth from the row and its old one."""
    examples = tiny.examples(name, count, seed)
    return replace(examples, truths=[change(row, truth) for row, truth in pairs(examples)])


def coverage(loop, examples):
    results = sites.predictor(loop.folder).predict(examples.inputs)
    return np.mean(
        [r.interval.lower <= t <= r.interval.upper for r, t in zip(results, examples.truths, strict=True)]
    )


@pytest.mark.parametrize("case", [case for case in CASES if case != "few"])
@pytest.mark.parametrize("name", ["regression", "classification"])
def test_bad_traffic_changes_no_version(served, name, case):
    with served(name) as loop:
        traffic = BadTraffic(sites.predictor(loop.folder), pairs(tiny.examples(name, 1000, 1)), "x")
        watch(loop, traffic.clean(300), 300)
        watch(loop, getattr(traffic, case)()[:340], 20)
        if case == "gaps":
            assert loop.live()["false_alarms"]["status"] == "broken"
            assert "A repair cannot cover" in read_history(loop.folder).waiting
        assert len(read_history(loop.folder).served) == 1


@pytest.mark.parametrize("name", ["regression", "classification"])
def test_a_real_shift_is_repaired_unattended_within_a_few_dozen_truths(served, name):
    with served(name) as loop:
        watch(loop, pairs(tiny.examples(name, 300, 1)), 300)
        assert "Repaired" in watch(loop, pairs(shifted(name, 40 if name == "regression" else 80, 2)))
        entry = read_history(loop.folder).served[1]
        figures = {figure.name: figure for figure in entry.gate.figures}
        assert entry.reason.startswith("broken: coverage")
        assert figures["coverage"].current < 0.8 < figures["coverage"].candidate


def test_truths_in_pounds_are_held_until_a_person_decides(served):
    with served("regression") as loop:
        assert "another unit: they are about 2.2 times" in watch(
            loop, pairs(changed(40, 1, lambda _, truth: 2.2046 * truth))
        )
        (held,) = read_history(loop.folder).held
        eventually(lambda: total(samples(loop.service.client), "caveat_held_candidates") == 1)
        assert loop.live()["coverage"]["status"] == "broken"
        assert "Promoted" in run("promote", held.version, loop.folder, "--force")
        history = read_history(loop.folder)
        assert (history.held, history.served[-1].version, history.served[-1].forced) == (
            [],
            held.version,
            True,
        )


def test_a_held_repair_lapses_once_the_truths_are_corrected(served):
    with served("regression") as loop, open_record(loop.record) as record:
        results, repairer = (
            loop.send(changed(40, 1, lambda _, truth: truth / 3)),
            Repairer(record, loop.folder),
        )
        assert "Held" in repairer.repair(repairer.due())
        truths = tiny.examples("regression", 40, 1).truths
        loop.client.feedback(
            loop.name, [{"id": r.id, "truth": t} for r, t in zip(results, truths, strict=True)]
        )
        assert repairer.due() is None and read_history(loop.folder).held == []


def test_a_change_to_a_minority_must_not_ruin_the_rest(served):
    with served("regression") as loop:
        loop.send(changed(150, 1, lambda row, truth: truth + 15 * (row["colour"] == "red")))
        assert 'has not touched the inputs with "colour" other than "red"' in loop.repair()
        assert "Repaired" in run("repair", loop.folder, "--record", loop.record, "--force")


def test_truths_for_one_kind_of_input_must_not_ruin_the_kinds_that_were_healthy(served):
    with served("regression") as loop:
        loop.send(tiny.examples("regression", 300, 1))
        later = shifted("regression", 150, 2)
        loop.send(later.take([at for at, row in enumerate(later.inputs) if row["colour"] == "red"]))
        assert "the recent truths say nothing of the inputs with" in loop.repair()


def test_a_few_wild_truths_widen_nothing(served):
    noise = iter(np.random.default_rng(0).choice([0, 0, 0, 0, 0, 0, 60, -60], 200).tolist())
    with served("regression") as loop:
        loop.send(changed(200, 1, lambda _, truth: truth + next(noise)))
        assert "a minority of the truths are far off" in loop.repair()


def test_a_real_repair_does_not_make_a_few_far_off_rows_familiar(served):
    later = shifted("regression", 60, 1)
    rows = [row | {"x": 12} if at % 6 == 0 else row for at, row in enumerate(later.inputs)]
    with served("regression") as loop:
        loop.send(replace(later, inputs=rows))
        assert "Repaired" in loop.repair()
        assert all(result.ood for result in loop.client.predict(loop.name, rows[::6]))


@pytest.mark.parametrize("change", ["none", "shift", "noise"])
def test_a_repair_from_few_truths_keeps_the_segments_and_what_they_accept(served, bundles, tmp_path, change):
    defaults = Defaults(max_error=0.2, tolerance=6)
    model, examples = sites.predictor(bundles / "regression"), tiny.examples("regression", 1200, 9)
    write_bundle(recalibrate(model, examples, defaults, "overall", "colour").bundle, tmp_path / "by")
    random = np.random.default_rng(0)
    moved = {"none": lambda: 0, "shift": lambda: 15, "noise": lambda: random.normal(0, 7)}[change]
    fresh = changed(1000, 2, lambda _, truth: truth + moved())
    with served("regression", source=tmp_path / "by") as loop:
        loop.send(changed(67, 1, lambda _, truth: truth + moved()))
        assert "Repaired" in loop.repair()
        assert set(read_bundle(loop.folder).manifest.calibration.by.values) == {"red", "green", "blue"}
        assert 0.85 < coverage(loop, fresh) < 0.96
        accepted = np.mean([r.verdict == "accept" for r in loop.client.predict(loop.name, fresh.inputs)])
        assert accepted < 0.1 if change == "noise" else accepted > 0.8


def test_a_new_category_is_known_without_its_text_and_erase_names_the_version(served):
    examples = sites.with_inputs(
        tiny.examples("regression", 60, 1), lambda row: row | {"colour": "Ann Smith"}
    )
    with served("regression") as loop:
        loop.send(examples, references=[f"case {at}" for at in range(60)])
        said = loop.repair() + json.dumps(loop.client.model(loop.name))
        kept = b"".join(file.read_bytes() for file in loop.folder.parent.rglob("*") if file.is_file())
        assert "Repaired" in said and "smith" not in said.lower() and b"smith" not in kept.lower()
        for colour, flagged in [(" ann  SMITH", False), ("Ann Smyth", True)]:
            rows = [row | {"colour": colour} for row in tiny.examples("regression", 50, 2).inputs]
            assert np.median([result.ood for result in loop.client.predict(loop.name, rows)]) == flagged

        version = read_bundle(loop.folder).version
        told = run("erase", "case 7", "--record", loop.record).partition("case 7: erased")[0]
        assert f"erased answer: {version}." in told
        for command in told.split(" caveat ")[1:]:
            run(*shlex.split(command))
        assert read_bundle(loop.folder).version != version and not list(loop.folder.parent.rglob(version))


@pytest.mark.parametrize("earlier", ["classification", "depth"])
def test_truths_of_an_earlier_model_of_the_same_name_trouble_nobody(served, bundles, earlier):
    with served(earlier) as loop, open_record(loop.record) as record:
        loop.send(tiny.examples(earlier, 40, 1))
        run("promote", bundles / "regression", loop.folder, "--force")
        loop.swapped()
        (shutil.copytree(loop.folder, loop.folder.with_name("broken")) / "model.onnx").write_bytes(b"")
        assert loop.live()["coverage"]["examples"] == 0
        loop.send(shifted("regression", 40, 2))
        said = " ".join(watch_folder(record, loop.folder.parent, None, None, lambda: True))
        assert re.search("broken: .* SHA-256.*Repaired ", said, re.S), said


def test_a_mild_break_after_a_long_calm_is_not_lost_when_the_calm_is_cut_off(served):
    with served("regression") as loop, open_record(loop.record) as record:
        model, pool = sites.predictor(loop.folder), tiny.examples("regression", 3000, 1)
        errors = np.abs(np.subtract([r.prediction for r in model.predict(pool.inputs)], pool.truths))
        limits = {"max_error": 0.1, "tolerance": float(np.quantile(errors, 0.95))}
        results = model.predict(pool.inputs, model.options(**limits))
        accepted = np.array([result.verdict == "accept" for result in results])
        right, wrong = (
            iter(np.flatnonzero(accepted & ((errors > limits["tolerance"]) == is_wrong)).tolist())
            for is_wrong in (False, True)
        )
        rows = [next(right if at % (20 if at < 600 else 5) else wrong) for at in range(820)]
        loop.send(pool.take(rows), **limits)
        cases = read_recorded(record, loop.name, model, None, len(rows))
        assert repair(cases, model, model, 1, ["accepted_error"], force=False).done is not None
