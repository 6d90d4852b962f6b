"""An import is the model as its owner's code runs it, or is refused with the cause."""

import shutil
from dataclasses import dataclass, field

import joblib
import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
import scipy
import xgboost
from skl2onnx import to_onnx
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler

from caveat.errors import CaveatError
from tests.loans import assert_same_labels, assert_same_numbers, imported, requests

FEATURES = ["size", "age", "rate", "kind", "extras"]


def homes(count, seed):
    random = np.random.default_rng(seed)
    size, age, rate = (
        random.uniform(30, 200, count),
        random.uniform(0, 90, count),
        random.uniform(3, 30, count),
    )
    kind, extras = random.integers(1, 6, count), random.integers(0, 2, count) * random.uniform(1, 4, count)
    signal = size / 50 - age / 40 - rate / 10 + np.array([0, 2, -1, 1, -2, 0])[kind] + extras
    years = random.uniform(0.2, 12, count)
    frame = pd.DataFrame(dict(zip(FEATURES, (size, age, rate.round(), kind, extras), strict=True))).round(2)
    return frame.assign(
        y=signal + random.normal(0, 0.3, count),
        price=np.exp(11 + 0.2 * signal + random.normal(0, 0.1, count)).round(),
        years=years.round(2),
        claims=random.poisson(years * np.exp(0.3 * signal)),
        sold=1 * (signal + random.logistic(0, 1, count) > 3),
        status=np.where(random.random(count) < scipy.special.expit(-2.6 + 0.08 * signal), "bad", "good"),
    )


TRAIN, DATA, NEW = homes(1500, 0), homes(400, 1), homes(100, 2)


def plain(frame):
    return frame[FEATURES]


def with_gaps(frame, mark=np.nan):
    return frame.assign(size=frame["size"].mask(frame.index % 3 == 0, mark))


@dataclass
class Case:
    """`prepared` is the owner's code before the model, and `written` how DATA and requests hold the same rows."""

    fit: object
    flags: str
    refusal: str | None
    target: str = "y"
    prepared: object = plain
    written: object = plain
    labels: list = field(default_factory=list)


def by_lightgbm(truths=TRAIN["y"], after=lambda found, _: found, dataset=None, **settings):
    def fit(folder, prepared):
        rows = lightgbm.Dataset(prepared(TRAIN), truths, **dataset or {})
        booster = lightgbm.train({"verbose": -1, "num_leaves": 12, "learning_rate": 0.2} | settings, rows, 30)
        booster.save_model(folder / "model.txt")
        return f"{folder}/model.txt", lambda frame: after(booster.predict(prepared(frame)), frame)

    return fit


def by_xgboost(target="y", matrix=lambda frame: {}, rounds=30, best=False, obj=None, **settings):
    def fit(folder, prepared):
        def rows(frame):
            return xgboost.DMatrix(prepared(frame), frame[target], **matrix(frame))

        stopping = {"evals": [(rows(homes(300, 3)), "")], "early_stopping_rounds": 50} if best else {}
        booster = xgboost.train(settings, rows(TRAIN), rounds, obj=obj, verbose_eval=False, **stopping)
        booster.save_model(folder / "model.json")
        kept = (0, booster.best_iteration + 1 if best else 0)
        after = scipy.special.expit if obj else np.asarray
        return f"{folder}/model.json", lambda frame: after(booster.predict(rows(frame), iteration_range=kept))

    return fit


def by_a_line(form):
    def fit(folder, prepared):
        model = LinearRegression().fit(prepared(TRAIN), TRAIN["y"])
        joblib.dump(model, folder / "model.joblib")
        onnx.save(to_onnx(model, np.float32(prepared(TRAIN)[:1])), folder / "model.onnx")
        return f"{folder}/model.{form} --trust-pickle", lambda frame: model.predict(prepared(frame))

    return fit


def logistic(margins, rows):
    found = scipy.special.expit(margins)
    return found - rows.get_label(), found * (1 - found)


def percents(frame):
    return plain(frame).assign(rate=[f"{rate:g}%" for rate in frame["rate"]])


def from_zero(frame):
    return plain(frame).assign(kind=frame["kind"] - 1)


def worded(frame):
    return plain(frame).assign(kind=frame["kind"].map({2: "flat", 3: "barn", 4: "tent", 5: "boat"}))


SCALER = StandardScaler().set_output(transform="pandas").fit(plain(TRAIN))
SCALED = " ".join(
    f"--scale {name}={1 / scale} --shift {name}={-mean / scale}"
    for name, mean, scale in zip(FEATURES, SCALER.mean_, SCALER.scale_, strict=True)
)
OTHER_ORDER = ["extras", "size", "kind", "age", "rate"]
ORDERED = " ".join(f"--feature {name}" for name in OTHER_ORDER)
KINDS = pd.CategoricalDtype(["barn", "boat", "flat", "tent", "unknown"])
CASES = {
    "a sparse matrix": Case(
        by_xgboost(),
        "--sparse",
        "pass --sparse",
        prepared=lambda frame: scipy.sparse.csr_matrix(plain(frame)),
    ),
    "a mark for a gap": Case(
        by_xgboost(matrix=lambda _: {"missing": -999}),
        "--missing -999",
        "pass --missing=-999",
        prepared=lambda frame: plain(frame).assign(size=frame["size"].mask(frame["size"] > 150, -999)),
        written=lambda frame: plain(frame).assign(size=frame["size"].mask(frame["size"] > 150, -999)),
    ),
    "the log of the target": Case(
        by_lightgbm(np.log(TRAIN["price"]), lambda found, _: np.exp(found)),
        "--target-transform log",
        "pass --target-transform log",
        "price",
    ),
    "an exposure in LightGBM": Case(
        by_lightgbm(
            TRAIN["claims"],
            lambda found, frame: found * frame["years"],
            {"init_score": np.log(TRAIN["years"])},
            objective="poisson",
        ),
        "--exposure years",
        "pass --exposure years",
        "claims",
        written=lambda frame: frame[[*FEATURES, "years"]],
    ),
    "an offset in XGBoost": Case(
        by_xgboost(
            "claims", lambda frame: {"base_margin": np.log(frame["years"])}, objective="count:poisson"
        ),
        "--offset time",
        "pass --offset time",
        "claims",
        written=lambda frame: plain(frame).assign(time=np.log(frame["years"])),
    ),
    "an offset in log odds": Case(
        by_xgboost("sold", lambda frame: {"base_margin": 2 * frame["extras"]}, objective="binary:logistic"),
        "--offset prior",
        "pass --offset prior",
        "sold",
        written=lambda frame: plain(frame).assign(prior=2 * frame["extras"]),
        labels=[0, 1],
    ),
    "a custom objective in LightGBM": Case(
        by_lightgbm(TRAIN["sold"], lambda found, _: scipy.special.expit(found), objective=logistic),
        "--output logits",
        "pass --output logits",
        "sold",
        labels=[0, 1],
    ),
    "a custom objective in XGBoost": Case(
        by_xgboost("sold", obj=logistic), "--output logits", "pass --output logits", "sold", labels=[0, 1]
    ),
    "early stopping": Case(by_xgboost(rounds=200, best=True, eta=1, max_depth=8), "", None),
    "a weak model of the rare label": Case(
        by_lightgbm(TRAIN["status"] == "bad", objective="binary", learning_rate=0.02),
        "--label good --label bad",
        "--label good --label bad",
        "status",
        labels=["good", "bad"],
    ),
    "columns in another order": Case(
        by_xgboost(), ORDERED, ORDERED, prepared=lambda f: f[OTHER_ORDER].to_numpy()
    ),
    "a line's columns in another order": Case(
        by_a_line("onnx"), ORDERED, "another order.*--feature", prepared=lambda f: f[OTHER_ORDER].to_numpy()
    ),
    "categories from 0": Case(
        by_lightgbm(dataset={"categorical_feature": ["kind"]}),
        "--shift kind=-1",
        "--shift kind=-1",
        prepared=from_zero,
    ),
    "codes from 0": Case(by_xgboost(), "--shift kind=-1", "--shift kind=-1", prepared=from_zero),
    "a scaler before trees": Case(
        by_lightgbm(), SCALED, "scaler", prepared=lambda f: SCALER.transform(plain(f))
    ),
    "a scaler before a line": Case(
        by_a_line("joblib"), SCALED, "scaler", prepared=lambda f: SCALER.transform(plain(f))
    ),
    "filled gaps": Case(
        by_lightgbm(),
        "--fill size=115",
        "gaps are filled.*--fill size=1",
        prepared=lambda frame: plain(with_gaps(frame, 115)),
        written=lambda frame: plain(with_gaps(frame)),
    ),
    "filled words": Case(
        by_lightgbm(),
        "--fill kind=unknown",
        "--fill kind=unknown",
        prepared=lambda frame: worded(frame).fillna("unknown").astype({"kind": KINDS}),
        written=worded,
    ),
    "percents before trees": Case(by_lightgbm(), "--scale rate=100", "--scale rate=100", written=percents),
    "percents before a line": Case(
        by_a_line("joblib"), "--scale rate=100", "--scale rate=100", written=percents
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_model_is_refused_with_the_cause_until_the_flags_make_it_the_owners(tmp_path, name):
    case = CASES[name]
    source, owners = case.fit(tmp_path, case.prepared)
    words, data = (
        f"{source} --target {case.target}",
        case.written(DATA).assign(**{case.target: DATA[case.target]}),
    )
    checked = data.assign(mine=owners(DATA))
    if case.refusal:
        with pytest.raises(CaveatError, match=case.refusal) as refusal:
            imported(tmp_path, words, data)
        assert "\n" not in str(refusal.value)
        with pytest.raises(CaveatError, match=case.refusal if not case.labels else None):
            imported(tmp_path, f"{words} --predictions mine", checked)
        assert not (tmp_path / "bundle").exists()
    model, said = imported(tmp_path, f"{words} {case.flags} --predictions mine", checked)
    assert "This bundle is your model: it reproduces 400 of your 400" in said
    results, own = model.predict(requests(case.written(NEW))), np.asarray(owners(NEW))
    if case.labels:
        assert_same_labels(results, np.c_[1 - own, own], case.labels)
    else:
        assert_same_numbers(results, own)


def scored(tmp_path, fit, target="y"):
    source, owners = fit(tmp_path, plain)
    return f"{source} --target {target}", DATA[[*FEATURES, target]].assign(mine=owners(DATA))


def test_without_predictions_the_summary_says_what_was_assumed(tmp_path):
    words, data = scored(tmp_path, CASES["early stopping"].fit)
    model, said = imported(tmp_path, words, with_gaps(data))
    assert "is your model" not in said and "assumed, and not checked" in said
    assert all(flag in said for flag in ("--rounds", "--sparse", "--target-transform", "--scale", "--fill"))
    assert_same_numbers(model.predict(requests(plain(DATA))), data["mine"])


def test_all_the_rounds_of_an_early_stopped_booster_can_be_asked_for(tmp_path):
    words, data = scored(tmp_path, CASES["early stopping"].fit)
    booster = xgboost.Booster(model_file=tmp_path / "model.json")
    data["mine"], flag = (
        booster.predict(xgboost.DMatrix(plain(DATA))),
        f"--rounds {booster.num_boosted_rounds()}",
    )
    with pytest.raises(CaveatError, match=r"does not reproduce.*--rounds"):
        imported(tmp_path, f"{words} --predictions mine", data)
    assert "is your model" in imported(tmp_path, f"{words} --predictions mine {flag}", data)[1]


@pytest.mark.parametrize(
    ("flags", "change", "reason"),
    [
        ("--target-transform log1p", {}, "does not reproduce"),
        ("--sparse", {}, "does not reproduce"),
        ("--scale rate=2", {}, "does not reproduce"),
        ("--rounds 29", {}, "does not reproduce"),
        (
            "",
            {"mine": lambda data: data["mine"] + 0.1 * (data.index % 100 == 7)},
            "for 4 of 400.*For row 9 it gives",
        ),
        ("", {"mine": lambda data: data["mine"].mask(data.index == 3)}, "no value for row 5"),
        ("", {"mine": "high"}, 'row 2, column "mine".*must be numbers'),
        ("--predictions years", {"years": 1}, "must give one number"),
        ("--rounds 31", {}, "more than the model's 30"),
        ("--scale rate", {}, "must be COLUMN=NUMBER"),
        ("--shift y=1", {}, "takes no numbers from that column"),
        ("--feature age", {}, "names its columns"),
        ("--resize 9", {}, "--resize has no meaning"),
    ],
)
def test_a_wrong_flag_or_prediction_is_refused(tmp_path, flags, change, reason):
    words, data = scored(tmp_path, by_xgboost())
    with pytest.raises(CaveatError, match=reason):
        imported(tmp_path, f"{words} --predictions mine {flags}", data.assign(**change))


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        (lambda p: {"mine": p.round(2)}, "400 predictions.\n"),
        (lambda p: {"mine": 1 - p}, "400 predictions.\n"),
        (lambda p: {"mine": scipy.special.logit(p)}, "400 predictions.\n"),
        (lambda p: {"p_1": p, "p_0": 1 - p}, "400 predictions.\n"),
        (lambda p: {"mine": 1 * (p > 0.5)}, "its probabilities were not checked"),
    ],
)
def test_predictions_can_be_saved_in_any_usual_form(tmp_path, columns, said):
    words, data = scored(tmp_path, by_lightgbm(TRAIN["sold"], objective="binary"), "sold")
    columns = columns(data.pop("mine"))
    flags = " ".join(f"--predictions {name}" for name in columns)
    assert said in imported(tmp_path, f"{words} {flags}", data.assign(**columns))[1]


def test_labels_that_are_all_the_same_confirm_nothing(tmp_path):
    words, data = scored(tmp_path, CASES["a weak model of the rare label"].fit, "status")
    words += " --predictions mine"
    with pytest.raises(CaveatError, match=r"does not reproduce.*in that order \(--label\)"):
        imported(tmp_path, words, data.assign(mine="good"))
    assert (
        "is not confirmed"
        in imported(tmp_path, f"{words} --label good --label bad", data.assign(mine="good"))[1]
    )


def test_a_score_is_for_the_label_that_its_name_holds(tmp_path):
    risk = scipy.special.expit(-2.6 + 0.08 * DATA["y"])
    data = DATA[["size", "status"]]
    with pytest.raises(CaveatError, match="--label good --label bad"):
        imported(tmp_path, "--scores risk --target status", data.assign(risk=risk))
    data = data.assign(p_bad=risk, mine=risk)
    model, _ = imported(tmp_path, "--scores p_bad --predictions mine --target status", data)
    assert_same_labels(
        model.predict([{"size": 90, "p_bad": 0.08}]), np.array([[0.08, 0.92]]), ["bad", "good"]
    )


@pytest.mark.parametrize(
    ("truths", "target", "objective", "reason"),
    [
        (TRAIN["y"].to_numpy()[::-1], "y", "l2", "do not follow the truths"),
        (TRAIN["sold"].to_numpy()[::-1], "sold", "binary", "do not follow the truths"),
        (TRAIN["price"] / 1000, "price", "l2", "scaled outside the model"),
    ],
)
def test_a_model_that_is_no_better_than_a_constant_is_refused(tmp_path, truths, target, objective, reason):
    words, data = scored(tmp_path, by_lightgbm(truths, objective=objective), target)
    with pytest.raises(CaveatError, match=f"no better than a constant.*{reason}"):
        imported(tmp_path, words, data)


def test_a_column_that_the_model_lacks_is_not_taken_for_its_offset(tmp_path):
    words, data = scored(tmp_path, by_lightgbm(TRAIN["sold"], objective="binary", learning_rate=0.03), "sold")
    assert "is not confirmed" in imported(tmp_path, words, data.assign(paid=2 * data["sold"] - 1))[1]


def test_values_in_another_unit_than_the_splits_are_refused_though_they_hardly_matter(tmp_path):
    source, _ = by_lightgbm(num_leaves=40)(tmp_path, lambda frame: frame[[*FEATURES, "years"]])
    with pytest.raises(CaveatError, match=r'"years".*--scale'):
        imported(tmp_path, f"{source} --target y", DATA.assign(years=365 * DATA["years"]))


@pytest.mark.parametrize(
    ("fit", "name"),
    [
        (by_lightgbm(), "a.lgb"),
        (by_lightgbm(), "a.json"),
        (by_xgboost(), "a.bst"),
        (by_xgboost(), "a.model"),
        (by_xgboost(), "a"),
    ],
)
def test_a_booster_is_known_by_its_content(tmp_path, fit, name):
    source, owners = fit(tmp_path, plain)
    shutil.move(source, tmp_path / name)
    if name == "a.model":
        (tmp_path / name).write_bytes(
            xgboost.Booster(model_file=bytearray((tmp_path / name).read_bytes())).save_raw("ubj")
        )
    model, _ = imported(tmp_path, f"{tmp_path / name} --target y", DATA)
    assert_same_numbers(model.predict(requests(plain(NEW))), owners(NEW))
