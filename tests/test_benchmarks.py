"""The comparison runs from end to end. Nothing here judges a time, and no peer is installed."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.needs import missing


def test_the_comparison_writes_its_tables_and_plot(program, bundles, tmp_path):
    program("wrk"), program("taskset")
    if len(os.sched_getaffinity(0)) < 2:
        missing("the comparison needs two cores")
    command = [sys.executable, "-m", "benchmarks.compare", bundles / "regression", bundles / "depth"]
    brief = ["--peers=", "--seconds=0.1", "--repeats=1", f"--out={tmp_path}"]
    printed = subprocess.check_output([*command, *brief], cwd=Path(__file__).parents[1], text=True)
    assert "10,000 rows" in printed and "12-megapixel" in printed
    assert json.loads((tmp_path / "results.json").read_text())["models"].keys() == {"regression", "depth"}
    assert (tmp_path / "performance.png").read_bytes().startswith(b"\x89PNG")
