"""What recorded answers and their truths say of each promise."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import orjson

from caveat.engine.predictor import Predictor
from caveat.errors import InputError
from caveat.heads.rows import joined
from caveat.promises.base import (
    NO_PART,
    Decisions,
    Limits,
    ModelAnswers,
    Outcomes,
    TruthArrays,
    segment_names,
)
from caveat.record.database import Record
from caveat.record.entries import Answer
from caveat.record.reading import get_answer
from caveat.tasks.options import read_options
from caveat.truths import truths_of


def recorded_outcomes(record: Record, predictor: Predictor, answers: Sequence[Answer]) -> dict[str, Outcomes]:
    """Of answers as they were served, each held to its own request's options. There must be at least one."""
    alike = defaultdict[bytes | int, list[int]](list)
    for row, answer in enumerate(answers):
        alike[row if predictor.manifest.has_maps else orjson.dumps(answer.options)].append(row)
    parts = [_outcomes(record, predictor, [answers[row] for row in rows]) for rows in alike.values()]
    order = np.argsort(np.concatenate(list(alike.values())))
    return {name: outcomes[order] for name, outcomes in joined(parts).items()}


def judgeable(predictor: Predictor, answer: Answer) -> bool:
    """Whether the answer and its truth are of this model's task. An earlier model of its name may have had another."""
    spec, result = predictor.manifest, answer.result
    try:
        predictor.network.task.read_back([result])
    except (KeyError, TypeError, ValueError):
        return False
    truths = truths_of(spec)
    return answer.foreign or spec.has_maps or truths.can_give(answer.truth) or truths.is_new(answer.truth)


def _outcomes(record: Record, predictor: Predictor, answers: Sequence[Answer]) -> dict[str, Outcomes]:
    """For answers with the same options. One that was suspended counts as it would have been decided."""
    task, results, stored = (
        predictor.network.task,
        [answer.result for answer in answers],
        truths_of(predictor.manifest),
    )
    try:
        limits = predictor.fitter.limits(read_options(answers[0].options))
    except InputError:  # An earlier version's, which name a label that this one lacks.
        limits = Limits(answers[0].options["confidence"], answers[0].options["false_alarm_rate"])
    segments = {name: at for at, name in enumerate(segment_names(predictor.manifest))}
    prediction, region = task.read_back(results)
    decisions = Decisions(
        prediction,
        np.array([segments.get(result.get("segment", ""), NO_PART) for result in results]),
        accepted=np.array([answer.decided == "accept" for answer in answers]),
        flagged=np.array([result["ood"] for result in results]),
        region=region,
    )
    given = [None if answer.foreign else stored.as_example(answer.truth) for answer in answers]
    truths = TruthArrays(
        task.recorded_truths(given, results), np.array([answer.foreign for answer in answers])
    )
    if predictor.manifest.has_maps and answers[0].version == predictor.bundle.version:
        _answer_again(get_answer(record, answers[0].id), predictor, decisions, truths)
    return predictor.promises.outcomes(limits, decisions, truths)


def _answer_again(
    answer: Answer | None, predictor: Predictor, decisions: Decisions, truths: TruthArrays
) -> None:
    """The record keeps no maps, so the same version draws them again, at the truth's pixels."""
    if answer is None or answer.input is None or not isinstance(answer.truth, np.ndarray):
        return
    with suppress(InputError):  # A limit has been lowered since.
        options, batch = predictor.options(**answer.options), predictor.prepare([answer.input])
        batch.sizes = [size.through(options.field_of_view) for size in batch.sizes]
        opinion = predictor.network.observe(batch).opinion
        forecast, truths.values = predictor.network.task.beside_truths(opinion, [answer.truth])
        again = predictor.promises.decide(
            options.limits, options.fitted, ModelAnswers(forecast, np.zeros(1), np.zeros(1, int))
        )
        decisions.prediction, decisions.region = again.prediction, again.region
