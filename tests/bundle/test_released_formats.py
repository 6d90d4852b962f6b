"""A bundle that a release wrote must open in every later one, and give the answers that it gave then.

The fixtures are never regenerated: where one of these fails, the code is wrong.
"""

import json
from pathlib import Path

import pytest

import caveat
from caveat.bundle.manifest import FORMAT_VERSION
from tests.answers import assert_same_answers

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    "record", sorted(FIXTURES.glob("format-*/*.json")), ids=lambda path: "/".join(path.parts[-2:])
)
def test_an_old_bundle_gives_its_old_answers(record):
    then, model = json.loads(record.read_text()), caveat.load(record.with_suffix(""), device="cpu")
    assert model.version == then["version"]
    results = model.predict(then["inputs"], **then["options"])
    now = [result.to_dict() for result in results]
    if record.parent.name in ("format-1", "format-2"):  # Their answers were noted before rows had `reasons`.
        now = [{name: value for name, value in each.items() if name != "reasons"} for each in now]
    assert_same_answers(now, then["results"], tolerance=1e-3)


def test_every_format_version_has_fixtures():
    found = {record.parent.name for record in FIXTURES.glob("format-*/*.json")}
    assert found == {f"format-{version}" for version in range(1, FORMAT_VERSION + 1)}
