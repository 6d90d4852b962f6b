"""What each task's truths are: in a request, in a table or a folder, and in the record."""

from collections.abc import Mapping
from typing import Any

from caveat.bundle.manifest import ModelSpec
from caveat.truths.base import Truths
from caveat.truths.depth import DepthTruths
from caveat.truths.judged import JudgeTruths
from caveat.truths.labels import LabelTruths
from caveat.truths.numbers import NumberTruths, SeveralNumberTruths

__all__ = ["Truths", "described_truths", "truths_of"]

_TRUTHS = {
    truths.task: truths
    for truths in (LabelTruths, NumberTruths, SeveralNumberTruths, DepthTruths, JudgeTruths)
}


def truths_of(spec: ModelSpec) -> Truths:
    return _TRUTHS[spec.task](
        spec.labels,
        [target.name for target in spec.targets],
        spec.label_column,
        list(map(vars, spec.input.features)),
    )


def described_truths(model: Mapping[str, Any]) -> Truths:
    """From what `GET /models/{name}` says."""
    return _TRUTHS[model["task"]](
        model["labels"],
        [target["name"] for target in model["targets"]],
        features=model["input"].get("features", ()),
    )
