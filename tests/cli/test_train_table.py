import io
import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from caveat.bundle import read_bundle
from caveat.cli import caveat, main
from tests.serving import serving

ROOT = Path(__file__).parents[2]
DELIVERIES = (ROOT / "examples/deliveries.csv").read_text(encoding="utf-8")
KILLED_AT_THE_THIRD_CHECKPOINT = """
import os, signal
from caveat.cli import main
from caveat_training.fit import run

def save_and_die(self, stage, state, save=run.Run.save):
    save(self, stage, state)
    if len(state["history"]) == 3:
        os.kill(os.getpid(), signal.SIGKILL)

run.SECONDS_BETWEEN_CHECKPOINTS, run.Run.save = 0, save_and_die
main()
"""


def exit_code(monkeypatch, *words):
    monkeypatch.setattr(sys, "argv", ["caveat", *words])
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code


def test_the_guide_goes_from_a_spreadsheet_to_a_curl(tmp_path, monkeypatch, program):
    guide = (ROOT / "docs/guides/train-tables.md").read_text(encoding="utf-8")
    train, serve, curl = map(shlex.split, re.findall(r"```sh\n(.*?)```", guide, re.S)[:3])
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)

    trained = CliRunner().invoke(caveat, train[1:], catch_exceptions=False)
    assert re.findall(r"```text\n(.*?)```", guide, re.S)[0] in trained.stderr
    assert "The coverage promise holds" in trained.stdout

    assert serve[:2] == ["caveat", "serve"]
    with serving(*serve[2:]) as server:
        words = [word.replace("http://127.0.0.1:8000", server.url) for word in curl[1:]]
        answer = subprocess.run([program("curl"), "--noproxy", "*", *words], capture_output=True, check=True)
    usual, far = json.loads(answer.stdout)["results"]
    assert (usual["verdict"], far["verdict"]) == ("accept", "unfamiliar")
    # The file was made with 10 + km/30 + 0.4·kg hours for rail on a weekday, and 3.5 kg is the mean.
    assert usual["interval"]["lower"] < 19.4 < usual["interval"]["upper"] < usual["interval"]["lower"] + 12


def test_a_killed_run_spares_the_old_bundle_and_resumes_to_what_an_untidy_copy_trains(
    bundles, tmp_path, monkeypatch
):
    def train(*flags):
        return CliRunner().invoke(caveat, [*command, *flags], catch_exceptions=False).stderr

    monkeypatch.chdir(tmp_path)
    command = shlex.split("train table in.csv --target hours --epochs 6 --seed 3 --device cpu")
    Path("in.csv").write_text(DELIVERIES)
    old = read_bundle(shutil.copytree(bundles / "regression", Path("model")))
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_AT_THE_THIRD_CHECKPOINT, *command, "--out", "model"]
    )
    assert killed.returncode == -signal.SIGKILL
    assert read_bundle(Path("model")).version == old.version
    assert "| 9/18 " in train("--out", "model", "--resume")

    untidy = "\ufeffDeliveries\n\n" + DELIVERIES.translate(str.maketrans(",.", ";,")).replace("\n", "\n;;\n")
    Path("in.csv").write_text(untidy, encoding="utf-8")
    train("--out", "unbroken")
    # The manifests differ, since one remembers the decimal comma.
    for name in ("model.onnx", "calibration.npz", "metrics.json"):
        assert Path("model", name).read_bytes() == Path("unbroken", name).read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "model", "unbroken"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "56 examples are too few: .* need at least 57"),
        ("--drop nothing", 'no column "nothing"'),
        ("--coverage overall", "--coverage has no meaning"),
        ("--test ./in.csv", "is the training data"),
        ("--test absent.csv", "does not exist"),
        ("--confidence 90", "--confidence"),
        ("--out in.csv", "is a file"),
    ],
)
def test_a_mistake_ends_in_one_line_and_leaves_no_file(tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("\n".join(DELIVERIES.splitlines()[:57]))
    assert exit_code(monkeypatch, *shlex.split(f"train table in.csv --target hours --out model {flags}"))
    printed, said = capsys.readouterr()
    assert re.match(f"error: .*{message}", said.splitlines()[-1])
    assert (printed, list(Path().iterdir())) == ("", [Path("in.csv")])


def test_greek_letters_do_not_stop_output_that_windows_redirects(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert not exit_code(monkeypatch, "train", "table", "--help")
    assert b"--lambda1" in sys.stdout.buffer.getvalue()
