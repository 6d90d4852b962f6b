"""A pickled scikit-learn estimator or pipeline, with LightGBM or XGBoost at its end or not."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any

import joblib
import lightgbm
import numpy as np
import scipy
import xgboost
from sklearn import base, compose, ensemble, exceptions, frozen, impute, pipeline, preprocessing, tree
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer

from caveat.arrays import Array
from caveat.errors import CaveatError
from caveat.progress import warn
from caveat_training.export_trees import Tree
from caveat_training.importers.labels import match_labels
from caveat_training.importers.source import ConversionError, Converted, FreeTextError, Given, blaming
from caveat_training.importers.tables import boosters
from caveat_training.importers.tables.forests import Forest, Link
from caveat_training.importers.tables.reading import Data, Header
from caveat_training.importers.tables.rows import Rows
from caveat_training.importers.tables.steps import (
    Flow,
    Steps,
    branches,
    by_skl2onnx,
    function_of,
    passes_through,
    scaled_by,
    title,
    within,
)

# Each step is checked on this many rows, and the whole on all.
_CHECKED_ROWS = 3000
_HISTOGRAMS = ensemble.HistGradientBoostingClassifier | ensemble.HistGradientBoostingRegressor
_FORESTS = (
    ensemble.RandomForestClassifier
    | ensemble.RandomForestRegressor
    | ensemble.ExtraTreesClassifier
    | ensemble.ExtraTreesRegressor
)
_TREES = tree.DecisionTreeClassifier | tree.DecisionTreeRegressor


def convert(given: Given, path: Path) -> Converted:
    model = _load(path)
    if isinstance(model, lightgbm.Booster):
        return boosters.convert(given, boosters.from_lightgbm(model, given.rounds))
    if isinstance(model, xgboost.Booster):
        return boosters.convert(given, boosters.from_xgboost(model, given.rounds))
    # The steps warn of what they are shown here on purpose, such as a new category.
    with warnings.catch_warnings(action="ignore"), blaming(f"{path.name} cannot be converted"):
        return _convert(given, path, model)


def _load(path: Path) -> Any:
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            with blaming(
                f"{path.name} cannot be opened, perhaps for lack of a module or of the version that saved it"
            ):
                return joblib.load(path)
        finally:
            versions = [
                w.message for w in caught if isinstance(w.message, exceptions.InconsistentVersionWarning)
            ]
            for each in versions[:1]:
                warn(
                    f"{path.name} was saved by scikit-learn {each.original_sklearn_version}, and this is "
                    f"{each.current_sklearn_version}, which may read it as another model. Install the same one"
                )


class Parts:
    """A model taken apart: its transformers in order, its last step, and what its target went through."""

    def __init__(self, model: Any) -> None:
        self.steps: list[tuple[str, Any]] = []
        self.inverses: list[Any] = []
        self.path = ""
        while True:
            if isinstance(model, pipeline.Pipeline):
                *before, (self.path, model) = [(within(self.path, name), step) for name, step in model.steps]
                self.steps += before
            elif isinstance(model, compose.TransformedTargetRegressor):
                self.inverses.insert(0, model.transformer_)
                model = model.regressor_
            elif isinstance(model, frozen.FrozenEstimator):
                model = model.estimator
            elif hasattr(model, "best_estimator_"):
                model = model.best_estimator_
            else:
                break
        self.last = model
        if isinstance(model, _HISTOGRAMS) and model._preprocessor is not None:
            self.steps.append((self.path, model._preprocessor))

    @property
    def first(self) -> tuple[str, Any]:
        """The step that the user's columns reach."""
        return next((each for each in self.steps if not passes_through(each[1])), (self.path, self.last))


def _convert(given: Given, path: Path, model: Any) -> Converted:
    parts = Parts(model)
    last, first, named = parts.last, parts.first[1], title(parts.path, parts.last)
    if (
        not hasattr(model, "predict")
        or not isinstance(last, base.BaseEstimator)
        or not (base.is_classifier(last) or base.is_regressor(last))
    ):
        raise ConversionError(
            f"{path.name} holds a {type(last).__name__}, which is not a scikit-learn classifier or regressor"
        )
    _refuse_words(*parts.first)
    if not hasattr(first, "n_features_in_"):
        raise ConversionError(
            f"{title(*parts.first)} cannot be converted: it is not fitted to the columns of a table"
        )
    labelled, count = base.is_classifier(last), first.n_features_in_
    booster = _booster(last, given.rounds)
    if given.output or (booster and labelled and not booster.forest.labelled):
        raise CaveatError(
            "--output is for a booster's own file. Save a booster that has an objective of your own with save_model, "
            "and import that with --output logits"
        )
    own_names = list(getattr(first, "feature_names_in_", [])) or None
    if booster and first is last:
        own_names = booster.names

    uses = Uses()
    reaching: list[int | None] = list(range(count))
    for step_path, step in parts.steps:
        reaching = uses.through(step, reaching, step_path)
    takers = {at: named for at in reaching if at is not None} | uses.takers
    used = sorted(takers) if own_names else range(count)
    header = Header.of(given, own_names or ())
    names = dict(zip(used, header.columns(own_names and [own_names[at] for at in used], count), strict=True))
    typed: dict[str, Sequence[Any]] = {}
    if booster:
        booster = booster.placed(header, [None if at is None else names[at] for at in reaching])
        for place, at in enumerate(reaching):
            if at is not None and booster.known(place):
                uses.known.setdefault(at, list(booster.known(place)))
                typed |= {names[at]: booster.known(place)} if place in booster.forest.categories else {}
    known = {name: uses.known.get(at, () if at in reaching else None) for at, name in names.items()}
    rows = Rows(Data.read(header, known, labelled, {names[at]: taker for at, taker in takers.items()}))
    frame = rows.frame({own: names.get(at) for at, own in enumerate(own_names or range(count))}, typed)
    real = frame if own_names or typed else frame.to_numpy()

    # A column that every branch drops is never read, so any cell stands in for it.
    flow = Flow([rows.cell(names.get(at, names[used[0]])) for at in range(count)], real[:_CHECKED_ROWS])
    for step_path, step in parts.steps:
        flow = Steps(rows).through(step, flow, step_path)
    with blaming(f"{named} fails on the data"):
        own = _answers(model, real)
    if own.shape[1] > 1 and not labelled:
        raise ConversionError(f"{named} predicts {own.shape[1]} targets, and an imported model has one")
    scores = _last_step(rows, last, booster, flow, named)
    for inverse in parts.inverses:
        scores = _undone(rows, inverse, scores)
    return rows.converted(
        booster.library if booster else "scikit-learn",
        scores,
        lambda: own,
        match_labels(given, list(last.classes_), len(last.classes_), rows.data.table.examples())
        if labelled
        else None,
        unnamed=() if own_names else list(names.values()),
        margin=booster.margin if booster else None,
        assumed=booster.assumed(given) if booster and first is last else (),
        margins=labelled and not hasattr(last, "predict_proba"),
        step=named,
        trained_rows=(booster and booster.trained_rows) or uses.trained_rows,
    )


@dataclass
class Uses:
    """Which of its columns a pipeline reads, and the categories that it knows in them, by their positions."""

    takers: dict[int, str] = field(default_factory=dict)
    known: dict[int, list[Any]] = field(default_factory=dict)
    fills: dict[int, Any] = field(default_factory=dict)
    trained_rows: int | None = None

    def through(self, step: Any, columns: Sequence[int | None], path: str) -> list[int | None]:
        """For each output, the column whose values it still holds, if any."""
        if passes_through(step):
            return list(columns)
        if isinstance(step, pipeline.Pipeline):
            for name, inner in step.steps:
                columns = self.through(inner, columns, within(path, name))
            return list(columns)
        if isinstance(step, compose.ColumnTransformer | pipeline.FeatureUnion):
            found: list[int | None] = []
            for name, inner, places, _ in branches(step, len(columns)):
                own = self.through(
                    inner, [columns[at] if at < len(columns) else None for at in places], within(path, name)
                )
                span = getattr(step, "output_indices_", {}).get(name, slice(0, len(own)))
                found += (own + [None] * (span.stop - span.start))[: span.stop - span.start]
            return found
        _refuse_words(path, step)
        self.takers = {at: title(path, step) for at in columns if at is not None} | self.takers
        if isinstance(seen := getattr(step, "n_samples_seen_", None), Real):
            self.trained_rows = round(float(seen))
        if isinstance(step, impute.SimpleImputer):
            pairs = list(zip(columns, step.statistics_, strict=False))
            self.fills |= {
                at: fill
                for at, fill in pairs
                if at is not None and step.strategy == "constant" and isinstance(fill, str)
            }
            return [at for at, fill in pairs if step.keep_empty_features or fill == fill]
        for at, categories in zip(columns, getattr(step, "categories_", ()), strict=False):
            if at is not None:
                listed = [
                    value for value in categories.tolist() if at not in self.fills or value != self.fills[at]
                ]
                self.known.setdefault(at, listed)
        return []


def _refuse_words(path: str, step: Any) -> None:
    if isinstance(step, CountVectorizer | HashingVectorizer):
        raise FreeTextError(f"{title(path, step)} cannot be converted: it reads free text")


def _booster(last: Any, rounds: int | None) -> boosters.Booster | None:
    if isinstance(last, lightgbm.LGBMModel):
        return boosters.from_lightgbm(last.booster_, rounds)
    if isinstance(last, xgboost.XGBModel):
        return boosters.from_xgboost(last.get_booster(), rounds, missing=last.missing)
    if rounds:
        raise CaveatError("--rounds has no meaning for a model that is not LightGBM's or XGBoost's")
    return None


def _answers(model: Any, real: Any) -> Array:
    predictions = np.asarray(model.predict(real))
    if not base.is_classifier(Parts(model).last):
        return np.asarray(predictions.reshape(len(predictions), -1), float)
    chosen = 1.0 * (predictions.reshape(len(predictions), 1) == model.classes_)
    if not hasattr(model, "predict_proba"):
        return np.asarray(chosen)
    probabilities = model.predict_proba(real)
    # `predict` has the last word: with a tuned threshold, or in an SVC, it may name the less likely label.
    overruled = (probabilities * chosen).sum(axis=1) < probabilities.max(axis=1)
    return np.asarray(np.where(overruled[:, None], chosen, probabilities))


def _last_step(rows: Rows, last: Any, booster: boosters.Booster | None, flow: Flow, named: str) -> str:
    graph, labelled = rows.graph, base.is_classifier(last)
    if booster:
        # To XGBoost, what a sparse matrix leaves out is missing, and not zero.
        zeros = booster.library == "XGBoost" and scipy.sparse.issparse(flow.real)
        forest = (
            replace(booster.forest, gaps=dict.fromkeys(range(booster.count), 0.0))
            if zeros
            else booster.forest
        )
        return forest.written(rows, flow.cells)
    if isinstance(last, _HISTOGRAMS):
        return _histogram_forest(last).written(rows, flow.cells)
    if isinstance(last, _FORESTS | _TREES):
        return _averaged_forest(getattr(last, "estimators_", [last]), labelled).written(rows, flow.cells)
    matrix, width = rows.matrix(flow.cells), len(last.classes_) if labelled else 1
    options = (
        {"options": {id(last): {"zipmap": False}}} if labelled and hasattr(last, "predict_proba") else {}
    )
    found = by_skl2onnx(graph, last, matrix, len(flow.cells), named, **options)[-1]
    if width == 2 and not options:  # The margin of the second label comes alone, or after its negative.
        found, width = graph.columns(graph("Flatten", found, axis=1), [-1]), 1
    found = graph.matrix(found, width)
    return graph.logits(found, width, hasattr(last, "predict_proba")) if labelled else found


def _undone(rows: Rows, transformer: Any, value: str) -> str:
    named = f"the target's {title('', transformer)}"
    if isinstance(transformer, preprocessing.FunctionTransformer):
        return (
            value
            if transformer.inverse_func is None
            else function_of(rows.graph, transformer.inverse_func, value, named)
        )
    if (scaled := scaled_by(rows.graph, transformer, value, inverse=True)) is None:
        raise ConversionError(f"{named} cannot be converted")
    return scaled


def _averaged_forest(members: Sequence[Any], labelled: bool) -> Forest:
    trees = [
        Tree(
            own.children_left,
            own.children_right,
            own.feature.clip(0),
            own.threshold,
            own.missing_go_to_left.astype(bool),
            own.value[:, 0] / len(members),
        )
        for own in (member.tree_ for member in members)
    ]
    return Forest(
        trees, np.zeros(trees[0].values.shape[1]), "probabilities" if labelled else "number", single=True
    )


def _histogram_forest(model: Any) -> Forest:
    trees = []
    for predictors in model._predictors:
        for output, predictor in enumerate(predictors):
            nodes, bits = predictor.nodes, predictor.raw_left_cat_bitsets.astype("<u4").view(np.uint8)
            left, right = (
                np.where(nodes["is_leaf"], -1, nodes[side].astype(int)) for side in ("left", "right")
            )
            sets = {
                at: np.flatnonzero(np.unpackbits(bits[nodes["bitset_idx"][at]], bitorder="little")).tolist()
                for at in np.flatnonzero(nodes["is_categorical"] & (left >= 0)).tolist()
            }
            columns = (
                nodes["feature_idx"].astype(int),
                nodes["num_threshold"],
                nodes["missing_go_to_left"].astype(bool),
            )
            trees.append(Tree(left, right, *columns, nodes["value"][:, None], output, sets))
    link: Link = (
        "logits" if base.is_classifier(model) else "exp" if model.loss in ("poisson", "gamma") else "number"
    )
    return Forest(trees, model._baseline_prediction.ravel().astype(float), link)
