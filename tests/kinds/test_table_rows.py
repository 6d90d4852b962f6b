import openpyxl
import pytest

from caveat.bundle.schema import CategoryFeature, DateFeature, NumberFeature, TableInput
from caveat.errors import CaveatError
from caveat.files import Reading
from caveat.kinds import kind_of

ASH = NumberFeature(name="fly_ash", mean=0, scale=1, minimum=0, maximum=1)
WATER = ASH.model_copy(update={"name": "water", "missing": True})
DAY = DateFeature(name="day", mean=0, scale=1)


@pytest.fixture
def read(tmp_path):
    def read(content, *features, name="rows.csv", **reading):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(kind_of(TableInput(features=features)).source(path, Reading(**reading), False).parts(3))

    return read


def values(parts, name):
    return [row[name] for part in parts for row in part.inputs]


def test_a_bad_row_gets_its_error_and_the_others_keep_their_place_and_cells(read):
    first, second = read(
        "Mixes\n\nid; Fly Ash ;WATER\na;1,5;\n\nb;abc;2\nc;;3\nd;1e39;4\ne;5\nf;6;7;\n", ASH, WATER
    )
    assert first.cells["id"] + second.cells["id"] == tuple("abcdef")
    assert [cells[0] for cells in first.cells.values()] == ["a", "1,5", ""]
    assert first.inputs + second.inputs == [
        {"fly_ash": 1.5, "water": None},
        None,
        {"fly_ash": None, "water": 3},
        None,
        None,
        {"fly_ash": 6, "water": 7},
    ]
    assert first.errors + second.errors == [
        None,
        'row 6, column "Fly Ash": "abc" is not a number',
        None,
        'row 8, column "Fly Ash": "1e39" is beyond ±3.4e+38',
        "row 9: has 2 cells, but the header has 3",
        None,
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("fly_ash;water\n1,234;1\n" + "1;1\n" * 50 + "2,5;1\n", 1.234),
        ("fly_ash;water\n1,234;0.5\n", 1234),
        ("fly_ash;water\n1.234;0,5\n", 1234),
        ("fly_ash,water\n1.234,5\n", 1.234),
        ("fly_ash\n1,5\n", 1.5),
    ],
)
def test_other_cells_show_the_decimal_mark(read, text, expected):
    features = [ASH, WATER] if "water" in text else [ASH]
    assert values(read(text, *features), "fly_ash")[0] == expected


def test_a_decimal_mark_that_nothing_shows_is_asked_for(read):
    text = "fly_ash;water\n2;3\n1,234;5\n"
    with pytest.raises(
        CaveatError, match=r'row 3, column "fly_ash": "1,234" .* --decimal point or --decimal comma'
    ):
        read(text, ASH, WATER)
    assert values(read(text, ASH, decimal="comma"), "fly_ash") == [2, 1.234]
    assert values(read(text, ASH, decimal="point"), "fly_ash") == [2, 1234]


def test_the_order_of_dates_is_shown_by_a_cell_or_asked_for(read):
    assert values(read("day\n01/02/2024\n01/13/2024\n", DAY), "day") == ["2024-01-02", "2024-01-13"]
    with pytest.raises(CaveatError, match=r'row 2, column "day": "01/02/2024" .* --dates day-first'):
        read("day\n01/02/2024\n", DAY)
    assert values(read("day\n01/02/2024\n", DAY, dates="day-first"), "day") == ["2024-02-01"]


def test_where_no_cell_shows_the_order_it_is_that_of_training(read):
    for order, expected in [
        ("day-first", "2003-02-01"),
        ("month-first", "2003-01-02"),
        ("year-first", "2001-02-03"),
    ]:
        assert values(read("day\n01/02/03\n", DAY.model_copy(update={"order": order})), "day") == [expected]


def test_a_cell_longer_than_the_csv_modules_own_limit_is_read(read):
    (part,) = read(f'fly_ash,note\n1,"{"words, " * 30_000}"\n2,short\n', ASH)
    assert (values([part], "fly_ash"), len(part.cells["note"][0])) == ([1, 2], 210_000)


def test_a_category_is_matched_as_a_data_frame_writes_it(read):
    plant = CategoryFeature(name="plant", categories=("3", "None"), missing=True)
    assert values(read("plant\n3.0\nNone\nNaN\nnew\n", plant), "plant") == ["3", "None", None, "new"]


def test_text_that_is_not_unicode_needs_its_encoding_named(read):
    town, content = CategoryFeature(name="town", categories=("Köln",)), "town\nKöln\n".encode("cp1252")
    with pytest.raises(CaveatError, match="--encoding cp1252"):
        read(content, town)
    assert values(read(content, town, encoding="cp1252"), "town") == ["Köln"]
    with pytest.raises(CaveatError, match="is not known"):
        read(content, town, encoding="windows")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_byte_order_mark_is_no_part_of_a_name_where_the_encoding_is_named(read, encoding):
    assert values(read('\ufeff"fly_ash"\n1\n'.encode(encoding), ASH, encoding=encoding), "fly_ash") == [1]


def test_the_sheet_with_the_columns_is_found_and_two_are_asked_about(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the mixes"])
    for title, value in (("May", 1), ("June", 2)):
        sheet = book.create_sheet(title)
        sheet["C3"], sheet["C4"] = "fly_ash", value
        book.save(tmp_path / f"{title}.xlsx")
    (part,) = read(None, ASH, name="May.xlsx")
    assert part.inputs == [{"fly_ash": 1}]
    with pytest.raises(CaveatError, match=r'"May", "June" .* --sheet'):
        read(None, ASH, name="June.xlsx")
    assert values(read(None, ASH, name="June.xlsx", sheet="june"), "fly_ash") == [2]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "cement,water\n1,2\n", 'no column "fly_ash"; its header seems to be "cement", "water"'),
        ("a.csv", "fly_ash,fly_ash\n1,2\n", '2 columns are named "fly_ash"'),
        ("a.csv", "Fly Ash,FLY_ASH\n1,2\n", 'both "Fly Ash" and "FLY_ASH"'),
        ("a.csv", 'fly_ash,note\n1,a\n2,"b\n3,c\n', "row 3: .* stray quotation mark"),
        ("a.xlsx", "fly_ash\n1\n", "not a workbook"),
        ("a.parquet", "fly_ash\n1\n", "not a Parquet file"),
    ],
)
def test_a_fault_of_the_whole_file_is_named(read, name, content, message):
    with pytest.raises(CaveatError, match=message):
        read(content, ASH, name=name)
