"""The recipe for a judge: from a log of an outside model's answers to a calibrated bundle."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from caveat.arrays import Floats
from caveat.bundle import Bundle
from caveat.bundle.manifest import ModelSpec
from caveat.bundle.schema import TableInput
from caveat.calibration.cross_fit import OutOfFold
from caveat.calibration.finish import finish_cross_fitted
from caveat.calibration.fit_ood import Neighbours, Range
from caveat.calibration.lone_values import LoneValues
from caveat.datasets.known import noting_examples
from caveat.datasets.load import DataOptions
from caveat.datasets.splits import Split
from caveat.datasets.tables.judged import JudgedTable
from caveat.engine.network import Network
from caveat.files import Reading
from caveat.heads.judged import Judged, doubts_from
from caveat.inputs.answers import PLACE, answer_key, places
from caveat.inputs.cells import quoted
from caveat.inputs.columns import feature_columns
from caveat.job import Job
from caveat.kinds.load import load_labelled
from caveat.progress import say
from caveat_training.export import export
from caveat_training.fit.penalised import Scales, Trial, fit_penalised, seen_by, simplest_supported
from caveat_training.fit.run import Run
from caveat_training.networks.judge import (
    ANSWER,
    COLUMNS,
    CURVE,
    STATED,
    Judge,
    JudgeInputs,
    ServedJudge,
)
from caveat_training.recipes.row_texts import RowTexts
from caveat_training.recipes.tables.splits import split_table
from caveat_training.recipes.text_features import FromSummaries, load_encoder, named_outputs

_FEW_ROWS = 5000
_STATED_SCALE, _TEXT_SCALE = 2.0, 0.02
_FURTHER_SCALES = {ANSWER: 0.5, CURVE: 0.15, COLUMNS: 0.2}
# So many rows with one answer from the judge can decide a threshold by themselves.
_LEAST_TIED, _LEAST_TIED_SHARE = 20, 0.02


@dataclass(frozen=True)
class FittedJudge:
    served: ServedJudge
    """With the mean of the folds' weights."""
    scales: Scales
    odds: Floats
    """To calibrate on: each row's log odds of being right."""


def train_judge(
    job: Job,
    judged: JudgedTable,
    reading: Reading,
    backbone: str | None = None,
    max_tokens: int | None = None,
) -> Bundle:
    table, examples = judged.table, judged.table.examples()
    # With more folds, each is closer to the judge that is served. That matters while the rows are few.
    job = replace(
        job, warm=False, device="cpu", coverage="overall", folds=10 if len(examples) <= _FEW_ROWS else 5
    )
    job = noting_examples(job, examples)
    folds = split_table(table, job, strata=judged.right.astype(str).tolist())
    encoder = load_encoder(backbone, max_tokens) if table.has_texts else None
    schema = TableInput(
        features=judged.features,
        missing_values=table.missing_values,
        max_tokens=encoder.max_tokens if encoder else None,
    )
    spec = ModelSpec(
        task="judge",
        method="logistic regression",
        input=schema,
        labels=judged.labels,
        label_column=table.targets[0].name,
    )
    test = load_labelled(job.test, spec, DataOptions(reading)) if job.test else None
    texts = RowTexts(schema, encoder, examples, Run.start(job, repr([c.values for c in table.features])))
    fitted = fit_judge(judged, schema, texts, folds)
    say(f"cross-validation supports a judge that reads {_described(fitted, schema)}")

    say("exporting the graph")
    served = fitted.served
    graph = texts.graph(export(served, texts.inputs[:32].numpy(), served.outputs))
    network = FromSummaries(
        Network(spec, graph, files=texts.files),
        lambda batch: named_outputs(served, served.outputs, texts.joined(batch)),
    )
    # The OOD score sees no truth, so one network serves for every fold. Its doubts are then replaced.
    parts = [distance := _row_distance(schema), Range(schema), *texts.ood_parts]
    lone = LoneValues.of(table, schema, texts.inputs[:, : texts.columns.columns].numpy(), distance.ignored)
    found = OutOfFold.collect(network, [network] * len(folds), folds, parts, examples, lone, job.origin.seed)
    assert isinstance(found.answers.forecast, Judged)
    found.answers.forecast.doubts = doubts_from(
        fitted.odds[np.concatenate([fold.calibration for fold in folds])]
    )
    surest = np.argsort(-fitted.odds)[: len(examples) // 10 : len(examples) // 100 + 1]
    candidates = texts.candidates([_as_example(examples.inputs[at], schema) for at in surest.tolist()])
    return finish_cross_fitted(job, spec, graph, found, test, texts.files, candidates)


def fit_judge(
    judged: JudgedTable, schema: TableInput, texts: RowTexts, folds: Sequence[Split]
) -> FittedJudge:
    labelled, known = bool(judged.labels), places(judged.labels)
    inputs = JudgeInputs(schema, labelled, texts.columns, texts.inputs)
    answers = 1 + next(len(feature.categories) for feature in schema.features if feature.type == "answer")
    right = torch.tensor(judged.right, dtype=torch.float32)
    truths = torch.tensor([known.get(answer_key(truth or ""), -1) for truth in judged.known_truths])
    # But for its own truth, such a row's answer would not have been a label. New rows bring those as often.
    joined, counts = texts.inputs.clone(), Counter(truths.tolist())
    joined[
        judged.right & [truth >= 0 and counts[truth] == 1 for truth in truths.tolist()], inputs.answer[PLACE]
    ] = 0
    given, first, groups, _ = inputs(joined)
    instead = truths.where(right == 0, -1)
    widths = {name: group.shape[1] for name, group in groups.items()}

    def out_of_fold(models: Sequence[Judge]) -> Tensor:
        columns, odds = torch.cat([groups[name] for name in models[0].groups], dim=1), torch.zeros(len(right))
        for model, own in zip(models, (fold.calibration for fold in folds), strict=True):
            odds[own] = model(given[own], first[own], columns[own])[0]
        return odds

    def trial(scales: Scales) -> Trial[Judge]:
        columns = [given, first, torch.cat([groups[name] for name in scales], dim=1), right, instead]
        models = [Judge(scales, widths, answers, labelled) for _ in folds]
        for model, rows in zip(models, map(seen_by, folds), strict=True):
            fit_penalised(model, model.loss, [column[rows] for column in columns])
        return Trial(
            scales, models, binary_cross_entropy_with_logits(out_of_fold(models), right, reduction="none")
        )

    further = {name: _FURTHER_SCALES.get(name, _TEXT_SCALE) for name in groups if name != STATED}
    chosen = simplest_supported(trial, {STATED: _STATED_SCALE}, further)
    served = ServedJudge(inputs, chosen.mean_model(), given.bincount(minlength=answers).float()).eval()
    together = served(joined)[0][:, 0].numpy()
    # The folds differ a little, and would part rows that the served judge accepts together or not at all. The stated
    # confidence alone orders the rows with no help from their truths.
    _, kinds, sizes = np.unique(doubts_from(together), return_inverse=True, return_counts=True)
    tied = (sizes[kinds] >= max(_LEAST_TIED, _LEAST_TIED_SHARE * len(right))) | (len(chosen.scales) == 1)
    return FittedJudge(served, chosen.scales, np.where(tied, together, out_of_fold(chosen.models).numpy()))


def _row_distance(schema: TableInput) -> Neighbours:
    """Over the ordinary columns. Any answer and confidence is familiar with any other, and so is any date."""
    pairs = list(zip(schema.features, feature_columns(schema), strict=True))
    ignored = [
        at
        for feature, own in pairs
        for at in range(own.start, own.stop)
        if feature.type not in ("number", "category", "boolean")
    ]
    some_count = len(ignored) < pairs[-1][1].stop
    return Neighbours("input", neighbours=1, references=2048 if some_count else 1, ignored=tuple(ignored))


def _described(fitted: FittedJudge, schema: TableInput) -> str:
    inputs = fitted.served.inputs
    names = {
        STATED: "the stated confidence" * bool(inputs.stated),
        ANSWER: "the answer",
        COLUMNS: "the other columns",
    }
    names |= {
        output: quoted(text.name) for output, text in zip(inputs.texts.outputs, schema.texts, strict=True)
    }
    used = [words for name, words in names.items() if words and name in fitted.scales]
    unused = [
        words
        for name, words in names.items()
        if words and name not in fitted.scales and (name != COLUMNS or inputs.others)
    ]
    return (", ".join(used) or "nothing") + (f"; it gains nothing from {', '.join(unused)}" if unused else "")


def _as_example(row: dict[str, Any], schema: TableInput) -> dict[str, Any]:
    """A free answer may be a person's name, so only one that the bundle lists anyway is shown."""
    feature = next(feature for feature in schema.features if feature.type == "answer")
    return row if row[feature.name] in feature.categories else row | {feature.name: "an answer"}
