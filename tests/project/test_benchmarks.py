"""The comparison runs from end to end. Nothing here judges a time, and no peer is installed."""

import json
import os
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.utils import canonicalize_name

from tests import texts
from tests.needs import missing


def test_the_comparison_writes_its_tables_and_plot(program, bundles, tmp_path):
    program("wrk"), program("taskset")
    if len(os.sched_getaffinity(0)) < 2:
        missing("the comparison needs two cores")
    command = [sys.executable, "-m", "benchmarks.compare", bundles / "regression", bundles / "depth"]
    brief = ["--peers=", "--seconds=0.1", "--repeats=1", f"--out={tmp_path}"]
    printed = subprocess.check_output([*command, *brief], cwd=Path(__file__).parents[2], text=True)
    assert "10,000 rows" in printed and "12-megapixel" in printed
    assert json.loads((tmp_path / "results.json").read_text())["models"].keys() == {"regression", "depth"}
    assert (tmp_path / "performance.png").read_bytes().startswith(b"\x89PNG")


def test_the_text_benchmark_gives_its_ratio(program, tmp_path):
    program("wrk"), program("taskset")
    if len(os.sched_getaffinity(0)) < 2:
        missing("the benchmark needs two cores")
    texts.build(tmp_path / "tickets")
    file = texts.write_table(tmp_path / "texts.csv", texts.examples(20))
    command = [
        sys.executable,
        "-m",
        "benchmarks.text",
        tmp_path / "tickets",
        file,
        "--seconds=0.1",
        "--repeats=1",
    ]
    assert "over the bare graph" in subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)


def test_the_peers_are_given_every_package_that_the_predictor_imports():
    code = """
import sys
before = set(sys.modules)
import caveat.engine.predictor
imported = {name.partition(".")[0] for name in sys.modules.keys() - before}
print(*imported)
"""
    modules, owners = (
        subprocess.check_output([sys.executable, "-c", code], text=True).split(),
        packages_distributions(),
    )
    needed = {canonicalize_name(name) for module in modules for name in owners.get(module, ())}
    given = {"caveat", "onnxruntime", "onnxruntime-gpu", "annotated-types", "pydantic-core", "six"}
    if len(os.sched_getaffinity(0)) < 2:
        missing("the comparison needs two cores")
    from benchmarks.harness.servers import PREDICTOR_NEEDS

    assert {name for name in needed - given if not name.startswith("typing")} == set(PREDICTOR_NEEDS)
