"""The tiny models' data as files, and as it would be at a site other than the one that they were made for."""

import csv
from dataclasses import replace

import numpy as np
from PIL import Image

from caveat.bundle import read_bundle
from caveat.engine.predictor import Predictor
from tests import tiny

TARGETS = {"regression": ["price"], "multi_regression": ["price", "weight"], "classification": ["label"]}


def predictor(bundle):
    return Predictor(read_bundle(bundle) if hasattr(bundle, "exists") else bundle, "cpu", threads=1)


def with_inputs(examples, change):
    return replace(examples, inputs=[change(given) for given in examples.inputs])


def with_truths(examples, change):
    return replace(examples, truths=[change(truth) for truth in examples.truths])


def other_plant(count, seed, name="regression"):
    """Three years on, with every target 8 higher."""
    examples = with_inputs(
        tiny.examples(name, count, seed), lambda row: row | {"day": f"2027{row['day'][4:7]}-01"}
    )
    return with_truths(examples, lambda truth: np.add(truth, 8).tolist())


def other_camera(count, seed):
    """Zoomed in, with a colour cast, and with depths 1.3 times as large."""
    examples = tiny.examples("depth", count, seed)
    examples = with_inputs(
        examples, lambda photo: (photo[3:-3, 4:-4] * [1.1, 1, 0.8]).clip(0, 255).astype(np.uint8)
    )
    return with_truths(examples, lambda depth: 1.3 * depth[3:-3, 4:-4])


def save(name, examples, path, labelled=True):
    """In the form that `caveat train` reads. Returns where."""
    if name in TARGETS:
        targets = TARGETS[name] if labelled else []
        with path.with_suffix(".csv").open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow([*examples.inputs[0], *targets])
            for row, truth in zip(examples.inputs, examples.truths, strict=True):
                writer.writerow([*row.values(), *np.ravel(truth)[: len(targets)].tolist()])
        return path.with_suffix(".csv")
    for at, (photo, truth) in enumerate(zip(examples.inputs, examples.truths, strict=True)):
        if not labelled:
            files = {f"{at}.png": photo}
        elif name == "depth":
            room = f"room{at // 2}/{at}.png"
            files = {f"rgb/{room}": photo, f"depth/{room}": np.round(1000 * truth).astype(np.uint16)}
        else:
            files = {f"{truth}/{at}.png": photo}
        for file, pixels in files.items():
            (path / file).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(path / file)
    return path
