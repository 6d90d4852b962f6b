"""The recipe for a text classifier: a WENN head on a frozen sentence encoder."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import orjson
import torch
from pydantic import JsonValue
from torch import Tensor

from caveat.arrays import Array, Integers
from caveat.bundle import Bundle
from caveat.bundle.manifest import ModelSpec
from caveat.bundle.schema import TextInput
from caveat.calibration.finish import finish
from caveat.calibration.fit_ood import Mahalanobis, Vacuity
from caveat.datasets.examples import Examples, Lazy
from caveat.datasets.known import noting_examples
from caveat.datasets.load import DataOptions
from caveat.datasets.splits import split
from caveat.datasets.tables.texts import TextTable, tokenised
from caveat.engine.runtime import Runtime
from caveat.files import Reading
from caveat.inputs import TextEncoder
from caveat.inputs.batch import INPUT, NO_TOKEN, Layout
from caveat.inputs.text import TOKENIZER
from caveat.job import Job
from caveat.kinds.load import load_labelled, load_unlabelled
from caveat.progress import say, warn
from caveat_training.export import export
from caveat_training.fit.run import Run
from caveat_training.losses.dirichlet import BELIEF
from caveat_training.networks.pretrained import DEFAULT_ENCODER
from caveat_training.networks.sentences import SentenceEncoder
from caveat_training.quantise import quantise
from caveat_training.recipes.image_features import checkpointed_features
from caveat_training.recipes.image_fits import fit_enn, fit_wgan
from caveat_training.recipes.image_plans import Rows, on_features
from caveat_training.recipes.start import Start

_SAMPLE = 64
_ENOUGH_EXAMPLES = 240_000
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
    classes = sorted(set(truths))
    job = noting_examples(job, examples)
    parts = split(len(truths), job, truths, examples.groups)
    name = options.backbone or DEFAULT_ENCODER
    backbone = SentenceEncoder(name, options.max_tokens)
    say(f"backbone: {name}, on at most {backbone.max_tokens} tokens")
    if start := Start.of(job, classes):
        start.check_backbone(backbone, "encoder", name)
    schema = TextInput(max_tokens=backbone.max_tokens, column=table.column)
    spec = ModelSpec(
        task="classification",
        method=options.method.upper(),
        input=schema,
        labels=tuple(classes),
        label_column=table.label_column,
        evidence=BELIEF.evidence,
        example=options.example or (job.start.manifest.example if job.start else None),
    )
    encoder = TextEncoder(schema, backbone.tokenizer)
    test = load_labelled(job.test, spec, DataOptions(reading)) if job.test else None
    tokens = _tokens(encoder, examples, backbone.unknown)
    if options.outliers:
        outliers = load_unlabelled(options.outliers, spec, DataOptions(reading))
        say(f"read {len(outliers):,} outliers")
        tokens += tokenised(encoder, outliers)[0]

    run = Run.start(job, orjson.dumps([truths, tokens], option=orjson.OPT_SERIALIZE_NUMPY))
    labels = np.array(list(map({label: at for at, label in enumerate(classes)}.get, truths)))
    rows = Rows(len(classes), labels, parts.train, parts.validation, np.arange(len(truths), len(tokens)))
    extractor = _Extractor(backbone, tokens, parts.train, run)
    epochs = job.epochs or min(40, max(10, _ENOUGH_EXAMPLES // len(parts.train)))
    plan = on_features(extractor, rows, epochs, run, start, backbone.PARTS)
    if options.beta is not None:
        plan = replace(plan, wenn=replace(plan.wenn, beta=options.beta))
    fit_enn(plan, rows, BELIEF, run)
    if options.method == "wenn":
        fit_wgan(plan, rows, BELIEF, run)

    say("exporting the graph")
    examples = replace(examples, outputs=Lazy(range(len(examples)), plan.known_outputs))
    files = {TOKENIZER: backbone.tokenizer}
    return finish(job, spec, plan.graph(), _OOD_PARTS, examples, parts, test, len(parts.train), files)


def _tokens(encoder: TextEncoder, examples: Examples, unknown: int | None) -> list[Array]:
    """Says what of the texts the backbone will not see."""
    tokens, cut = tokenised(encoder, examples)
    if cut:
        say(f"{cut:,} of {len(tokens):,} texts are longer than that, so the model sees only their start")
    if (share := np.mean(np.concatenate(tokens) == unknown)) > 0.02:
        warn(
            f"{share:.0%} of the tokens are unknown to this backbone. For other languages than English, pass "
            "--backbone sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
        )
    return tokens


class _Extractor:
    """The features come from the graph that will be served, which on a CPU is also the fastest way to them."""

    def __init__(self, backbone: SentenceEncoder, tokens: list[Array], train: Integers, run: Run) -> None:
        self._backbone, self._tokens, self._run = backbone, tokens, run
        self._sample = [tokens[row] for row in train[np.linspace(0, len(train) - 1, _SAMPLE, dtype=int)]]

    @cached_property
    def graph(self) -> bytes:
        say("exporting the backbone")
        starts = np.array([np.resize(ids, 4) for ids in self._sample[:: _SAMPLE // 2]])
        return quantise(export(self._backbone, starts, self._backbone.OUTPUTS, any_length=True), self._sample)

    def features(self, rows: Integers) -> Tensor:
        run, shape = self._run, (self._backbone.max_tokens,)
        layouts = {INPUT: Layout(shape, np.int32, ragged=True)}
        runtime = Runtime(self.graph, layouts, "cpu", torch.get_num_threads())

        def summarise(some: Integers) -> Tensor:
            tensor = np.full((len(some), *shape), NO_TOKEN, np.int32)
            for padded, row in zip(tensor, some, strict=True):
                padded[: len(self._tokens[row])] = self._tokens[row]
            return torch.from_numpy(runtime.run({INPUT: tensor})[self._backbone.OUTPUTS[0]])

        # Texts of one length run together.
        ordered = rows[np.argsort([len(self._tokens[row]) for row in rows], kind="stable")]
        blank = torch.zeros(len(self._tokens), self._backbone.width)
        return checkpointed_features(blank, ordered, lambda: (summarise, runtime.max_batch), run)
