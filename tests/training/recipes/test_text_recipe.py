"""`caveat train text`, on a tiny backbone from a folder."""

import json
import re
import shutil
import unicodedata

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, pre_tokenizers
from tokenizers.models import BPE

import caveat
from caveat.bundle import read_bundle
from caveat.datasets.tables.texts import read_texts
from caveat.engine.precision import with_int8
from caveat.engine.predictor import Predictor
from caveat.files import Reading
from caveat_training.export import export
from caveat_training.networks.sentences import SentenceEncoder, _forgiving
from caveat_training.quantise import quantise
from caveat_training.recipes.start import graph_weights
from tests import texts
from tests.answers import assert_same_answers

COLUMNS = ["--text", "Message", "--target", "topic"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory, run):
    """The bundle's folder, what the command said, and the backbone, which has since moved away."""
    folder = tmp_path_factory.mktemp("trained")
    # Wide enough for its matrices to be stored in 8 bits.
    backbone = texts.write_model(folder / "backbone", hidden_size=256, initializer_range=0.02)
    data = texts.write_table(folder / "data.csv", texts.examples(900))
    data.write_text(data.read_text() + "parcel " * 30 + ",delivery\n")
    outliers = texts.write_table(folder / "odd.csv", [[text] for text in texts.foreign(60)], ["text"])
    flags = ["--backbone", backbone, "--outliers", outliers, "--epochs", 6, "--example", "my refund"]
    flags += ["--max-error", 0.1, "--cost", "login=2", "--beta", 0.2]
    said = run("train", "text", data, *COLUMNS, *flags, "--out", folder / "model")
    return folder / "model", said, shutil.move(backbone, folder / "moved")


def test_the_bundle_keeps_its_columns_and_defaults(trained):
    manifest = read_bundle(trained[0]).manifest
    assert (manifest.input.column, manifest.label_column, manifest.input.max_tokens) == (
        "message",
        "topic",
        16,
    )
    assert (manifest.defaults.max_error, manifest.defaults.costs) == (0.1, {"login": 2})
    assert manifest.example == {"text": "my refund"} and "1 of 901 texts are longer" in trained[1]


@pytest.fixture(params=["int8", "float32"])
def predictor(request, trained, monkeypatch):
    monkeypatch.setattr("caveat.engine.runtime.int8_wanted", lambda: request.param == "int8")
    bundle = read_bundle(trained[0])
    assert with_int8(bundle.graph)
    predictor = Predictor(bundle, "cpu", 1)
    assert predictor.network.runtime.precision == request.param
    return predictor


def test_the_promises_hold_on_each_path(predictor):
    test = texts.examples(600, seed=1)
    pairs = list(zip(test.truths, predictor.predict(test.inputs), strict=True))
    assert np.mean([truth in result.prediction_set for truth, result in pairs]) > 0.85
    assert np.mean([result.ood for _, result in pairs]) < 0.1
    accepted = [truth == result.prediction for truth, result in pairs if result.verdict == "accept"]
    assert len(accepted) > 300 and np.mean(accepted) > 0.88


def test_batch_mates_change_no_answer_on_each_path(predictor):
    inputs = [*texts.examples(40, seed=2).inputs, "late", "refund " * 40]
    for given, result in zip(inputs, predictor.predict(inputs), strict=True):
        assert_same_answers(result.to_dict(), predictor.predict([given])[0].to_dict(), 1e-3)


def test_texts_like_the_outliers_get_no_evidence(predictor):
    results = predictor.predict(texts.foreign(40, seed=9))
    assert all(result.ood for result in results) and np.median([r.vacuity for r in results]) > 0.8


def test_the_served_features_are_the_librarys_mean_over_real_tokens(trained, predictor):
    some = ["late", "my parcel is late, please help", "reset my password"]
    padded = transformers.AutoTokenizer.from_pretrained(trained[2])(some, padding=True, return_tensors="pt")
    with torch.no_grad():
        tokens = transformers.AutoModel.from_pretrained(trained[2])(**padded).last_hidden_state
    mask = padded["attention_mask"][:, :, None]
    expected = ((tokens * mask).sum(1) / mask.sum(1)).numpy()
    found = predictor.network.observe(predictor.prepare(some)).tensors["embedding"][:, 256:]
    # The bundle's are standardised, so compare how they differ.
    assert np.corrcoef(np.diff(found, axis=0).ravel(), np.diff(expected, axis=0).ravel())[0, 1] > 0.999


def test_from_keeps_the_spelling_and_knows_the_examples_that_it_has_seen(trained, run, tmp_path):
    old, new = texts.examples(900).take(np.arange(100)), texts.examples(200, seed=7)
    rows = [
        (x["text"], y.title()) for each in (old, new) for x, y in zip(each.inputs, each.truths, strict=True)
    ]
    data = texts.write_table(tmp_path / "new.csv", rows, ["Message", "Topic"])
    flags = ["--backbone", trained[2], "--epochs", 1, "--method", "enn", "--cost", "login=3"]
    said = run("train", "text", data, "--from", trained[0], *flags, "--out", tmp_path / "model")
    manifest = read_bundle(tmp_path / "model").manifest
    assert (manifest.input.column, manifest.label_column, manifest.labels) == (
        "message",
        "topic",
        tuple(texts.TOPICS),
    )
    assert (manifest.method, manifest.defaults.max_error, manifest.example) == (
        "ENN",
        0.1,
        {"text": "my refund"},
    )
    assert "starting from the weights of model" in said and re.search(
        r"has seen 10\d of these examples", said
    )
    test = texts.examples(200, seed=8)
    found = [result.prediction for result in caveat.load(tmp_path / "model").predict(test.inputs)]
    assert np.mean(np.array(found) == test.truths) > 0.85


def test_from_refuses_another_encoder_of_the_same_width(trained, run, tmp_path):
    other = texts.write_model(tmp_path / "other", hidden_size=256, initializer_range=0.03)
    data = texts.write_table(tmp_path / "new.csv", texts.examples(200, seed=7))
    with pytest.raises(caveat.CaveatError, match="for another encoder"):
        run("train", "text", data, "--from", trained[0], "--backbone", other, "--out", tmp_path / "model")


def test_an_encoder_is_known_by_its_tokens_in_8_bits(tmp_path):
    encoder = SentenceEncoder(texts.write_model(tmp_path, vocab_size=3000))
    graph = quantise(export(encoder, np.array([[2, 7, 3], [2, 9, 3]], np.int32), encoder.OUTPUTS))
    assert b"word_embeddings.weight.steps" in graph and encoder.is_among(graph_weights(graph).values())


def test_a_sentence_encoders_own_pooling_and_length_are_kept(tmp_path):
    folder = texts.write_model(tmp_path)
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    (tmp_path / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": 9}))
    encoder, ids = SentenceEncoder(folder), torch.tensor([[2, 7, 9, 3]])
    assert encoder.max_tokens == 9
    expected = transformers.AutoModel.from_pretrained(folder)(ids).last_hidden_state[:, 0]
    torch.testing.assert_close(encoder(ids)[0][:, -32:], expected, atol=1e-4, rtol=0)


def test_robertas_unused_positions_do_not_count(tmp_path):
    encoder = SentenceEncoder(texts.write_model(tmp_path, "Roberta"))
    assert encoder.max_tokens == 15 and encoder(torch.full((1, 15), 5))[0].isfinite().all()
    with pytest.raises(caveat.CaveatError, match="more than the 15"):
        SentenceEncoder(str(tmp_path), 16)


def test_a_folder_without_its_tokenizer_is_refused(tmp_path):
    texts.write_model(tmp_path)
    for file in tmp_path.glob("[tv]*"):
        file.unlink()
    with pytest.raises(caveat.CaveatError, match="has no tokenizer"):
        SentenceEncoder(str(tmp_path))


def test_line_ends_stored_accents_and_curly_quotes_change_no_token():
    bytewise = Tokenizer(
        BPE({letter: at for at, letter in enumerate(pre_tokenizers.ByteLevel.alphabet())}, [])
    )
    bytewise.pre_tokenizer = pre_tokenizers.ByteLevel()
    untidy = unicodedata.normalize("NFD", " café’s\r\nlate ")
    assert bytewise.encode(untidy).ids != (clean := bytewise.encode("café's late").ids)
    assert _forgiving(bytewise).encode(untidy).ids == clean


def test_copies_and_groups_stay_together(tmp_path):
    rows = [
        ("My  parcel", "a", 1),
        ("my parcel", "b", 2),
        ("late", "A", 2),
        ("card", "a", 3),
        ("", "a", 4),
        ("x", "", 5),
    ]
    rows += [("reset", "b", 6), ("help", "b", 7)]
    file = texts.write_table(tmp_path / "a.csv", rows, ["message", "topic", "customer"])
    plain, grouped = (
        read_texts(file, "message", "topic", Reading(), by).examples for by in (None, "customer")
    )
    assert list(plain.truths) == list("abaabb")
    assert (plain.groups == plain.groups[0]).tolist() == [True, True, False, False, False, False]
    assert (grouped.groups == grouped.groups[0]).tolist() == [True, True, True, False, False, False]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--text", "topic", "--target", "topic"], "to --text and to --target"),
        (["--text", "body", "--target", "topic"], 'no column "body"'),
        (["--text", "topic", "--target", "message"], "too few rows for each$"),
        ([*COLUMNS, "--example", " "], "--example is empty"),
        ([*COLUMNS, "--cost", "other=2"], "costs"),
        ([*COLUMNS, "--method", "enn", "--beta", 1], "no meaning"),
    ],
)
def test_a_mistake_is_refused_before_any_download(run, tmp_path, flags, said):
    data = texts.write_table(tmp_path / "data.csv", texts.examples(100))
    with pytest.raises(caveat.CaveatError, match=said):
        run("train", "text", data, *flags, "--backbone", tmp_path / "none", "--out", tmp_path / "model")


def test_without_an_example_one_is_composed_that_the_model_accepts(trained, run, tmp_path):
    found = texts.examples(300, seed=4)
    rows = [
        (f"{x['text']} code{at}", y) for at, (x, y) in enumerate(zip(found.inputs, found.truths, strict=True))
    ]
    data = texts.write_table(tmp_path / "a.csv", rows)
    flags = ["--backbone", trained[2], "--method", "enn", "--epochs", 6]
    run("train", "text", data, *COLUMNS, *flags, "--out", tmp_path / "model")
    manifest = read_bundle(tmp_path / "model").manifest
    assert "code" not in manifest.example["text"] and manifest.calibration.examples == 300
    assert caveat.load(tmp_path / "model").predict([manifest.example])[0].verdict == "accept"
