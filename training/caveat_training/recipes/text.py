"""The recipe for a text classifier: cross-fitted WENN heads on a frozen sentence encoder."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import orjson
from pydantic import JsonValue
from torch import Tensor, nn

from caveat.bundle import Bundle
from caveat.bundle.manifest import ModelSpec
from caveat.bundle.schema import TextInput
from caveat.calibration.cross_fit import OutOfFold
from caveat.calibration.finish import finish_cross_fitted
from caveat.calibration.fit_ood import Mahalanobis, Vacuity
from caveat.datasets.examples import Examples
from caveat.datasets.known import noting_examples
from caveat.datasets.load import DataOptions
from caveat.datasets.splits import cross_fit
from caveat.datasets.tables.phrases import composed_texts
from caveat.datasets.tables.texts import TextTable, tokenised
from caveat.engine.network import Network
from caveat.files import Reading
from caveat.inputs import TextEncoder
from caveat.inputs.text import TOKENIZER
from caveat.job import Job
from caveat.kinds.load import load_labelled, load_unlabelled
from caveat.progress import say
from caveat_training.export import chain, export
from caveat_training.fit.run import Run
from caveat_training.losses.dirichlet import BELIEF
from caveat_training.networks.served import small_head
from caveat_training.networks.text_heads import Standardise, TextHeads
from caveat_training.recipes.image_fits import fit_enn, fit_wgan
from caveat_training.recipes.image_plans import Rows, head_training
from caveat_training.recipes.start import Start
from caveat_training.recipes.text_features import (
    FromSummaries,
    TextFeatures,
    load_encoder,
    named_outputs,
    report_unread,
)

_ENOUGH_EXAMPLES = 180_000
# The bundle keeps every label's probability for each calibration example.
_MOST_CALIBRATING = 20_000
# Chosen on intents that were kept out of training. Whitening hid them, so this is nearly the angle to a class's mean.
_OOD_PARTS = (Vacuity(), Mahalanobis("embedding", weight=0.5, unit_length=True, shrinkage=30))


@dataclass(frozen=True)
class TextOptions:
    """The flags of `caveat train text`. With none, the recipe chooses."""

    backbone: str | None = None
    max_tokens: int | None = None
    method: str = "wenn"
    beta: float | None = None
    outliers: Path | None = None
    example: dict[str, JsonValue] | None = None


def train_text(job: Job, table: TextTable, options: TextOptions, reading: Reading) -> Bundle:
    examples, truths = table.examples, list(table.examples.truths)
    classes, labels = np.unique(truths, return_inverse=True)
    job = noting_examples(job, examples)
    step = math.ceil(len(truths) / _MOST_CALIBRATING)
    folds = [
        replace(fold, calibration=fold.calibration[::step])
        for fold in cross_fit(len(truths), job, truths, examples.groups)
    ]
    backbone = load_encoder(options.backbone, options.max_tokens)
    if start := Start.of(job, classes.tolist()):
        start.check_backbone(backbone, "encoder", backbone.name)
    schema = TextInput(max_tokens=backbone.max_tokens, column=table.column)
    spec = ModelSpec(
        task="classification",
        method=options.method.upper(),
        input=schema,
        labels=tuple(classes.tolist()),
        label_column=table.label_column,
        evidence=BELIEF.evidence,
        example=options.example or (job.start.manifest.example if job.start else None),
    )
    encoder = TextEncoder(schema, backbone.tokenizer)
    test = load_labelled(job.test, spec, DataOptions(reading)) if job.test else None
    tokens, cut = tokenised(encoder, examples)
    report_unread(backbone, tokens, cut)
    if options.outliers:
        outliers = load_unlabelled(options.outliers, spec, DataOptions(reading))
        say(f"read {len(outliers):,} outliers")
        tokens += tokenised(encoder, outliers)[0]

    run = Run.start(job, orjson.dumps([truths, tokens], option=orjson.OPT_SERIALIZE_NUMPY))
    features = TextFeatures(backbone, tokens, run)
    summaries = features(tokens)
    # It sees no truth, so the folds can share it.
    standardise = Standardise(summaries[: len(truths)], backbone.PARTS)
    if start:
        # A bundle of format 2 has these two at its top.
        standardise.load_state_dict(
            {
                name: start.weights.get(f"standardise.{name}", start.weights.get(name))
                for name in ("centre", "scale")
            }
        )
    standard, heads = standardise(summaries).to(run.device), []
    for at, fold in enumerate(folds):
        rows = Rows(len(classes), labels, fold.train, fold.validation, np.arange(len(truths), len(tokens)))
        heads.append(_fit_head(at, standard, rows, job.epochs, options, run, start))

    say("exporting the graph")
    head_graph = export(TextHeads(standardise, heads), summaries[:4].numpy(), TextHeads.OUTPUTS)
    graph, files = chain(features.graph, head_graph), {TOKENIZER: backbone.tokenizer}
    served = Network(spec, graph, files=files)

    def answering(*some: nn.Module) -> Network:
        own = TextHeads(standardise, some).eval()
        return FromSummaries(served, lambda batch: named_outputs(own, own.OUTPUTS, features(batch.tensor)))

    found = OutOfFold.collect(
        answering(*heads),
        map(answering, heads),
        folds,
        _OOD_PARTS,
        examples,
        None,
        job.origin.seed,
        max(2048, 40 * len(classes)),
    )
    return finish_cross_fitted(
        job, spec, graph, found, test, files, [] if spec.example else _candidates(examples)
    )


def _fit_head(
    fold: int,
    features: Tensor,
    rows: Rows,
    epochs: int | None,
    options: TextOptions,
    run: Run,
    start: Start | None,
) -> nn.Module:
    run.reseed("head", fold)
    # Five narrow heads are as accurate as five wide ones, and cost a request no more than one wide head.
    head = small_head(features.shape[1], min(max(128, rows.classes // 2), 512), rows.classes)
    if start:
        # A bundle of format 2 has one head, which is wider.
        prefix = next(p for p in (f"heads.{fold}.", "heads.0.", "head.") if f"{p}1.bias" in start.weights)
        head = small_head(features.shape[1], len(start.weights[f"{prefix}1.bias"]), rows.classes)
        start.load(head, prefix, last=str(len(head) - 1))
    epochs = epochs or min(30, max(8, _ENOUGH_EXAMPLES // len(rows.train)))
    training = head_training(head, features, rows, epochs, start is not None)
    if options.beta is not None:
        training = replace(training, wenn=replace(training.wenn, beta=options.beta))
    fit_enn(training, rows, BELIEF, run, stage=f"fold {fold + 1}")
    if options.method == "wenn":
        fit_wgan(training, rows, BELIEF, run)
    return head.cpu()


def _candidates(examples: Examples) -> list[dict[str, JsonValue]]:
    """For the bundle's example: texts like those of the commonest labels, and like those of any."""
    pairs = list(zip(examples.inputs, examples.truths, strict=True))
    pools = [
        [x["text"] for x, y in pairs if y == label] for label, _ in Counter(examples.truths).most_common(3)
    ]
    pools.append([given["text"] for given in examples.inputs])
    return [{"text": text} for pool in pools for text in composed_texts(pool, 12)]
