import json

import numpy as np
import pytest
from click.testing import CliRunner

from caveat import CaveatError
from caveat.cli import caveat
from caveat.evaluation import assess
from tests import sites, tiny


def evaluate(*arguments):
    result = CliRunner().invoke(caveat, ["evaluate", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("name", tiny.NAMES)
def test_files_give_the_figures_of_their_examples_and_ood_data_needs_no_labels(bundles, tmp_path, name):
    examples = tiny.examples(name, 40)
    data = sites.save(name, examples, tmp_path / "data")
    bare = sites.save(name, examples.take(range(7)), tmp_path / "bare", labelled=False)
    flags = ["--ood", bare, "--ood", data, "--json", "--confidence", 0.8, "--false-alarm-rate", 0.2]
    found = json.loads(evaluate(bundles / name, data, *flags))
    expected = assess(sites.predictor(bundles / name), examples, confidence=0.8, false_alarm_rate=0.2).metrics
    for figure in ("examples", "confidence", "coverage", "false_alarms", "nll"):
        assert found[figure] == pytest.approx(expected[figure], abs=0.01)
    assert {key: ood["examples"] for key, ood in found["ood"].items()} == {bare.name: 7, data.name: 40}


def test_it_prints_a_table_and_writes_a_report(bundles, tmp_path):
    data = sites.save("regression", tiny.examples("regression", 60), tmp_path / "data")
    printed = evaluate(bundles / "regression", data, "--report", tmp_path / "new" / "report.html")
    assert printed.startswith("The coverage promise holds") and "RMSE" in printed
    assert "<h1>regression on data.csv</h1>" in (tmp_path / "new" / "report.html").read_text()


def test_ood_sets_with_one_name_stay_apart(bundles, tmp_path):
    examples, flags = tiny.examples("shapes", 9), []
    for folder in (tmp_path / "a", tmp_path / "b"):
        folder.mkdir()
        np.savez(folder / "test.npz", images=examples.inputs, labels=examples.truths)
        flags += ["--ood", folder / "test.npz"]
    assert len(json.loads(evaluate(bundles / "shapes", flags[1], "--json", *flags))["ood"]) == 2


@pytest.mark.parametrize("name", ["classification", "shapes"])
def test_labels_may_differ_in_case_and_unknown_ones_are_named(bundles, tmp_path, name):
    examples = tiny.examples(name, 12)
    clean = sites.save(name, examples, tmp_path / "clean")
    upper = sites.save(name, sites.with_truths(examples, str.upper), tmp_path / "upper")
    assert evaluate(bundles / name, upper, "--json") == evaluate(bundles / name, clean, "--json")
    other = sites.save(name, sites.with_truths(examples, lambda _: "oval"), tmp_path / "other")
    with pytest.raises(CaveatError, match='does not know: "oval"'):
        evaluate(bundles / name, other)


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("regression", [], "is a folder, and this model takes a table"),
        ("regression", ["--depth-scale", 256], "no meaning for a regression model"),
        ("shapes", ["--group", "room"], "this model takes images"),
        ("depth", ["--confidence", 0.999], "supports at most 0.995"),
        ("depth", ["--report", "data.csv"], "must end in .html"),
    ],
)
def test_a_mistake_is_named(bundles, tmp_path, name, flags, message):
    with pytest.raises(CaveatError, match=message):
        evaluate(bundles / name, tmp_path, *flags)
