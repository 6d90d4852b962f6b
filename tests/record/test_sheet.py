import pytest

from caveat.errors import CaveatError
from caveat.files import Reading
from caveat.record.files.sheet import TruthSheet

NUMBERS = {"task": "regression", "labels": [], "targets": [{"name": "price"}], "input": {}}
LABELS = {"task": "classification", "labels": ["low", "high"], "targets": [], "input": {}}
ONE, OTHER = "a" + "1" * 23, "a" + "2" * 23


@pytest.fixture
def sheet(tmp_path):
    def sheet(content, model=NUMBERS, name="a.csv"):
        (tmp_path / name).write_text(content)
        return TruthSheet(tmp_path / name, model, Reading(), None, None, 1000)

    return sheet


@pytest.mark.parametrize(
    "content",
    [
        "reference,truth\nr1,10\nr2,5\nr1,99\n",
        "reference,truth\n7,10\nr2,5\n7.0,99\n",
        f"id,truth\n{ONE},10\n{OTHER},5\n{ONE.upper()},99\n",
        f"id,reference,truth\n{ONE},r1,10\n{OTHER},r2,5\n,r1,99\n",
        f"id,reference,truth\n,r1,10\n{OTHER},r2,5\n{ONE},r1,99\n",
        "reference,truth,foreign\nr1,10,\nr2,5,\nr1,,yes\n",
    ],
)
def test_two_truths_for_one_answer_are_refused_with_their_rows(sheet, content):
    with pytest.raises(CaveatError, match=r"rows 2 and 4: give .* different truths"):
        list(sheet(content).labels())


def test_a_repeat_and_two_answers_of_one_reference_are_no_conflict(sheet):
    found = sheet(f"id,reference,truth\n{ONE},r1,10\n{OTHER},r1,5\n,r2,3\n,r2,3.0\n").labels()
    assert [label["truth"] for _, label in found] == [10, 5, 3, 3]


@pytest.mark.parametrize(
    "last", [",Total,15", "Total,,15", "Total:,2,15", ",Subtotal,15", ",,15", "Average,,7.5"]
)
def test_a_row_of_totals_is_skipped_and_listed(sheet, last):
    found = sheet(f"name,reference,truth\nAda,r1,10\nBo,r2,5\n{last}\n")
    assert [label for _, label in found.labels()] == [
        {"reference": "r1", "truth": 10},
        {"reference": "r2", "truth": 5},
    ]
    assert found.notes() == ["skipped 1 row(s), from row 4: totals"]


def test_a_count_below_labels_is_skipped_and_a_truth_with_no_key_is_not(sheet):
    assert len(list(sheet(f"id,truth\n{ONE},low\n{OTHER},high\nTotal,2\n", LABELS).labels())) == 2
    with pytest.raises(CaveatError, match="row 4: has a truth, but no id or reference"):
        list(sheet("reference,truth\nr1,10\nr2,5\n,7\n").labels())


def test_truths_may_be_json_lines(sheet):
    found = sheet(
        '{"reference": 7, "truth": "LOW"}\n{"reference": "b", "foreign": true}\n', LABELS, "a.jsonl"
    )
    assert list(found.labels()) == [
        (1, {"reference": "7", "truth": "low"}),
        (2, {"reference": "b", "foreign": True}),
    ]
