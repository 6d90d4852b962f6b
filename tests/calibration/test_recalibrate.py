from dataclasses import replace

import numpy as np
import pytest

from caveat import CaveatError
from caveat.bundle.manifest import Defaults
from caveat.calibration.recalibrate import recalibrate
from caveat.calibration.summary import cautions
from caveat.evaluation import assess
from tests import sites, tiny

pytestmark = pytest.mark.filterwarnings("error")


def calibrated(bundle, examples, **defaults):
    old = sites.predictor(bundle)
    return recalibrate(old, examples, Defaults(**defaults), old.manifest.calibration.coverage)


def judged(bundle, examples, **ood):
    return assess(sites.predictor(bundle), examples, ood).metrics


def test_eighty_photos_from_another_camera_restore_depth_and_foreign_photos_are_still_flagged(bundles):
    rooms = sites.other_camera(120, seed=2)
    streets = sites.with_inputs(rooms, lambda photo: photo[:, :, ::-1])
    home, broken = (
        judged(bundles / "depth", tiny.examples("depth", 120, seed=2)),
        judged(bundles / "depth", rooms),
    )
    mended = judged(
        calibrated(bundles / "depth", sites.other_camera(80, seed=1)).bundle, rooms, streets=streets
    )
    assert broken["coverage"] < 0.5 < broken["false_alarms"]
    assert 0.85 <= mended["coverage"] <= 0.96
    assert mended["abs_rel"] <= 1.25 * home["abs_rel"] < broken["abs_rel"]
    assert mended["false_alarms"] < 0.15
    assert mended["ood"]["streets"]["flagged"] == 1


def test_both_promises_hold_on_average_from_few_examples_and_cross_validation_foresees_it(bundles):
    """With 29 examples to rank, and 43 scores, theory gives 3/30 false alarms and covers 40/44."""
    found, foreseen = [], []
    for seed in range(40):
        new = calibrated(bundles / "regression", sites.other_plant(43, seed), false_alarm_rate=0.1).bundle
        fresh = sites.other_plant(100, 1000 + seed)
        results = sites.predictor(new).predict(fresh.inputs)
        covered = [
            r.interval.lower <= t <= r.interval.upper for r, t in zip(results, fresh.truths, strict=True)
        ]
        found.append((np.mean(covered), np.mean([result.ood for result in results])))
        foreseen.append((new.metrics["coverage"], new.metrics["false_alarms"]))
    assert np.mean(found, axis=0) == pytest.approx([40 / 44, 3 / 30], abs=0.025)
    assert np.mean(foreseen, axis=0) == pytest.approx(np.mean(found, axis=0), abs=0.035)


def test_each_targets_bias_is_corrected_and_rows_with_gaps_still_help(bundles):
    examples = sites.other_plant(150, 0, "multi_regression")
    examples = sites.with_inputs(examples, lambda row: row | {"day": "2024" + row["day"][4:]})
    examples.truths[:50] = [(price, np.nan) for price, _ in examples.truths[:50]]
    done = calibrated(bundles / "multi_regression", examples)
    assert [target.mean for target in done.bundle.manifest.targets] == pytest.approx([108, 13], abs=0.8)
    assert done.bundle.manifest.calibration.examples == 100
    assert done.bundle.metrics["rmse"]["weight"] < done.before["rmse"]["weight"] / 5


def test_data_with_no_bias_leaves_the_predictions_alone_and_far_rows_flagged(bundles):
    examples = tiny.examples("regression", 100)
    predictions = [
        result.prediction for result in sites.predictor(bundles / "regression").predict(examples.inputs)
    ]
    done = calibrated(
        bundles / "regression", replace(examples, truths=predictions + np.linspace(-5, 5.4, 100))
    )
    rows = [tiny.ROW, tiny.ROW | {"x": 8}]
    old, new = (sites.predictor(bundle).predict(rows) for bundle in (bundles / "regression", done.bundle))
    assert [result.prediction for result in new] == [result.prediction for result in old]
    assert [result.ood for result in new] == [False, True]


@pytest.mark.parametrize("name", tiny.NAMES)
def test_the_figures_before_are_those_that_evaluation_gives(bundles, name):
    examples = tiny.examples(name, 60)
    before, expected = calibrated(bundles / name, examples).before, judged(bundles / name, examples)
    assert before.pop("label_shares", None) == expected.get("label_shares")
    for figure, value in before.items():
        assert value == pytest.approx(expected[figure], rel=0.01 if name == "depth" else 1e-5)


def test_a_promise_that_the_old_bundle_cannot_make_has_no_figure_before(bundles):
    examples = tiny.examples("regression", 1400)
    done = calibrated(bundles / "regression", examples, confidence=0.999, false_alarm_rate=0.001)
    assert set(done.bundle.metrics) - set(done.before) == {
        "coverage",
        "mean_width",
        "false_alarms",
        "cross_validated",
    }


def test_a_classifier_covers_each_class_again_under_other_light(bundles):
    def lit(count, seed):
        return sites.with_inputs(
            tiny.examples("shapes", count, seed), lambda p: (0.7 * p + 60).astype(np.uint8)
        )

    fresh = lit(300, 2)
    noise = sites.with_inputs(
        fresh, lambda p: np.random.default_rng(p.sum()).integers(0, 256, p.shape, np.uint8)
    )
    assert min(judged(bundles / "shapes", fresh)["coverage_by_class"].values()) < 0.5
    mended = judged(calibrated(bundles / "shapes", lit(200, 1)).bundle, fresh, noise=noise)
    assert min(mended["coverage_by_class"].values()) > 0.8
    assert mended["false_alarms"] < 0.12
    assert mended["ood"]["noise"]["flagged"] > 0.95


def test_cross_validation_exposes_what_the_calibration_data_itself_would_hide(bundles):
    """Each group is a plant with an offset and a date of its own, so five say little about a sixth."""
    examples, groups = tiny.examples("regression", 200), np.arange(200) % 5
    examples = replace(examples, truths=np.add(examples.truths, 100 * (groups == 0)).tolist(), groups=groups)
    done = calibrated(bundles / "regression", examples)
    assert judged(done.bundle, examples)["coverage"] >= 0.9
    assert done.bundle.metrics["coverage"] <= 0.8
    assert "only 5 groups" in cautions(done.bundle, examples)[0]


def test_a_sites_new_category_becomes_familiar_and_others_stay_flagged(bundles):
    examples = tiny.examples("regression", 100)
    pink = sites.with_inputs(examples, lambda row: row | {"colour": "Pink" if row["wet"] else " pink"})
    done = calibrated(bundles / "regression", pink)
    assert done.before["false_alarms"] == 1
    assert len(done.categories["colour"]) == 1
    results = sites.predictor(done.bundle).predict([tiny.ROW | {"colour": name} for name in ("pink", "teal")])
    assert [result.ood for result in results] == [False, True]


def test_where_new_categories_keep_coming_they_are_not_false_alarms(bundles):
    def batches(seed):
        return sites.with_inputs(
            tiny.examples("regression", 100, seed),
            lambda row: row | {"colour": str(row["x"])} if row["wet"] else row,
        )

    new = calibrated(bundles / "regression", batches(0)).bundle
    assert judged(new, batches(1))["false_alarms"] <= 0.1
    assert sites.predictor(new).predict([tiny.ROW | {"x": 1e12}])[0].ood
    assert "new categories are usual" in cautions(new, batches(0))[0]


def test_a_class_too_rare_at_the_site_is_named(bundles):
    examples = tiny.examples("shapes", 90)
    examples = examples.take([at for at, truth in enumerate(examples.truths) if truth != "box"])
    (caution,) = cautions(calibrated(bundles / "shapes", examples).bundle, examples)
    assert 'needs 9 examples for per-class coverage, but "box" has 0' in caution


@pytest.mark.parametrize(("defaults", "needed"), [({}, 30), ({"confidence": 0.99}, 130)])
def test_too_little_data_is_refused_with_a_number_that_is_enough(bundles, defaults, needed):
    examples = tiny.examples("regression", needed)
    with pytest.raises(CaveatError, match=f"{needed - 1} examples are too few.* at least {needed}"):
        calibrated(bundles / "regression", examples.take(range(needed - 1)), **defaults)
    new = calibrated(bundles / "regression", examples, **defaults).bundle
    assert sites.predictor(new).default_options.confidence == defaults.get("confidence", 0.9)
    assert new.metrics["mean_width"] < 100


@pytest.mark.parametrize("groups", [np.arange(100) % 4, np.arange(100).clip(max=8)])
def test_groups_too_few_or_too_unequal_to_keep_whole_are_refused(bundles, groups):
    with pytest.raises(CaveatError, match="too few to keep whole"):
        calibrated(bundles / "regression", replace(tiny.examples("regression", 100), groups=groups))


def test_too_few_rows_with_every_target_are_refused(bundles):
    examples = tiny.examples("multi_regression", 60)
    truths = [*examples.truths[:8], *[(100, np.nan)] * 52]
    with pytest.raises(CaveatError, match="8 examples with every target are too few"):
        calibrated(bundles / "multi_regression", replace(examples, truths=truths))
