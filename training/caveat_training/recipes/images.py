"""The recipe for an image classifier: an evidential network, then WENN's WGAN stage."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from pydantic import JsonValue

from caveat.arrays import Pixels
from caveat.bundle import Bundle
from caveat.bundle.manifest import ModelSpec
from caveat.bundle.schema import ImageInput
from caveat.calibration.finish import finish
from caveat.datasets.examples import Examples, Lazy
from caveat.datasets.images import ImageSet, cache_pixels, read_images
from caveat.datasets.known import noting_examples
from caveat.datasets.splits import split
from caveat.errors import CaveatError
from caveat.job import Job
from caveat.progress import say, some
from caveat_training.fit.run import Run
from caveat_training.losses.dirichlet import BELIEF, OBJECTIVES
from caveat_training.networks.classifiers import NETWORKS
from caveat_training.networks.pretrained import DEFAULT_BACKBONE, Pretrained
from caveat_training.recipes.image_features import Extractor
from caveat_training.recipes.image_fits import Taught, fit_enn, fit_wgan
from caveat_training.recipes.image_plans import Plan, Rows, from_scratch, on_features
from caveat_training.recipes.start import Start

# Networks trained from scratch are small: they see little of a larger image, and take long over it.
_SMALL_SIDE = 64
_PRETRAINED_SIDE = 224
_SHORTEST_SIDE = 16
# A teacher's images are enlarged from small ones, and it sees many. 224 pixels would take four times as long.
_TEACHER_SIDE = 112
_TEACHER_EPOCHS = 10


@dataclass(frozen=True)
class ImageOptions:
    """The flags of `caveat train images`. With none, the recipe chooses."""

    backbone: str | None = None
    image_size: int | None = None
    method: str = "wenn"
    beta: float | None = None
    loss: str = "belief"
    flip: bool = False
    example: dict[str, JsonValue] | None = None
    outliers: Path | None = None
    teacher: str | None = None


def train_images(job: Job, path: Path, options: ImageOptions) -> Bundle:
    if options.beta is not None and options.method == "enn":
        raise CaveatError(
            "--beta has no meaning for enn: it is the weight of the generated outliers, which only wenn uses"
        )
    if options.teacher and options.loss != "belief":
        raise CaveatError("--teacher works only with --loss belief")
    outliers = _read_outliers(options.outliers, path) if options.outliers else None
    images = read_images(path)
    classes, truths = images.classes, list(images.examples.truths)
    if len(classes) < 2:
        raise CaveatError(f'{path} has only the class "{classes[0]}": a classifier needs two or more')
    job.check("classification", classes)
    test = _read_test(job.test, classes) if job.test else None
    job = noting_examples(job, images.examples)
    parts = split(len(truths), job, truths, images.examples.groups)
    schema, backbone = _choose_input(images, options, job.start)
    start = Start.of(job, classes)
    if start and isinstance(backbone, Pretrained):
        start.check_backbone(backbone, "backbone", options.backbone or DEFAULT_BACKBONE)
    teacher = _load_teacher(options.teacher, schema) if options.teacher else None

    run = Run.start(job, images.fingerprint + (outliers.fingerprint if outliers else ""))
    pixels, examples = cache_pixels(images.examples, schema, job.checkpoints / "pixels", outliers)
    labels, foreign = np.searchsorted(classes, truths), np.arange(len(truths), len(pixels))
    rows = Rows(len(classes), labels, parts.train, parts.validation, foreign)
    plan = fit_classifier(backbone, teacher, pixels, rows, options, job.epochs, run, start)

    spec = ModelSpec(
        task="classification",
        method=options.method.upper(),
        input=schema,
        labels=tuple(classes),
        evidence=OBJECTIVES[options.loss].evidence,
        example=options.example or (job.start.manifest.example if job.start else None),
    )
    say("exporting the graph")
    examples = replace(examples, outputs=Lazy(range(len(examples)), plan.known_outputs))
    return finish(job, spec, plan.graph(), plan.ood_parts, examples, parts, test, plan.familiar_examples)


def fit_classifier(
    backbone: str | Pretrained,
    teacher: Pretrained | None,
    pixels: Pixels,
    rows: Rows,
    options: ImageOptions,
    epochs: int | None,
    run: Run,
    start: Start | None = None,
) -> Plan:
    taught = _teach(teacher, pixels, rows, run) if teacher else None
    if isinstance(backbone, Pretrained):
        plan = on_features(Extractor(backbone, pixels, rows.train, run), rows, epochs, run, start)
    else:
        plan = from_scratch(backbone, pixels, rows, epochs, options.flip, run, start)
    if options.beta is not None:
        plan = replace(plan, wenn=replace(plan.wenn, beta=options.beta))
    fit_enn(plan, rows, OBJECTIVES[options.loss], run, taught)
    if options.method == "wenn":
        fit_wgan(plan, rows, OBJECTIVES[options.loss], run)
    return plan


def _read_outliers(path: Path, data: Path) -> ImageSet:
    inner, outer = sorted([path.resolve(), data.resolve()], key=lambda found: -len(found.parts))
    if inner.is_relative_to(outer):
        raise CaveatError(f"--outliers {path} overlaps the training data {data}: keep the two apart")
    outliers = read_images(path, labelled=False)
    say(f"read {len(outliers.examples):,} outliers")
    return outliers


def _load_teacher(name: str, pupil: ImageInput) -> Pretrained:
    scale = _TEACHER_SIDE / max(pupil.height, pupil.width)
    return Pretrained(name, (round(pupil.height * scale), round(pupil.width * scale)))


def _read_test(path: Path, classes: list[str]) -> Examples:
    test = read_images(path)
    if unknown := sorted(set(test.classes) - set(classes)):
        raise CaveatError(f"--test {path} has classes that the training data lacks: {some(unknown)}")
    return test.examples


def _choose_input(
    images: ImageSet, options: ImageOptions, start: Bundle | None
) -> tuple[ImageInput, str | Pretrained]:
    """The model's size, in the images' average proportions; and a network's name, or a loaded backbone."""
    if start and isinstance(kept := start.manifest.input, ImageInput):
        sizes, span = np.array([[kept.height, kept.width]]), kept.sixteen_bit_range
        images = replace(images, sizes=sizes, grey=kept.channels == 1, sixteen_bit_range=span)
    own_side = int(np.median(images.sizes.max(axis=1)))
    name = options.backbone or ("cnn" if images.grey and own_side <= _SMALL_SIDE else DEFAULT_BACKBONE)
    scratch = name.lower().replace("-", "")
    if options.flip and scratch not in NETWORKS:
        raise CaveatError(
            f"--flip has no meaning for {name}, whose features are computed once for each image"
        )
    if options.teacher and scratch not in NETWORKS:
        raise CaveatError(
            f"--teacher is for a network that trains from scratch, which {name} does not: add --backbone resnet10"
        )
    side = options.image_size or (min(own_side, _SMALL_SIDE) if scratch in NETWORKS else _PRETRAINED_SIDE)
    sides = np.exp(np.log(images.sizes).mean(axis=0))
    height, width = (max(_SHORTEST_SIDE, round(side * share)) for share in sides / sides.max())
    backbone: str | Pretrained = scratch
    if scratch not in NETWORKS:
        backbone = Pretrained(name, (height, width))
        height, width = backbone.size
    grey = images.grey and scratch in NETWORKS
    say(f"network: {name}, on {'grey' if grey else 'colour'} images of {width}×{height} pixels")
    span = images.sixteen_bit_range
    return ImageInput(height=height, width=width, channels=1 if grey else 3, sixteen_bit_range=span), backbone


def _teach(teacher: Pretrained, pixels: Pixels, rows: Rows, run: Run) -> Taught:
    """Train a head on the teacher's features, and keep what both say of each image."""
    plan = on_features(Extractor(teacher, pixels, rows.train, run), rows, _TEACHER_EPOCHS, run)
    plan = replace(plan, batch_size=max(plan.batch_size, len(rows.train) // 100))
    fit_enn(plan, rows, BELIEF, run, stage="teacher")
    features = plan.inputs(torch.arange(len(pixels), device=run.device), False)
    with torch.no_grad():
        raw = plan.network(features)
    right = raw.argmax(dim=1).cpu().numpy()[rows.validation] == rows.labels[rows.validation]
    say(f"the teacher is right on {right.mean():.1%} of the validation images")
    return Taught(raw, features)
