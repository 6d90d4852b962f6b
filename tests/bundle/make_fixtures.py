"""`python -m tests.bundle.make_fixtures` writes the fixtures of a format version that is not yet released."""

import json
from pathlib import Path

import caveat
from caveat.bundle.manifest import FORMAT_VERSION
from tests import tiny

FIXTURES = Path(__file__).parents[1] / "fixtures"
OPTIONS = {"classification": {"max_error": 0.2, "max_missed": {"high": 0.2}}, "depth": {"maps": False}}

if __name__ == "__main__":
    for name in tiny.NAMES:
        tiny.build(name, folder := FIXTURES / f"format-{FORMAT_VERSION}" / name)
        inputs = json.loads((FIXTURES / "format-2" / f"{name}.json").read_text())["inputs"]
        model, options = caveat.load(folder, device="cpu"), OPTIONS.get(name, {})
        results = [result.to_dict() for result in model.predict(inputs, **options)]
        record = {"version": model.version, "inputs": inputs, "options": options, "results": results}
        folder.with_suffix(".json").write_text(json.dumps(record, indent=1) + "\n")
