import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from caveat.cli.reproduce import reproduce
from caveat.errors import CaveatError
from caveat_training.papers.catalogue import EXPERIMENTS

# uci and concrete have tests of their own.
NAMES = [name for name in EXPERIMENTS if name not in {"uci", "concrete"}]


def run(*words):
    return CliRunner().invoke(reproduce, [str(word) for word in words], catch_exceptions=False)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("reproduced")


def test_with_no_name_it_lists_the_experiments_and_their_data_without_torch():
    code = "import sys; sys.modules['torch'] = None; from caveat.cli import main; main()"
    listing = subprocess.check_output([sys.executable, "-c", code, "reproduce"], text=True)
    assert [line.split()[0] for line in listing.splitlines()[: len(EXPERIMENTS)]] == list(EXPERIMENTS)
    assert "https://www.cs.toronto.edu/~kriz/cifar.html" in listing


@pytest.mark.parametrize("name", NAMES)
def test_a_quick_form_writes_figures_and_full_tables_with_no_data(name, out):
    printed = run(name, "--quick", "--out", out).stdout
    assert printed.strip() == (out / name / "results.md").read_text(encoding="utf-8").strip()
    assert "do not quote" in printed
    assert "nan" not in printed.split()
    tables = json.loads((out / name / "results.json").read_text(encoding="utf-8"))["tables"]
    assert tables
    assert all(len(table["rows"]) > 1 for table in tables)
    pictures = [Image.open(file).convert("L").getextrema() for file in (out / name).glob("*.png")]
    assert pictures
    assert all(darkest < lightest for darkest, lightest in pictures)


def test_a_second_run_reuses_the_networks_and_gives_the_same_figures(out):
    first = run("notmnist", "--quick", "--out", out).stdout
    written = {file: file.stat().st_mtime_ns for file in out.glob("networks/*/*.pt")}
    assert written
    assert run("notmnist", "--quick", "--out", out).stdout == first
    assert {file: file.stat().st_mtime_ns for file in out.glob("networks/*/*.pt")} == written


@pytest.mark.parametrize(("name", "source"), [("cifar5", "cs.toronto.edu"), ("depth", "cs.nyu.edu")])
def test_missing_data_is_named_with_where_to_get_it(name, source, tmp_path):
    with pytest.raises(CaveatError, match=f"--data is missing.*{source}"):
        run(name, "--out", tmp_path)
    (tmp_path / "empty").mkdir()
    with pytest.raises(CaveatError, match=f"empty has no .*{source}"):
        run(name, "--out", tmp_path, "--data", tmp_path / "empty")


def test_table_1_has_the_rows_and_methods_that_its_data_allows(tmp_path):
    random = np.random.default_rng(0)
    for name in ("cifar10-train", "cifar10-test", "cifar100-test", "svhn-test"):
        images = random.integers(256, size=(10, 32, 32, 3), dtype=np.uint8)
        np.savez(tmp_path / f"{name}.npz", images=images, labels=np.arange(10))
    result = run("ood-table", "--quick", "--data", tmp_path, "--out", tmp_path / "out")
    assert "no training images of Fashion-MNIST" in result.stderr
    assert "no outliers/, so OE and CCU are left out" in result.stderr
    measured, _ = json.loads((tmp_path / "out/ood-table/results.json").read_bytes())["tables"]
    assert list(measured["rows"][0]) == ["score", "accuracy", "CIFAR-100", "SVHN", "uniform noise"]
    methods = {row["score"].partition(":")[0] for row in measured["rows"]}
    assert methods & {"GEN", "CCC", "ACET", "OE", "CCU"} == {"GEN", "CCC", "ACET"}


def test_quick_and_full_together_are_refused():
    assert "not both" in run("cubic", "--quick", "--full").stderr
