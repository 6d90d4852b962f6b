import math

import pytest

from caveat.datasets.tables.stated import confidence_scale, stated_column
from caveat.errors import InputError
from caveat.inputs.answers import answer_key, is_refusal, is_right, plain_confidence, read_confidence


@pytest.mark.parametrize(
    ("answer", "truth"),
    [
        (" Card_Arrival\n", "card arrival"),
        ('"Ada  Lovelace."', "ada lovelace"),
        ("**YES**", "yes"),
        ("Jose\u0301", "José"),
        ("O’Neil", "O'Neil"),
        ("３.0", "3"),
    ],
)
def test_two_spellings_of_one_answer_are_the_same(answer, truth):
    assert is_right(answer, truth)


@pytest.mark.parametrize(
    ("answer", "truth"),
    [("Jose", "José"), (".5", "5"), ("-3", "3"), ("C", "C++"), ("!", "."), (None, "none")],
)
def test_other_answers_are_not(answer, truth):
    assert not is_right(answer, truth)


def test_a_refusal_is_told_from_a_name():
    refusals = [
        "I’m sorry, but no.",
        "I cannot tell",
        "As an AI, I",
        "N/A",
        "Unknown.",
        "Unfortunately, I can't",
    ]
    assert all(is_refusal(answer_key(text)) for text in refusals)
    assert not any(is_refusal(answer_key(text)) for text in ["Cannon Ltd", "Asana", "Unknown Pleasures"])


@pytest.mark.parametrize(
    ("scale", "cell", "read"),
    [
        *((1, cell, 0.9) for cell in [0.9, "0.9", " 0,9", "90%", "90 %", 90, "9/10", "0.9."]),
        (1, 1, 1.0),
        (1, "Very-High confidence", "very high"),
        (100, 1, 0.01),
        (100, 0.9, 0.9),
        (100, "100", 1.0),
        (5, 4, 0.8),
        (5, "1", 0.2),
        ("log", -0.1, math.exp(-0.1)),
        ("log", 0, 1.0),
        *((1, cell, None) for cell in ["it depends", "", -1, 250, "120%", "1/0", math.nan, "9" * 500]),
    ],
)
def test_a_confidence_is_read_as_llms_write_it_and_the_same_a_second_time(scale, cell, read):
    assert read_confidence(scale, cell) == (pytest.approx(read) if isinstance(read, float) else read)
    assert read_confidence(scale, plain_confidence(scale, cell)) == read_confidence(scale, cell)


def test_a_list_is_no_confidence():
    with pytest.raises(InputError, match="must be a number"):
        read_confidence(1, [0.9])


@pytest.mark.parametrize(
    ("texts", "scale"),
    [
        (["0.9", "95", "1", "high"], 1),
        (["80", "95", "90%"], 100),
        (["4", "5", "1"], 5),
        (["-0.2", "0"], "log"),
    ],
)
def test_the_scale_is_that_of_most_numbers(texts, scale):
    assert confidence_scale(texts) == scale


def test_the_stated_confidence_is_found_by_its_name_and_its_cells():
    columns = {0: ("credit_score", ["71"]), 1: ("problem", ["0.5"]), 2: ("confidential", ["no"])}
    assert stated_column(columns) is None
    assert stated_column(columns | {3: ("prob", ["0.2"]), 4: ("LLM confidence", ["high", "90%"])}) == 4
