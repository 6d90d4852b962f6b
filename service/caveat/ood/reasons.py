"""Why a row is unfamiliar. A reason names features and the range seen in training, and never a training row."""

import math
from itertools import compress

import numpy as np

from caveat.arrays import Flags, Floats
from caveat.bundle.schema import Feature, TableInput
from caveat.inputs.batch import INPUT, Batch, UnseenValue
from caveat.inputs.columns import feature_columns
from caveat.inputs.features import FURTHEST
from caveat.inputs.text_rows import embedding_output
from caveat.ood.score import OodInputs, OodScore
from caveat.tasks.results import Reason

_BELOW, _ABOVE, _MISSING, _COMBINATION = range(1, 5)
_MOST_IN_COMBINATION = 3
# A feature is part of a combination where it holds this share of the squared distance.
_NOTABLE = 0.15
# In spreads above the centre: the distance that 99% of familiar rows stay within.
_USUAL = math.log(99)
# In standard deviations out of range.
_FAR = 3
_UNSEEN = {
    "new_category": "a category that training never saw",
    "missing": "missing, as it never was in training",
}


class Reasons:
    """Names the values that are out of range, then those never seen, those that suit no training row, and odd texts."""

    def __init__(self, schema: TableInput, score: OodScore) -> None:
        self._features, self._columns = schema.features, feature_columns(schema)
        self._starts = np.array([columns.start for columns in self._columns])
        kept = [
            (part, score.arrays[at].references)
            for at, part in enumerate(score.parts)
            if (part.kind, part.source) == ("distance", "input") and score.arrays[at].whitening is None
        ]
        # With no rows to go by, the average one stands in.
        self._rows = (kept[0][1] if kept else np.zeros((1, self._columns[-1].stop))).astype(np.float32)
        self._usual = (kept[0][0].centre + _USUAL * kept[0][0].spread) ** 2 if kept else 0.0
        self._released = score.ranges is None
        # A column that adds no distance, such as one that moves with time, is never a reason.
        self._counts = np.ones(self._rows.shape[1], np.float32)
        self._counts[
            [column for part in score.parts if part.source == "input" for column in part.ignored]
        ] = 0
        self._rows *= self._counts
        self._across = np.ascontiguousarray(self._rows.T)
        self._norms = np.add.reduceat(np.square(self._across), self._starts)
        self._half_norms = self._norms.sum(axis=0) / 2
        # With a 1 before each feature's columns, one product gives 2·x·r − r², for all training rows r.
        self._parts = [
            (slice(own.start + at, own.stop + at + 1), np.vstack([-self._norms[at], 2 * self._across[own]]))
            for at, own in enumerate(self._columns)
        ]
        self._widths = np.array([columns.stop - columns.start for columns in self._columns])
        self._padded = np.arange(self._widths.sum()) + 1 + np.arange(len(self._widths)).repeat(self._widths)
        ranges = np.array(list(map(self._range, self._features, self._starts)))
        self._lowest, self._highest = ranges.clip(-2 * FURTHEST, 2 * FURTHEST).astype(np.float32).T
        self._places = {feature.name: at for at, feature in enumerate(self._features)}
        self._counted = self._counts[self._starts] > 0
        self._gap_columns = np.array([columns.stop - 1 for columns in self._columns])
        self._has_gaps = np.array([bool(feature.missing) for feature in self._features])
        self._worded = np.array([_every_reason(feature) for feature in self._features], object)
        self._score, sources = score, [part.source for part in score.parts]
        self._texts = {
            sources.index(embedding_output(at)): Reason(
                text.name, "unfamiliar_text", "unlike the texts seen in training"
            )
            for at, text in enumerate(schema.texts)
            if embedding_output(at) in sources
        }

    def __call__(self, seen: OodInputs, flagged: list[int], batch: Batch) -> list[list[Reason]]:
        """For each of the batch's `flagged` rows."""
        rows, unseen = seen.tensors[INPUT][flagged], [batch.unseen_values[at] for at in flagged]
        rows = rows.clip(-FURTHEST, FURTHEST).astype(np.float32, copy=False) * self._counts
        firsts = rows[:, self._starts]
        beyond = np.maximum(self._lowest - firsts, firsts - self._highest).clip(0) * self._counted
        never_seen = np.zeros(beyond.shape, bool)
        for at, values in compress(enumerate(unseen), unseen):
            never_seen[at, [self._places[value.feature] for value in values]] = True

        named = (beyond > 0) | never_seen
        texts = self._odd_texts(seen, flagged, explained := named.any(axis=1))
        if self._released:
            weights, odd = self._by_nearest_row(rows)
            odd &= ~never_seen.any(axis=1, keepdims=True)
        else:
            weights = self._by_leaving_out(rows, named, explained | texts.any(axis=1))
            weights, odd = np.where(beyond > 0, _MOST_IN_COMBINATION + beyond, weights), weights > 0
        kinds = odd * np.where(self._has_gaps & (rows[:, self._gap_columns] != 0), _MISSING, _COMBINATION)
        kinds[firsts < self._lowest] = _BELOW
        kinds[firsts > self._highest] = _ABOVE
        order = (-weights).argsort(axis=1, kind="stable")
        kinds = (kinds * (self._counted & ~never_seen))[np.arange(len(rows))[:, None], order]

        found: list[list[Reason]] = [[] for _ in unseen]
        places = kinds.nonzero()
        for at, reason in zip(
            places[0].tolist(), self._worded[order[places], kinds[places]].tolist(), strict=True
        ):
            found[at].append(reason)
        for at, values in compress(enumerate(unseen), unseen):
            # The tail of a familiar column can reach a little out of range, so that follows the unseen values.
            far = self._score.ranges is not None and self._score.ranges(rows[at : at + 1])[0] > _FAR
            place = np.count_nonzero(beyond[at] * ~never_seen[at]) if far else 0
            found[at][place:place] = [Reason(value.feature, value.kind, _unseen(value)) for value in values]
        return (
            [
                [*own, *compress(self._texts.values(), odd)]
                for own, odd in zip(found, texts.tolist(), strict=True)
            ]
            if self._texts
            else found
        )

    def _odd_texts(self, seen: OodInputs, flagged: list[int], explained: Flags) -> Flags:
        """(N, texts): those that are unusual by themselves, or the most unusual part of a row with no other cause."""
        if not self._texts:
            return np.zeros((len(flagged), 0), bool)
        tensors = {name: tensor[flagged] for name, tensor in seen.tensors.items()}
        values = self._score.values(OodInputs(tensors, seen.vacuity[flagged], seen.always_ood, seen.unseen))
        spreads = np.array(
            [(own - part.centre) / part.spread for own, part in zip(values, self._score.parts, strict=True)]
        ).T
        odd: Flags = (spreads > _USUAL) | (
            (spreads == spreads.max(axis=1, keepdims=True)) & ~explained[:, None]
        )
        # With no column that counts, only a text can be the cause.
        own = spreads[:, list(self._texts)]
        alone = (own == own.max(axis=1, keepdims=True)) & ~explained[:, None] & (not self._counted.any())
        named: Flags = odd[:, list(self._texts)] | alone
        return named

    def _by_leaving_out(self, rows: Floats, named: Flags, explained: Flags) -> Floats:
        """(N, F), highest for the first feature of a combination and 0 for a feature in none.

        An odd value decides which training row is nearest, so the distance to that row would blame the others. The
        odd feature is the one without which the row comes nearest to any training row. Features are left out, those
        already `named` first, until the rest is as near as familiar rows are.
        """
        weights, left = np.zeros(named.shape), self._counted & ~named
        going = np.arange(len(rows))
        for weight in range(_MOST_IN_COMBINATION, 0, -1):
            own = rows[going] * left[going].repeat(self._widths, axis=1)
            squares = left[going].astype(np.float32) @ self._norms - 2 * own @ self._across
            nearest = squares.min(axis=1) + np.square(own).sum(axis=1)
            odd = (nearest > self._usual) | ~explained[going]
            if not odd.any():
                break
            going, own, squares = going[odd], own[odd], squares[odd]
            gains = squares.min(axis=1, keepdims=True) - self._nearest_without_each(own, squares)
            gains[~left[going]] = -np.inf
            notable = (gains.max(axis=1) >= _NOTABLE * nearest[odd]) | ~explained[going]
            going, best = going[notable], gains.argmax(axis=1)[notable]
            weights[going, best], left[going, best], explained[going] = weight, False, True
        return weights

    def _nearest_without_each(self, rows: Floats, squares: Floats) -> Floats:
        """(N, F): the least of the (N, M) `squares`, once each feature's part is taken out of them."""
        padded = np.ones((len(rows), rows.shape[1] + len(self._parts)), np.float32)
        padded[:, self._padded] = rows
        least, rest = np.empty((len(self._parts), len(rows)), np.float32), np.empty_like(squares)
        for own, (columns, part) in zip(least, self._parts, strict=True):
            np.matmul(padded[:, columns], part, out=rest)
            rest += squares
            rest.min(axis=1, out=own)
        return least.T - np.add.reduceat(np.square(rows), self._starts, axis=1)

    def _by_nearest_row(self, rows: Floats) -> tuple[Floats, Flags]:
        """As formats 1 and 2 answer: each feature's part in the distance to the nearest row, and which are odd."""
        nearness = rows @ self._across
        nearness -= self._half_norms
        closest = nearness.argmax(axis=1)
        weights = np.add.reduceat(np.square(rows - self._rows[closest]), self._starts, axis=1)
        ranks = np.argsort(np.where(self._counted, -weights, 1), axis=1, kind="stable").argsort(axis=1)
        odd = (ranks < _MOST_IN_COMBINATION) & (weights >= _NOTABLE * weights.sum(axis=1, keepdims=True))
        return weights, odd | (ranks < 2) & ~odd.any(axis=1, keepdims=True)

    def _range(self, feature: Feature, column: int) -> tuple[float, float]:
        if feature.type == "number":
            return (feature.minimum - feature.mean) / feature.scale, (
                feature.maximum - feature.mean
            ) / feature.scale
        if feature.type == "date":  # The manifest has no range for a date. An even spread ends at ±√3.
            return min(self._rows[:, column].min(), -math.sqrt(3)), max(
                self._rows[:, column].max(), math.sqrt(3)
            )
        return -math.inf, math.inf


def _every_reason(feature: Feature) -> list[Reason | None]:
    """By kind. They are made once, since a batch of strange rows would spend more on them than on the graph."""
    return [
        None,
        Reason(feature.name, "out_of_range", _beyond(feature, above=False)),
        Reason(feature.name, "out_of_range", _beyond(feature, above=True)),
        Reason(feature.name, "missing", "missing, as it seldom is in such rows"),
        Reason(feature.name, "combination", "unusual beside the row's other values"),
    ]


def _unseen(value: UnseenValue) -> str:
    return _UNSEEN[value.kind] + (f', though it is close to "{value.like}"' if value.like else "")


def _beyond(feature: Feature, above: bool) -> str:
    if feature.type != "number":
        return f"{'later' if above else 'earlier'} than nearly every date seen in training"
    if above:
        return f"above {feature.maximum:.10g}, the most seen in training"
    return f"below {feature.minimum:.10g}, the least seen in training"
