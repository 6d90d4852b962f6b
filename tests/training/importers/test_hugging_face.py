"""Tiny Hugging Face classifiers from folders, whose served answers are held to the library's own pipelines."""

import numpy as np
import pytest
import torch
import transformers
from click.testing import CliRunner
from PIL import Image

import caveat
from caveat.bundle import read_bundle
from caveat.bundle.schema import ImageInput
from caveat.cli import caveat as command_line
from caveat.inputs import ImageEncoder
from caveat_training.importers.hub.classifiers import _labels
from caveat_training.importers.hub.pixels import Preprocessing
from caveat_training.importers.source import Given
from tests import texts, tiny
from tests.loans import assert_same_labels

COLUMNS = ["--text", "message", "--target", "topic"]
CHECKING = [word for label in ("billing", "login", "delivery") for word in ("--predictions", label)]


def run(*words):
    done = CliRunner().invoke(command_line, ["import", *map(str, words)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return " ".join(done.output.split())


def assert_answers_as(pipeline, bundle, inputs):
    results = caveat.load(bundle, device="cpu").predict(inputs)
    for result, own in zip(results, pipeline(inputs), strict=True):
        assert result.prediction == own[0]["label"]
        assert result.probabilities == pytest.approx({each["label"]: each["score"] for each in own}, abs=1e-4)
    return results


def photo(height, width, channels=3):
    """Coarse enough that a crop in the wrong place would show."""
    cells = np.random.default_rng([height, width]).integers(256, size=(7, 7, channels), dtype=np.uint8)
    return Image.fromarray(cells).resize((width, height), Image.Resampling.NEAREST)


def trained(folder, family="Bert", limit=16, sigmoids=False, steps=60, **settings):
    """Briefly, on texts that are cut at `limit` tokens. Returns its folder, and the owner's way to call it."""
    names = dict(enumerate(["login", "billing", "delivery"]))
    source = texts.write_model(
        folder / "source", family, "ForSequenceClassification", id2label=names, **settings
    )
    model = transformers.AutoModelForSequenceClassification.from_pretrained(source).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)

    def logits(messages):
        batch = tokenizer(messages, truncation=True, max_length=limit, padding=True, return_tensors="pt")
        return model(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"]).logits

    learning, optimizer = texts.examples(128, 1), torch.optim.Adam(model.parameters(), 0.01)
    wanted = torch.tensor([[1.0 * (truth == name) for name in names.values()] for truth in learning.truths])
    loss = torch.nn.BCEWithLogitsLoss() if sigmoids else torch.nn.CrossEntropyLoss()
    for _ in range(steps):
        optimizer.zero_grad()
        loss(logits([each["text"] for each in learning.inputs]), wanted).backward()
        optimizer.step()
    model.save_pretrained(source)
    tokenizer.save_pretrained(source)

    def owners(messages):
        found = torch.cat([logits([text]) for text in messages]).detach()
        return (found.sigmoid() if sigmoids else found.softmax(dim=1)).numpy()

    examples = texts.examples(300)
    messages = [each["text"] for each in examples.inputs]
    rows = [[*row, *own] for *row, own in zip(messages, examples.truths, owners(messages), strict=True)]
    data = texts.write_table(folder / "data.csv", rows, ["message", "topic", *names.values()])
    return [source, data, *COLUMNS, "--out", folder / "model"], owners


def assert_answers_as_owners(folder, owners, messages):
    results, own = caveat.load(folder / "model", device="cpu").predict(messages), owners(messages)
    assert_same_labels(results, own / own.sum(axis=1, keepdims=True), ["login", "billing", "delivery"], 1e-4)


def test_a_text_classifier_answers_as_its_pipeline(tmp_path):
    words, _ = trained(tmp_path, steps=0, hidden_size=128, initializer_range=0.04)
    assert "reproduces 300 of your 300" in run(*words, *CHECKING)
    pipeline = transformers.pipeline(
        "text-classification", words[0], top_k=None, truncation=True, max_length=16
    )
    inputs = ["late", "[PAD] my Café?", "parcel refund " * 20, *texts.foreign(10)]
    results = assert_answers_as(pipeline, tmp_path / "model", inputs)
    assert results[2].truncated and sum(result.ood for result in results[3:]) >= 8


def test_texts_are_cut_where_the_tokenizers_file_cuts_them(tmp_path):
    words, owners = trained(tmp_path, limit=8)
    said = run(*words)
    assert "the model reads 8 tokens of a text (--max-tokens)" in said and "is your model" not in said
    assert_answers_as_owners(tmp_path, owners, ["late", "my my my my my my parcel refund refund"])
    with pytest.raises(caveat.CaveatError, match=r"does not reproduce.*pass --max-tokens 8"):
        run(*words, *CHECKING, "--max-tokens", 12)


def test_sigmoid_heads_are_refused_until_they_are_named(tmp_path):
    words, owners = trained(tmp_path, sigmoids=True)
    with pytest.raises(caveat.CaveatError, match="own sigmoid: pass --output sigmoids"):
        run(*words)
    assert "is your model" in run(*words, *CHECKING, "--output", "sigmoids")
    assert_answers_as_owners(tmp_path, owners, ["late", "parcel refund", "volcano"])


@pytest.mark.parametrize(
    ("family", "sizes"),
    [
        (
            "Bart",
            dict(
                d_model=32,
                decoder_layers=1,
                decoder_attention_heads=2,
                encoder_ffn_dim=32,
                decoder_ffn_dim=32,
            ),
        ),
        ("T5", dict(d_kv=16, d_ff=32, num_layers=1, num_decoder_layers=1)),
    ],
)
def test_a_literal_closing_mark_in_one_text_changes_no_other(tmp_path, family, sizes):
    marks = dict(bos_token_id=2, eos_token_id=3, decoder_start_token_id=3)
    words, owners = trained(tmp_path, family, steps=0, init_std=0.2, **sizes, **marks)
    assert "is your model" in run(*words, *CHECKING)
    plain = "my parcel is late"
    for mate in ("refund [SEP] [SEP] card", "refund [SEP] my card"):
        assert_answers_as_owners(tmp_path, owners, [mate, plain])


def test_an_image_classifier_answers_as_its_pipeline(tmp_path):
    torch.manual_seed(0)
    source, names = tmp_path / "source", dict(enumerate(["row", "column", "box"]))
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], id2label=names)
    transformers.ResNetForImageClassification(config).save_pretrained(source)
    transformers.ConvNextImageProcessorPil(size={"shortest_edge": 28}, crop_pct=0.8).save_pretrained(source)
    shapes = tiny.examples("shapes", 200)
    pipeline = transformers.pipeline("image-classification", str(source))
    found = pipeline([Image.fromarray(image.squeeze()) for image in shapes.inputs])
    mine = [
        [next(each["score"] for each in own if each["label"] == name) for name in names.values()]
        for own in found
    ]
    np.savez(tmp_path / "data.npz", images=np.array(shapes.inputs), labels=np.array(shapes.truths), mine=mine)
    said = run(source, tmp_path / "data.npz", "--predictions", "mine", "--out", tmp_path / "model")
    assert "agree on 200 of 200" in said and "is your model" in said

    turned = Image.Exif()
    turned[274] = 6
    files = [tmp_path / name for name in ("large.jpg", "turned.jpg", "clear.png", "grey.png")]
    photo(900, 1400).save(files[0])
    photo(50, 83).save(files[1], exif=turned)
    photo(40, 31, 4).save(files[2])
    photo(20, 20).convert("L").save(files[3])
    results = assert_answers_as(lambda paths: pipeline(list(map(str, paths))), tmp_path / "model", files)
    assert results[0].ood and read_bundle(tmp_path / "model").manifest.input.resize.to == 35


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("ViT", dict(size={"height": 30, "width": 44})),
        ("DeiT", {}),
        ("CLIP", {}),
        ("MobileViT", dict(size={"shortest_edge": 72}, crop_size=64)),
        ("EfficientNet", {}),
        ("ConvNext", dict(size={"shortest_edge": 384})),
    ],
)
def test_each_processors_pixels_are_reproduced(tmp_path, family, settings):
    processor = getattr(transformers, f"{family}ImageProcessorPil")(**settings)
    processor.save_pretrained(tmp_path)
    pixels, images = Preprocessing(str(tmp_path)), [photo(123, 77), photo(480, 641)]
    found = pixels(torch.from_numpy(ImageEncoder(pixels.schema).encode(images).tensor))
    torch.testing.assert_close(
        found, processor(images, return_tensors="pt")["pixel_values"], atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("family", "settings"), [("Levit", {}), ("ViT", dict(do_resize=False)), ("DeiT", dict(crop_size=300))]
)
def test_a_processor_that_cannot_be_reproduced_is_refused(tmp_path, family, settings):
    getattr(transformers, f"{family}ImageProcessorPil")(**settings).save_pretrained(tmp_path)
    with pytest.raises(caveat.CaveatError, match=f"as {family}ImageProcessor.*--scores"):
        Preprocessing(str(tmp_path))


def test_only_the_centre_of_a_long_strip_is_enlarged():
    resize = {"to": 256, "filter": "bicubic"}
    schema = ImageInput(encoding="upright-resized-cropped", height=224, width=224, channels=3, resize=resize)
    strip = photo(7, 700)
    expected = np.asarray(strip.resize((25_600, 256)).crop((12_688, 16, 12_912, 240)))
    assert np.abs(ImageEncoder(schema).read(strip)[0].astype(int) - expected).max() <= 1


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        (["LABEL_0", "LABEL_1", "LABEL_2"], ("billing", "delivery", "login")),
        (
            ["login", "crane", "billing", "crane", "delivery"],
            ("login", "crane (1)", "billing", "crane (3)", "delivery"),
        ),
    ],
)
def test_unnamed_and_repeated_labels(own, expected):
    model = torch.nn.Module()
    model.config = transformers.BertConfig(id2label=dict(enumerate(own)))
    assert _labels(Given(None, "", None), model, texts.examples(30))[0] == expected


@pytest.mark.parametrize(
    ("settings", "flags", "said"),
    [
        (dict(head="Model"), COLUMNS, "is a BertModel, and not a classifier.*--backbone"),
        (dict(num_labels=1), COLUMNS, "gives a number.*--scores"),
        (dict(problem_type="multi_label_classification"), COLUMNS, "several labels.*--output sigmoids"),
        ({}, COLUMNS[2:], "--text and --target"),
        ({}, [*COLUMNS, "--image-size", 5], "no meaning for a model that takes text"),
        (dict(id2label={0: "NO", 1: "YES"}), COLUMNS, "Give --label"),
    ],
)
def test_what_cannot_be_imported_is_refused_in_a_line(tmp_path, settings, flags, said):
    source = texts.write_model(tmp_path / "source", **{"head": "ForSequenceClassification"} | settings)
    data = texts.write_table(tmp_path / "data.csv", texts.examples(100))
    with pytest.raises(caveat.CaveatError, match=said):
        run(source, data, *flags, "--out", tmp_path / "model")


def test_a_head_that_was_never_saved_is_not_made_up(tmp_path):
    source = texts.write_model(tmp_path / "source", num_labels=3)
    config = tmp_path / "source/config.json"
    config.write_text(config.read_text().replace("BertModel", "BertForSequenceClassification"))
    data = texts.write_table(tmp_path / "data.csv", texts.examples(100))
    with pytest.raises(caveat.CaveatError, match="no weights for classifier"):
        run(source, data, *COLUMNS, "--out", tmp_path / "model")


def test_a_mistyped_file_is_not_looked_for_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    for source in ("models/mine", "mine.h5"):
        with pytest.raises(caveat.CaveatError, match="not a kind of model"):
            run(source, tmp_path, "--out", tmp_path / "model")
    with pytest.raises(caveat.CaveatError, match=r"a folder with a config\.json"):
        run("models", tmp_path, "--out", tmp_path / "model")
