import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import caveat
from caveat.scoring.scorers import remote_scorer
from tests import tiny
from tests.answers import assert_same_answers
from tests.serving import serving


@pytest.fixture(scope="module")
def served(bundles, tmp_path_factory):
    return shutil.copytree(bundles, tmp_path_factory.mktemp("remote") / "served")


@pytest.fixture(scope="module")
def url(served):
    with serving(
        served, env={"CAVEAT_API_KEY": "k", "CAVEAT_MAX_ROWS": 7, "CAVEAT_POLL_SECONDS": 0.2}
    ) as server:
        yield server.url


@pytest.mark.parametrize("name", tiny.NAMES)
def test_a_server_gives_what_this_process_does(predict, url, monkeypatch, name):
    monkeypatch.setenv("CAVEAT_API_KEY", "k")
    if name in ("shapes", "depth"):
        files = ["0.png", "1.png", "2.png"]
        first, last = map(tiny.image_file, tiny.examples(name, 2).inputs)
        for file, content in zip(files, [first, first[:60], last], strict=True):
            Path(file).write_bytes(content)
    else:
        files = ["in.csv"]
        pd.DataFrame([*tiny.examples(name, 20).inputs, tiny.ROW | {"wet": "damp"}]).to_csv("in.csv")
    local, remote = predict(name, *files), predict(name, *files, "--url", url)
    assert (remote.code, remote.errors) == (1, local.errors)
    assert sum(bool(row["error"]) for row in remote.rows) == 1
    assert_same_answers(remote.rows, local.rows)


def test_a_missing_key_is_one_line(predict, url, monkeypatch):
    monkeypatch.delenv("CAVEAT_API_KEY", raising=False)
    found = predict("regression", ".", "--url", url)
    assert (found.code, found.errors.count("\n")) == (1, 1)
    assert "API key" in found.errors


def test_one_run_is_not_scored_by_two_versions(url, served):
    with caveat.Client(url, api_key="k") as client:
        scorer = remote_scorer("regression", client)
        version = tiny.build("regression", served / "regression", seed=1).version
        while client.model("regression")["version"] != version:
            time.sleep(0.05)
        with pytest.raises(caveat.ServiceError, match="replaced regression during the run"):
            scorer.score([tiny.ROW], {}, [{}])


@pytest.mark.parametrize("stop", ["SIGTERM", "SIGHUP"])
def test_a_terminated_run_leaves_no_file(bundles, tmp_path, stop):
    (tmp_path / "in.csv").write_text(",".join(tiny.ROW) + "\n" + "1,2,red,no,2024-06-01\n" * 500_000)
    command = [
        sys.executable,
        "-m",
        "caveat",
        "predict",
        bundles / "regression",
        "in.csv",
        "--out",
        "out.csv",
    ]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while len(list(tmp_path.iterdir())) == 1 and process.poll() is None:
            time.sleep(0.02)
        time.sleep(0.1)
        process.send_signal(signal.Signals[stop])
    assert process.returncode == 130
    assert [file.name for file in tmp_path.iterdir()] == ["in.csv"]
