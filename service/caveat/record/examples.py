"""A record's audited truths as examples. The others are of answers that people chose, which are no fair sample."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import compress, islice
from typing import Any

import numpy as np

from caveat.bundle.schema import ImageInput
from caveat.datasets.examples import Examples, Lazy
from caveat.engine.predictor import Predictor
from caveat.errors import InputError, RecordUnavailableError
from caveat.inputs import ImageEncoder
from caveat.kinds import InputKind, kind_of
from caveat.lens import PhotoSize
from caveat.record.cases import case_key, fair_sample, first_of_each_case
from caveat.record.database import Record
from caveat.record.entries import Answer
from caveat.record.reading import audit_of, find_answers, get_answer, model_spec
from caveat.truths import Truths, truths_of

# The service has taken the photo, under its own limit.
_SIZE_READER = ImageEncoder(ImageInput(height=8, width=8, channels=3), max_pixels=2**40)


@dataclass
class Recorded:
    answers: list[Answer]
    """Oldest first. Images are read from the record again when they are needed."""
    examples: Examples
    outside: Examples
    """The foreign inputs, whose truth is None, and those of labels that the model lacks."""
    left_out: Counter[str] = field(default_factory=Counter)
    """How many, by the reason."""

    def take(self, rows: Iterable[int]) -> "Recorded":
        rows = list(rows)
        return Recorded(
            [self.answers[row] for row in rows], self.examples.take(rows), self.outside, self.left_out
        )

    @property
    def foreign(self) -> Examples:
        return self.outside.take([row for row, truth in enumerate(self.outside.truths) if truth is None])

    def notes(self) -> list[str]:
        return [f"left out {count:,} audited answer(s) {why}" for why, count in self.left_out.items()]


def read_recorded(
    record: Record, model: str, predictor: Predictor, since: float | None = None, most: int | None = None
) -> Recorded:
    """The `most` latest that `predictor` can be judged on, whichever version answered them.

    They are a fair sample of distinct cases, as in the live audit.
    """
    model_spec(record, model)  # Names the record's models, if this is none of them.
    left_out = Counter[str]()
    sizes: dict[str, PhotoSize] = {}
    kind, truths = kind_of(predictor.manifest.input), truths_of(predictor.manifest)

    def usable() -> Iterator[tuple[Answer, int]]:
        for answer in find_answers(record, model, since=since, audit=True, labelled=True, newest_first=True):
            if why := _restore(answer, predictor, kind, truths):
                left_out[why] += 1
                continue
            key = case_key(answer)
            if truths.maps:
                size = _SIZE_READER.read(answer.input)[1]
                sizes[answer.id], answer.truth = size.through(answer.options.get("field_of_view")), None
            if isinstance(answer.input, bytes):
                answer.input = None
            yield answer, key

    found = list(islice(usable(), most))[::-1]
    first = first_of_each_case(np.array([key for _, key in found], int), predictor.promises.answers)
    cases = [answer for answer, _ in compress(found, first)]
    fair = np.ones(len(cases), bool)
    for version in {answer.version for answer in cases}:
        own = [row for row, answer in enumerate(cases) if answer.version == version]
        ids, verdicts = [cases[row].id for row in own], [cases[row].decided for row in own]
        fair[own] = fair_sample(audit_of(record, model, version), ids, verdicts)
    left_out["of a case that was sent before"] = len(found) - len(cases)
    left_out["of the verdicts that get their truth more often than the rest"] = int((~fair).sum())
    answers, outside = list[Answer](), list[Answer]()
    for answer in compress(cases, fair):
        (outside if answer.foreign or truths.is_new(answer.truth) else answers).append(answer)
    return Recorded(
        answers,
        _examples(record, truths, answers, np.arange(len(answers)), sizes),
        _examples(record, truths, outside, None, sizes),
        +left_out,
    )


def has_model(record: Record, model: str) -> bool:
    return next(find_answers(record, model, whole=False, page=1), None) is not None


def _restore(answer: Answer, predictor: Predictor, kind: InputKind[Any], truths: Truths) -> str | None:
    """Gives the answer's input the form that a file's has. Returns why the model cannot be judged on it."""
    if answer.input is None:
        return "whose input was not kept"
    try:
        answer.input = kind.restored(answer.input)
        if not isinstance(answer.input, bytes):  # Decoding is slow, and any image model takes any image.
            predictor.prepare([answer.input])
    except InputError:
        return "whose input this model does not take"
    usable = answer.foreign or truths.can_give(answer.truth) or truths.is_new(answer.truth)
    return None if usable else "whose truth this model cannot give"


def _examples(
    record: Record, truths: Truths, answers: list[Answer], groups: Any, sizes: dict[str, PhotoSize]
) -> Examples:
    def whole(answer: Answer) -> Answer:
        if (found := get_answer(record, answer.id)) is None or found.input is None:
            raise RecordUnavailableError(
                f"the answer {answer.id} was removed from the record meanwhile: try again"
            )
        return found

    def truth(answer: Answer) -> Any:
        if answer.foreign:
            return None
        return truths.as_example(
            truths.beside((whole(answer) if truths.maps else answer).truth, answer.input)
        )

    inputs = Lazy(answers, lambda answer: whole(answer).input if answer.input is None else answer.input)
    names, own = [f"answer {answer.id}" for answer in answers], [sizes[a.id] for a in answers if sizes]
    return Examples(inputs, Lazy(answers, truth), names, groups, sizes=own or None)
