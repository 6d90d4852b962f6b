"""The order of a table's rows in time, and the features that move with it."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import scipy

from caveat.arrays import Floats
from caveat.errors import CaveatError
from caveat.inputs.categories import category_key
from caveat.inputs.features import seconds
from caveat.progress import some

_IN_STEP = 0.95
_CALENDAR = ("%m", "%V", "%j")


def time_feature(name: str, types: Mapping[str, str]) -> str:
    """The feature that `--time` names, in any letter case. `types` has the type of each."""
    possible = [feature for feature, kind in types.items() if kind in ("date", "number")]
    for same in (str, category_key):
        if named := [feature for feature in possible if same(feature) == same(name)]:
            return named[0]
    raise CaveatError(
        f"--time {name} must name a date or number feature, and there are: {some(possible, 20) or 'none'}"
    )


def moments(values: Sequence[Any]) -> Floats:
    """Dates as seconds, numbers as they are, and NaN for a gap."""
    return np.array([seconds(datetime.fromisoformat(v)) if isinstance(v, str) else v for v in values], float)


def passing(time: str, columns: Mapping[str, Sequence[Any]]) -> list[str]:
    """Of `columns`, which are dates and numbers, those that the passing of `time` alone takes to new values.

    They are those that keep step with it, such as a running number or the year, and its month or week.
    """
    clock = moments(columns[time])
    dates = [datetime.fromisoformat(v) for v in columns[time] if isinstance(v, str)]
    calendar = [np.array([int(date.strftime(part)) for date in dates]) for part in _CALENDAR if dates]
    calendar += [(months + 2) // 3 for months in calendar[:1]]

    def passes(values: Floats) -> bool:
        known = ~np.isnan(clock + values)
        if any(np.array_equal(values[~np.isnan(clock)], part) for part in calendar):
            return True
        if len(np.unique(values[known])) < 2 or len(np.unique(clock[known])) < 2:
            return False
        steps = np.diff(values[known][np.lexsort((values[known], clock[known]))])
        return bool(
            (steps >= 0).all() or abs(scipy.stats.spearmanr(clock[known], values[known])[0]) > _IN_STEP
        )

    return [name for name, values in columns.items() if name == time or passes(moments(values))]
