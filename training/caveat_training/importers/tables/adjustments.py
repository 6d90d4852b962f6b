"""What the owner's code does around a table model: to the columns before it, and to its output after it.

Each formula is written once, with ONNX's operators. A `Graph` makes nodes of it, and `in_numpy` computes it.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from caveat.arrays import Floats
from caveat.errors import CaveatError
from caveat.inputs.cells import CellError, quoted, read_lone_number, read_text
from caveat_training.importers.source import Given

Operators = Callable[..., Any]
# What the model learned in place of its target, and how that is undone.
TRANSFORMS: dict[str, tuple[Callable[[Floats], Floats], Callable[[Operators, Any], Any]]] = {
    "log": (np.log, lambda do, x: do("Exp", x)),
    "log1p": (np.log1p, lambda do, x: do("Sub", do("Exp", x), 1.0)),
    "log2": (np.log2, lambda do, x: do("Exp", do("Mul", x, math.log(2)))),
    "log10": (np.log10, lambda do, x: do("Exp", do("Mul", x, math.log(10)))),
    "sqrt": (np.sqrt, lambda do, x: do("Mul", x, x)),
}
_NUMPY: dict[str, Operators] = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Exp": np.exp}
_NUMPY |= {"Log": np.log, "Equal": np.equal, "IsNaN": np.isnan, "Where": np.where}


def in_numpy(operator: str, *inputs: Any) -> Any:
    with np.errstate(all="ignore"):
        return _NUMPY[operator](*inputs)


@dataclass(frozen=True)
class Preparation:
    """Of one column, or with arrays of all columns: gaps are filled, and values are scaled and then shifted."""

    fill: Any = math.nan
    scale: Any = 1.0
    shift: Any = 0.0
    absent: Any = math.nan
    """The result that the model takes for a gap, as XGBoost does the zeros of a sparse matrix."""

    @classmethod
    def by_column(
        cls, given: Given, spelled: Callable[[str], str], taken: Collection[str], worded: Collection[str]
    ) -> dict[str, Self]:
        """For each of the model's columns that a flag changes. Those `taken` hold numbers, and the others words."""
        found: dict[str, dict[str, Any]] = {name: {"absent": 0.0} for name in taken if given.sparse}
        for flag, settings in {"fill": given.fill, "scale": given.scale, "shift": given.shift}.items():
            for setting in sorted(settings, key=lambda each: "=" in each):
                column, _, text = setting.rpartition("=")
                if flag == "fill" and column and spelled(column) in worded:
                    found[spelled(column)] = {"fill": text}
                    continue
                if column and spelled(column) not in taken:
                    raise CaveatError(
                        f"--{flag} {quoted(setting)}: the model takes no numbers from that column"
                    )
                try:
                    value = read_lone_number(given.reading.decimal, text)
                except CellError:
                    value = None
                if value is None or (flag == "scale" and value == 0):
                    raise CaveatError(f"--{flag} {quoted(setting)} must be COLUMN=NUMBER, and no scale is 0")
                for name in [spelled(column)] if column else taken:
                    found.setdefault(name, {})[flag] = value
        return {name: cls(**settings) for name, settings in found.items()}

    @classmethod
    def stacked(cls, columns: Sequence["Preparation"]) -> Self:
        return cls(*np.array([list(vars(column).values()) for column in columns]).T)

    @property
    def rescales(self) -> bool:
        return bool(self.scale != 1 or self.shift != 0)

    def undone(self, code: Any) -> Any:
        return round((code - self.shift) / self.scale, 9) if self.rescales else code

    def of_categories(self, name: str, meanings: list[Any]) -> list[Any]:
        """What the model is given for each category of a column. The last is for a gap."""
        if not isinstance(self.fill, str):
            return list(self(in_numpy, np.array(meanings, float)).round(9))
        if not (named := [each for each in meanings[:-2] if read_text(each) == read_text(self.fill)]):
            raise CaveatError(f"--fill: {quoted(self.fill)} is not a category of {quoted(name)}")
        return [*meanings[:-1], named[0]]

    def __call__(self, do: Operators, values: Any) -> Any:
        filled = do("Where", do("IsNaN", values), self.fill, values)
        scaled = do("Add", do("Mul", filled, self.scale), self.shift)
        return do("Where", do("Equal", scaled, self.absent), math.nan, scaled)


@dataclass(frozen=True)
class Margin:
    """The raw score to which an offset is added."""

    logarithmic: bool = False
    """Whether the prediction is its exponential."""
    base: float = 0.0
    """The constant that an offset replaces, as `base_margin` does XGBoost's `base_score`."""

    def adjusted(
        self,
        do: Operators,
        scores: Any,
        transform: str | None = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Any:
        """From the model's (N, 1) predictions to the owner's. `offset` and `exposure` are (N, 1)."""
        if self.logarithmic and (offset is not None or exposure is not None):
            scores = do("Mul", scores, math.exp(-self.base))
            scores = scores if offset is None else do("Mul", scores, do("Exp", offset))
        elif offset is not None:
            scores = do("Add", scores, do("Sub", offset, self.base))
        scores = TRANSFORMS[transform][1](do, scores) if transform else scores
        return scores if exposure is None else do("Mul", scores, exposure)

    def adjusted_logits(self, do: Operators, logits: Any, offset: Any) -> Any:
        """(N, 2): the offset is in the log odds of the second label."""
        return do("Add", logits, do("Mul", do("Sub", offset, self.base), np.array([0.0, 1.0])))
