"""From a depth folder to a calibrated bundle."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from pydantic import JsonValue

from caveat.bundle import Bundle
from caveat.bundle.manifest import ModelSpec
from caveat.bundle.schema import ImageInput
from caveat.calibration.finish import finish
from caveat.calibration.fit_ood import Mahalanobis, PartRecipe, Vacuity
from caveat.datasets.depth import read_depth
from caveat.datasets.depth_camera import site_camera, trained_camera
from caveat.datasets.examples import Examples
from caveat.datasets.known import noting_examples
from caveat.datasets.splits import Split, split
from caveat.engine.network import RAW
from caveat.files.depth_maps import MILLIMETRES
from caveat.inputs import ImageEncoder
from caveat.job import Job
from caveat.progress import say
from caveat_training.export import check_parity, export
from caveat_training.fit.depth import depth_target, fit_depth
from caveat_training.fit.depth_views import Frames
from caveat_training.fit.run import Run
from caveat_training.losses.methods import REGRESSION_METHODS, regulariser_weights
from caveat_training.losses.nig import NIGLoss
from caveat_training.networks.depth import DepthNetwork
from caveat_training.networks.pretrained import DEFAULT_BACKBONE, Pretrained
from caveat_training.networks.unet import UNet
from caveat_training.quantise import quantise
from caveat_training.recipes.start import GENTLE, Start

UNET = "unet"
# The longer side. A linear probe of DINOv2 reads depth only a little better at 392 pixels, for three times the work.
_SIZE, _UNET_SIZE = 224, 160
_PHOTOS_SEEN = 12_000
_FEWEST_VALIDATING = 30
_SAMPLE = 16
_OUTPUTS = (RAW, "features")
_OOD_PARTS: list[PartRecipe] = [Vacuity(weight=0.1), Mahalanobis("features", shrinkage=0.1)]


@dataclass(frozen=True)
class DepthOptions:
    backbone: str | None = None
    image_size: int | None = None
    depth_scale: float = MILLIMETRES
    field_of_view: float | None = None
    method: str = "ur-ern"
    evidence_weight: float | None = None
    uncertainty_weight: float | None = None
    example: dict[str, JsonValue] | None = None


def train_depth(job: Job, folder: Path, options: DepthOptions) -> Bundle:
    nig = NIGLoss(*regulariser_weights(options.method, options.evidence_weight, options.uncertainty_weight))
    examples = read_depth(folder, options.depth_scale, options.field_of_view)
    job = noting_examples(job, examples)
    parts = _split(examples, job)
    test = read_depth(job.test, options.depth_scale, options.field_of_view) if job.test else None

    torch.manual_seed(job.origin.seed)
    shapes = [truth.shape for truth in examples.truths[:: len(examples) // 50 + 1]]
    earlier = job.start.manifest if job.start else None
    if earlier and isinstance(earlier.input, ImageInput):
        shapes = [(earlier.input.height, earlier.input.width)]
    network, size = _network(options, float(np.median([width / height for height, width in shapes])))
    camera = site_camera(earlier.camera, examples) if earlier and earlier.camera else trained_camera(examples)
    train, validation = (
        Frames(examples.take(rows), size, camera.reference if camera else None)
        for rows in (parts.train, parts.validation)
    )
    epochs = job.epochs or int(np.clip(_PHOTOS_SEEN // len(train), 4, 60))
    target = depth_target(train)
    if start := Start.of(job):
        (target,) = start.bundle.manifest.targets
        _start_from(
            start, network, train.plain(torch.arange(min(_SAMPLE, len(train))), torch.device("cpu"))[0]
        )
    say(f"the model sees {size[1]}×{size[0]} pixels, for at most {epochs} epochs")
    run = Run.start(job, train.fingerprint + validation.fingerprint)
    fit_depth(network, train, validation, nig, epochs, run, target, GENTLE if start else 1)

    say("exporting")
    schema = ImageInput(encoding="upright-padded-bilinear", height=size[0], width=size[1], channels=3)
    spread = parts.train[:: math.ceil(len(parts.train) / _SAMPLE)]
    sample = ImageEncoder(schema).encode(examples.take(spread).inputs).tensor
    graph = quantise(export(network, sample[:3], _OUTPUTS), sample)
    check_parity(network, graph, sample[:3], _OUTPUTS, tolerance=0.25)
    spec = ModelSpec(
        task="depth",
        method=REGRESSION_METHODS[options.method],
        input=schema,
        targets=(target,),
        camera=camera,
        example=options.example or (earlier.example if earlier else None),
    )
    torch.manual_seed(job.origin.seed)
    return finish(job, spec, graph, _OOD_PARTS, examples, parts, test, familiar=train.familiar(2000))


def _start_from(start: Start, network: DepthNetwork | UNet, photos: torch.Tensor) -> None:
    start.load(network, sample=photos)
    if isinstance(network, DepthNetwork):
        network.decoder.recover_place(start.weights.values())


def _split(examples: Examples, job: Job) -> Split:
    """A photo has thousands of truths, so a few validate well enough; and training is short of scenes."""
    parts = split(len(examples), job, groups=examples.groups)
    assert examples.groups is not None
    _, groups, sizes = np.unique(examples.groups[parts.validation], return_inverse=True, return_counts=True)
    # The smallest groups, so that they show many places: one odd room would otherwise choose the epoch.
    order = np.lexsort((groups, sizes[groups]))
    needed = np.isin(groups, groups[order[: max(_FEWEST_VALIDATING, len(examples) // 25)]])
    if spare := int((~needed).sum()):
        say(f"{spare:,} of the validation photos are not needed, and train too")
    train = np.union1d(parts.train, parts.validation[~needed])
    return replace(parts, train=train, validation=parts.validation[needed])


def _network(options: DepthOptions, aspect: float) -> tuple[DepthNetwork | UNet, tuple[int, int]]:
    """The network, and the height and width that it takes, in about the photos' own aspect ratio."""
    unet = (options.backbone or "").lower() in (UNET, "u-net")
    longer = options.image_size or (_UNET_SIZE if unet else _SIZE)
    size = max(16, round(longer / max(aspect, 1))), max(16, round(longer * min(aspect, 1)))
    if unet:
        return UNet(), (16 * round(size[0] / 16), 16 * round(size[1] / 16))
    backbone = Pretrained(options.backbone or DEFAULT_BACKBONE, size)
    return DepthNetwork(backbone), backbone.size
