import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest
from click.testing import CliRunner

from caveat import CaveatError, load
from caveat.bundle import read_bundle, write_bundle
from caveat.cli import caveat
from tests import sites, tiny


def calibrate(*arguments):
    result = CliRunner().invoke(caveat, ["calibrate", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_it_writes_a_new_bundle_with_its_own_figures_and_leaves_the_old_one(bundles, tmp_path):
    write_bundle(replace(read_bundle(bundles / "depth"), metrics={"nll": 1.5}), tmp_path / "old")
    was, data = (
        contents(tmp_path / "old"),
        sites.save("depth", sites.other_camera(60, 0), tmp_path / "camera"),
    )
    printed = calibrate(tmp_path / "old", data, "--out", tmp_path / "new", "--confidence", 0.8).stdout

    new = read_bundle(tmp_path / "new")
    assert contents(tmp_path / "old") == was
    assert new.graph == was["model.onnx"]
    assert new.manifest.defaults.confidence == 0.8
    assert new.manifest.origin.command == "caveat calibrate old camera --confidence 0.8"
    assert "nll" not in new.metrics and new.metrics["cross_validated"]
    assert "every depth is multiplied by 1.2" in printed
    (line,) = (line.split() for line in printed.splitlines() if line.startswith("  coverage"))
    assert float(line[1].rstrip("%")) < 50 and line[2] == f"{new.metrics['coverage']:.1%}"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_whose_name_is_not_unicode_is_recorded(bundles, tmp_path):
    data = sites.save("regression", sites.other_plant(60, 0), tmp_path / os.fsdecode(b"k\xf6ln"))
    calibrate(bundles / "regression", data, "--out", tmp_path / "new")
    assert "k\\xf6ln.csv" in read_bundle(tmp_path / "new").manifest.origin.command


def test_the_same_data_gives_the_same_bundle_and_it_can_be_calibrated_again(bundles, tmp_path):
    data = sites.save("regression", sites.other_plant(60, 0), tmp_path / "plant")
    for out in ("first", "second"):
        calibrate(bundles / "regression", data, "--out", tmp_path / out)
    assert contents(tmp_path / "first") == contents(tmp_path / "second")
    home = sites.save("regression", tiny.examples("regression", 200), tmp_path / "home")
    calibrate(tmp_path / "first", home, "--out", tmp_path / "back")
    original, back = (
        load(folder).predict([tiny.ROW])[0] for folder in (bundles / "regression", tmp_path / "back")
    )
    assert back.prediction == pytest.approx(original.prediction, abs=1)


@pytest.mark.parametrize("out", ["old", "old/new", "link"])
def test_the_old_bundle_is_never_the_destination(bundles, tmp_path, out):
    shutil.copytree(bundles / "regression", tmp_path / "old")
    (tmp_path / "link").symlink_to(tmp_path / "old")
    data = sites.save("regression", sites.other_plant(40, 0), tmp_path / "plant")
    with pytest.raises(CaveatError, match="would change the old bundle"):
        calibrate(tmp_path / "old", data, "--out", tmp_path / out)
    assert contents(tmp_path / "old") == contents(bundles / "regression")


def test_a_group_column_and_overall_coverage_are_taken_up(bundles, tmp_path):
    examples = tiny.examples("classification", 80)
    examples = replace(examples, inputs=[row | {"shift": at % 8} for at, row in enumerate(examples.inputs)])
    data = sites.save("classification", examples, tmp_path / "data")
    flags = ["--out", tmp_path / "new", "--group", "shift", "--coverage", "overall"]
    assert "only 8 groups" in calibrate(bundles / "classification", data, *flags).stderr
    assert read_bundle(tmp_path / "new").manifest.calibration.coverage == "overall"


def test_calibrating_and_evaluating_need_nothing_of_the_train_extra(bundles, tmp_path):
    sites.save("regression", sites.other_plant(40, 0), tmp_path / "plant")
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["torch", "onnx", "onnxscript", "transformers"]))
from caveat.cli import caveat
caveat(["calibrate", {str(bundles / "regression")!r}, "plant.csv", "--out", "new"], standalone_mode=False)
caveat(["evaluate", "new", "plant.csv", "--report", "report.html"])
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert "<svg" in (tmp_path / "report.html").read_text()


def test_rows_with_an_unexpected_gap_are_left_out_and_stay_unfamiliar(bundles, tmp_path):
    rows = tiny.examples("regression", 200)
    frame = pd.DataFrame(rows.inputs).assign(price=rows.truths)
    frame.loc[:39, "x"] = -200
    frame.to_csv(tmp_path / "site.csv", index=False)
    said = calibrate(
        bundles / "regression", tmp_path / "site.csv", "--out", tmp_path / "new", "--missing", "X=-200"
    ).stderr
    assert 'left out 40 row(s) with a missing value in "x", where training saw none: row 2, row 3' in said
    marked, empty, usual = load(tmp_path / "new").predict([tiny.ROW | {"x": x} for x in (-200, None, 0.5)])
    assert marked == empty
    assert (empty.verdict, usual.verdict) == ("unfamiliar", "accept")


@pytest.mark.parametrize(("labelled", "warns"), [(60, True), (120, False)])
def test_it_warns_where_most_rows_have_no_label(bundles, tmp_path, labelled, warns):
    rows = tiny.examples("regression", 200)
    frame = pd.DataFrame(rows.inputs).assign(price=rows.truths)
    frame.loc[labelled:, "price"] = None
    frame.to_csv(tmp_path / "site.csv", index=False)
    said = calibrate(bundles / "regression", tmp_path / "site.csv", "--out", tmp_path / "new").stderr
    assert (f"only {labelled} of 200 rows have a target" in said) == ("seldom a fair sample" in said) == warns
