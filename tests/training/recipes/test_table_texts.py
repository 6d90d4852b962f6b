"""`caveat train table --text`, on a tiny encoder from a folder."""

import numpy as np
import pytest

import caveat
from caveat.bundle import read_bundle
from caveat.datasets.tables.training import Roles, read_training_table
from caveat.errors import LimitError
from tests import texts
from tests.answers import assert_same_answers

HEADER = ["message", "note", "size", "day", "team", "hours"]


def tickets(count, seed=0):
    """The team is the message's topic, but for large tickets. The note is noise, and often empty."""
    random, found = np.random.default_rng(seed), texts.examples(count, seed)
    rows = []
    for day, (given, topic) in enumerate(zip(found.inputs, found.truths, strict=True)):
        size, note = round(random.random(), 3), " ".join(random.choice(texts.FILLERS, random.integers(5)))
        hours = 10 * list(texts.TOPICS).index(topic) + 20 * size + random.normal()
        rows.append([given["text"], note, size, day, "large" if size > 0.75 else topic, round(hours, 2)])
    return rows


def inputs(rows):
    return [dict(zip(HEADER, row, strict=True)) for row in rows]


@pytest.fixture(scope="module")
def train(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("tickets")
    # Wide enough for its matrices to be stored in 8 bits.
    backbone = texts.write_model(folder / "backbone", hidden_size=256, initializer_range=0.02)
    data = texts.write_table(folder / "data.csv", tickets(700), HEADER)

    def train(name, *flags):
        common = ["--backbone", backbone, "--network", "light", "--epochs", 15, "--out", folder / name]
        return folder / name, run("train", "table", data, "--text", "message", *flags, *common)

    return train


@pytest.fixture(scope="module")
def teams(train):
    return train("teams", "--text", "note", "--target", "team", "--drop", "hours", "--drop", "day")


@pytest.fixture(params=["int8", "float32"])
def model(request, teams, monkeypatch):
    monkeypatch.setattr("caveat.engine.runtime.int8_wanted", lambda: request.param == "int8")
    return caveat.load(teams[0], device="cpu", threads=1)


def test_a_label_is_learned_from_a_text_and_a_column_together(model):
    rows = inputs(tickets(400, seed=1))
    pairs = list(zip(rows, model.predict(rows), strict=True))
    # The text alone could reach 75%, and the size alone 50%.
    assert np.mean([result.prediction == row["team"] for row, result in pairs]) > 0.83
    assert np.mean([row["team"] in result.prediction_set for row, result in pairs]) > 0.86
    assert np.mean([result.ood for _, result in pairs]) < 0.1


def test_a_text_that_is_noise_moves_no_prediction(teams, model):
    row = inputs(tickets(1))[0]
    first, second = model.predict([row | {"note": "please help"}, row | {"note": "the cafe"}])
    assert '"note" does not help' in teams[1] and '"message" does not help' not in teams[1]
    assert first.probabilities == pytest.approx(second.probabilities, abs=1e-5)


def test_batch_mates_change_no_answer(model):
    rows = inputs(tickets(20, seed=2))
    for row, result in zip(rows, model.predict(rows), strict=True):
        assert_same_answers(result.to_dict(), model.predict([row])[0].to_dict(), 1e-3)


def test_an_empty_text_is_unfamiliar_only_where_training_had_none(model):
    row = usual_row()
    notes = model.predict([row | {"note": note} for note in (None, "", " \u200b")])
    assert not notes[0].ood and notes[0].to_dict() == notes[1].to_dict() == notes[2].to_dict()
    (result,) = model.predict([row | {"message": ""}])
    assert result.ood and (result.reasons[0].feature, result.reasons[0].kind) == ("message", "missing")


def test_a_text_on_another_subject_is_flagged_and_named(model):
    results = model.predict([usual_row() | {"message": text} for text in texts.foreign(30)])
    named = [[(reason.feature, reason.kind) for reason in r.reasons] for r in results if r.ood]
    assert len(named) > 20 and all(("message", "unfamiliar_text") in own for own in named)


def usual_row():
    return inputs(tickets(1))[0] | {"message": "my parcel is late , please help", "size": 0.4}


def test_a_long_text_is_cut_and_a_huge_one_is_refused(model):
    row = usual_row()
    assert [r.truncated for r in model.predict([row, row | {"note": "help " * 40}])] == [False, True]
    with pytest.raises(LimitError, match=r"note.*past the limit"):
        model.predict([row | {"note": "a" * 50_001}])
    with pytest.raises(caveat.InputError, match=r"message.*must be a string"):
        model.predict([row | {"message": ["late"]}])


def test_the_example_is_familiar_and_holds_no_training_text(teams, model):
    example = read_bundle(teams[0]).manifest.example
    assert not model.predict([example])[0].ood
    assert example["message"] not in {row[0] for row in tickets(700)}


def test_a_number_is_learned_from_rows_in_time_order(train):
    folder, _ = train("hours", "--target", "hours", "--drop", "team", "--drop", "note", "--time", "day")
    rows = inputs(tickets(300, seed=3))
    pairs = list(zip(rows, caveat.load(folder).predict(rows), strict=True))
    # Without the text the error would be 8, and without the size 6.
    assert np.std([result.prediction - row["hours"] for row, result in pairs]) < 5
    assert np.mean([r.interval.lower <= row["hours"] <= r.interval.upper for row, r in pairs]) > 0.8


def test_free_text_that_is_left_out_gets_a_message_that_names_the_flag(tmp_path, capsys):
    rows = [[*row, row[0] if at % 5 == 0 else ""] for at, row in enumerate(tickets(100))]
    file = texts.write_table(tmp_path / "a.csv", rows, [*HEADER, "seldom"])
    table = read_training_table(file, Roles(("team",), drop=("note",)))
    said = capsys.readouterr().err
    assert 'pass --text "message"' in said and 'pass --text "seldom"' in said
    assert [column.name for column in table.features] == ["size", "day", "hours"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--text", "team"], "to --target and to --text"),
        (["--text", "body"], 'no column "body"'),
        (["--max-tokens", 20], "no meaning without --text"),
    ],
)
def test_a_mistake_is_refused(run, tmp_path, flags, said):
    data = texts.write_table(tmp_path / "data.csv", tickets(100), HEADER)
    with pytest.raises(caveat.CaveatError, match=said):
        run("train", "table", data, "--target", "team", *flags, "--out", tmp_path / "model")
