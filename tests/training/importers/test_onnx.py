"""ONNX files: an input for each column, one matrix, or an image; and what a graph may not do."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pandas as pd
import pytest
import scipy
from onnx import numpy_helper
from PIL import Image
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import caveat
from caveat.errors import CaveatError
from tests import texts
from tests.loans import (
    COLUMNS,
    DATA,
    NEW,
    TRAIN,
    WORDS,
    assert_same_labels,
    assert_same_numbers,
    imported,
    requests,
    run,
)

PAIR = ["loan amount", "age"]
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def written(folder, text, opset=17, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}, "mine": 1]> {text}')
    model.graph.initializer.extend(
        numpy_helper.from_array(np.float32(v), name) for name, v in weights.items()
    )
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def own(file, values):
    session = ort.InferenceSession(file, providers=["CPUExecutionProvider"])
    return np.concatenate([session.run(None, {"x": np.float32(one[None])})[0] for one in np.asarray(values)])


def regressor(folder, body, batch="N", **more):
    file = written(
        folder, f"g (float[{batch}, 2] x) => (float[{batch}, 1] y) {{ {body} }}", w=[[1], [0.5]], **more
    )
    return file, *imported(folder, f"{file} --target cost", DATA[[*PAIR, "cost"]])


@pytest.mark.parametrize(
    ("last", "unknown"),
    [(LogisticRegression(), "ignore"), (RandomForestClassifier(9, max_depth=4, random_state=0), "error")],
)
def test_an_input_for_each_column_keeps_its_names_its_gaps_and_its_labels(tmp_path, last, unknown):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    prepare = ColumnTransformer(
        [("numbers", numbers, COLUMNS[:3]), ("words", OneHotEncoder(handle_unknown=unknown), WORDS)]
    )
    rows = TRAIN[COLUMNS].astype(dict.fromkeys(COLUMNS[:3], np.float32) | dict.fromkeys(WORDS, object))
    source = make_pipeline(prepare, last).fit(rows, TRAIN["grade"])
    onnx.save(to_onnx(source, rows[:1]), tmp_path / "model.onnx")
    model, _ = imported(tmp_path, f"{tmp_path}/model.onnx --target grade", DATA[DATA["job title"] != "cook"])
    castle, *results = model.predict(requests(NEW[:1].assign(home="castle")) + requests(NEW))
    session = ort.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])
    cells = NEW[COLUMNS].fillna({"job title": "nan"}).astype(rows.dtypes)
    feed = {
        each.name: cells[[name]].to_numpy() for each, name in zip(session.get_inputs(), COLUMNS, strict=True)
    }
    assert_same_labels(results, np.array([list(row.values()) for row in session.run(None, feed)[1]]), "ABC")
    # The file computes in float32, which moves a row or two of a forest.
    assert np.mean([result.prediction for result in results] == source.predict(NEW[COLUMNS])) > 0.99
    assert (castle.verdict, castle.reasons[0].kind) == ("unfamiliar", "new_category")


def test_one_matrix_takes_the_columns_in_order(tmp_path):
    source = Ridge().fit(TRAIN[PAIR].to_numpy(), TRAIN["cost"])
    onnx.save(to_onnx(source, np.float32(TRAIN[PAIR][:1])), tmp_path / "model.onnx")
    model, said = imported(tmp_path, f"{tmp_path}/model.onnx --target cost", DATA[[*PAIR, "cost"]])
    assert_same_numbers(model.predict(requests(NEW)), source.predict(NEW[PAIR].to_numpy()))
    assert "one input at a time" not in said


@pytest.mark.parametrize("ending", ["y = Identity(z)", "y = Sigmoid(z)"])
def test_one_logit_or_probability_is_that_of_the_last_label(tmp_path, ending):
    text = f"g (float[N, 2] x) => (float[N, 1] y) {{ z = Gemm(x, w, b)\n{ending} }}"
    file = written(tmp_path, text, opset=9, w=[[-0.001], [0.07]], b=[-2])
    model, _ = imported(tmp_path, f"{file} --target status", DATA[[*PAIR, "status"]])
    good = scipy.special.expit(NEW[PAIR].to_numpy() @ [-0.001, 0.07] - 2)
    assert_same_labels(model.predict(requests(NEW)), np.c_[1 - good, good], ["bad", "good"])


@pytest.mark.parametrize(
    ("body", "batch"),
    [
        ("m = ReduceMean<axes = [0]>(x)\nz = Add(x, m)\ny = MatMul(z, w)", "N"),
        ("q, s, o = DynamicQuantizeLinear(x)\nz = DequantizeLinear(q, s, o)\ny = MatMul(z, w)", "N"),
        ("s = Constant<value = int64[2] {1, 2}>()\nz = Reshape(x, s)\ny = MatMul(z, w)", 1),
    ],
)
def test_a_graph_that_mixes_a_batch_or_takes_none_gets_one_input_at_a_time(tmp_path, body, batch):
    file, model, said = regressor(tmp_path, body, batch)
    assert_same_numbers(model.predict(requests(NEW)), own(file, NEW[PAIR]))
    assert "one input at a time" in said


def test_a_value_that_the_graph_fails_on_does_not_fail_its_batch(tmp_path):
    text = "g (float[N] loan_amount, int64[N] age) => (float[N] y) { e = Gather(table, age)\ny = Add(loan_amount, e) }"
    model, _ = imported(tmp_path, f"{written(tmp_path, text, table=np.arange(80))} --target cost")
    *results, old, gap = model.predict(
        requests(NEW) + [{"loan amount": 900, "age": age} for age in (500, None)]
    )
    assert_same_numbers(results, NEW["loan amount"] + NEW["age"])
    assert [r.reasons[0].kind for r in (old, gap)] == ["out_of_range", "missing"]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y = mine.Secret(x, w)", 'custom operator "mine.Secret"'),
        (
            "c = Constant<value = bool {1}>()\ny = If<then_branch = a () => (float[N, 1] t) { t = mine.Secret(x) }, "
            "else_branch = b () => (float[N, 1] e) { e = MatMul(x, w) }>(c)",
            'custom operator "mine.Secret"',
        ),
        ("r = RandomNormalLike(x)\nz = Mul(x, r)\ny = MatMul(z, w)", "different answers"),
        ("y = MatMul(x, nothing)", "not a graph that ONNX Runtime loads"),
    ],
)
def test_a_graph_that_a_bundle_cannot_stand_for_is_refused(tmp_path, body, reason):
    with pytest.raises(CaveatError, match=f"{reason}.*--scores"):
        regressor(tmp_path, body)


@pytest.mark.parametrize("in_attribute", [False, True])
def test_a_graph_that_names_another_file_is_refused(tmp_path, monkeypatch, in_attribute):
    monkeypatch.chdir(tmp_path)
    file = written(tmp_path, "g (float[N, 2] x) => (float[N, 1] y) { y = MatMul(x, w) }", w=[[1], [0.5]])
    model = onnx.load(file)
    if in_attribute:
        model.graph.node.insert(
            0, onnx.helper.make_node("Constant", [], ["w"], value=model.graph.initializer.pop())
        )
    onnx.save(
        model,
        file,
        save_as_external_data=True,
        location="weights.bin",
        size_threshold=0,
        convert_attribute=True,
    )
    with pytest.raises(CaveatError, match=r'another file, "weights\.bin"'):
        imported(tmp_path, f"{file} --target cost", DATA[[*PAIR, "cost"]])


def tiles(count, seed):
    """Noisy greys, each a little more red, green or blue."""
    random = np.random.default_rng(seed)
    labels = random.integers(0, 3, count)
    tint = 25 * np.eye(3)[labels] + random.normal(0, 9, (count, 3)) + [0, 0, -20]
    return (random.normal(110, 30, (count, 8, 8, 3)) + tint[:, None, None]).clip(0, 255).astype(
        np.uint8
    ), labels


def photo_model(folder, size="8"):
    text = f"""g (float[N, 3, {size}, {size}] x) => (float[N, 3] y) {{
        c = Conv(x, k, b)\nr = Relu(c)\np = GlobalAveragePool(r)\nf = Flatten(p)\ny = Gemm(f, w, o) }}"""
    centre = (np.array([118, 118, 98]) / 255 - MEAN) / STD
    kernel = np.r_[np.eye(3), -np.eye(3)][:, :, None, None]
    return written(folder, text, k=kernel, b=np.r_[-centre, centre], w=6 * kernel[:, :, 0, 0], o=np.zeros(3))


def import_photos(folder, words):
    images, labels = tiles(300, 0)
    np.savez(folder / "tiles.npz", images=images, labels=labels, classes=["a red", "b green", "c blue"])
    said = run(f"import {words} {folder}/tiles.npz --out {folder}/bundle").output
    return caveat.load(folder / "bundle", device="cpu", threads=1), said


@pytest.mark.parametrize("flags", ["--pixel-mean 0.485,0.456,0.406 --pixel-std 0.229,0.224,0.225", ""])
def test_an_image_classifier_answers_as_its_graph_does_and_flags_by_its_features(tmp_path, flags):
    file = photo_model(tmp_path)
    model, said = import_photos(tmp_path, f"{file} {flags}")
    images, labels = tiles(200, 1)
    logits, results = (
        own(file, ((images / 255 - MEAN) / STD).transpose(0, 3, 1, 2)),
        model.predict(list(images)),
    )
    names = ["a red", "b green", "c blue"]
    assert_same_labels(results, scipy.special.softmax(logits, axis=1), names)
    assert ("is a guess" in said) == (not flags)
    assert np.mean([names[at] in r.prediction_set for at, r in zip(labels, results, strict=True)]) > 0.83
    assert np.mean([r.ood for r in results]) < 0.12
    # As sure of its label as of any other, so only the features can tell.
    bright = model.predict(list(images.clip(0, 155) + np.uint8(100)))
    assert all(r.ood for r in bright)
    assert np.median([r.vacuity for r in bright]) > 5 * np.median([r.vacuity for r in results])
    # It excites no feature, which puts it in the middle of all the classes. That is no evidence.
    (blank,) = model.predict([np.full((8, 8, 3), [118, 118, 98], np.uint8)])
    assert blank.vacuity > 5 * np.median([r.vacuity for r in results])


def test_a_graph_of_any_size_needs_to_be_told_one(tmp_path):
    file = photo_model(tmp_path, "S")
    with pytest.raises(CaveatError, match="--image-size"):
        import_photos(tmp_path, str(file))
    assert "agree on 300 of 300" in import_photos(tmp_path, f"{file} --image-size 12")[1]


def colours(count, seed, border=0):
    """Dark photos with a little more of one colour in the centre. A border has another colour altogether."""
    random = np.random.default_rng(seed)
    labels = random.integers(0, 3, count)
    centres = random.normal(40, 6, (count, 8, 8, 3)) + 20 * np.eye(3)[labels][:, None, None] + [50, 0, 20]
    images = np.tile(random.integers(0, 140, (count, 1, 1, 3)), (1, 8 + 2 * border, 8 + 2 * border, 1))
    images[:, border : border + 8, border : border + 8] = centres
    return images.astype(np.uint8), labels


OWN_MEAN = np.array([97, 47, 67]) / 255
# The mean and the channels that the owner's code uses, the border that it crops, its flags, and the refusal.
PIXELS = {
    "its own mean": (OWN_MEAN, [0, 1, 2], 0, "", "scaled otherwise.*--pixel-mean 0.3"),
    "blue first": (OWN_MEAN, [2, 1, 0], 0, "--channel-order bgr", "--channel-order bgr"),
    "a crop": (OWN_MEAN, [0, 1, 2], 4, "--resize 16", "centre crop.*--resize 1[36]"),
}


@pytest.mark.parametrize("name", PIXELS)
def test_pixels_that_the_owner_prepares_otherwise_are_refused_until_the_flags_say_how(tmp_path, name):
    mean, order, border, flags, refusal = PIXELS[name]
    text = "g (float[N, 3, 8, 8] x) => (float[N, 3] y) { p = GlobalAveragePool(x)\nf = Flatten(p)\ny = MatMul(f, w) }"
    file = written(tmp_path, text, w=5 * np.eye(3)[order])

    def owners(images):
        values = (images[:, border : border + 8, border : border + 8] / 255 - mean) / 0.1
        return scipy.special.softmax(own(file, values[..., order].transpose(0, 3, 1, 2)), axis=1)

    images, labels = colours(200, 0, border)
    np.savez(tmp_path / "data.npz", images=images, labels=labels, mine=owners(images))
    words = f"import {file} {tmp_path}/data.npz --out {tmp_path}/bundle"
    scaling = f"--pixel-mean {','.join(map(str, mean[order]))} --pixel-std 0.1"
    for checking in ("", "--predictions mine"):
        with pytest.raises(CaveatError, match=refusal):
            run(f"{words} {scaling * bool(flags)} {checking}")
    assert "is your model" in run(f"{words} {scaling} {flags} --predictions mine").output
    new = colours(50, 1, border)[0]
    assert_same_labels(caveat.load(tmp_path / "bundle").predict(list(new)), owners(new), "012")


def test_a_folder_of_grey_photos_is_cropped_and_checked_against_a_table_of_paths(tmp_path):
    text = "g (float[N, 1, 4, 4] x) => (float[N, 2] y) { f = Flatten(x)\nz = MatMul(f, w)\ny = Sigmoid(z) }"
    file = written(tmp_path, text, w=np.c_[np.repeat([1, -1], 8), np.repeat([-0.5, 0.7], 8)])
    images = np.random.default_rng(0).integers(0, 256, (120, 6, 6), np.uint8)
    found = own(file, images[:, None, 1:5, 1:5] / 255)
    paths = [tmp_path / f"photos/{'ab'[at]}/{row}.png" for row, at in enumerate(found.argmax(axis=1))]
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    pd.DataFrame({"file": paths, "p_b": found[:, 1], "p_a": found[:, 0]})[::-1].to_csv(
        tmp_path / "mine.csv", index=False
    )
    words = f"import {file} {tmp_path}/photos --predictions {tmp_path}/mine.csv --pixel-std 1 --out {tmp_path}/bundle"
    with pytest.raises(CaveatError, match="does not reproduce"):
        run(words)
    assert "reproduces 120 of your 120" in run(f"{words} --resize 6").output
    results = caveat.load(tmp_path / "bundle").predict(paths)
    assert_same_labels(results, found / found.sum(axis=1, keepdims=True), "ab")


@pytest.mark.parametrize("flags", ["", "--text text"])
def test_a_graph_that_reads_words_is_refused_with_the_ways_that_work(tmp_path, flags):
    messages = texts.examples(200)
    data = pd.DataFrame({"text": [each["text"] for each in messages.inputs], "topic": messages.truths})
    source = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(data["text"], data["topic"])
    onnx.save(to_onnx(source, initial_types=[("text", StringTensorType([None, 1]))]), tmp_path / "model.onnx")
    with pytest.raises(CaveatError, match=r"reads free text.*caveat train text.*--scores"):
        imported(tmp_path, f"{tmp_path}/model.onnx --target topic {flags}", data)
    scored = data.assign(**dict(zip(source.classes_, source.predict_proba(data["text"]).T, strict=True)))
    imported(tmp_path, "--scores billing --scores delivery --scores login --target topic", scored)
    assert data["text"][0] not in (tmp_path / "bundle/manifest.json").read_text()
