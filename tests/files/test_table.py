"""Files of texts, as programs and people write them."""

import csv
import json

import openpyxl
import pytest

from caveat.datasets.tables.texts import read_texts
from caveat.datasets.tables.training import Roles, read_training_table
from caveat.errors import CaveatError
from caveat.files import Reading, Table

PLAIN = [["ab"[at % 2], f"message number {at}"] for at in range(40)]


def changed(**texts):
    return [[label, texts.get(f"at{at}", text)] for at, (label, text) in enumerate(PLAIN)]


def joined(rows, separator):
    return "".join(separator.join(row) + "\n" for row in rows)


@pytest.fixture
def read(tmp_path):
    def read(content, name, **reading):
        if content is not None:
            (tmp_path / name).write_text(content)
        examples = read_texts(tmp_path / name, "text", "y", Reading(**reading)).examples
        return [[truth, given["text"]] for truth, given in zip(examples.truths, examples.inputs, strict=True)]

    return read


@pytest.mark.parametrize(
    "rows",
    [
        changed(at3='"it starts', at30='and it ends"'),
        changed(at3='"Hi" he said'),
        changed(at3='"never closed'),
        changed(at38='"two rows', at39='only"'),
    ],
)
def test_a_tsvs_quotation_marks_are_text_where_they_enclose_no_cell(read, rows, capsys):
    assert read(joined([["y", "text"], *rows], "\t"), "a.tsv") == rows
    assert "part of the text" in capsys.readouterr().err


def test_a_spreadsheets_tsv_keeps_its_quoted_cells(read, tmp_path, capsys):
    rows = changed(at3='"Hi" he said', at5="two\nlines", at7="a\ttab", at9="one\ntwo\nthree")
    with (tmp_path / "a.tsv").open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([["y", "text"], *rows])
    assert read(None, "a.tsv") == rows
    assert "warning" not in capsys.readouterr().err


def test_rows_between_two_stray_marks_in_a_csv_are_pointed_out(read, capsys):
    read(joined([["y", "text"], *changed(at3='"it starts', at9='and it ends"')], ","), "a.csv")
    assert "row 5 has a quoted cell of 7 lines" in capsys.readouterr().err


def test_a_file_with_no_header_is_read_whole_with_names_for_its_columns(read):
    rows = changed(at0="yes, and no", at1='"Hi" he said')
    assert read(joined(rows, "\t"), "a.txt", columns="y,text") == rows
    assert read(joined([[*row, ""] for row in rows], "\t"), "b.txt", columns="y,text") == rows
    with pytest.raises(CaveatError, match="name its columns with --columns"):
        read(None, "a.txt")
    with pytest.raises(CaveatError, match=r"3 name\(s\), but the rows of .* have 2"):
        read(None, "a.txt", columns="y,text,z")


def test_the_rows_of_a_file_with_no_header_are_numbered_from_one(tmp_path):
    (tmp_path / "a.csv").write_text("1,2\n\n3,4\n")
    rows = Table(tmp_path / "a.csv", ["x"], Reading(columns="x, y")).rows()
    assert [(row.number, row.cells) for row in rows] == [(1, ["1", "2"]), (3, ["3", "4"])]


SPILLED = changed(at2="well, yes", at8="one,two,, 1,000")


@pytest.mark.parametrize("header", ["y,text,,,,", "y,text,Unnamed: 2,Unnamed: 3,Unnamed: 4,Unnamed: 5"])
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_text_that_runs_on_into_unnamed_columns_is_joined_again(read, tmp_path, header, name):
    rows = [header.split(",")] + [(",".join(row).split(",") + [""] * 4)[:6] for row in SPILLED]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read(joined(rows, ",") if name == "a.csv" else None, name) == SPILLED


def test_a_text_is_joined_again_before_a_later_column(read):
    rows = [[*(",".join(row).split(",") + [""] * 4)[:6], "x"] for row in SPILLED]
    assert read(joined([["y,text,,,,,other"], *rows], ","), "a.csv") == SPILLED


def test_cells_under_no_name_are_refused_where_they_cannot_be_a_texts_end(read, tmp_path):
    rows = [[text, label, ""][: 3 - text.count(",")] for label, text in changed(at2="well, yes")]
    with pytest.raises(CaveatError, match=r'row 4: has cells in columns with no name. If "text" was split'):
        read(joined([["text", "y", "Unnamed: 2"], *rows], ","), "a.csv")
    (tmp_path / "b.csv").write_text("x,y,,\n1,2,,\n3,4,,check\n")
    errors = [row.error for row in Table(tmp_path / "b.csv", ["x"]).rows()]
    assert errors == [None, 'row 3: has "check" in column 4, which has no name']


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_json_is_a_table_with_a_column_for_each_key(read, name):
    records = [{"text": text, "y": label, "tags": [label]} for label, text in PLAIN]
    content = json.dumps(records) if name == "a.json" else "\n".join(map(json.dumps, records))
    assert read(content, name) == PLAIN


def test_an_absent_key_is_a_gap_and_a_bad_line_is_named(tmp_path):
    lines = [json.dumps({"y": at / 2} | ({"x": at * at % 7} if at % 3 else {})) for at in range(30)]
    (file := tmp_path / "a.jsonl").write_text("\n\n".join(lines))
    table = read_training_table(file, Roles(("y",)))
    assert (table.features[0].values[:4], table.numbers[:3]) == ([None, 1, 4, None], [1, 3, 5])
    for bad, said in [("{", "line 31: is not valid JSON"), ("[1]", "line 31: must be an object")]:
        file.write_text("\n".join([*lines, bad]))
        with pytest.raises(CaveatError, match=said):
            read_training_table(file, Roles(("y",)))


@pytest.mark.parametrize(
    ("labels", "several"),
    [
        (["a|b", "b|a"], True),
        (["bug", "bug; ui", "ui"], True),
        (['["a"]', '["a","b"]', '["b"]'], True),
        (["T-shirt/top", "Coat", "R&D"], False),
        (["billing/refund", "billing/late", "post/refund", "post/late"], False),
    ],
)
def test_cells_that_look_like_several_labels_are_pointed_out(read, capsys, labels, several):
    rows = [[labels[at % len(labels)], text] for at, (_, text) in enumerate(PLAIN)]
    read(joined([["y", "text"], *rows], "\t"), "a.tsv")
    assert ("look like several labels" in capsys.readouterr().err) == several
