"""How well a column's values suit the thresholds at which trees split an input, and which column suits which."""

from collections.abc import Callable

import numpy as np
import scipy

from caveat.arrays import Floats, Integers
from caveat_training.importers.checks import lead

# Values that suit the splits worse by more than this are not what the model trained on.
SAME_MISFIT = 0.15
# The search moves only the inputs that matter most, and swaps for a lead of this many standard errors.
_MOVED, _WORTH_A_SWAP = 8, 2.5


def best_order(misfits: Floats, answers: Callable[[Integers], Floats], wanted: Floats) -> Integers:
    """Gives each input the column that suits its splits, and then swaps two columns for as long as that helps.

    `misfits` has a row for each of the model's inputs, and a column for each of DATA's.
    """
    places = np.arange(len(misfits))
    allowed = misfits <= misfits.diagonal()[:, None] + SAME_MISFIT

    def swapped(order: Integers, first: int, second: int) -> Integers:
        return order[np.where(places == first, second, np.where(places == second, first, places))]

    def best(orders: list[Integers]) -> tuple[Integers, Floats]:
        tried = ((each, answers(each)) for each in orders)
        return min(tried, key=lambda pair: np.nan_to_num(np.square(pair[1] - wanted).mean(), nan=np.inf))

    suited = scipy.optimize.linear_sum_assignment(misfits - SAME_MISFIT * np.eye(len(places)))[1]
    order, own = best([places, suited])
    moves = [
        np.abs(answers(swapped(order, at, at - 1 if at else 1)) - own).mean() for at in range(len(places))
    ]
    for _ in range(_MOVED):
        before = order
        for first in np.argsort(moves)[::-1][:_MOVED].tolist():
            others = np.flatnonzero(allowed[first, order] & allowed[:, order[first]])
            other, found = best([order, *(swapped(order, first, second) for second in others.tolist())])
            if lead(found, own, wanted) > _WORTH_A_SWAP:
                order, own = other, found
        if order is before:
            break
    return order


def distinct_values(values: Floats) -> Floats:
    return np.unique(values[~np.isnan(values)])


def crowding(distinct: Floats, splits: Floats) -> float:
    """The largest share of the values that no split tells apart."""
    return float(np.bincount(np.searchsorted(splits, distinct)).max() / len(distinct))


def misfit(distinct: Floats, splits: Floats | None) -> float:
    """From 0, where every split parts the values and they part evenly, to 2."""
    if splits is None or not len(distinct):
        return 0.0
    useful = len(set(np.searchsorted(distinct, splits, "right").tolist()) - {0, len(distinct)})
    return 1 - useful / len(splits) + crowding(distinct, splits)
