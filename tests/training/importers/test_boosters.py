"""LightGBM's and XGBoost's own files."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

from caveat.errors import CaveatError
from tests.loans import (
    COLUMNS,
    DATA,
    NEW,
    NUMBERS,
    TRAIN,
    assert_same_labels,
    assert_same_numbers,
    imported,
    requests,
    typed,
)

SMALL = dict(n_estimators=15, min_child_samples=5, min_data_per_group=5, verbose=-1)
# Gaps where training had none, a zero, and a category that nobody knows.
ODD = pd.concat([NEW, NEW[:20].assign(age=np.nan), NEW[:20].assign(home=np.nan), NEW[:20].assign(age=0)])


def saved(folder, model, target, rows=None, truths=None):
    model.fit(typed(TRAIN) if rows is None else rows, TRAIN[target] if truths is None else truths)
    model.booster_.save_model(folder / "model.txt")
    return f"{folder}/model.txt --target {target}"


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ("status", {"sigmoid": 0.7}),
        ("status", {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
        ("grade", {"zero_as_missing": True, "max_cat_to_onehot": 1}),
        ("grade", {"objective": "multiclassova"}),
    ],
)
def test_a_lightgbm_classifier_answers_as_lightgbm_does(tmp_path, target, settings):
    source = lightgbm.LGBMClassifier(**SMALL, **settings)
    model, said = imported(tmp_path, saved(tmp_path, source, target))
    own = source.predict_proba(typed(ODD))
    assert_same_labels(model.predict(requests(ODD)), own / own.sum(axis=1, keepdims=True), source.classes_)
    assert "agree on 400 of 400 predictions" in said
    assert "probably trained" not in said


@pytest.mark.parametrize("settings", [{}, {"objective": "tweedie"}, {"reg_sqrt": True}])
def test_a_lightgbm_regressor_answers_as_lightgbm_does(tmp_path, settings):
    source = lightgbm.LGBMRegressor(**SMALL, **settings)
    model, _ = imported(tmp_path, saved(tmp_path, source, "cost"))
    assert_same_numbers(model.predict(requests(ODD)), source.predict(typed(ODD)))


def test_a_split_that_float32_cannot_hold_falls_where_lightgbm_puts_it(tmp_path):
    def stamps(frame):
        return frame.assign(age=1.7e9 + frame["age"])

    source = lightgbm.LGBMClassifier(**SMALL)
    model, _ = imported(tmp_path, saved(tmp_path, source, "status", typed(stamps(TRAIN))), stamps(DATA))
    own = source.predict_proba(typed(stamps(NEW)))
    assert_same_labels(model.predict(requests(stamps(NEW))), own, source.classes_)


def test_a_category_that_only_the_model_knows_keeps_its_code_and_a_new_one_is_flagged(tmp_path):
    source = lightgbm.LGBMClassifier(**SMALL)
    model, _ = imported(tmp_path, saved(tmp_path, source, "status"), DATA[DATA["job title"] != "pilot"])
    pilots, judges = (NEW.assign(**{"job title": job}) for job in ("pilot", "judge"))
    assert_same_labels(model.predict(requests(pilots)), source.predict_proba(typed(pilots)), source.classes_)
    results = model.predict(requests(judges))
    own = source.predict_proba(typed(NEW.assign(**{"job title": np.nan})))
    assert_same_labels(results, own, source.classes_)
    assert {r.verdict for r in results} == {"unfamiliar"}
    assert all(
        ("job title", "new_category") in {(each.feature, each.kind) for each in r.reasons} for r in results
    )


def test_an_ordered_category_is_split_by_its_code(tmp_path):
    def ordered(frame):
        return typed(frame).assign(home=typed(frame)["home"].cat.as_ordered())

    source = lightgbm.LGBMClassifier(**SMALL)
    model, _ = imported(tmp_path, saved(tmp_path, source, "status", ordered(TRAIN)))
    assert_same_labels(model.predict(requests(NEW)), source.predict_proba(ordered(NEW)), source.classes_)


def test_what_pandas_reads_as_a_gap_is_one_to_the_model(tmp_path):
    source = lightgbm.LGBMRegressor(**SMALL)
    model, said = imported(tmp_path, saved(tmp_path, source, "cost"), DATA.fillna({"job title": "None"}))
    results = model.predict(requests(NEW.fillna({"job title": "None"})))
    assert_same_numbers(results, source.predict(typed(NEW)))
    assert 'no category "None", so that is a missing value' in said
    assert np.mean([result.ood for result in results]) < 0.15


def test_a_model_without_names_takes_the_columns_in_order(tmp_path):
    source = lightgbm.LGBMRegressor(**SMALL)
    words = saved(tmp_path, source, "cost", TRAIN[NUMBERS].to_numpy())
    with pytest.raises(CaveatError, match=r"takes 3 columns and does not name them.* has 7.*--drop"):
        imported(tmp_path, words)
    model, _ = imported(tmp_path, f"{words} --drop home", DATA[[*NUMBERS, "home", "cost"]])
    assert_same_numbers(model.predict(requests(NEW)), source.booster_.predict(NEW[NUMBERS].to_numpy()))


def test_labels_in_another_order_are_refused_until_they_are_named(tmp_path):
    source = lightgbm.LGBMClassifier(**SMALL)
    words = saved(tmp_path, source, "status", truths=TRAIN["status"] == "bad")
    with pytest.raises(CaveatError, match="seems to be: --label good --label bad"):
        imported(tmp_path, words)
    model, _ = imported(tmp_path, f"{words} --label good --label bad")
    assert_same_labels(model.predict(requests(NEW)), source.predict_proba(typed(NEW)), ["good", "bad"])


def test_a_file_with_windows_line_ends_is_the_same_model_and_a_cut_one_is_refused(tmp_path):
    source = lightgbm.LGBMRegressor(**SMALL)
    words, file = saved(tmp_path, source, "cost"), tmp_path / "model.txt"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert_same_numbers(imported(tmp_path, words)[0].predict(requests(NEW)), source.predict(typed(NEW)))
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(CaveatError, match="not a whole LightGBM model"):
        imported(tmp_path, words)


def test_linear_trees_are_refused(tmp_path):
    with pytest.raises(CaveatError, match=r"linear trees.*--scores"):
        imported(tmp_path, saved(tmp_path, lightgbm.LGBMRegressor(**SMALL, linear_tree=True), "cost"))


@pytest.mark.parametrize(
    ("target", "suffix", "settings"),
    [
        ("status", "json", {}),
        ("status", "ubj", {"booster": "dart", "rate_drop": 0.3, "max_cat_to_onehot": 1}),
        ("grade", "ubj", {"num_parallel_tree": 2, "early_stopping_rounds": 2, "learning_rate": 1}),
    ],
)
def test_an_xgboost_classifier_answers_as_xgboost_does(tmp_path, target, suffix, settings):
    labels, codes = np.unique(TRAIN[target], return_inverse=True)
    source = xgboost.XGBClassifier(n_estimators=15, enable_categorical=True, **settings)
    source.fit(typed(TRAIN)[:600], codes[:600], eval_set=[(typed(TRAIN)[600:], codes[600:])], verbose=False)
    source.save_model(tmp_path / f"model.{suffix}")
    model, _ = imported(tmp_path, f"{tmp_path}/model.{suffix} --target {target}")
    assert_same_labels(model.predict(requests(ODD)), source.predict_proba(typed(ODD)), labels)


@pytest.mark.parametrize("settings", [{"objective": "reg:gamma"}, {"tree_method": "exact", "gamma": 1e5}])
def test_an_xgboost_regressor_answers_as_xgboost_does(tmp_path, settings):
    source = xgboost.train(settings, xgboost.DMatrix(TRAIN[NUMBERS], TRAIN["cost"]), 15)
    source.save_model(tmp_path / "model.json")
    model, _ = imported(tmp_path, f"{tmp_path}/model.json --target cost")
    assert_same_numbers(model.predict(requests(ODD[NUMBERS])), source.predict(xgboost.DMatrix(ODD[NUMBERS])))


def test_names_outside_ascii_are_kept_or_refused_and_never_garbled(tmp_path):
    def accented(frame):
        return frame.assign(home=frame["home"].replace("own", "propriétaire").astype("category"))

    rows, new = (accented(frame)[["home", "loan amount"]] for frame in (TRAIN, NEW))
    source = lightgbm.LGBMRegressor(**SMALL)
    model, _ = imported(tmp_path, saved(tmp_path, source, "cost", rows), accented(DATA))
    assert_same_numbers(model.predict(requests(new)), source.predict(new))
    xgboost.XGBRegressor(n_estimators=3, enable_categorical=True).fit(rows, TRAIN["cost"]).save_model(
        tmp_path / "model.json"
    )
    with pytest.raises(CaveatError, match=r'garbled the names of the categories of "home".*--scores'):
        imported(tmp_path, f"{tmp_path}/model.json --target cost", accented(DATA))


def test_categories_that_the_model_knows_only_by_code_are_not_guessed(tmp_path):
    def coded(frame):
        return typed(frame).apply(lambda column: column.cat.codes if column.dtype == "category" else column)

    def matrix(frame, truths=None):
        return xgboost.DMatrix(
            coded(frame).to_numpy(), truths, feature_names=COLUMNS, feature_types=list("qqqcq")
        )

    source = xgboost.train({}, matrix(TRAIN, TRAIN["cost"]), 15)
    source.save_model(tmp_path / "model.json")
    words = f"{tmp_path}/model.json --target cost"
    with pytest.raises(CaveatError, match='categories of "home" only by their codes'):
        imported(tmp_path, words)
    model, _ = imported(tmp_path, words, coded(DATA).assign(cost=DATA["cost"]))
    assert_same_numbers(model.predict(requests(coded(NEW))), source.predict(matrix(NEW)))


@pytest.mark.parametrize("name", ["model.json", "model.ubj", "model.txt", "model.onnx", "model.pkl"])
@pytest.mark.parametrize("content", [b"", b'{"learner": 3}', bytes(range(256))])
def test_a_file_that_is_no_model_is_refused_in_one_line(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CaveatError, match=name) as refusal:
        imported(tmp_path, f"{tmp_path}/{name} --target cost --trust-pickle")
    assert "\n" not in str(refusal.value)
