from pathlib import Path

import pandas as pd
import pytest

from tests import tiny
from tests.server.harness import running


@pytest.fixture
def served(bundles, tmp_path):
    with running(bundles, record=str(tmp_path / "record"), max_rows=2) as service:
        yield service


def recorded(service, model):
    return service.client.get("/answers", params={"model": model}).json()["answers"][::-1]


@pytest.mark.parametrize("file", ["in.csv", "in.xlsx", "in.parquet", "in.jsonl"])
def test_truths_that_come_later_find_the_rows_that_were_scored(predict, served, run, file):
    rows = pd.DataFrame([tiny.ROW] * 4).assign(
        **{"Order No": [1001, 1002, None, 1004], "link": ["a", None, "c", "d"]}
    )
    rows.to_csv("in.csv", index=False), rows.to_excel("in.xlsx", index=False), rows.to_parquet("in.parquet")
    rows.to_json("in.jsonl", orient="records", lines=True)
    found = predict("regression", file, "--url", served.url, "--reference", "order_no", "--context", "link")
    assert found.code == 0 and "1 input(s) have no reference" in found.errors
    Path("truths.csv").write_text("reference,truth\n1004,4\n1001,1\n")
    run("feedback", "truths.csv", "--model", "regression", "--url", served.url)
    assert [(a["id"], a["reference"], a["context"], a["truth"]) for a in recorded(served, "regression")] == [
        (found.rows[0]["id"], "1001", {"link": "a"}, 1),
        (found.rows[1]["id"], "1002", None, None),
        (found.rows[2]["id"], None, {"link": "c"}, None),
        (found.rows[3]["id"], "1004", {"link": "d"}, 4),
    ]


def test_a_bad_row_fails_alone_and_the_others_keep_their_references(predict, served):
    changes = [
        {"key": "1.23457E+15"},
        {"key": "b"},
        {"key": "c", "wet": "damp"},
        {"key": "d", "note": "x" * 10**5},
    ]
    pd.DataFrame([tiny.ROW | change for change in [*changes, {"key": "e"}]]).to_csv("in.csv", index=False)
    found = predict("regression", "in.csv", "--url", served.url, "--reference", "key", "--context", "note")
    errors = [row["error"] for row in found.rows]
    assert "has lost its last digits" in errors[0] and 'column "note": is larger than' in errors[3]
    assert [answer["reference"] for answer in recorded(served, "regression")] == ["b", "e"]


def test_a_files_name_can_be_an_images_reference(predict, served):
    image = tiny.image_file(tiny.examples("shapes", 1).inputs[0])
    for name, content in [("a.png", image[:60]), ("b.png", image)]:
        Path(name).write_bytes(content)
    predict("shapes", "a.png", "b.png", "--url", served.url, "--reference", "file")
    assert [answer["reference"] for answer in recorded(served, "shapes")] == ["b.png"]


def test_references_that_would_not_be_kept_are_refused_or_noted(predict, served):
    pd.DataFrame([tiny.ROW | {"reference": "a"}]).to_csv("in.csv", index=False)
    assert "need --url" in predict("regression", "in.csv", "--reference", "reference").errors
    assert (
        'no column "key"' in predict("regression", "in.csv", "--url", served.url, "--reference", "key").errors
    )
    assert recorded(served, "regression") == []
    assert "pass --reference reference" in predict("regression", "in.csv", "--url", served.url).errors
