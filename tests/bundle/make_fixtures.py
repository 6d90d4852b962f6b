"""`python -m tests.bundle.make_fixtures` writes the fixtures of a format version that is not yet released."""

import json
import tempfile
from pathlib import Path

import caveat
from caveat.bundle.manifest import FORMAT_VERSION
from caveat.cli import caveat as command_line
from tests import judges, texts, tiny

FIXTURES = Path(__file__).parents[1] / "fixtures"
FOLDER = FIXTURES / f"format-{FORMAT_VERSION}"


def note_answers(name, inputs, **options):
    model = caveat.load(FOLDER / name, device="cpu")
    results = [result.to_dict() for result in model.predict(inputs, **options)]
    record = {"version": model.version, "inputs": inputs, "options": options, "results": results}
    (FOLDER / f"{name}.json").write_text(json.dumps(record, indent=1) + "\n")


def judge():
    with tempfile.TemporaryDirectory() as scratch:
        log, encoder = judges.write(Path(scratch, "log.csv"), judges.log(300)), Path(scratch, "encoder")
        flags = f"--answer answer --target truth --text text --backbone {texts.write_model(encoder)}"
        words = ["train", "judge", str(log), *flags.split(), "--out", str(FOLDER / "judge")]
        command_line.main(words, "caveat", standalone_mode=False)
    note_answers("judge", judges.log(6, seed=1), max_error=0.3)


if __name__ == "__main__":
    for name in tiny.NAMES:
        tiny.build(name, FOLDER / name)
        then = json.loads((FIXTURES / "format-2" / f"{name}.json").read_text())
        limits = {"max_error": 0.2, "max_missed": {"high": 0.2}} if name == "classification" else {}
        note_answers(name, then["inputs"], **then["options"], **limits)
    judge()
