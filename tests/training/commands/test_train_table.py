import json
import re
import shlex
import subprocess
from pathlib import Path

from click.testing import CliRunner

from caveat.cli import caveat
from tests.serving import serving

ROOT = Path(__file__).parents[3]


def test_the_guide_goes_from_a_spreadsheet_to_a_curl(tmp_path, monkeypatch, program):
    guide = (ROOT / "docs/train-tables.md").read_text(encoding="utf-8")
    train, serve, curl = map(shlex.split, re.findall(r"```sh\n(.*?)```", guide, re.S))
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
