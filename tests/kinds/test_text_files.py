"""Texts in files, for `predict`, `evaluate`, `calibrate` and `compare`."""

import json

import pandas as pd
import pytest

import caveat
from caveat.bundle import read_bundle
from tests import texts

SOME = ["my parcel, late?", 'the "refund"\r\nplease', "42", "Total", "NA", "help " * 30]


def scored(path):
    return list(map(json.loads, path.read_text().splitlines()))


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.xlsx", "a.parquet", "a.jsonl", "a.json"])
@pytest.mark.parametrize("column", ["message", "text"])
def test_every_kind_of_file_gives_loads_answers(text_bundle, text_model, run, tmp_path, name, column):
    frame, path = pd.DataFrame({"ticket": range(len(SOME)), column: SOME}), tmp_path / name
    {
        ".csv": lambda: frame.to_csv(path, index=False, encoding="utf-8-sig"),
        ".tsv": lambda: frame.to_csv(path, index=False, sep="\t", encoding="utf-16"),
        ".xlsx": lambda: frame.to_excel(path, index=False),
        ".parquet": lambda: frame.to_parquet(path),
        ".jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        ".json": lambda: frame.to_json(path, orient="records"),
    }[path.suffix]()
    run("predict", text_bundle, path, "--out", tmp_path / "out.jsonl")
    rows = scored(tmp_path / "out.jsonl")
    assert [row["ticket"] for row in rows] == list(range(len(SOME))) and rows[2][column] == "42"
    for row, result in zip(rows, text_model.predict(SOME), strict=True):
        assert row["probabilities"] == pytest.approx(result.probabilities)
        assert row.get("truncated", False) == result.truncated


def test_a_scored_table_has_a_column_for_truncated(text_bundle, run, tmp_path):
    (tmp_path / "in.json").write_text(json.dumps(["late", "help " * 30]))
    run("predict", text_bundle, tmp_path / "in.json", "--out", tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv")
    assert found["truncated"].tolist() == [False, True] and found["text"][0] == "late"


def test_a_bad_text_fails_only_its_own_row(text_bundle, run, tmp_path):
    file = texts.write_table(tmp_path / "in.csv", [["", 1], ["late", 2], ["x" * 3000, 3]], ["message", "n"])
    with pytest.raises(caveat.CaveatError, match=r'2 of 3 inputs.*row 2, column "message": is empty'):
        run("predict", text_bundle, file, "--out", tmp_path / "out.jsonl")
    rows = scored(tmp_path / "out.jsonl")
    assert rows[1]["prediction"] == "delivery" and "past the limit" in rows[2]["error"]


def test_a_table_without_the_column_is_told_its_name(text_bundle, run, tmp_path):
    with pytest.raises(caveat.CaveatError, match='no column "message"'):
        run("predict", text_bundle, texts.write_table(tmp_path / "in.csv", [["late"]], ["body"]))


def test_evaluate_measures_texts_and_foreign_ones(text_bundle, run, tmp_path):
    test = texts.write_table(tmp_path / "test.csv", texts.examples(300, seed=3))
    test.write_text(test.read_text() + ",login\n")
    foreign = texts.write_table(tmp_path / "foreign.csv", [[text] for text in texts.foreign(40)], ["text"])
    said = run("evaluate", text_bundle, test, "--ood", foreign, "--report", tmp_path / "report.html")
    assert "skipped 1 row (no text): 302" in said and "AUROC 1.000" in said
    assert (tmp_path / "report.html").stat().st_size > 10_000


def test_calibrate_keeps_the_tokenizer(text_bundle, run, tmp_path):
    site = texts.write_table(tmp_path / "site.csv", texts.examples(300, seed=4))
    run("calibrate", text_bundle, site, "--out", tmp_path / "moved", "--max-error", 0.1)
    moved = read_bundle(tmp_path / "moved")
    assert read_bundle(text_bundle).further_files.items() <= moved.further_files.items()
    assert caveat.load(tmp_path / "moved").predict(["my parcel is late"])[0].prediction == "delivery"
    test = texts.write_table(tmp_path / "test.csv", texts.examples(100, seed=5))
    assert "100" in run("compare", text_bundle, tmp_path / "moved", test)
