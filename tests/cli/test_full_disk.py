"""A limit on the size of files stands in for a full disk."""

import csv
import subprocess
import sys

import pytest
import torch

from caveat import CaveatError
from caveat_training.fit.run import Run
from tests import tiny

resource = pytest.importorskip("resource")


def caveat(folder, *words, limit=8000, **options):
    def restrict():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    command = [sys.executable, "-B", "-m", "caveat", *map(str, words)]
    options = {"stdout": subprocess.DEVNULL} | options
    return subprocess.run(
        command, cwd=folder, preexec_fn=restrict, stderr=subprocess.PIPE, text=True, **options
    )


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def folder(tmp_path):
    rows = tiny.examples("regression", 400)
    with (tmp_path / "in.csv").open("w", newline="") as file:
        cells = ([*row.values(), truth] for row, truth in zip(rows.inputs, rows.truths, strict=True))
        csv.writer(file).writerows([[*tiny.ROW, "price"], *cells])
    return tmp_path


@pytest.mark.parametrize(
    ("command", "flag", "name"),
    [
        *[("predict", "--out", f"o.{end}") for end in ("csv", "jsonl", "parquet", "xlsx")],
        ("evaluate", "--report", "o.html"),
        ("calibrate", "--out", "model"),
    ],
)
def test_it_is_one_line_and_the_old_file_stays_whole(bundles, folder, command, flag, name):
    if name == "model":
        tiny.build("regression", folder / name, seed=1)
    else:
        (folder / name).write_text("old")
    before = contents(folder)
    done = caveat(folder, command, bundles / "regression", "in.csv", flag, name)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (
        1,
        f"error: cannot write {name}: File too large",
    )
    assert "Traceback" not in done.stderr
    assert contents(folder) == before


def test_full_standard_output_is_one_line(bundles, folder):
    with (folder / "out").open("w") as out:
        done = caveat(folder, "predict", bundles / "regression", "in.csv", stdout=out)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)


def test_a_checkpoint_that_does_not_fit_leaves_the_one_before(tmp_path):
    run = Run(folder=tmp_path)
    run.save("fit", {"weights": torch.ones(3)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, limits[1]))
    try:
        with pytest.raises(CaveatError, match=r"cannot write .*fit.pt: File too large"):
            run.save("fit", {"weights": torch.ones(10**6)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["fit.pt"]
    assert run.load("fit")["weights"].tolist() == [1, 1, 1]
