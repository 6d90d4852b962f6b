"""An ONNX image classifier."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import onnx

from caveat.arrays import Array, Pixels
from caveat.bundle.schema import ImageInput
from caveat.datasets.examples import Examples
from caveat.datasets.images import read_images
from caveat.engine.runtime import INPUT
from caveat.errors import CaveatError
from caveat.inputs import ImageEncoder
from caveat.progress import progress, say, warn
from caveat_training.importers.graph import FLOAT, Graph
from caveat_training.importers.labels import match_labels
from caveat_training.importers.onnx_file import Input, OnnxFile, open_session
from caveat_training.importers.source import FEATURES, SCORES, ConversionError, Converted, Given

_SAMPLE, _BATCH = 96, 16
_LAYERS = ("Gemm", "MatMul", "Conv")
# The mean and the deviation, on a scale of 0 to 1.
_USUAL = [
    ((0.0,), (1.0,)),
    ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ((0.5,), (0.5,)),
    ((0.0,), (1 / 255,)),
]
# The bundle keeps their covariance.
_MOST_FEATURES = 2048


@dataclass(frozen=True)
class Scaling:
    """From uint8 (N, H, W, C) to what the graph takes."""

    taken: Input
    channels_first: bool
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)

    @property
    def terms(self) -> tuple[Array, Array]:
        return 255 * np.array(self.mean, np.float32), 255 * np.array(self.std, np.float32)

    def __call__(self, pixels: Pixels) -> dict[str, Array]:
        values = (pixels - self.terms[0]) / self.terms[1] if self.taken.dtype.kind == "f" else pixels
        values = values.transpose(0, 3, 1, 2) if self.channels_first else values
        return {self.taken.name: np.ascontiguousarray(values, self.taken.dtype)}

    def written(self, graph: Graph) -> str:
        values = graph.cast(INPUT, FLOAT)
        if self.taken.dtype.kind == "f":
            values = graph("Div", graph("Sub", values, self.terms[0]), self.terms[1])
        values = graph("Transpose", values, perm=[0, 3, 1, 2]) if self.channels_first else values
        return graph.cast(values, self.taken.kind)

    def __str__(self) -> str:
        mean, std = (",".join(f"{value:.4g}" for value in values) for values in (self.mean, self.std))
        return f"--pixel-mean {mean} --pixel-std {std}"


def convert(given: Given, file: OnnxFile) -> Converted:
    if not given.data.is_dir() and given.data.suffix.lower() != ".npz":
        raise CaveatError(
            f"{file.path.name} takes images, so DATA must be a folder of classes or an .npz file"
        )
    images = read_images(given.data)
    schema, scaling = _input(given, file)
    schema = schema.model_copy(update={"sixteen_bit_range": images.sixteen_bit_range})
    some = np.linspace(0, len(images.examples) - 1, min(_SAMPLE, len(images.examples)), dtype=int)
    sample = ImageEncoder(schema).encode(images.examples.take(some).inputs).tensor
    alone = file.needs_solitude(scaling(sample))

    def outputs(scaling: Scaling, pixels: Pixels) -> dict[str, Array]:
        runs = [file.run(scaling(pixels[at : at + _BATCH]), alone) for at in range(0, len(pixels), _BATCH)]
        return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}

    scores = file.scores(outputs(scaling, sample), len(given.labels or images.classes))
    labels, examples, guessed = match_labels(given, file.classes, max(2, scores.width), images.examples)
    if scaling.taken.dtype.kind == "f" and not given.pixel_mean + given.pixel_std:
        truths = np.array([labels.index(truth) for truth in examples.take(some).truths])
        usual = [replace(scaling, mean=mean, std=std) for mean, std in _USUAL if len(mean) <= schema.channels]
        scaling = _likeliest({each: scores.of(outputs(each, sample)[scores.name]) for each in usual}, truths)

    def own() -> Array:
        return np.concatenate(
            [scores.of(outputs(scaling, part)[scores.name]) for part in _pixels(examples, schema)]
        )

    graph = Graph.taking((schema.height, schema.width, schema.channels), onnx.TensorProto.UINT8)
    features = _features(file.model, scores.name)
    inner = file.embedded(graph, {scaling.taken.name: scaling.written(graph)})
    logits = graph.logits(graph.matrix(inner + scores.name, scores.width), scores.width, scores.probabilities)
    summary = graph("Flatten", inner + features, axis=1) if features else logits
    shape = open_session(graph.finished({FEATURES: summary})).run(None, {INPUT: sample[:1]})[0].shape
    if not features or shape[0] != 1 or shape[1] > _MOST_FEATURES:
        say(f"no last layer of at most {_MOST_FEATURES:,} inputs was found, so the OOD score uses the logits")
        summary = logits
    content = graph.finished({SCORES: graph.cast(logits, FLOAT), FEATURES: graph.cast(summary, FLOAT)})
    return Converted(
        "ONNX", schema, content, labels, examples, own, example=given.example, alone=alone, guessed=guessed
    )


def _input(given: Given, file: OnnxFile) -> tuple[ImageInput, Scaling]:
    taken = file.inputs[0]
    first = taken.shape[1] in (1, 3)
    channels, *sides = taken.shape[1:] if first else (taken.shape[3], *taken.shape[1:3])
    if len(file.inputs) > 1 or channels not in (1, 3):
        raise ConversionError(f"{file.path.name} must take one tensor of images, with 1 or 3 channels")
    if (None in sides) == (given.image_size is None):
        raise CaveatError(
            f"{file.path.name} takes images of any size: give the side that it trained on as --image-size"
            if None in sides
            else f"--image-size has no meaning for {file.path.name}, which takes {sides[1]}×{sides[0]} pixels"
        )
    scaling = Scaling(taken, first, given.pixel_mean or (0.0,), given.pixel_std or (1.0,))
    if {len(scaling.mean), len(scaling.std)} - {1, channels} or min(scaling.std) <= 0:
        raise CaveatError(
            f"--pixel-mean and --pixel-std take one number, or {channels}; a deviation is above 0"
        )
    if taken.dtype.kind != "f" and given.pixel_mean + given.pixel_std:
        raise CaveatError(
            f"--pixel-mean and --pixel-std have no meaning for {file.path.name}, which takes integers"
        )
    height, width = (side or given.image_size for side in sides)
    return ImageInput.model_validate({"height": height, "width": width, "channels": channels}), scaling


def _likeliest(tried: dict[Scaling, Array], truths: Array) -> Scaling:
    """An ONNX file does not say how its pixels were scaled. A later way must be clearly better than an earlier."""
    right = {each: found.argmax(axis=1) == truths for each, found in tried.items()}
    best, *others = tried
    for other in others:
        gains = 1 * right[other] - right[best]
        best = other if gains.sum() > np.linalg.norm(gains) else best
    figures = "; ".join(f"{each}: {own.mean():.0%}" for each, own in right.items())
    say(f"accuracy on {len(truths)} images, by how their pixels are scaled: {figures}")
    warn(
        f"an ONNX file does not say how to scale pixels, and {best} is a guess. Pass those that it trained with"
    )
    return best


def _pixels(examples: Examples, schema: ImageInput) -> Iterator[Pixels]:
    with progress("running the source", len(examples), delay=2) as bar:
        for chunk in examples.chunks(_BATCH):
            yield ImageEncoder(schema).encode(chunk.inputs).tensor
            bar.update(len(chunk))


def _features(model: onnx.ModelProto, output: str) -> str | None:
    """What the last layer takes."""
    makers = {name: node for node in model.graph.node for name in node.output if node.op_type != "Constant"}
    while (node := makers.get(output)) and (inputs := [name for name in node.input if name in makers]):
        if node.op_type in _LAYERS:
            return inputs[0] if inputs[0] == node.input[0] else None
        output = inputs[0]
    return None
