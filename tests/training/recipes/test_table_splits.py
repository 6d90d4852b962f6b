from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import caveat
from benchmarks import cross_fitted
from caveat import CaveatError
from caveat.bundle.manifest import Origin
from caveat.calibration.lone_values import LoneValues
from caveat.datasets.splits import cross_fit
from caveat.datasets.tables.copies import originals
from caveat.engine.network import Network
from caveat.job import Job
from caveat_training.networks.tables.strangeness import Extremes
from caveat_training.recipes.tables import splits as table_splits
from caveat_training.recipes.tables.options import TableOptions
from caveat_training.recipes.tables.recipe import prepare, train_table
from caveat_training.recipes.tables.splits import split_table
from tests.training.tables import as_rows, fitted, table_of

JOB = Job(Path("model"))


def with_a_copied_minority(count, copies, seed):
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 10 == 0
    features = random.normal(size=(count, 12)) + 0.2 * labels[:, None]
    rows = random.permutation(np.arange(count).repeat(np.where(labels, copies, 1)))
    return features[rows], np.where(labels, "rare", "usual")[rows], rows


@given(st.integers(57, 3000), st.integers(1, 4), st.integers(1, 40), st.integers(0, 99))
def test_every_example_calibrates_once_and_trains_and_no_group_is_parted(count, group_size, classes, seed):
    groups, labels = np.arange(count) // group_size, (np.arange(count) % classes).astype(str)
    folds = cross_fit(count, Job(Path("model"), Origin(seed=seed)), labels, groups)
    assert sorted(np.concatenate([fold.calibration for fold in folds])) == list(range(count))
    assert np.bincount(np.concatenate([fold.train for fold in folds]), minlength=count).min() >= 2
    for fold in folds:
        parts = fold.train, fold.validation, fold.calibration
        assert all(map(len, parts)) and sum(map(len, parts)) == count
        assert sum(len(set(groups[part])) for part in parts) == groups[-1] + 1


def test_folds_share_out_each_class_and_refuse_too_few_groups(capsys):
    labels = np.repeat(["common", "rare", "scarce"], [480, 15, 5])
    assert [(labels[fold.calibration] == "rare").sum() for fold in cross_fit(500, JOB, labels)] == [3] * 5
    said = capsys.readouterr().err
    assert "it has 5 examples and needs 4 more" in said and '"rare"' not in said
    with pytest.raises(CaveatError, match="3 groups"):
        cross_fit(300, JOB, groups=np.arange(300) // 100)


@pytest.mark.parametrize("most_cross_fitted", [20_000, 0])
def test_copies_stay_on_one_side_and_count_once_beyond_training(monkeypatch, most_cross_fitted):
    monkeypatch.setattr(table_splits, "MOST_ROWS_CROSS_FITTED", most_cross_fitted)
    features, labels, sources = with_a_copied_minority(500, 5, 0)
    for fold in split_table(table_of(features, kind=labels), JOB):
        judging = sources[np.r_[fold.validation, fold.calibration, fold.held_out]]
        assert len(set(judging)) == len(judging)
        assert not set(judging) & set(sources[fold.train])


def test_rows_that_repeat_naturally_are_no_copies():
    random = np.random.default_rng(0)
    switches, products = random.integers(3, size=(2000, 4)), random.integers(150, size=2000)
    attributes = random.normal(size=(150, 6))
    for features, target in [
        (switches, switches.sum(axis=1)),
        (attributes[products % 20], products % 20),
        (attributes[products], np.arange(2000) % 7),
    ]:
        assert (originals(table_of(1.0 * features, y=1.0 * target)) == np.arange(2000)).all()
    twice = np.tile(attributes, (2, 1))
    assert originals(table_of(twice, y=twice[:, 0])).tolist() == [*range(150)] * 2


def test_a_value_that_one_row_alone_has_counts_as_unseen():
    kinds, numbers = np.array(["a", "b"] * 50 + ["c"]), np.r_[np.nan, np.arange(100)]
    table = table_of(kinds[:, None], y=np.arange(101.0))
    table.features.append(replace(table_of(numbers[:, None]).features[0], name="number"))
    prepared = prepare(table, split_table(table, JOB), TableOptions())
    lone = LoneValues.of(table, prepared.schema, prepared.rows.numpy(), ())
    assert np.flatnonzero(lone.unseen).tolist() == [0, 100]


def test_with_a_copied_minority_the_summary_says_what_new_rows_get(tmp_path, capsys):
    features, labels, _ = with_a_copied_minority(600, 5, 0)
    bundle = train_table(Job(tmp_path / "model", epochs=10), table_of(features, kind=labels), TableOptions())
    assert bundle.manifest.calibration.examples == 600
    assert "Cross-validated" in capsys.readouterr().out
    features, labels, _ = with_a_copied_minority(3000, 1, 1)
    results = caveat.load(tmp_path / "model", device="cpu", threads=1).predict(as_rows(features))
    covered = np.mean(
        ["rare" in r.prediction_set for r, label in zip(results, labels, strict=True) if label == "rare"]
    )
    assert covered > 0.82
    assert bundle.metrics["coverage_by_class"]["rare"] == pytest.approx(covered, abs=0.1)
    assert 0.01 < np.mean([r.ood for r in results]) < 0.07


def test_a_folds_graph_knows_nothing_of_its_own_rows_and_the_served_one_is_the_folds_mean():
    random = np.random.default_rng(0)
    features, noise = random.normal(size=(300, 3)), random.normal(size=300)
    target = 3.0 * (features[:, 0] > 0) + noise
    one = fitted(table_of(features, y=target), 5)
    prepared, own = one.prepared, one.prepared.folds[0].calibration
    assert any(any(fold.trees) for fold in one.model.folds)
    graph, rows = one.model.export(prepared.rows[:8]), prepared.rows.numpy()
    whole = Network(prepared.spec, graph).runtime.run({"input": rows})["raw"]
    assert whole == pytest.approx(one.raw(features), abs=1e-4)
    each = [
        Network(
            prepared.spec, one.model.fold_graph(graph, at, Extremes(prepared.rows[fold.train], [0, 1, 2]))
        ).runtime.run({"input": rows})["raw"][:, 4]
        for at, fold in enumerate(prepared.folds)
    ]
    assert np.mean(each, axis=0) == pytest.approx(whole[:, 4], abs=1e-4)

    # Swapping their truths leaves the target's scale as it was, so nothing of fold 0 may move.
    target[own] = target[own][::-1]
    other = fitted(table_of(features, y=target), 5).model
    other.network.blend.shares[:] = 0
    other.network.blend.shares[0] = 1
    assert other(prepared.rows)[:, 4] == pytest.approx(each[0], abs=1e-3)


def test_cross_fitted_the_third_promise_breaks_in_at_most_one_draw_in_ten():
    strict, loose = cross_fitted.simulate([(cross_fitted.linear, 1000)], draws=60).values()
    assert max(strict["broken"], loose["broken"]) <= stats.binom.ppf(0.95, 60, 0.1) / 60
    # Accepting nothing would keep the promise too.
    assert loose["accepted"] > 0.2
