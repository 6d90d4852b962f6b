import csv
import io
import math
import re
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from caveat.datasets.load import DataOptions
from caveat.datasets.tables.training import Roles, read_training_table
from caveat.errors import CaveatError
from caveat.files import Reading
from caveat.inputs import TableEncoder
from caveat.job import Job
from caveat.kinds.load import load_labelled
from caveat_training.recipes.tables.options import TableOptions
from caveat_training.recipes.tables.recipe import prepare
from caveat_training.recipes.tables.splits import split_table

HEADER = ["weight", "town", "express", "day", "hours"]
ROWS = [
    [
        None if at % 9 == 4 else 900.25 + 17 * at,
        ["Köln", "Bonn, West", "None"][at % 3],
        at % 4 == 0,
        date(2024, 1, 1) + timedelta(5 * at),
        at * at % 37 - 5.5,
    ]
    for at in range(80)
]


def text(header=HEADER, rows=ROWS, separator=",", number=str, day=str, flag=str, gap=""):
    spell = {float: number, date: day, bool: flag, str: str, int: str, type(None): lambda _: gap}
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows(
        [header, *([spell[type(c)](c) for c in row] for row in rows)]
    )
    return file.getvalue()


def workbook(path):
    book = openpyxl.Workbook()
    for row in (["Deliveries"], [], HEADER, *ROWS):
        book.active.append(row)
    book.save(path)


def parquet(path):
    pyarrow.parquet.write_table(pyarrow.table(list(map(list, zip(*ROWS, strict=True))), HEADER), path)


FORMS = {
    "tabs.tsv": text(separator="\t"),
    "bars.txt": text(separator="|"),
    "german.csv": text(
        separator=";",
        number=lambda value: f"{value:,}".translate(str.maketrans(",.", ".,")),
        day=lambda day: f"{day:%d.%m.%Y}",
    ),
    "american.csv": text(number="{:,}".format, day=lambda day: f"{day:%m/%d/%y}", gap="#N/A"),
    "words.csv": text(flag={True: "YES", False: "no"}.get, day=lambda day: f"{day:%d %b %Y}", gap="NA"),
    "bom.csv": "\ufeff" + text(),
    "utf16.txt": text(separator="\t").encode("utf-16"),
    "title.csv": "sep=;\nhours\nExported;2024-05-01\n\n" + text(separator=";"),
    "empty-rows.csv": text().replace("\r\n", "\r\n,,,,\r\n\r\n"),
    "trailing-separator.csv": text().replace("\r\n", ",\n"),
    "names.CSV": text([f" {name.upper()} " for name in HEADER]),
    "units-and-totals.csv": text(rows=[["kg", "", "", "", "h"], *ROWS, ["Total", "", "", "", 999.0]]),
    "total-and-average.csv": text(rows=[*ROWS, ["Total", "", "", "", 999.0], ["Average:", "", "", "", 9.0]]),
    "totals-and-a-note.csv": text(
        rows=[*ROWS, ["", "Total", "", "", 999.0], ["Source: ERP", "", "", "", ""]]
    ),
    "second-header.csv": text(rows=[["", "Response", "Response", "", ""], *ROWS]),
    "one-unit.csv": text(rows=[["kg", "", "", "", ""], *ROWS]),
    "two-more-headers.csv": text(
        rows=[["How heavy?", "Where?", "Fast?", "When?", "How long?"], list("abcde"), *ROWS]
    ),
    "summary-above.csv": text(rows=[["Mean", "", "", "", 12.0], ["Max", "", "", "", 30.5]]) + "\n" + text(),
    "wider-summary-above.csv": text(["figure", *HEADER], [["typical", *ROWS[0]]]) + "\n" + text(),
    "narrower-summary-above.csv": text(["weight", "hours"], [[1.0, 2.0]]) + text(),
    "pages.csv": text(rows=ROWS[:30]) + text(rows=ROWS[30:]),
    "index.csv": text(["", *HEADER], [[at, *row] for at, row in enumerate(ROWS)]),
    "book.xlsx": workbook,
    "frame.parquet": parquet,
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", targets=("hours",), reading=None, **roles):
        if callable(content):
            content(tmp_path / name)
        else:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_training_table(tmp_path / name, Roles(targets, **roles), reading)

    return read


def prepared(table, tmp_path):
    return prepare(table, split_table(table, Job(tmp_path / "model")), TableOptions())


def with_column(name, values):
    return text([name, *HEADER], [[value, *row] for value, row in zip(values, ROWS, strict=True)])


def test_each_column_gets_its_type_and_values(read):
    table = read(text())
    assert [column.type for column in table.features] == ["number", "category", "boolean", "date"]
    assert table.examples().inputs[4] == {
        "weight": None,
        "town": "Bonn, West",
        "express": True,
        "day": "2024-01-21",
    }
    assert table.examples().truths[4] == 10.5


@pytest.mark.parametrize("name", FORMS)
def test_an_untidy_form_gives_the_network_what_the_clean_one_does(read, tmp_path, name):
    """That the same rows and seed then give the same model is the recipe's test."""
    clean, untidy = prepared(read(text()), tmp_path), prepared(read(FORMS[name], name), tmp_path)
    notation = r',"(decimal|order)":"[a-z-]+"'
    assert re.sub(notation, "", untidy.spec.model_dump_json().lower()) == clean.spec.model_dump_json().lower()
    assert untidy.rows.equal(clean.rows)
    assert untidy.table.targets[0].values == clean.table.targets[0].values
    assert np.array_equal(untidy.folds[0].train, clean.folds[0].train)
    again = load_labelled(tmp_path / name, clean.spec, DataOptions())
    assert (again.inputs, again.truths) == (list(clean.table.examples().inputs), [row[-1] for row in ROWS])


def test_the_summary_names_all_that_was_skipped_or_respelled(read, capsys):
    rows = [[f"A{at}", 7, "", "x", *row] for at, row in enumerate(ROWS)]
    rows[3][-1], rows[6][5] = None, "KÖLN"
    table = read(text(["ticket", "plant", "spare", "note", *HEADER], [*rows, []]), drop=("Note",))
    assert [column.name for column in table.features] == HEADER[:-1]
    said = " ".join(capsys.readouterr().err.split())
    for fact in (
        "79 rows",
        "ticket skipped: nearly every row has a value of its own",
        '"ticket" looks like an id',
        "plant skipped: it is constant",
        "spare skipped: it is empty",
        "note skipped: --drop",
        "weight number, 900.25 to 2243.25; 9 missing",
        'read "KÖLN" as "Köln"',
        "skipped 1 row (empty): 82",
        "skipped 1 row (no target): 5",
        "task: regression",
    ):
        assert fact in said


@pytest.mark.parametrize("index", ["{}", "mail-{}"])
def test_a_row_whose_label_is_the_targets_name_is_not_taken_for_the_header(read, index):
    rows = [[index.format(at), "abcd"[at % 4], ["ham", "ham", "spam"][at % 3]] for at in range(60)]
    assert read(text(["", "sender", "spam"], rows), targets=("spam",)).targets[0].values == [
        r[2] for r in rows
    ]


@pytest.mark.parametrize(
    ("values", "expected"),
    [("NF", ["N", "F"]), ("TN", ["T", "N"]), ("TF", [True, False]), (["red", "#N/A"], ["red", None])],
)
def test_only_true_pairs_of_letters_are_booleans_and_an_error_value_is_no_category(read, values, expected):
    assert read(with_column("zone", values * 40)).features[0].values == expected * 40


@pytest.mark.parametrize(
    ("odd", "target", "warning"),
    [
        ("it's.", "hours", """"it's" and "it's.", which are kept as different"""),
        ("it’s", "kind", """"it's" and "it’s", which are kept as different"""),
        ("NA", "kind", 'has the label "NA", which is learned'),
        ("North Total", "hours", 'such as row 5, which starts with "North Total"'),
    ],
)
def test_a_doubtful_value_is_kept_with_a_warning(read, capsys, odd, target, warning):
    table = read(with_column("kind", ["it's", "it's", "other", odd] * 20), targets=(target,))
    assert odd in (table.targets if target == "kind" else table.features)[0].values
    assert warning in capsys.readouterr().err


def test_a_running_number_is_kept_with_a_warning(read, capsys):
    assert read(with_column("ticket", range(500, 580))).features[0].type == "number"
    assert 'pass --drop "ticket"' in capsys.readouterr().err


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 2, 3, "4+"] * 20, 'row 5, column "rooms": "4\\+" is not a number; .* --category "rooms"'),
        ([f"{at % 20} m2" for at in range(80)], 'row 2, column "rooms": "0 m2" is not a number'),
        (
            ["2024-01-01", "2024-01-02", "2024-01-03", "soon"] * 20,
            'row 5, column "rooms": "soon" is not a date',
        ),
    ],
)
def test_a_stray_word_is_an_error_and_never_retypes_its_column(read, values, message):
    with pytest.raises(CaveatError, match=message):
        read(with_column("rooms", values))
    assert read(with_column("rooms", values), categories=("rooms",)).features[0].type == "category"


@pytest.mark.parametrize(
    ("values", "task", "labels"),
    [
        (["Late", "None", "Late", "LATE"], None, {"Late", "None"}),
        (["yes", "no", "no", ""], None, {"yes", "no"}),
        ([0, 1, 1, "NA"], None, {"0", "1"}),
        (["0", "1", "0.0", "1.0"], None, {"0", "1"}),
        (["0", "1.0", "1.0", "1.00"], "classification", {"0", "1"}),
        (["01", "02", "10", "10"], "classification", {"01", "02", "10"}),
    ],
)
def test_labels_keep_the_files_spelling(read, tmp_path, values, task, labels):
    table = read(with_column("State", values * 20), targets=("state",), task=task)
    assert table.labelled
    assert set(table.targets[0].values) == labels
    assert (
        load_labelled(tmp_path / "table.csv", prepared(table, tmp_path).spec, DataOptions()).truths
        == table.targets[0].values
    )


@pytest.mark.parametrize(
    ("form", "years"),
    [
        ("3/25/{:02}", range(1950, 2000)),
        ("25 Mar {:02}", range(1931, 2011)),
        ("25.03.{:02}", range(2024, 2046)),
    ],
)
def test_two_digit_years_span_as_little_as_they_can_and_are_read_so_again(
    read, tmp_path, capsys, form, years
):
    years = [*years, *[years[-1]] * (80 - len(years))]
    cells = [form.format(year % 100) for year in years]
    table = read(with_column("born", cells))
    assert table.features[0].values == [f"{year}-03-25" for year in years]
    assert f"read as {years[0]} to {years[-1]}" in capsys.readouterr().err
    done = prepared(table, tmp_path)
    assert load_labelled(tmp_path / "table.csv", done.spec, DataOptions()).inputs == list(
        table.examples().inputs
    )
    rows = [row | {"born": cell} for row, cell in zip(table.examples().inputs, cells, strict=True)]
    assert np.array_equal(TableEncoder(done.spec.input).encode(rows).tensor, done.rows)


def test_a_year_of_two_digits_in_front_is_shown_by_a_cell_or_asked_about(read):
    content = text(day=lambda day: f"{day:%y-%m-%d}")
    with pytest.raises(CaveatError, match=r'"24-01-31" may start with its year .* --dates year-first'):
        read(content)
    assert read(content, reading=Reading(dates="year-first")).features == [
        replace(column, order="year-first") if column.type == "date" else column
        for column in read(text()).features
    ]
    old = read(text(day=lambda day: f"{day.year - 1940}-{day:%m-%d}"))
    assert old.features[3].values[6] == "1984-01-31"


@pytest.mark.parametrize("form", ["{}-GDC{}", "{}{}X", "{}-56-{}"])
def test_ids_that_start_with_digits_are_left_out(read, form):
    ends = range(10, 90) if "56" in form else [chr(65 + at % 26) for at in range(80)]
    table = read(with_column("customer", map(form.format, range(7311, 7391), ends)))
    assert [column.name for column in table.features] == HEADER[:-1]


@pytest.mark.parametrize(
    "times", [[f"{hour:02}.00.00" for hour in range(20)], ["10.10.10", "11.11.00"] * 9 + ["12.00.00"] * 2]
)
def test_times_with_points_are_read_as_with_colons(read, times):
    colons = [time.replace(".", ":") for time in times]
    assert read(with_column("at", times * 4)).features == read(with_column("at", colons * 4)).features


def test_a_surveys_second_header_is_no_class_and_is_listed(read, capsys):
    rows = [[f"r{at}", "ab"[at % 2], "Red" * (at % 3 == 0), ["yes", "no"][at % 5 == 0]] for at in range(80)]
    content = text(["who", "q1", "q2", "happy"], [["", "Response", "Red", "Response"], *rows])
    assert set(read(content, targets=("happy",)).targets[0].values) == {"yes", "no"}
    assert "skipped 1 row (units or a second header): 2" in capsys.readouterr().err


def test_a_first_row_of_rare_categories_is_data(read):
    rows = [
        ["x", "y", "yes"],
        *(["ab"[at % 2], "cd"[at % 3 == 0], ["yes", "no"][at % 5 == 0]] for at in range(80)),
    ]
    assert len(read(text(["q1", "q2", "happy"], rows), targets=("happy",)).numbers) == 81


def test_a_block_above_that_looks_like_data_is_pointed_out_and_a_flag_passes_it(read, capsys):
    content = text(rows=ROWS[:2]) + "\n" + text()
    assert len(read(content).numbers) == 82
    assert "pass --header-row 5" in capsys.readouterr().err
    assert read(content, reading=Reading(header_row=5)).features == read(text()).features


def test_a_dash_in_the_accounting_format_is_zero_and_a_bare_one_gets_a_warning(read, capsys):
    assert read(with_column("owed", [" 1,200.50 ", " -   ", " (3.00)", "-"] * 20)).features[0].values[:4] == [
        1200.5,
        0,
        -3,
        None,
    ]
    assert '"owed" has 20 bare dash(es)' in capsys.readouterr().err


def test_a_value_for_no_reading_gets_a_warning_and_its_flag_is_remembered(read, tmp_path, capsys):
    read(text())
    assert "warning" not in capsys.readouterr().err
    rows = [
        [-200 if at == 1 else row[0], *row[1:4], -200.0 if at % 20 == 7 else row[4]]
        for at, row in enumerate(ROWS)
    ]
    read(text(rows=rows))
    assert re.search(r'-200 lies far .* "hours" \(4 times\).* --missing=-200', capsys.readouterr().err)
    table = read(text(rows=rows), reading=Reading(missing=("-200", "Town=none")))
    assert (len(table.numbers), table.features[0].values[1], table.features[1].values[2]) == (76, None, None)
    again = load_labelled(tmp_path / "table.csv", prepared(table, tmp_path).spec, DataOptions())
    assert (again.inputs, again.truths) == (list(table.examples().inputs), table.targets[0].values)


def test_a_column_of_excels_serial_numbers_gets_a_warning(read, capsys):
    read(text(day=lambda day: str((day - date(1899, 12, 30)).days)))
    assert '"day" is read as numbers; if they are Excel\'s serial numbers' in capsys.readouterr().err


def test_a_few_whole_numbers_are_a_regression_with_a_warning(read, capsys):
    assert not read(with_column("grade", [1, 2, 3, 4] * 20), targets=("grade",)).labelled
    assert "--task classification" in capsys.readouterr().err


def test_of_several_targets_one_may_be_empty(read):
    table = read(text(), targets=("hours", "weight"), units=("h", ""))
    assert [target.unit for target in table.targets] == ["h", None]
    assert table.examples().truths[4] == pytest.approx([10.5, math.nan], nan_ok=True)


def test_a_group_stays_on_one_side_and_is_no_feature(read, tmp_path):
    table = read(with_column("depot", [f"d{at % 20}" for at in range(80)]), group="depot")
    for fold in split_table(table, Job(tmp_path / "model")):
        assert sorted(depot for rows in vars(fold).values() for depot in set(rows % 20)) == list(range(20))
    assert "depot" not in [column.name for column in table.features]


def test_one_wild_cell_does_not_set_a_features_scale(read, tmp_path):
    rows = [[1e12 if at == 7 else float(at % 10), at % 7] for at in range(1000)]
    result = prepared(read(text(["x", "hours"], rows)), tmp_path)
    assert any(7 in fold.train for fold in result.folds)
    assert result.spec.input.features[0].scale == pytest.approx(np.arange(10).std(), rel=0.1)


@pytest.mark.parametrize(
    ("content", "roles", "message"),
    [
        (text(rows=[]), {}, "a header but no rows"),
        (text() + "1,2\n", {}, "row 82: has 2 cells, but the header has 5"),
        (text(), {"drop": ("HOURS",)}, "given to --target and to --drop"),
        (text(), {"drop": tuple(HEADER[:-1])}, "no column left"),
        (text(), {"units": ("h", "kg")}, "one --unit for each"),
        (
            text(),
            {"targets": ("town",), "task": "regression"},
            'row 2, column "town": "Köln" is not a number',
        ),
        (text(), {"targets": ("town", "express"), "task": "classification"}, "one --target"),
        (text(), {"targets": ("weight",), "task": "classification"}, "71 labels in 71 rows"),
        (text(), {"group": "weight"}, 'row 6, column "weight": is empty'),
        (with_column("k", [3] * 80), {"targets": ("k",)}, "nothing to learn"),
        (with_column("k", [1e200, 1, 2, 3] * 20), {"targets": ("k",)}, 'row 2, column "k": .* is beyond'),
    ],
)
def test_what_cannot_be_trained_on_is_refused_with_the_cause(read, content, roles, message):
    with pytest.raises(CaveatError, match=message):
        read(content, **roles)
