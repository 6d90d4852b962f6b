"""LightGBM's and XGBoost's own models, from their files or from inside a pipeline."""

import codecs
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import scipy
import xgboost

from caveat.arrays import Array
from caveat.errors import CaveatError
from caveat.inputs.cells import quoted, read_text
from caveat_training.export_trees import Tree, lightgbm_trees
from caveat_training.importers.labels import match_labels
from caveat_training.importers.onnx_file import Scores
from caveat_training.importers.source import ConversionError, Converted, Given, blaming
from caveat_training.importers.tables.adjustments import Margin
from caveat_training.importers.tables.forests import Forest, Link
from caveat_training.importers.tables.reading import Data, Header
from caveat_training.importers.tables.rows import Rows

_LIGHTGBM_LINKS: dict[str, Link] = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape", "custom"), "number"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    **dict.fromkeys(("binary", "multiclass", "cross_entropy"), "logits"),
    "multiclassova": "sigmoids",
}
_XGBOOST_LINKS: dict[str, Link] = {
    **dict.fromkeys(("binary:logistic", "binary:logitraw", "multi:softprob", "multi:softmax"), "logits"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "exp"),
    "reg:logistic": "sigmoid",
}


@dataclass(frozen=True)
class Booster:
    library: str
    forest: Forest
    names: list[str] | None
    count: int
    codes: dict[int, list[int]]
    """For each feature that the trees take as categories, the codes that they know."""
    predict: Callable[[pd.DataFrame], Array]
    """The library's own: probabilities or numbers."""
    unplaced: Sequence[Sequence[Any]] = ()
    """Lists of categories, of which the model does not say whose they are."""
    trained_rows: int | None = None
    stopped: tuple[int, int] | None = None
    """The best round and the last, where early stopping left later rounds in the file."""

    @property
    def margin(self) -> Margin:
        """LightGBM's constant is in its first tree, and stays under an offset."""
        return Margin(self.forest.link == "exp", float(self.forest.offsets[0]))

    def assumed(self, given: Given) -> list[str]:
        found = []
        if self.stopped and not given.rounds:
            found.append(
                "it predicts with its best {} rounds, and not with all {} (--rounds)".format(*self.stopped)
            )
        if self.library == "XGBoost" and not (given.sparse or given.reading.missing or self.forest.gaps):
            found.append("no value such as 0 or -999 stood for a missing one (--sparse, --missing)")
        return found

    def placed(self, header: Header, names: Sequence[str | None]) -> "Booster":
        """With each list of categories at its feature. `names` has DATA's column, where a feature is just one."""
        for at, name in enumerate(names):
            if (
                name
                and at in self.codes
                and not self.forest.categories
                and not self.unplaced
                and header.has_words(name)
            ):
                raise ConversionError(
                    f"the model knows the categories of {quoted(name)} only by their codes, so DATA must hold those. "
                    "Trained on a data frame by LightGBM, or by XGBoost 3.1 or later, it would keep their names"
                )
            # XGBoost 3.1 and 3.2 count such a name's letters and keep that many bytes, so the last is cut short.
            listed = list(map(str, self.forest.categories.get(at, ())))
            if (
                name
                and not "".join(listed).isascii()
                and read_text(listed[-1]) not in map(read_text, header.cells[name])
            ):
                raise ConversionError(
                    f"XGBoost has garbled the names of the categories of {quoted(name)}, as it does where one has a "
                    "letter outside ASCII"
                )
        if not self.unplaced:
            return self
        # LightGBM lists an ordered category's names too, and splits it as a number. It then holds text.
        is_text = [
            bool(name and (header.type(name) == "category" or header.has_words(name))) for name in names
        ]
        with_text = sorted({*self.codes, *(at for at, text in enumerate(is_text) if text)})
        for places in (list(self.codes), with_text, [at for at in with_text if is_text[at]]):
            if len(places) == len(self.unplaced):
                categories = dict(zip(places, self.unplaced, strict=True))
                return replace(self, forest=replace(self.forest, categories=categories), unplaced=())
        raise ConversionError(
            f"the model lists the categories of {len(self.unplaced)} columns without naming those, and DATA has "
            f"{len(with_text)} that could be them: mark any that holds numbers with --category"
        )

    def known(self, at: int) -> Sequence[Any]:
        return self.forest.categories.get(at) or self.codes.get(at, ())


def is_booster(start: bytes) -> bool:
    """From a file's first bytes, whatever its name."""
    return start.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"tree", b"{", b"binf"))


def read_booster(path: Path, rounds: int | None) -> Booster:
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    if content.startswith(b"tree"):
        # LightGBM ends the whole process on a file that is cut short, or whose line ends an editor has changed.
        text = content.decode(errors="replace").replace("\r\n", "\n")
        if not text.startswith("tree\n") or "\nend of trees\n" not in text:
            raise CaveatError(f"{path} is not a whole LightGBM model, as Booster.save_model writes it")
        with blaming(f"LightGBM cannot read {path}", CaveatError):
            return from_lightgbm(
                lightgbm.Booster(model_str=re.sub(r"(?m)^tree_sizes=.*\n", "", text)), rounds
            )
    if content.startswith(b"binf"):
        raise CaveatError(
            f"{path} has XGBoost's old binary format: load it with XGBoost 2 and save it as .ubj"
        )
    with blaming(f"{path} is not a model as LightGBM's or XGBoost's save_model writes it", CaveatError):
        if b"learner" not in content:
            raise ValueError("it has no learner")
        booster = xgboost.Booster(model_file=bytearray(content.lstrip()))
    return from_xgboost(booster, rounds)


def convert(given: Given, booster: Booster) -> Converted:
    header = Header.of(given, booster.names or ())
    names = header.columns(booster.names, booster.count)
    booster = booster.placed(header, names)
    forest, raw = booster.forest, booster.forest.link == "number"
    if given.output and not raw:
        raise CaveatError("--output has no meaning for this model, whose objective says what it gives")
    if given.output:
        forest = replace(forest, link="sigmoids" if given.output == "sigmoids" else "logits")
    elif raw and (len(forest.offsets) > 1 or header.type(header.spelled(given.target or "")) != "number"):
        raise CaveatError(
            "the model gives raw numbers, and the target holds labels. If it trained with an objective of your own, "
            "pass --output logits"
        )
    rows = Rows(
        Data.read(header, {name: booster.known(at) for at, name in enumerate(names)}, forest.labelled)
    )
    count, examples = max(2, len(forest.offsets)), rows.data.table.examples()

    def own() -> Array:
        categories = {names[at]: listed for at, listed in forest.categories.items()}
        frame = rows.frame(dict(zip(booster.names or names, names, strict=True)), categories)
        with blaming(f"{booster.library} fails on the data"):
            found = booster.predict(frame).reshape(len(frame), -1).astype(float)
        if given.output:
            return Scores("", found.shape[1], given.output).of(found)
        return np.c_[1 - found, found] if forest.labelled and found.shape[1] == 1 else found

    return rows.converted(
        booster.library,
        forest.written(rows, list(map(rows.cell, names))),
        own,
        match_labels(given, None, count, examples) if forest.labelled else None,
        unnamed=() if booster.names else names,
        margin=booster.margin,
        assumed=booster.assumed(given),
        trained_rows=booster.trained_rows,
    )


def _rounds(asked: int | None, best: int, total: int) -> int:
    if asked and asked > total:
        raise CaveatError(f"--rounds {asked} is more than the model's {total}")
    return asked or best


def from_lightgbm(booster: lightgbm.Booster, asked: int | None) -> Booster:
    rounds = _rounds(asked, booster.best_iteration, booster.current_iteration())
    model = booster.dump_model(rounds)
    objective, *settings = model.get("objective", "custom").split()
    if objective not in _LIGHTGBM_LINKS or "is_linear=1" in booster.model_to_string(num_iteration=1):
        raise ConversionError(
            f"LightGBM with linear trees, or the objective {quoted(objective)}, cannot be converted"
        )
    width, names = model["num_tree_per_iteration"], model["feature_names"]
    roots = [(at % width, tree["tree_structure"]) for at, tree in enumerate(model["tree_info"])]
    factor = float(dict(each.partition(":")[::2] for each in settings).get("sigmoid", 1))
    factor /= len(roots) / width if model["average_output"] else 1
    zeros: dict[int, float] = {}
    nodes = [root for _, root in roots]
    for node in nodes:
        nodes += [node[side] for side in ("left_child", "right_child") if side in node]
        zeros |= (
            {node["split_feature"]: 0.0}
            if node.get("missing_type") == "Zero" and node["decision_type"] == "<="
            else {}
        )
    trees = [replace(tree, values=factor * tree.values) for tree in lightgbm_trees(roots)]
    infos = [model["feature_infos"].get(name, {}).get("values") for name in names]
    return Booster(
        "LightGBM",
        Forest(
            trees, np.zeros(width), "square" if "sqrt" in settings else _LIGHTGBM_LINKS[objective], gaps=zeros
        ),
        None
        if names == [f"Column_{at}" for at in range(len(names))] or names == list(map(str, range(len(names))))
        else names,
        len(names),
        {at: sorted(code for code in codes if code >= 0) for at, codes in enumerate(infos) if codes},
        lambda frame: np.asarray(booster.predict(frame, num_iteration=rounds)),
        booster.pandas_categorical or (),
        roots[0][1].get("internal_count"),
    )


def from_xgboost(booster: xgboost.Booster, asked: int | None, missing: float = np.nan) -> Booster:
    learner = json.loads(booster.save_raw("json"))["learner"]
    objective, gradient = learner["objective"]["name"], learner["gradient_booster"]
    link = _XGBOOST_LINKS.get(objective, "number" if objective.startswith("reg:") else None)
    if (
        link is None
        or gradient["name"] == "gblinear"
        or int(learner["learner_model_param"]["num_target"]) > 1
    ):
        raise ConversionError(
            f"XGBoost with gblinear, several targets or the objective {quoted(objective)} cannot be converted"
        )
    model, count = gradient.get("gbtree", gradient)["model"], booster.num_features()
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in model["trees"]):
        raise ConversionError("XGBoost's trees with several outputs in a leaf cannot be converted")
    total = booster.num_boosted_rounds()
    best = min(int(booster.attr("best_iteration") or total) + 1, total)
    rounds = _rounds(asked, best, total)
    weights = gradient.get("weight_drop") or model.get("weight_drop") or [1] * len(model["trees"])
    kept = range(model["iteration_indptr"][rounds])
    trees = [_xgboost_tree(model["trees"][at], model["tree_info"][at], weights[at]) for at in kept]
    listed = model.get("cats", {}).get("enc", ())
    categories = {at: _xgboost_categories(own) for at, own in enumerate(listed) if own["values"]}
    codes = {at: set[int]() for at, kind in enumerate(booster.feature_types or ()) if kind == "c"}
    for tree in trees:
        for node, members in tree.members.items():
            codes[int(tree.feature[node])].update(members)

    def predict(
        frame: pd.DataFrame, margin: bool = objective in ("binary:logitraw", "multi:softmax")
    ) -> Array:
        given = xgboost.DMatrix(
            frame, missing=missing, enable_categorical=True, feature_types=booster.feature_types
        )
        found = booster.predict(
            given, output_margin=margin, iteration_range=(0, rounds), validate_features=False
        )
        return np.asarray(
            found
            if not margin
            else scipy.special.expit(found)
            if found.ndim == 1
            else scipy.special.softmax(found, axis=1)
        )

    # The base score is stored in the units of each objective, so it is read off a row that is all gaps.
    blank = xgboost.DMatrix(np.full((1, count), np.nan))
    offsets = (
        booster.predict(blank, output_margin=True, iteration_range=(0, rounds), validate_features=False)
        .astype(float)
        .ravel()
    )
    for tree in trees:
        node = 0
        while tree.left[node] >= 0:
            node = (tree.left if tree.missing_left[node] else tree.right)[node]
        offsets[tree.output] -= tree.values[node, 0]
    gaps = {} if np.isnan(missing) else dict.fromkeys(range(count), float(np.float32(missing)))
    forest = Forest(trees, offsets, link, single=True, categories=categories, gaps=gaps)
    names = list(booster.feature_names) if booster.feature_names else None
    known = {at: sorted(own | {0}) for at, own in codes.items()}
    return Booster(
        "XGBoost", forest, names, count, known, predict, stopped=(best, total) if best < total else None
    )


def _xgboost_categories(listed: dict[str, list[int]]) -> list[Any]:
    """Numbers, or the bytes of all the names with where each starts."""
    if "offsets" not in listed:
        return listed["values"]
    letters = bytes(value % 256 for value in listed["values"])
    return [letters[start:end].decode(errors="replace") for start, end in pairwise(listed["offsets"])]


def _xgboost_tree(tree: dict[str, Any], output: int, weight: float) -> Tree:
    """XGBoost goes left below a threshold, and right for a category in the set. Pruning leaves loose nodes."""
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    missing_left, conditions = (
        np.array(tree["default_left"], bool),
        np.array(tree["split_conditions"], np.float32),
    )
    sets = {
        node: tree["categories"][start : start + size]
        for node, start, size in zip(
            tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
        )
    }
    swapped = list(sets)
    left[swapped], right[swapped], missing_left[swapped] = (
        right[swapped],
        left[swapped],
        ~missing_left[swapped],
    )
    order = [0]
    for node in order:
        order += [int(left[node]), int(right[node])] if left[node] >= 0 else []
    places = np.full(len(left) + 1, -1)
    places[order] = range(len(order))
    return Tree(
        places[left[order]],
        places[right[order]],
        np.where(left >= 0, tree["split_indices"], 0)[order],
        np.nextafter(np.nan_to_num(conditions[order]).astype(float), -np.inf),
        missing_left[order],
        weight * conditions[order, None].astype(float),
        output,
        {
            int(places[node]): members
            for node, members in sets.items()
            if places[node] >= 0 and left[node] >= 0
        },
    )
