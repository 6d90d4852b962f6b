"""A row as a file holds it gets one answer, by every way in."""

import asyncio
import csv
import json

import httpx
import pandas as pd
import pytest
from click.testing import CliRunner

import caveat
from caveat.cli import caveat as command
from tests.serving import serving

PLAIN = [
    {"x": 0.5, "y": -0.25, "colour": "red", "wet": True, "day": "2024-06-01"},
    {"x": 0, "y": None, "colour": "blue", "wet": False, "day": "2024-04-30"},
    {"x": 0.5, "y": 1, "colour": None, "wet": False, "day": "2024-03-31"},
    {"x": None, "y": 1, "colour": "red.", "wet": False, "day": "2024-03-31"},
]
SAVED = [
    {"x": "50%", "y": "(0.25)", "colour": " RED", "wet": "yes", "day": "1 Jun 2024"},
    {"x": "$ -", "y": "N/A", "colour": "blue", "wet": "no", "day": "45412"},
    {"x": "0.5", "y": "1", "colour": "", "wet": "N", "day": "31/03/2024"},
    {"x": "", "y": "1", "colour": "red.", "wet": "0", "day": "31/03/2024"},
]


def outcome(results):
    rows = [result if isinstance(result, dict) else result.to_dict() for result in results]
    return [(row["verdict"], round(row["prediction"], 3)) for row in rows]


@pytest.fixture(scope="module")
def expected(bundles):
    found = outcome(caveat.load(bundles / "regression").predict(PLAIN))
    assert [verdict for verdict, _ in found] == ["accept", "accept", "unfamiliar", "unfamiliar"]
    return found


def test_in_python(bundles, expected):
    model = caveat.load(bundles / "regression")
    for rows in (SAVED, pd.DataFrame(SAVED), pd.DataFrame(PLAIN)):
        assert outcome(model.predict(rows)) == expected


def test_over_http_and_v2_and_by_both_clients(bundles, expected):
    async def by_async_client(url):
        async with caveat.AsyncClient(url) as client:
            return await client.predict("regression", SAVED)

    with serving(bundles / "regression") as server, caveat.Client(server.url) as client:
        body = {"model": "regression", "inputs": SAVED}
        assert outcome(httpx.post(f"{server.url}/predict", json=body).json()["results"]) == expected
        assert outcome(client.predict("regression", SAVED)) == expected
        assert outcome(asyncio.run(by_async_client(server.url))) == expected
        tensors = [
            {"name": name, "datatype": "BYTES", "shape": [4], "data": [row[name] for row in SAVED]}
            for name in SAVED[0]
        ]
        answer = httpx.post(f"{server.url}/v2/models/regression/infer", json={"inputs": tensors}).json()
    outputs = {output["name"]: output["data"] for output in answer["outputs"]}
    pairs = zip(outputs["verdict"], outputs["prediction"], strict=True)
    assert [(verdict, round(prediction, 3)) for verdict, prediction in pairs] == expected


@pytest.mark.parametrize("name", ["rows.csv", "rows.json", "rows.jsonl"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_from_a_file_with_a_note_of_what_made_rows_unfamiliar(bundles, tmp_path, expected, name, encoding):
    with (tmp_path / name).open("w", newline="", encoding=encoding) as file:
        if name == "rows.csv":
            csv.writer(file).writerows([SAVED[0], *(row.values() for row in SAVED)])
        else:
            file.write(json.dumps(SAVED) if name == "rows.json" else "\n".join(map(json.dumps, SAVED)))
    done = CliRunner().invoke(command, ["predict", str(bundles / "regression"), str(tmp_path / name)])
    assert outcome(map(json.loads, done.stdout.splitlines())) == expected
    assert 'column "x": 1 row(s) are unfamiliar because of a missing value' in done.stderr
    assert 'column "colour": 1 row(s) are unfamiliar because of a category' in done.stderr
    assert '"red." (did you mean "red"?)' in done.stderr
