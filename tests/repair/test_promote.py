"""A retrained model goes live, is held, or waits for truths."""

import re
from dataclasses import replace

import pytest

from caveat.bundle import read_bundle, write_bundle
from caveat.errors import CaveatError
from caveat.record.database import open_record
from caveat.repair.promote import promote
from caveat.versions.history import read_history
from tests import sites, tiny
from tests.record.loop import run


def handicapped(name, folder, monkeypatch):
    """Trained on truths of which half are another row's, and calibrated honestly."""
    whole = tiny._dense_graph

    def graph(spec, train, random):
        return whole(spec, replace(train, truths=train.truths[:150] + train.truths[:149:-1]), random)

    with monkeypatch.context() as patched:
        patched.setattr(tiny, "_dense_graph", graph)
        tiny.build(name, folder)
    return folder


def promoting(loop, candidate):
    return run("promote", candidate, loop.folder, "--record", loop.record)


@pytest.mark.parametrize("name", ["regression", "classification"])
def test_a_worse_model_is_held(served, tmp_path, monkeypatch, name):
    worse = handicapped(name, tmp_path / "worse", monkeypatch)
    with served(name) as loop:
        loop.send(tiny.examples(name, 200, 1))
        assert "it is worse than the version in service" in promoting(loop, worse)
        history = read_history(loop.folder)
        assert (len(history.served), [e.version for e in history.held]) == (1, [read_bundle(worse).version])


@pytest.mark.parametrize("name", ["regression", "classification"])
def test_a_better_model_waits_for_truths_then_goes_live(served, bundles, tmp_path, monkeypatch, name):
    worse = handicapped(name, tmp_path / "worse", monkeypatch)
    with served(name, source=worse) as loop, open_record(loop.record) as record:
        assert "needs 60 more audited answers" in promoting(loop, bundles / name)
        batches = tiny.examples(name, 400, 1).chunks(40)

        def stopped():
            batch = next(batches)
            return not loop.send(replace(batch, inputs=list(batch.inputs)))

        assert "Promoted" in list(promote(record, bundles / name, loop.folder, None, None, stopped))[-1]
        entry = read_history(loop.folder).served[-1]
        assert (entry.version, entry.cause) == (read_bundle(bundles / name).version, "promote")
        run("rollback", loop.folder)
        assert read_bundle(loop.folder).version == read_bundle(worse).version


def test_a_model_that_would_break_a_promise_is_held(served, bundles, tmp_path):
    bundle = read_bundle(bundles / "regression")
    examples = bundle.arrays.examples
    sure = replace(examples, truths=(examples.truths + examples.forecast.prediction) / 2)
    write_bundle(replace(bundle, arrays=replace(bundle.arrays, examples=sure)), tmp_path / "sure")
    with served("regression") as loop:
        loop.send(tiny.examples("regression", 100, 1))
        assert "it would break a promise: coverage" in promoting(loop, tmp_path / "sure")


def test_a_model_is_not_judged_on_the_truths_that_calibrated_it(served, tmp_path):
    with served("regression") as loop:
        loop.send(sites.other_plant(100, 1))
        run("export", "regression", "--record", loop.record, "--out", tmp_path / "new.csv")
        run("calibrate", loop.folder, tmp_path / "new.csv", "--out", tmp_path / "candidate")
        assert re.search("needs 60 more .* left out 100", promoting(loop, tmp_path / "candidate"))
        loop.send(sites.other_plant(150, 2))
        assert "Promoted" in promoting(loop, tmp_path / "candidate")


def test_a_model_of_another_task_takes_force(served, bundles):
    with served("regression") as loop, pytest.raises(CaveatError, match="same task"):
        promoting(loop, bundles / "classification")


def test_a_model_that_lacks_a_label_in_use_is_held(served, bundles, tmp_path):
    bundle = read_bundle(bundles / "classification")
    manifest = bundle.manifest.model_copy(update={"labels": ("low", "medium", "high")})
    write_bundle(replace(bundle, manifest=manifest), tmp_path / "renamed")
    with served("classification") as loop:
        loop.send(tiny.examples("classification", 100, 1))
        assert "or lacks the labels" in promoting(loop, tmp_path / "renamed")


def test_options_that_name_a_label_of_an_earlier_model_do_not_stop_the_gate(served, bundles, tmp_path):
    bundle = read_bundle(bundles / "classification")
    labels = tuple(label.replace("middle", "medium") for label in bundle.manifest.labels)
    write_bundle(
        replace(bundle, manifest=bundle.manifest.model_copy(update={"labels": labels})), tmp_path / "new"
    )
    with served("classification") as loop:
        loop.send(tiny.examples("classification", 300, 1), max_missed={"middle": 0.3})
        run("promote", tmp_path / "new", loop.folder, "--force")
        assert "audited" in run("repair", loop.folder, "--record", loop.record)
