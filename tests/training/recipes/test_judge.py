"""`caveat train judge`, and what its bundle answers."""

import re

import numpy as np
import pytest

import caveat
from caveat.bundle import read_bundle
from caveat.inputs.answers import is_right
from caveat.tasks.figures.judge import more_labels
from tests import judges, texts
from tests.answers import assert_same_answers

USUAL = {"text": "my parcel is late , please help", "answer": "delivery", "confidence": 0.95, "tier": "paid"}


@pytest.fixture(scope="module")
def model(judge):
    return caveat.load(judge[0], device="cpu", threads=1)


@pytest.fixture
def train(run, tmp_path):
    def train(rows, *flags):
        log = judges.write(tmp_path / "log.csv", rows)
        said = run("train", "judge", log, "--answer", "answer", *flags, "--out", tmp_path / "judge")
        return caveat.load(tmp_path / "judge", device="cpu", threads=1), said

    return train


def accepted(model, rows, **options):
    """The rows that are accepted, and the share of them that is wrong."""
    kept = [row for row, r in zip(rows, model.predict(rows, **options), strict=True) if r.verdict == "accept"]
    return kept, np.mean([not is_right(row["answer"], row["truth"]) for row in kept] or [0])


def test_the_text_lets_it_accept_what_the_stated_confidence_cannot(judge, model):
    kept, error = accepted(model, judges.log(1500, seed=1), max_error=0.05)
    assert len(kept) > 900 and error < 0.06
    levels = read_bundle(judge[0]).metrics["accepted"]
    assert levels["0.05"]["stated_share"] == 0 and levels["0.05"]["share"] > 0.6
    assert "by the stated confidence alone" in judge[1] and "coverage" not in judge[1]
    assert re.search(
        r'reads the stated confidence.*"text"; it gains nothing from .*the other columns', judge[1]
    )


def test_an_untidy_answer_gets_the_result_of_a_tidy_one(model):
    untidy = [{"answer": " DELIVERY.\n"}, {"confidence": "95%"}, {"confidence": 95}, {"confidence": "0,95"}]
    tidy, *others = model.predict([USUAL, *(USUAL | change for change in untidy)])
    assert (tidy.verdict, tidy.prediction) == ("accept", "delivery") and tidy.probability_right > 0.95
    for result in others:
        assert_same_answers(result.to_dict(), tidy.to_dict(), 1e-3)


def test_a_refusal_or_a_new_answer_is_no_error_and_is_never_accepted(model):
    answers = ["I'm afraid I can't do that", "", None, "gardening", 7]
    results = model.predict([USUAL | {"answer": answer} for answer in answers])
    assert [r.prediction for r in results] == ["I'm afraid I can't do that", "", "", "gardening", "7"]
    assert all(r.verdict != "accept" and r.probability_right < 0.5 for r in results)


def test_a_text_on_another_subject_is_flagged_and_named(model):
    results = model.predict([USUAL | {"text": text} for text in texts.foreign(40)])
    named = [[(reason.feature, reason.kind) for reason in r.reasons] for r in results if r.ood]
    assert len(named) > 30 and all(own == [("text", "unfamiliar_text")] for own in named)
    (result,) = model.predict([USUAL | {"tier": "gold"}])
    assert [(reason.feature, reason.kind) for reason in result.reasons] == [("tier", "new_category")]


def test_limits_by_label_hold(model):
    rows = judges.log(2000, seed=2)
    kept, _ = accepted(model, rows, max_error={"billing": 0.08, "login": 0.25})
    errors = {
        label: np.mean([row["truth"] != label for row in kept if is_right(row["answer"], label)])
        for label in texts.TOPICS
    }
    # A label that is left out needs a probability of 0.9, and so is seldom wrong either.
    assert errors["billing"] < 0.08 < errors["login"] < 0.26 and errors["delivery"] < 0.1

    def missed(**options):
        kept, _ = accepted(model, rows, max_error=0.3, **options)
        lost = sum(row["truth"] == "login" and not is_right(row["answer"], "login") for row in kept)
        return lost / sum(row["truth"] == "login" for row in rows)

    assert missed(max_missed={"login": 0.05}) < 0.05 < 0.15 < missed()


def test_an_option_for_a_classifier_is_refused(model):
    with pytest.raises(caveat.InputError, match="never changes the answer"):
        model.predict([USUAL], costs={"login": 2})


def test_its_example_is_accepted_and_holds_no_training_text(judge, model):
    example = read_bundle(judge[0]).manifest.example
    assert model.predict([example])[0].verdict == "accept"
    assert example["text"] not in {row["text"] for row in judges.log(900)}


def test_where_nothing_else_helps_it_decides_as_the_stated_confidence_does(train):
    def log(count, seed):
        random = np.random.default_rng(seed)
        stated = random.choice([0.7, 0.9, 0.99], count)
        rows = zip(stated, random.choice(["yes", "no"], count), random.random((count, 2)), strict=True)
        return [
            {
                "answer": said,
                "confidence": c,
                "noise": round(noise, 3),
                "truth": said if draw < c else "maybe",
            }
            for c, said, (draw, noise) in rows
        ]

    model, said = train(log(400, 0), "--target", "truth", "--drop", "noise")
    assert "reads the stated confidence; it gains nothing from the answer" in said
    kept, error = accepted(model, rows := log(3000, 1))
    assert kept == [row for row in rows if row["confidence"] >= 0.9] and error < 0.1
    (result,) = model.predict([{"answer": "perhaps", "confidence": 0.99}])
    assert result.ood and result.reasons[0].feature == "answer"


def test_graded_free_strings_are_judged_by_whether_they_stand_in_the_text(train, tmp_path):
    def log(count, seed):
        random, rows = np.random.default_rng(seed), []
        for given in texts.examples(count, seed).inputs:
            name, invented = (f"Name{random.integers(10**6)}" for _ in range(2))
            answer = name if random.random() < 0.7 else invented
            grade = random.choice(["yes", "Correct"] if answer == name else ["no", "wrong"])
            rows.append({"text": f"{name} {given['text']}", "answer": answer, "ok": grade, "truth": name})
        return rows

    encoder = judges.encoder(tmp_path / "encoder")
    model, said = train(log(300, 0), "--right", "ok", "--text", "text", "--backbone", encoder)
    kept, error = accepted(model, log(500, 1), max_error=0.05)
    assert "free strings" in said and len(kept) > 290 and error <= 0.05
    assert "Name" not in (tmp_path / "judge/manifest.json").read_text()


def test_a_second_copy_of_the_truth_is_left_out(train):
    rows = [row | {"correct": row["answer"] == row["truth"]} for row in judges.log(200, messy=False)]
    model, said = train(rows, "--right", "correct", "--drop", "text")
    assert '"truth" gives the truth away' in said
    assert model.predict([{"answer": "login", "confidence": 0.6, "tier": "free"}])[0].probability_right < 0.85


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], "either --target"),
        (["--target", "truth", "--right", "tier"], "either --target"),
        (["--target", "answer"], "to --target and to --answer"),
        (["--target", "tier"], "give it to --right"),
        (["--right", "truth"], r'row 2, column "truth".*give it to --target'),
        (["--target", "truth", "--max-missed", "other=0.1"], "names a label"),
        (["--target", "truth", "--by", "confidence"], "must name a category"),
    ],
)
def test_a_mistake_is_refused(train, flags, said):
    with pytest.raises(caveat.CaveatError, match=said):
        train(judges.log(100), "--drop", "text", *flags)


def test_the_labels_that_it_asks_for_are_about_enough():
    from caveat.promises.accepted_error import most_doubt

    def sample(count, random):
        doubts = random.uniform(0, 0.3, count)
        return doubts, random.random(count) < doubts

    random = np.random.default_rng(0)
    needed = 300 + int(np.median([more_labels(*sample(300, random), 0.05) or 10**6 for _ in range(21)]))

    def passes(count):
        drawn = (sample(count, random) for _ in range(100))
        return np.mean([most_doubt(d, 1.0 * wrong, np.arange(count), 0.05) > 0 for d, wrong in drawn])

    assert passes(needed // 4) < 0.25 < 0.45 < passes(needed)
    assert more_labels(np.full(300, 0.2), np.arange(300) < 60, 0.05) is None
