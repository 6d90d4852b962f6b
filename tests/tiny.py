"""Tiny real bundles, made in a moment without torch, and the data that they know.

Each graph is fitted by least squares, and then calibrated by the product's own code.
"""

import io
from base64 import b64encode
from datetime import date, timedelta

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from caveat.bundle import Bundle, write_bundle
from caveat.bundle.manifest import Manifest, ModelSpec, Origin, Target
from caveat.bundle.schema import (
    BooleanFeature,
    CategoryFeature,
    DateFeature,
    ImageInput,
    NumberFeature,
    TableInput,
)
from caveat.calibration.calibrate import calibration, calibration_answers
from caveat.calibration.fit_ood import Mahalanobis, Neighbours, Range, Vacuity, fit_ood
from caveat.datasets.examples import Examples
from caveat.engine.network import Network
from caveat.heads.niw import raw_width
from caveat.inputs import encoder_for

MANY_LABELS = [f"{verb}_{thing}" for verb in ("book", "cancel", "find") for thing in ("café", *range(49))]
NAMES = ("regression", "multi_regression", "classification", "shapes", "depth")
CALIBRATION_EXAMPLES = 199
ROW = {"x": 0.5, "y": -0.25, "colour": "red", "wet": True, "day": "2024-06-01"}

_TABLE = TableInput(
    features=(
        NumberFeature(name="x", mean=0, scale=1, minimum=-3, maximum=3),
        NumberFeature(name="y", mean=0, scale=1, minimum=-3, maximum=3, missing=True),
        CategoryFeature(name="colour", categories=("red", "green", "blue")),
        BooleanFeature(name="wet"),
        DateFeature(name="day", mean=1.72e9, scale=2e7),
    )
)
_PRICE, _WEIGHT = Target(name="price", unit="EUR", mean=100, scale=10), Target(name="weight", mean=5, scale=2)
_SPECS = {
    "regression": dict(task="regression", method="UR-ERN", input=_TABLE, targets=[_PRICE]),
    "multi_regression": dict(
        task="multi_regression", method="UR-ERN", input=_TABLE, targets=[_PRICE, _WEIGHT]
    ),
    "classification": dict(
        task="classification", method="ENN", input=_TABLE, labels=["low", "middle", "high"]
    ),
    "many_labels": dict(task="classification", method="ENN", input=_TABLE, labels=MANY_LABELS),
    "shapes": dict(
        task="classification",
        method="ENN",
        input=ImageInput(height=12, width=12, channels=1),
        labels=["row", "column", "box"],
    ),
    "depth": dict(
        task="depth",
        method="UR-ERN",
        input=ImageInput(height=24, width=32, channels=3),
        targets=[Target(name="depth", unit="m", mean=1, scale=0.5)],
    ),
}


def examples(name, count, seed=0):
    """Fresh labelled examples for the model `name`. Images are arrays: `request_input` encodes one."""
    random = np.random.default_rng([seed, 1])
    make = {"shapes": _shape, "depth": _room}.get(name, lambda random: _row(random, name))
    inputs, truths = zip(*(make(random) for _ in range(count)), strict=True)
    return Examples(inputs, truths, [f"example {at}" for at in range(count)])


def image_file(pixels, format="PNG", **options):
    file = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(file, format, **options)
    return file.getvalue()


def request_input(given):
    """An example's input as a JSON request holds it."""
    return given if isinstance(given, dict) else {"image": b64encode(image_file(given)).decode()}


def build(name, folder, seed=0):
    """Write the model `name` to `folder`. Another seed gives another version, with other answers."""
    train, validation, calibrating = (
        examples(name, count, seed=10_000 + 3 * seed + at)
        for at, count in enumerate([300, 100, CALIBRATION_EXAMPLES])
    )
    spec = ModelSpec(
        **_SPECS[name], example=request_input(validation.inputs[0]) if name in NAMES[3:] else ROW
    )
    random = np.random.default_rng(seed)
    graph = _depth_graph(random) if name == "depth" else _dense_graph(spec, train, random)
    network = Network(spec, graph, threads=1)
    parts = [Vacuity(), Mahalanobis("features")] + (
        [Neighbours("input"), Range(spec.input)] if spec.input.kind == "table" else []
    )
    ood_score = fit_ood(network, parts, train, validation)
    promises, arrays = calibration(
        calibration_answers(network, ood_score, calibrating), ood_score, "per-class"
    )
    manifest = Manifest(**dict(spec), calibration=promises, origin=Origin(seed=seed, credit="Generated data"))
    return write_bundle(Bundle(manifest, graph, arrays), folder)


def _row(random, name):
    x, y, noise, other_noise = random.normal(size=4).tolist()
    colour, wet = str(random.choice(["red", "green", "blue"])), bool(random.random() < 0.5)
    day = (date(2024, 1, 1) + timedelta(int(random.integers(365)))).isoformat()
    row = {"x": x, "y": None if random.random() < 0.05 else y, "colour": colour, "wet": wet, "day": day}
    level = x + 0.5 * y + 0.5 * (colour == "red") - 0.3 * wet + 0.3 * noise
    return row, {
        "regression": 100 + 10 * level,
        "multi_regression": (100 + 10 * level, 5 + 2 * (y + 0.2 * noise + 0.2 * other_noise)),
        "classification": "low" if level < -0.5 else "middle" if level < 0.5 else "high",
        "many_labels": MANY_LABELS[int(75 + 74 * np.tanh(level))],
    }[name]


def _shape(random):
    label, at = str(random.choice(["row", "column", "box"])), random.integers(3, 6)
    pixels = random.normal(50, 30, (12, 12))
    pixels[
        {"row": np.s_[at : at + 3], "column": np.s_[:, at : at + 3], "box": np.s_[at : at + 5, 3:9]}[label]
    ] += random.uniform(10, 180)
    return pixels.clip(0, 255).astype(np.uint8), label


def _room(random):
    """A reddish slope that darkens with distance."""
    down, across = np.mgrid[-1:1:36j, -1:1:48j]
    level = random.normal(0, 0.4) + random.normal(-0.6, 0.2) * down + random.normal(0, 0.3) * across
    pixels = np.array([150, 120, 90]) + random.normal(0, 4, 3) - 40 * level[:, :, None]
    depth = np.exp(1 + 0.5 * (level + random.normal(0, 0.15, level.shape)))
    return pixels.clip(0, 255).astype(np.uint8), depth.astype(np.float32)


def _dense_graph(spec, train, random):
    """Random hidden units, and a least-squares output layer."""
    tensor = encoder_for(spec.input).encode(train.inputs).tensor
    flat = tensor.reshape(len(tensor), -1).astype(float)
    inward = random.normal(size=(flat.shape[1], 48)) / np.sqrt(flat.var(axis=0).sum())
    shift = 0.5 - flat.mean(axis=0) @ inward
    hidden = np.c_[np.maximum(flat @ inward + shift, 0), np.ones(len(flat))]
    if spec.labels:
        wanted = 30 * (np.array(train.truths)[:, None] == np.array(spec.labels)) - 8.0
    else:
        n = len(spec.targets)
        wanted = 0.3 * hidden[:, : 4 if n == 1 else raw_width(n)] - 1
        truths = np.reshape(train.truths, (-1, n))
        wanted[:, :n] = (truths - [t.mean for t in spec.targets]) / [t.scale for t in spec.targets]
    outward = np.linalg.solve(hidden.T @ hidden + np.eye(49), hidden.T @ wanted)
    nodes = [
        helper.make_node("Cast", ["input"], ["real"], to=TensorProto.FLOAT),
        helper.make_node("Flatten", ["real"], ["flat"]),
        helper.make_node("Gemm", ["flat", "inward", "shift"], ["sums"]),
        helper.make_node("Relu", ["sums"], ["features"]),
        helper.make_node("Gemm", ["features", "outward", "bias"], ["raw"]),
    ]
    weights = dict(inward=inward, shift=shift, outward=outward[:-1], bias=outward[-1])
    return _model(nodes, weights, tensor, [wanted.shape[1]], 48)


def _depth_graph(random):
    """Reads each pixel's depth from its brightness."""
    nodes = [
        helper.make_node("Cast", ["input"], ["real"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["real"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["planes", "kernel", "bias"], ["raw"]),
        helper.make_node("GlobalAveragePool", ["planes"], ["colour"]),
        helper.make_node("Flatten", ["colour"], ["features"]),
    ]
    kernel = np.repeat([-1 / 120, 1 / 600, 1 / 600, -1 / 600], 3).reshape(4, 3, 1, 1)
    weights = dict(kernel=kernel, bias=np.array([3, 1, 1, -3]) + random.normal(0, 0.01, 4))
    return _model(nodes, weights, np.zeros((1, 24, 32, 3), np.uint8), [4, 24, 32], 3)


def _model(nodes, weights, sample, raw_shape, features):
    describe = helper.make_tensor_value_info
    graph = helper.make_graph(
        nodes,
        "tiny",
        [describe("input", helper.np_dtype_to_tensor_dtype(sample.dtype), ["batch", *sample.shape[1:]])],
        [
            describe("raw", TensorProto.FLOAT, ["batch", *raw_shape]),
            describe("features", TensorProto.FLOAT, ["batch", features]),
        ],
        [numpy_helper.from_array(value.astype(np.float32), name) for name, value in weights.items()],
    )
    return helper.make_model(
        graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)]
    ).SerializeToString()
