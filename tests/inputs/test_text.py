"""Text in this process: its tokens, its errors, and answers that depend on nothing else."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import caveat
from caveat.bundle import read_bundle
from caveat.bundle.schema import TextInput
from caveat.engine.predictor import Predictor
from caveat.errors import LimitError
from caveat.inputs import TextEncoder
from tests import texts
from tests.answers import assert_same_answers

TWO = ["my parcel is late", "reset my password please"]


def plain(results):
    return [result.to_dict() for result in results]


@pytest.mark.parametrize("words", [1, 13, 14, 15, 40])
def test_tokens_are_those_of_the_librarys_own_truncation(words):
    text, reference = " ".join((texts.FILLERS * 5)[:words]), texts.tokenizer()
    batch = TextEncoder(TextInput(max_tokens=16), reference.to_str().encode()).encode([text])
    reference.no_padding()
    reference.enable_truncation(16)
    assert batch.tensor[batch.tensor >= 0].tolist() == reference.encode(text).ids
    assert batch.truncated == [words > 14]


def test_only_a_cut_text_says_truncated(text_model):
    whole, cut = text_model.predict(["parcel " * 14, "parcel " * 14 + "refund " * 50])
    assert not whole.truncated and "truncated" not in whole.to_dict()
    assert_same_answers(cut.to_dict(), whole.to_dict() | {"truncated": True})


def test_neither_padding_nor_batch_mates_change_an_answer(text_model):
    inputs = [*texts.examples(600).inputs, "late", "[PAD] late", "help " * 100]
    together = plain(text_model.predict(inputs))
    for at in [*range(0, 600, 20), -3, -2, -1]:
        assert_same_answers(together[at], text_model.predict([inputs[at]])[0].to_dict())


def test_the_promises_hold_and_foreign_text_is_flagged(text_model):
    test = texts.examples(2000, seed=5)
    results = text_model.predict(test.inputs)
    assert np.mean([truth in r.prediction_set for truth, r in zip(test.truths, results, strict=True)]) > 0.86
    assert 0.01 < np.mean([result.ood for result in results]) < 0.1
    assert all(result.verdict == "unfamiliar" for result in text_model.predict(texts.foreign(50)))


@pytest.mark.parametrize(
    "inputs",
    [
        [{"text": text, "id": 7} for text in TWO],
        iter(TWO),
        np.array(TWO),
        pd.Series(TWO),
        pl.Series(TWO),
        pa.chunked_array([TWO]),
        pd.DataFrame({"text": ["other", "words"], "message": TWO}),
        pl.DataFrame({"text": TWO}),
        pa.table({"message": TWO}),
    ],
    ids=lambda inputs: type(inputs).__module__,
)
def test_texts_come_in_any_container(text_model, inputs):
    assert plain(text_model.predict(inputs)) == plain(text_model.predict(TWO))


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("", "is empty"),
        (" \n\t\u00a0", "is empty"),
        ("\u200b\ufeff\0", "is empty"),
        ("\ufffd", "is empty"),
        ("cut \ud83d", "character 5 is a lone surrogate"),
        ({"message": "hello"}, "is missing"),
        (None, "is missing"),
        ({"text": 7}, "must be a string"),
        (b"bytes", "must be a string"),
        ("x" * 2001, "has 2,001 characters, past the limit of 2,000"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_bad_text_is_named_with_its_place(text_model, given, said):
    with pytest.raises(caveat.InputError, match=said) as raised:
        text_model.predict([*TWO * 300, given])
    assert (raised.value.index, raised.value.field) == (600, "text")
    assert isinstance(raised.value, LimitError) == ("limit" in said)


def test_one_bare_string_is_not_taken_letter_by_letter(text_model):
    with pytest.raises(caveat.InputError, match=r"pass \[input\]"):
        text_model.predict("my parcel")


@given(st.text(st.characters(), max_size=40))
def test_any_text_gets_an_answer_or_an_input_error(text_model, text):
    try:
        (result,) = text_model.predict([text])
    except caveat.InputError as error:
        assert "empty" in error.reason or "surrogate" in error.reason
    else:
        assert sum(result.probabilities.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("files", "said"), [({}, "needs tokenizer.json"), ({"tokenizer.json": b"{}"}, "not a tok")]
)
def test_a_bundle_without_a_working_tokenizer_is_refused(text_bundle, files, said):
    with pytest.raises(caveat.BundleError, match=said):
        Predictor(replace(read_bundle(text_bundle), further_files=files), "cpu")


def test_answering_imports_no_torch_transformers_or_hub_client(text_bundle):
    code = (
        f"import sys, caveat; print(caveat.load({str(text_bundle)!r}).predict(['late parcel'])[0].prediction, "
        "{'torch', 'transformers', 'huggingface_hub', 'onnx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["delivery", "set()"]
