"""A new site's examples, run through the graph once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from caveat.arrays import Array, Flags, Floats, Integers
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.ood_causes import surprise
from caveat.bundle.schema import CategoryFeature, Input
from caveat.datasets.examples import Examples
from caveat.engine.predictor import Predictor
from caveat.engine.runtime import INPUT
from caveat.evaluation.observe import labelled_answers, observe
from caveat.inputs.categories import category_key
from caveat.inputs.features import cell_encoder
from caveat.ood.score import OodInputs, OodScore

# Distances to stored examples take this many rows times theirs in memory.
_ROWS_AT_A_TIME = 1024
_PIXELS = 4096


@dataclass(frozen=True)
class Site:
    answers: LabelledAnswers
    """Of the old bundle."""
    sources: dict[str, Array]
    """The tensors that the OOD score's distances are measured on."""
    vacuity: Floats
    always_ood: Flags
    schema: Input
    unknown: dict[str, list[str | None]]
    """For each category feature, each example's category where the model does not know it."""

    @classmethod
    def observe(cls, predictor: Predictor, examples: Examples) -> Self:
        names = {part.source for part in predictor.ood_score.parts if part.kind != "vacuity"}
        names |= {INPUT} if predictor.manifest.input.features else set()
        answers, tensors = [], []
        for chunk, batch, seen in observe(predictor.network, examples, "calibrating"):
            answers.append(
                labelled_answers(predictor.network, chunk, seen, predictor.ood_score(seen)).sampled(_PIXELS)
            )
            # Calibration teaches new categories, but a gap where training saw none stays unfamiliar.
            gaps = [any(value.kind == "missing" for value in values) for values in batch.unseen_values]
            tensors.append([seen.vacuity, seen.always_ood | gaps, *(seen.tensors[name] for name in names)])
        vacuity, always_ood, *sources = map(np.concatenate, zip(*tensors, strict=True))
        return cls(
            LabelledAnswers.join(answers),
            dict(zip(names, sources, strict=True)),
            vacuity,
            always_ood,
            predictor.manifest.input,
            _unknown_categories(predictor.manifest.input, examples.inputs),
        )

    def take(self, rows: Integers) -> Self:
        sources = {name: tensor[rows] for name, tensor in self.sources.items()}
        unknown = {name: [column[row] for row in rows] for name, column in self.unknown.items()}
        return type(self)(
            self.answers[rows], sources, self.vacuity[rows], self.always_ood[rows], self.schema, unknown
        )

    @property
    def groups(self) -> Integers:
        return self.answers.groups

    def values(self, score: OodScore, rows: Integers) -> Floats:
        """Each part's own value, (P, N)."""
        return np.hstack([score.values(seen) for seen in self._seen(rows, np.zeros(len(self.groups)))])

    def ood_scores(self, score: OodScore, rows: Integers, known: Integers) -> Floats:
        """Of `rows`, once the categories of the rows `known` are learned."""
        return np.concatenate([score(seen) for seen in self._seen(rows, self._unseen_given(known))])

    def _unseen_given(self, known: Integers) -> Floats:
        """The surprise of each example's unseen categories. No example learns from its own group.

        Otherwise no ranked example would hold a new category, while later inputs still bring them, and
        the false-alarm promise would break.
        """
        unseen, groups = np.zeros(len(self.groups)), self.groups.tolist()
        surprises = surprise(with_categories(self.schema, self.new_categories()).features)
        for name, column in self.unknown.items():
            holders = defaultdict(set)
            for row in known.tolist():
                holders[category_key(column[row] or "")].add(groups[row])
            for row, category in enumerate(column):
                if category is not None and holders[category_key(category)] <= {groups[row]}:
                    unseen[row] = max(unseen[row], surprises[name])
        return unseen

    def new_categories(self) -> dict[str, tuple[str, ...]]:
        """By feature, each in one spelling."""
        return {
            name: tuple(sorted({category_key(text): text for text in column if text is not None}.values()))
            for name, column in self.unknown.items()
        }

    def _seen(self, rows: Integers, unseen: Floats) -> Iterator[OodInputs]:
        for part in np.array_split(rows, range(_ROWS_AT_A_TIME, len(rows), _ROWS_AT_A_TIME)):
            tensors = {name: tensor[part] for name, tensor in self.sources.items()}
            yield OodInputs(tensors, self.vacuity[part], self.always_ood[part], unseen[part])


def with_categories(schema: Input, categories: dict[str, tuple[str, ...]]) -> Input:
    """A rare category has no column of its own, so the graph's input stays as it was."""
    features = tuple(
        feature.model_copy(update={"rare": feature.rare + categories.get(feature.name, ())})
        if isinstance(feature, CategoryFeature)
        else feature
        for feature in schema.features
    )
    return schema.model_copy(update={"features": features}) if categories else schema


def _unknown_categories(schema: Input, inputs: Sequence[Any]) -> dict[str, list[str | None]]:
    unknown = {}
    for feature in schema.features:
        if isinstance(feature, CategoryFeature):
            _, read, encode = cell_encoder(feature)
            texts = (None if row[feature.name] is None else read(row[feature.name]) for row in inputs)
            column = [None if text is None or encode(text) is not None else text for text in texts]
            if any(text is not None for text in column):
                unknown[feature.name] = column
    return unknown
