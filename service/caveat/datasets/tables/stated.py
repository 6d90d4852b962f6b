"""Which column holds an outside model's stated confidence, and on what scale."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from caveat.bundle.schema import ConfidenceScale
from caveat.inputs.answers import read_confidence, stated_number
from caveat.inputs.cells import is_missing, read_text

# The likeliest name comes first.
_NAMES = [
    re.compile(name, re.I)
    for name in ("confiden|certainty", r"prob(abilit|s?(\b|_))|(\b|_)conf(\b|_)", "^score$")
]
_SAMPLE, _LEAST_READABLE = 1000, 0.7


def stated_column(columns: dict[int, tuple[str, Sequence[Any]]]) -> int | None:
    """Among names and cells by their position, the first that is named like a confidence and reads as one."""
    named = (at for pattern in _NAMES for at, (name, _) in columns.items() if pattern.search(name))
    return next((at for at in named if _readable(columns[at][1])), None)


def confidence_scale(texts: Iterable[str]) -> ConfidenceScale:
    """By the plain numbers among them."""
    numbers = np.array(
        [n for text in texts if "%" not in text and (n := stated_number(text)) is not None] or [0]
    )
    if np.mean(numbers < 0) > 0.25:
        return "log"
    high = np.quantile(numbers, 0.95)
    return 1 if np.mean(numbers > 1) < 0.5 else 5 if high <= 5 else 10 if high <= 10 else 100


def _readable(cells: Sequence[Any]) -> bool:
    texts = [read_text(cell) or "" for cell in cells[:: len(cells) // _SAMPLE + 1] if not is_missing(cell)]
    scale = confidence_scale(texts)
    return sum(read_confidence(scale, text) is not None for text in texts) > _LEAST_READABLE * len(texts)
