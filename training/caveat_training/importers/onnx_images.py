"""An ONNX image classifier."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import onnx

from caveat.arrays import Array, Floats, Integers, Pixels
from caveat.bundle.schema import ImageInput, Resize
from caveat.datasets.examples import Examples
from caveat.datasets.images import read_images
from caveat.engine.runtime import INPUT
from caveat.errors import CaveatError
from caveat.inputs import ImageEncoder
from caveat.inputs.cells import quoted
from caveat.progress import progress, say
from caveat_training.importers.graph import FLOAT, Graph
from caveat_training.importers.labels import match_labels
from caveat_training.importers.onnx_file import Input, OnnxFile, open_session
from caveat_training.importers.source import (
    FEATURES,
    SCORES,
    SOFTMAX,
    Alternative,
    ConversionError,
    Converted,
    Given,
)

_SAMPLE, _BATCH = 96, 16
# Other ways to prepare the images are tried on more of them, the smaller they are.
_FEWEST_TRIED, _PIXELS_TRIED = 256, 2**21
# A model that is given the wrong pixels answers with one label far more often than it is true.
_MOST_EXCESS = 0.25
_LAYERS = ("Gemm", "MatMul", "Conv")
# The mean and the deviation, on a scale of 0 to 1.
_USUAL = [
    ((0.0,), (1.0,)),
    ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ((0.5,), (0.5,)),
    ((0.0,), (1 / 255,)),
]
# As Caffe and Keras's ResNet and VGG have them, in the order blue, green, red.
_CAFFE = (0.4076, 0.458, 0.485), (1 / 255,)
# How much larger than its crop an image is usually made.
_ZOOMS = (1, 256 / 224, 4 / 3, 1.6, 2)
_GREY = np.array([[0.299], [0.587], [0.114]], np.float32)
# The bundle keeps their covariance.
_MOST_FEATURES = 2048


@dataclass(frozen=True)
class Scaling:
    """From uint8 (N, H, W, C) to what the graph takes."""

    taken: Input
    channels_first: bool
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    bgr: bool = False
    """The mean and the deviation are in the graph's order of the channels."""

    @property
    def channels(self) -> int | None:
        return self.taken.shape[1 if self.channels_first else 3]

    @property
    def terms(self) -> tuple[Array, Array]:
        return 255 * np.array(self.mean, np.float32), 255 * np.array(self.std, np.float32)

    def mixing(self, channels: int) -> Array | None:
        """From an image's channels to the graph's. A crop is always made in colour."""
        return _GREY if channels != self.channels else np.eye(3, dtype=np.float32)[::-1] if self.bgr else None

    def __call__(self, pixels: Pixels) -> dict[str, Array]:
        values: Array = (
            pixels if (mixing := self.mixing(pixels.shape[3])) is None else (pixels @ mixing).round()
        )
        values = (values - self.terms[0]) / self.terms[1] if self.taken.dtype.kind == "f" else values
        values = values.transpose(0, 3, 1, 2) if self.channels_first else values
        return {self.taken.name: np.ascontiguousarray(values, self.taken.dtype)}

    def written(self, graph: Graph, channels: int) -> str:
        values = graph.cast(INPUT, FLOAT)
        if (mixing := self.mixing(channels)) is not None:
            values = graph("Round", graph("MatMul", values, mixing))
        if self.taken.dtype.kind == "f":
            values = graph("Div", graph("Sub", values, self.terms[0]), self.terms[1])
        values = graph("Transpose", values, perm=[0, 3, 1, 2]) if self.channels_first else values
        return graph.cast(values, self.taken.kind)

    def __str__(self) -> str:
        mean, std = (",".join(f"{value:.4g}" for value in values) for values in (self.mean, self.std))
        flags = [f"--pixel-mean {mean} --pixel-std {std}"] if self.taken.dtype.kind == "f" else []
        return " ".join([*flags, "--channel-order bgr"] if self.bgr else flags)

    def usual(self) -> list["Scaling"]:
        ways = [
            replace(self, mean=mean, std=std) for mean, std in _USUAL if len(mean) <= (self.channels or 1)
        ]
        return ways if self.taken.dtype.kind == "f" else [self]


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
    alone = file.needs_batch_of_one(scaling(sample))
    scores = file.scores(
        file.run(scaling(sample[:_BATCH]), alone), len(given.labels or images.classes), given.output
    )
    labels, examples, guessed = match_labels(given, file.classes, max(2, scores.width), images.examples)

    def answers(scaling: Scaling, pixels: Pixels) -> Array:
        parts = (scaling(pixels[at : at + _BATCH]) for at in range(0, len(pixels), _BATCH))
        return np.concatenate([scores.of(file.run(part, alone)[scores.name]) for part in parts])

    doubts = []
    assumed = [SOFTMAX] if scores.kind == "logits" and scores.width > 1 and not given.output else []
    if scaling.taken.dtype.kind == "f" and not given.pixel_mean + given.pixel_std:
        truths = np.array([labels.index(truth) for truth in examples.take(some).truths])
        tried = {each: answers(each, sample) for each in scaling.usual()}
        scaling = _likeliest(tried, truths)
        assumed.append(f"pixels are scaled by {scaling}, which is a guess")
        chosen, true = (
            np.bincount(each, minlength=len(labels)) for each in (tried[scaling].argmax(axis=1), truths)
        )
        if (chosen - true)[at := int((chosen - true).argmax())] > _MOST_EXCESS * len(truths):
            doubts.append(
                f"with the best of the usual scalings, the model calls {chosen[at]} of {len(truths)} images "
                f"{quoted(labels[at])}, where {true[at]} are. Pass its own --pixel-mean and --pixel-std"
            )
    if scaling.channels == 3 and not given.channel_order:
        assumed.append("the channels are red, green and blue, in that order (--channel-order)")
    if not given.resize:
        assumed.append(
            f"the whole image is squeezed to {schema.width}×{schema.height}, with no crop (--resize)"
        )

    def own() -> Array:
        return np.concatenate([answers(scaling, part) for part in _pixels(examples, schema)])

    def alternatives(rows: Integers, _: Floats, __: Floats) -> Iterator[Alternative]:
        inputs = examples.take(rows).inputs
        pixels = ImageEncoder(schema).encode(inputs).tensor
        for other in _other_scalings(given, scaling, sample):
            cause = (
                "its pixels are scaled otherwise" if other.bgr == scaling.bgr else "its channels are reversed"
            )
            yield Alternative(
                cause, f"pass those that it trained with, which are about {other}", answers(other, pixels)
            )
        for zoom in () if given.resize and not given.predictions else _ZOOMS:
            side = round(zoom * max(schema.height, schema.width))
            cropped = ImageEncoder(_cropping(schema, side)).encode(inputs).tensor
            if not np.array_equal(cropped, pixels):
                remedy = f"pass the side that it trained with, which is about --resize {side}"
                yield Alternative("it sees a centre crop of each image", remedy, answers(scaling, cropped))

    graph = Graph.taking((schema.height, schema.width, schema.channels), onnx.TensorProto.UINT8)
    features = _features(file.model, scores.name)
    inner = file.embedded(graph, {scaling.taken.name: scaling.written(graph, schema.channels)})
    logits = scores.logits(graph, inner)
    summary = graph("Flatten", inner + features, axis=1) if features else logits
    shape = open_session(graph.finished({FEATURES: summary})).run(None, {INPUT: sample[:1]})[0].shape
    if not features or shape[0] != 1 or shape[1] > _MOST_FEATURES:
        say(f"no last layer of at most {_MOST_FEATURES:,} inputs was found, so the OOD score uses the logits")
        summary = logits
    content = graph.finished({SCORES: graph.cast(logits, FLOAT), FEATURES: graph.cast(summary, FLOAT)})
    return Converted(
        "ONNX",
        schema,
        content,
        labels,
        examples,
        own,
        example=given.example,
        alone=alone,
        guessed=guessed,
        alternatives=alternatives,
        most_tried=max(_FEWEST_TRIED, _PIXELS_TRIED // max(schema.height * schema.width, 32**2)),
        doubts=doubts,
        assumed=assumed,
    )


def _other_scalings(given: Given, scaling: Scaling, pixels: Pixels) -> list[Scaling]:
    """What a flag states is doubted only where the owner's predictions can settle it."""
    ways, checked = [scaling], bool(given.predictions)
    if scaling.taken.dtype.kind == "f" and (checked or not given.pixel_mean + given.pixel_std):
        mean, std = (
            tuple(each(pixels, axis=(0, 1, 2))[: scaling.channels] / 255) for each in (np.mean, np.std)
        )
        ways += [*scaling.usual(), replace(scaling, mean=mean, std=std)]
    if scaling.channels == 3 and (checked or not given.channel_order):
        caffe = [replace(scaling, mean=_CAFFE[0], std=_CAFFE[1], bgr=True)] if len(ways) > 1 else []
        # The owner may have reversed the channels before scaling them, or after.
        ways += [
            replace(way, mean=way.mean[::step], std=way.std[::step], bgr=not way.bgr)
            for way in ways
            for step in (-1, 1)
        ] + caffe
    return list(dict.fromkeys(ways))[1:]


def _cropping(schema: ImageInput, resized: int | tuple[int, int]) -> ImageInput:
    resize = Resize(to=resized, filter="bilinear")
    return schema.model_copy(update={"encoding": "upright-resized-cropped", "channels": 3, "resize": resize})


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
    scaling = Scaling(
        taken, first, given.pixel_mean or (0.0,), given.pixel_std or (1.0,), given.channel_order == "bgr"
    )
    if {len(scaling.mean), len(scaling.std)} - {1, channels} or min(scaling.std) <= 0:
        raise CaveatError(
            f"--pixel-mean and --pixel-std take one number, or {channels}; a deviation is above 0"
        )
    if taken.dtype.kind != "f" and given.pixel_mean + given.pixel_std:
        raise CaveatError(
            f"--pixel-mean and --pixel-std have no meaning for {file.path.name}, which takes integers"
        )
    if given.channel_order and channels == 1:
        raise CaveatError(f"--channel-order has no meaning for {file.path.name}, which takes grey images")
    height, width = (side or given.image_size for side in sides)
    schema = ImageInput.model_validate({"height": height, "width": width, "channels": channels})
    if given.resize and given.resize < max(schema.height, schema.width):
        raise CaveatError(
            f"--resize {given.resize} is smaller than the {width}×{height} pixels that are cut out"
        )
    if given.resize or channels == 3:
        # The plain encoding decodes a large JPEG at a reduced size, which gives other pixels than the owner's.
        schema = _cropping(schema, given.resize or (schema.height, schema.width))
    return schema, scaling


def _likeliest(tried: dict[Scaling, Array], truths: Array) -> Scaling:
    """An ONNX file does not say how its pixels were scaled. A later way must be clearly better than an earlier."""
    right = {each: found.argmax(axis=1) == truths for each, found in tried.items()}
    best, *others = tried
    for other in others:
        gains = 1 * right[other] - right[best]
        best = other if gains.sum() > np.linalg.norm(gains) else best
    figures = "; ".join(f"{each}: {own.mean():.0%}" for each, own in right.items())
    say(f"accuracy on {len(truths)} images, by how their pixels are scaled: {figures}")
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
