"""A record that a release wrote must open whole in every later one.

The fixtures are never regenerated: where one of these fails, the code is wrong.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

import caveat
from caveat.record.database import open_record
from caveat.record.reading import find_answers, model_names, model_spec
from caveat.record.tables import SCHEMA_VERSION
from tests.server.harness import running

FIXTURES = Path(__file__).parents[1] / "fixtures"


def part_like(now, then):
    """A later release may add a field."""
    if isinstance(then, dict):
        return {name: part_like(now[name], value) for name, value in then.items()}
    return [part_like(*pair) for pair in zip(now, then, strict=True)] if isinstance(then, list) else now


def restore(folder, location):
    if location.startswith("postgresql://"):
        with psycopg.connect(location) as connection:
            connection.execute((folder / "postgresql.sql").read_text())
    else:
        shutil.copytree(folder / "sqlite", location)


def test_an_answer_from_before_max_missed_is_not_held_to_its_default(location):
    restore(FIXTURES / "record-1", location)
    remote = location.startswith("postgresql://")
    with closing(
        psycopg.connect(location) if remote else sqlite3.connect(f"{location}/record.sqlite")
    ) as old:
        old.execute("""UPDATE caveat_answers SET options = '{"max_error":0.1}' WHERE model != 'retired'""")
        old.commit()
    with open_record(location) as record:
        changed = {
            (answer.model, answer.audit)
            for model in model_names(record)
            for answer in find_answers(record, model)
            if "max_missed" in answer.options
        }
        assert changed - {("shapes", True)} == {("classification", True)}
        assert next(find_answers(record, "classification", audit=True)).options == {
            "max_missed": 1,
            "max_error": 0.1,
        }


@pytest.mark.parametrize("version", range(1, SCHEMA_VERSION + 1))
def test_an_old_record_gives_what_it_gave_and_takes_more(location, version):
    folder = FIXTURES / f"record-{version}"
    restore(folder, location)
    replies = json.loads((folder / "replies.json").read_text())
    with (
        running(FIXTURES / "format-1", record=location, keep_days=1e6) as service,
        caveat.Client(service.url) as client,
    ):
        for path, then in replies.items():
            assert part_like(service.client.get(path).json(), then) == then, path
        (new,) = client.predict("regression", client.model("regression")["example"]["inputs"])
        labels = [{"id": new.id, "truth": 1}, {"reference": "regression-0", "truth": 2}]
        assert client.feedback("regression", labels) == {"stored": 2, "unknown": []}
    with open_record(location) as record:
        assert model_spec(record, "retired").labels and len(model_names(record)) == 6
