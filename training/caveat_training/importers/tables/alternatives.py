"""Other ways in which the owner may have run a table model, and the signs of them in DATA and in the trees."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import scipy

from caveat.arrays import Floats, Integers
from caveat.inputs.cells import quoted
from caveat.progress import some
from caveat_training.importers.source import Alternative
from caveat_training.importers.tables.adjustments import TRANSFORMS, Margin, Preparation, in_numpy
from caveat_training.importers.tables.reading import Data
from caveat_training.importers.tables.splits import SAME_MISFIT, best_order, crowding, distinct_values, misfit

_FEWEST_SPLITS, _FEWEST_VALUES, _MOST_CODES = 5, 10, 100
# Values and splits that differ in size by this factor are in different units.
_OTHER_UNIT = 5
_MOST_MARKS = 4
_AVERAGES: dict[str, Callable[[Floats], float]] = {"median": np.nanmedian, "mean": np.nanmean}
# The misfit of one column that has nothing to do with its splits is above this.
_NO_FIT = 1.5
_SEARCHED_ROWS = 500
# An alternative's cause and remedy, the columns that it changes, and whether it is suspected.
_Change = tuple[str, str, dict[str, Floats], bool]


@dataclass(frozen=True)
class Alternatives:
    data: Data
    values: Mapping[str, Floats]
    """DATA's numbers and numeric codes, for each such column that the model takes, in the model's order."""
    words: Mapping[str, Floats]
    """For each other column that it takes, the place of each row's category, or NaN."""
    splits: Mapping[str, Floats]
    """The thresholds at which trees split a column, for those that reach them directly."""
    answers: Callable[[Integers, Mapping[str, Floats]], Floats]
    """The model's probabilities or numbers for some of DATA's rows, with other values in some columns."""
    margin: Margin
    unnamed: list[str]
    """The columns that a model with no names for them was given, unless `--feature` ordered them."""

    def __call__(self, rows: Integers, scores: Floats, wanted: Floats) -> Iterator[Alternative]:
        values = {name: own[rows] for name, own in self.values.items()}
        free = {name: values[name] for name in self._unscaled}
        rescaled = [change for change in self._units(free) if self._suits_splits(change[2], values)]
        for cause, remedy, changed, suspected in (*self._gaps(values), *self._word_gaps(rows), *rescaled):
            yield Alternative(cause, remedy, self.answers(rows, changed), suspected)
        if self.unnamed and len(values) > 1:
            yield from self._orders(rows, values, wanted)
        yield from self._outputs(rows, scores, wanted)

    def doubts(self) -> list[str]:
        found = [
            f"DATA's {quoted(name)} runs from {np.nanmin(self.values[name]):.4g} to "
            f"{np.nanmax(self.values[name]):.4g}, but the trees split it between {self.splits[name][0]:.4g} and "
            f"{self.splits[name][-1]:.4g}. If a scaler or your own code changed it, pass --scale and --shift"
            for name in self._factors
        ]
        for column in self.data.table.features:
            known, held = set(self.data.known.get(column.name, ())), list(filter(None, column.values))
            # Dates and other values that only move on are new in any DATA.
            if len(known) > 1 and held and self.data.header.type(column.name) != "date":
                new = [value for value in held if value not in known]
                if 2 * len(new) > len(held) and 2 * len(known - set(held)) > len(known):
                    found.append(
                        f"most rows of {quoted(column.name)} have categories that the model does not know, such as "
                        f"{quoted(new[0])}: it knows {some(map(quoted, sorted(known)))}. Write them as it does"
                    )
        order = ", and if the columns are in another order, pass --feature for each" if self.unnamed else ""
        return [doubt + order for doubt in found]

    def assumed(self) -> list[str]:
        given, cells, found = self.data.header.given, self.data.header.cells, []
        if len(self.unnamed) > 1:
            found.append(
                f"the model's columns are {some(map(quoted, self.unnamed), 12)}, in that order (--feature)"
            )
        if self._unscaled:
            found.append("no column was scaled or recoded before it reached the model (--scale, --shift)")
        if percents := [
            n for n in self._unscaled if any(str(cell).strip().endswith("%") for cell in cells[n])
        ]:
            found.append(f"15% in {some(map(quoted, percents))} was 0.15 to the model, and not 15 (--scale)")
        filled = [name for name, own in self.data.preparations.items() if own.fill == own.fill]
        if gaps := [
            n for n, own in {**self.values, **self.words}.items() if n not in filled and np.isnan(own).any()
        ]:
            found.append(f"the gaps in {some(map(quoted, gaps))} reached the model unfilled (--fill)")
        if not self.data.table.labelled and not (given.target_transform or given.offset or given.exposure):
            found.append("the model's output is the target itself (--target-transform, --offset, --exposure)")
        return found

    @property
    def _unscaled(self) -> list[str]:
        return [name for name in self.values if not self.data.preparations.get(name, Preparation()).rescales]

    @cached_property
    def _factors(self) -> dict[str, float]:
        """For each column that is in another unit than its splits, the power of ten between the two."""
        found: dict[str, float] = {}
        for name in filter(self.splits.__contains__, self._unscaled):
            values, splits = distinct_values(self.values[name]), self.splits[name]
            if (
                len(splits) >= _FEWEST_SPLITS
                and len(values) >= _FEWEST_VALUES
                and crowding(values, splits) > 0.9
            ):
                ratio = np.log10(np.median(np.abs(splits)) / np.median(np.abs(values)))
                found |= {name: 10.0 ** round(ratio)} if abs(ratio) > np.log10(_OTHER_UNIT) else {}
        return found

    def _suits_splits(self, changed: dict[str, Floats], values: dict[str, Floats]) -> bool:
        new, old = (
            np.mean([misfit(distinct_values(each[name]), self.splits.get(name)) for name in changed])
            for each in (changed, values)
        )
        return bool(new <= old + SAME_MISFIT)

    def _counts_from_zero(self, name: str) -> bool:
        """Whether the model knows the code 0, which DATA lacks, and not DATA's highest code."""
        highest, known = np.nanmax(self.values[name]), self.data.known.get(name, ())
        if name in self.splits:
            return bool(0 <= self.splits[name][0] < 1 and self.splits[name][-1] < highest - 1)
        return "0" in known and f"{highest:.0f}" not in known

    def _gaps(self, values: dict[str, Floats]) -> Iterator[_Change]:
        def without(mark: float) -> dict[str, Floats]:
            return {name: np.where(own == mark, np.nan, own) for name, own in values.items()}

        if any((own == 0).any() for own in values.values()):
            # Trees that split a column of zeros and ones elsewhere than between the two were shown no zeros.
            flags = [own for name, own in self.splits.items() if set(distinct_values(values[name])) == {0, 1}]
            suspected = any(own[0] >= 1 or own[-1] < 0 for own in flags)
            yield (
                "zeros are missing values, as in XGBoost's sparse matrices",
                "pass --sparse",
                without(0),
                suspected,
            )
        # A mark such as -999 is the lowest or the highest value of its column, and recurs.
        ends = [own[(own == np.nanmin(own)) | (own == np.nanmax(own))] for own in _filled(values).values()]
        marks, counts = np.unique(np.concatenate([[], *ends]), return_counts=True)
        likely = [
            mark for mark in marks[counts > 2] if mark == -1 or set(f"{abs(mark):g}") == {"9"} or mark <= -99
        ]
        for mark in sorted(likely, key=abs, reverse=True)[:_MOST_MARKS]:
            yield f"{mark:g} stands for a missing value", f"pass --missing={mark:g}", without(mark), False
        gappy = {name: own for name, own in _filled(values).items() if np.isnan(own).any()}
        fills = {f"{fill}": dict.fromkeys(gappy, float(fill)) for fill in (0, -1, -999)}
        for name, average in _AVERAGES.items():
            fills[f"the {name}"] = {column: float(average(own)) for column, own in gappy.items()}
        for name, fill in fills.items() if gappy else ():
            changed = {column: np.where(np.isnan(own), fill[column], own) for column, own in gappy.items()}
            remedy = f"pass the values that training used, which are about {_flags('fill', fill)}"
            yield f"its gaps are filled with {name}", remedy, changed, False

    def _word_gaps(self, rows: Integers) -> Iterator[_Change]:
        """A fill is the commonest category, or one such as "Unknown" that only the model knows."""
        for name, places in _filled(dict(self.words)).items():
            if not np.isnan(places).any():
                continue
            categories = self.data.meanings[name][:-2]
            counts = np.bincount(places[~np.isnan(places)].astype(int), minlength=len(categories))
            for at in (counts.argmax(), *np.flatnonzero(counts == 0)[:_MOST_MARKS]):
                remedy = f"pass --fill {shlex.quote(f'{name}={categories[at]}')}"
                changed = {name: np.nan_to_num(places[rows], nan=float(at))}
                yield f"the gaps in {quoted(name)} are filled", remedy, changed, False

    def _units(self, values: dict[str, Floats]) -> Iterator[_Change]:
        values = _filled(values)
        shares = {
            n: 100.0
            for n, own in values.items()
            if np.nanmax(np.abs(own)) <= 2 and len(distinct_values(own)) > 2
        }
        factors = {name: factor for name, factor in shares.items() if name not in self.splits} | self._factors
        # Columns that are each off by another factor speak of a scaler or of another order, and not of a unit.
        for group in _alone_and_together(list(factors)) if len(set(self._factors.values())) < 2 else ():
            remedy = f"pass {_flags('scale', {name: factors[name] for name in group})}"
            changed = {name: values[name] * factors[name] for name in group}
            suspected = set(group) <= set(self._factors)
            yield f"it trained on {some(map(quoted, group))} in another unit", remedy, changed, suspected
        codes = [
            name
            for name, own in values.items()
            if np.nanmin(own) == 1 and 1 < np.nanmax(own) <= _MOST_CODES and not (own % 1 > 0).any()
        ]
        from_zero = list(filter(self._counts_from_zero, codes))
        for group in (*_alone_and_together(codes), *[from_zero] * bool(from_zero)):
            remedy = f"pass {_flags('shift', dict.fromkeys(group, -1))}"
            changed = {name: values[name] - 1 for name in group}
            yield f"the codes of {some(map(quoted, group))} start at 0", remedy, changed, group is from_zero
        numbers = {n: own for n, own in values.items() if n not in self.data.meanings and np.nanstd(own) > 0}
        remedy = "save the scaler and the model as one Pipeline, or pass --scale and --shift for each column"
        scalers = {
            "standardised": {n: (own - np.nanmean(own)) / np.nanstd(own) for n, own in numbers.items()},
            "scaled from 0 to 1": {
                n: (own - np.nanmin(own)) / np.ptp(distinct_values(own)) for n, own in numbers.items()
            },
        }
        for name, changed in scalers.items() if numbers else ():
            yield (
                f"its columns are {name}, as by a scaler outside the model",
                remedy,
                changed,
                len(self._factors) > 1,
            )

    def _orders(self, rows: Integers, values: dict[str, Floats], wanted: Floats) -> Iterator[Alternative]:
        names, places = list(values), np.arange(len(values))

        def answers(order: Integers, count: int) -> Floats:
            moved = {name: values[names[at]][:count] for name, at in zip(names, order, strict=True)}
            return self.answers(rows[:count], moved)

        distinct = [distinct_values(own) for own in values.values()]
        misfits = np.array([[misfit(own, self.splits.get(name)) for own in distinct] for name in names])
        count = min(_SEARCHED_ROWS, len(rows) // 2)
        order = best_order(misfits, partial(answers, count=count), wanted[:count])
        if (order != places).any():
            placed = {name: names[at] for name, at in zip(names, order, strict=True)}
            flags = " ".join(f"--feature {shlex.quote(placed.get(name, name))}" for name in self.unnamed)
            yield Alternative(
                "its columns are in another order",
                f"name them in the model's order, which seems to be {flags}",
                answers(order, len(rows)),
                suspected=misfits[places, order].sum() < np.trace(misfits) - _NO_FIT,
            )

    def _outputs(self, rows: Integers, scores: Floats, wanted: Floats) -> Iterator[Alternative]:
        given, margin, labelled = self.data.header.given, self.margin, self.data.table.labelled
        if given.target_transform or given.offset or given.exposure or scores.shape[1] > 2:
            return
        for name, (forward, _) in () if labelled else TRANSFORMS.items():
            near = abs(scores.mean() - forward(wanted).mean()) < 0.2 * abs(scores.mean() - wanted.mean())
            found = margin.adjusted(in_numpy, scores, name)
            yield Alternative(
                f"it learned the {name} of the target", f"pass --target-transform {name}", found, near
            )
        if not labelled and wanted.min() >= 0 and wanted.max() <= 1 and not 0 <= scores.mean() <= 1:
            yield Alternative("it gives logits", "pass --output logits", scipy.special.expit(scores), True)
        if not given.scores:
            yield from self._offsets(rows, scores, wanted)

    def _offsets(self, rows: Integers, scores: Floats, wanted: Floats) -> Iterator[Alternative]:
        margin, labelled = self.margin, self.data.table.labelled

        def with_offset(column: Floats) -> Floats:
            if labelled:
                return np.asarray(
                    scipy.special.softmax(margin.adjusted_logits(in_numpy, scores, column), axis=1)
                )
            return np.asarray(margin.adjusted(in_numpy, scores, offset=column))

        taken = {name: own for name, own in self.values.items() if margin.logarithmic}
        for name, own in (self.data.spare_numbers() | taken).items():
            column, cause = own[rows, None], f"it trained with an offset from {quoted(name)}"
            if not labelled:
                exposed = margin.adjusted(in_numpy, scores, exposure=column)
                yield Alternative(cause, f"pass --exposure {shlex.quote(name)}", exposed)
            # Any column that tells of the truth helps a little. An offset helps most at just its own size.
            tried = [with_offset(column.mean() + size * (column - column.mean())) for size in (1, 0.5, 2)]
            if np.argmin([np.square(found - wanted).mean() for found in tried]) == 0:
                yield Alternative(cause, f"pass --offset {shlex.quote(name)}", tried[0])


def _filled(columns: dict[str, Floats]) -> dict[str, Floats]:
    return {name: values for name, values in columns.items() if not np.isnan(values).all()}


def _alone_and_together(names: list[str]) -> list[list[str]]:
    return [[name] for name in names] + [names] * (len(names) > 1)


def _flags(flag: str, values: Mapping[str, float]) -> str:
    return " ".join(f"--{flag} {shlex.quote(f'{name}={value:.6g}')}" for name, value in values.items())
