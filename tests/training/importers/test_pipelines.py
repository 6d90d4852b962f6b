"""scikit-learn's estimators, and pipelines as people write them."""

import pickle

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble, linear_model, neighbors, neural_network, preprocessing, svm
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from caveat.errors import CaveatError
from tests.loans import (
    COLUMNS,
    DATA,
    NEW,
    NUMBERS,
    TRAIN,
    WORDS,
    assert_same_labels,
    assert_same_numbers,
    imported,
    requests,
    typed,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def usual(**settings):
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    words = make_pipeline(
        SimpleImputer(strategy="constant", fill_value="unknown"), OneHotEncoder(handle_unknown="ignore")
    )
    return ColumnTransformer(
        [
            ("skewed", make_pipeline(FunctionTransformer(np.log1p), StandardScaler()), ["loan amount"]),
            ("numbers", numbers, ["age", "income ($)"]),
            ("words", words, WORDS),
        ],
        **settings,
    )


def ordinal(**settings):
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    return ColumnTransformer([("words", encoder, WORDS)], remainder="passthrough", **settings)


def fitted(folder, source, target, rows=None, data=DATA, truths=None):
    source.fit(TRAIN[COLUMNS] if rows is None else rows, TRAIN[target] if truths is None else truths)
    joblib.dump(source, folder / "model.joblib")
    return imported(folder, f"{folder}/model.joblib --trust-pickle --target {target}", data)


def boosted(kind=lightgbm.LGBMClassifier):
    return kind(n_estimators=15, verbose=-1)


def forest(kind=ensemble.RandomForestClassifier):
    return kind(11, min_samples_leaf=3, random_state=0)


CLASSIFIERS = {
    "forest": lambda: make_pipeline(usual(), forest()),
    "forest with gaps": lambda: make_pipeline(ordinal(), forest(ensemble.ExtraTreesClassifier)),
    "linear": lambda: make_pipeline(usual(), linear_model.LogisticRegression()),
    "histograms": lambda: make_pipeline(usual(), ensemble.HistGradientBoostingClassifier(max_iter=15)),
    "histograms with categories": lambda: make_pipeline(
        ordinal(), ensemble.HistGradientBoostingClassifier(max_iter=15, categorical_features=[0, 1])
    ),
    "lightgbm": lambda: make_pipeline(usual(), boosted()),
    "data frames between the steps": lambda: make_pipeline(ordinal(), boosted()).set_output(
        transform="pandas"
    ),
    "a search": lambda: GridSearchCV(
        Pipeline([("prepare", usual()), ("model", linear_model.LogisticRegression())]),
        {"model__C": [0.1, 1]},
        cv=2,
    ),
    "one-hot gaps, rare and dropped categories": lambda: make_pipeline(
        ColumnTransformer(
            [
                ("home", OneHotEncoder(drop="first"), ["home"]),
                ("job", OneHotEncoder(max_categories=4, handle_unknown="infrequent_if_exist"), ["job title"]),
                ("gaps", MissingIndicator(), ["income ($)"]),
                (
                    "rest",
                    make_pipeline(SimpleImputer(), preprocessing.MinMaxScaler()),
                    make_column_selector(dtype_include="number"),
                ),
            ],
            transformer_weights={"home": 2},
        ),
        linear_model.LogisticRegression(),
    ),
    "an imputer of everything": lambda: make_pipeline(
        SimpleImputer(strategy="most_frequent"),
        ColumnTransformer(
            [("words", preprocessing.TargetEncoder(), [3, 4])], remainder=preprocessing.RobustScaler()
        ),
        forest(),
    ),
    "what skl2onnx converts": lambda: make_pipeline(
        usual(), SelectKBest(k=8), PCA(5), neural_network.MLPClassifier((8,), max_iter=30, random_state=0)
    ),
    "gradient boosting": lambda: make_pipeline(usual(), ensemble.GradientBoostingClassifier(n_estimators=10)),
}


@pytest.mark.parametrize(
    ("name", "target"),
    [(name, "status") for name in CLASSIFIERS]
    + [(name, "grade") for name in ("forest", "linear", "histograms")],
)
def test_a_classifier_answers_as_its_pipeline_does(tmp_path, name, target):
    source = CLASSIFIERS[name]()
    model, said = fitted(tmp_path, source, target)
    assert_same_labels(
        model.predict(requests(NEW[COLUMNS])), source.predict_proba(NEW[COLUMNS]), source.classes_
    )
    assert "agree on 400 of 400 predictions" in said
    assert "probably trained" not in said


REGRESSORS = {
    "forest": lambda: make_pipeline(usual(), forest(ensemble.RandomForestRegressor)),
    "linear": lambda: make_pipeline(usual(), linear_model.Ridge()),
    "histograms": lambda: make_pipeline(
        ordinal(), ensemble.HistGradientBoostingRegressor("poisson", max_iter=15)
    ),
    "xgboost on a sparse matrix": lambda: make_pipeline(
        usual(sparse_threshold=1), xgboost.XGBRegressor(n_estimators=15)
    ),
    "a transformed target": lambda: TransformedTargetRegressor(
        make_pipeline(usual(), boosted(lightgbm.LGBMRegressor)), func=np.log1p, inverse_func=np.expm1
    ),
    "a scaled target": lambda: make_pipeline(
        usual(), TransformedTargetRegressor(neighbors.KNeighborsRegressor(), transformer=StandardScaler())
    ),
}


@pytest.mark.parametrize("name", REGRESSORS)
def test_a_regressor_answers_as_its_pipeline_does(tmp_path, name):
    source = REGRESSORS[name]()
    model, _ = fitted(tmp_path, source, "cost")
    assert_same_numbers(model.predict(requests(NEW[COLUMNS])), source.predict(NEW[COLUMNS]))


@pytest.mark.parametrize(
    "source",
    [
        boosted(),
        xgboost.XGBClassifier(n_estimators=15, enable_categorical=True),
        ensemble.HistGradientBoostingClassifier(max_iter=15),
    ],
    ids=lambda source: type(source).__name__,
)
def test_an_estimator_alone_keeps_the_categories_of_its_data_frame(tmp_path, source):
    model, _ = fitted(tmp_path, source, "status", typed(TRAIN), truths=1 * (TRAIN["status"] == "good"))
    assert_same_labels(model.predict(requests(NEW)), source.predict_proba(typed(NEW)), ["bad", "good"])


def test_a_new_category_is_answered_as_the_pipeline_would_and_flagged(tmp_path):
    source, judges = CLASSIFIERS["linear"](), NEW[COLUMNS].assign(**{"job title": "judge"})
    results = fitted(tmp_path, source, "status")[0].predict(requests(judges))
    assert_same_labels(results, source.predict_proba(judges), source.classes_)
    assert all(result.ood for result in results)


def test_a_column_of_words_may_be_empty_throughout_the_data(tmp_path):
    source = make_pipeline(ordinal(), forest())
    model, _ = fitted(tmp_path, source, "status", data=DATA.assign(**{"job title": np.nan}))
    assert_same_labels(model.predict(requests(NEW)), source.predict_proba(NEW[COLUMNS]), source.classes_)


def test_a_row_that_the_model_cannot_take_is_flagged_and_spares_its_batch_mates(tmp_path):
    source = CLASSIFIERS["one-hot gaps, rare and dropped categories"]().set_params(
        columntransformer__rest=StandardScaler()
    )
    whole = [frame.fillna({"income ($)": 50}) for frame in (TRAIN, DATA, NEW)]
    model, _ = fitted(tmp_path, source, "status", whole[0][COLUMNS], whole[1])
    first, *rest = requests(whole[2][COLUMNS])
    gap, castle, *results = model.predict([first | {"age": None}, first | {"home": "castle"}, *rest])
    assert [(r.verdict, r.reasons[0].kind) for r in (gap, castle)] == [
        ("unfamiliar", "missing"),
        ("unfamiliar", "new_category"),
    ]
    assert_same_labels(results, source.predict_proba(whole[2][COLUMNS][1:]), source.classes_)


def test_numbers_and_booleans_can_be_categories_and_a_dropped_column_is_not_asked_for(tmp_path):
    def wider(frame):
        return frame.assign(
            id=[f"L{at}" for at in frame.index],
            decade=frame["age"] // 10,
            young=frame["age"] < 30,
            old=frame["age"] > 60,
        )

    encoder = OneHotEncoder(handle_unknown="ignore")
    prepare = ColumnTransformer(
        [("codes", encoder, ["decade", "young"]), ("kept", "passthrough", ["old", "loan amount"])]
    )
    source, columns = make_pipeline(prepare, forest()), ["id", "decade", "young", "old", "loan amount"]
    model, _ = fitted(tmp_path, source, "status", wider(TRAIN)[columns], wider(DATA))
    results = model.predict(requests(wider(NEW)[columns[1:]]))
    assert_same_labels(results, source.predict_proba(wider(NEW)[columns]), source.classes_)


@pytest.mark.parametrize(
    ("last", "target"), [(svm.LinearSVC(), "status"), (linear_model.RidgeClassifier(), "grade")]
)
def test_a_classifier_without_probabilities_keeps_its_predictions(tmp_path, last, target):
    source = make_pipeline(usual(), last)
    results = fitted(tmp_path, source, target)[0].predict(requests(NEW))
    assert [result.prediction for result in results] == list(source.predict(NEW[COLUMNS]))
    right = np.mean(source.predict(NEW[COLUMNS]) == NEW[target])
    assert np.mean([max(result.probabilities.values()) for result in results]) == pytest.approx(
        right, abs=0.1
    )


@pytest.mark.parametrize("function", [None, np.log1p])
@pytest.mark.parametrize(
    "last", [boosted(lightgbm.LGBMRegressor), ensemble.HistGradientBoostingRegressor(max_iter=15, max_bins=9)]
)
def test_a_value_on_a_threshold_goes_the_way_that_it_does_in_the_pipeline(tmp_path, function, last):
    """Halfway between two ages lies a threshold, and so does an age itself where they share a bin."""
    source = make_pipeline(FunctionTransformer(function), StandardScaler(), last)
    model, _ = fitted(
        tmp_path, source, "cost", TRAIN[["age"]], DATA.assign(cost=DATA["age"] ** 2), TRAIN["age"] ** 2
    )
    ages = pd.DataFrame({"age": np.arange(18, 80, 0.5)})
    assert_same_numbers(model.predict(requests(ages)), source.predict(ages))


def ratio(values):
    return values[:, :1] / values[:, 1:2]


class Capped(StandardScaler):
    def transform(self, values, copy=None):
        return super().transform(values).clip(-1, 1)


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        (
            [("ratio", FunctionTransformer(ratio)), ("model", forest())],
            r'"ratio" \(FunctionTransformer of ratio\)',
        ),
        ([("cap", Capped()), ("model", forest())], r'"cap" \(Capped\)'),
        (
            [("model", FixedThresholdClassifier(linear_model.LogisticRegression(), threshold=0.8))],
            r'"model" \(FixedThreshold',
        ),
        (
            [("model", svm.SVC(probability=True, class_weight={"bad": 9}))],
            r'"model" \(SVC\) answers differently for \d+ of 400',
        ),
    ],
)
def test_a_step_that_would_make_another_model_is_named_and_nothing_is_written(tmp_path, steps, named):
    with pytest.raises(CaveatError, match=f"{named}.*--scores$") as refusal:
        fitted(tmp_path, Pipeline([("prepare", usual()), *steps]), "status")
    assert "\n" not in str(refusal.value)
    assert not (tmp_path / "bundle").exists()


def test_free_text_is_not_taken_for_categories(tmp_path):
    def noted(frame):
        return frame.assign(note=[f"{home} since {at}" for at, home in enumerate(frame["home"])])

    source = make_pipeline(ColumnTransformer([("note", CountVectorizer(), "note")]), forest())
    with pytest.raises(
        CaveatError,
        match=r'"columntransformer__note" \(CountVectorizer\).*free text.*caveat train text.*--scores',
    ):
        fitted(tmp_path, source, "status", noted(TRAIN), noted(DATA))


def test_a_bare_estimator_on_an_array_takes_the_columns_in_order(tmp_path):
    source = linear_model.LinearRegression()
    model, _ = fitted(tmp_path, source, "cost", TRAIN[NUMBERS[:2]].to_numpy(), DATA[["cost", *NUMBERS[:2]]])
    assert_same_numbers(model.predict(requests(NEW)), source.predict(NEW[NUMBERS[:2]].to_numpy()))


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_pickle_is_not_opened_unless_it_is_trusted(tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(Marker(tmp_path / "opened")))
    with pytest.raises(CaveatError, match="--trust-pickle"):
        imported(tmp_path, f"{tmp_path}/model.pkl --target cost")
    assert not (tmp_path / "opened").exists()
    with pytest.raises(CaveatError, match="not a scikit-learn classifier or regressor"):
        imported(tmp_path, f"{tmp_path}/model.pkl --target cost --trust-pickle")
    assert (tmp_path / "opened").exists()


@pytest.mark.parametrize(
    ("last", "target"),
    [
        (ensemble.RandomForestClassifier(30, random_state=0), "status"),
        (lightgbm.LGBMClassifier(verbose=-1), "grade"),
        (xgboost.XGBRegressor(), "cost"),
    ],
)
def test_a_model_that_trained_on_the_data_is_warned_of(tmp_path, last, target):
    _, said = fitted(tmp_path, make_pipeline(usual(), last), target, data=TRAIN[:400])
    assert "warning: the model probably trained on this data" in said
