import json
import sys
from dataclasses import dataclass

import pytest

from caveat.cli import main


@dataclass
class Outcome:
    code: int
    output: str
    errors: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.output.split("\n")[:-1]]


@pytest.fixture
def predict(bundles, tmp_path, monkeypatch, capsys):
    """`caveat predict` with a tiny model, run in `tmp_path`."""
    monkeypatch.chdir(tmp_path)

    def predict(model, *arguments):
        model = model if "--url" in arguments else bundles / model
        monkeypatch.setattr(sys, "argv", ["caveat", "predict", *map(str, [model, *arguments])])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return predict
