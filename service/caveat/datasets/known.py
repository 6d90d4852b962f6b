"""Which examples a model's weights have seen. Those can train its successor, but cannot calibrate or judge it."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from caveat.arrays import Array, Flags
from caveat.bundle import Bundle
from caveat.datasets.examples import Examples, codes
from caveat.job import Job, Known
from caveat.progress import say, warn

FILE = "examples.digests"
"""In a bundle: 8 bytes for each example."""
CALIBRATED = "calibration.digests"
"""The same for the examples of `caveat calibrate`, which the weights have not seen."""
_FEWEST_NEW = 60
_NOTICEABLE, _COMMONER = 0.02, 3
# How many training rows chance is expected to make equal to an example.
_NEVER_BY_CHANCE, _SELDOM_BY_CHANCE = 0.01, 0.3


def noting_examples(job: Job, examples: Examples) -> Job:
    """The job with its `known`. Where too few examples are new to it, the start's weights are given up."""
    digests = _digests(examples)
    fresh = replace(job, known=Known(np.unique(digests).tobytes(), np.zeros(len(digests), bool)))
    if job.start is None or not job.warm:
        return fresh
    if FILE not in job.start.further_files:
        warn(
            f"{job.start.name} does not list the examples that it was trained on. Leave those out of this "
            "data, or the promises will be calibrated on examples that the weights have seen"
        )
    earlier = _listed(job.start)
    seen = _seen(examples, digests, earlier)
    if examples.groups is not None:
        seen = np.isin(examples.groups, examples.groups[seen])
    if seen.any() and (new := int((~seen).sum())) < _FEWEST_NEW:
        warn(
            f"only {new} of these examples are new to {job.start.name}, too few to calibrate on, "
            "so training starts from fresh weights"
        )
        return replace(fresh, warm=False)
    if seen.any():
        say(f"{job.start.name} has seen {seen.sum():,} of these examples, so those only train")
    return replace(job, known=Known(np.union1d(digests, earlier).tobytes(), seen))


def noting_calibration(bundle: Bundle, examples: Examples) -> Bundle:
    listed = np.union1d(_digests(examples), _listed(bundle, CALIBRATED))
    return replace(bundle, further_files=bundle.further_files | {CALIBRATED: listed.tobytes()})


def seen_by(bundles: Sequence[Bundle], examples: Examples, file: str = FILE) -> Flags:
    """Those that the training of any of them was given, as opposed to new ones with the same values."""
    listed = np.unique(np.concatenate([_listed(bundle, file) for bundle in bundles]))
    return _seen(examples, _digests(examples), listed) if len(listed) else np.zeros(len(examples), bool)


def warn_of_seen(bundle: Bundle, examples: Examples, path: Path) -> None:
    if (seen := seen_by([bundle], examples)).mean() >= _NOTICEABLE:
        warn(
            f"{seen.sum():,} of the {len(seen):,} examples in {path.name} were in the training data of "
            f"{bundle.name}, so they make it look better than it is. Use examples that it has not seen"
        )


def _seen(examples: Examples, digests: Array, listed: Array) -> Flags:
    """An example that new data would repeat proves no leak. Of those, the same share counts as of the rest."""
    if not (equal := np.isin(digests, listed)).any():
        return equal
    expected = _by_chance(examples, digests, len(listed))
    seldom = expected < _SELDOM_BY_CHANCE
    beyond_chance = equal[seldom].sum() > _COMMONER * (expected[seldom].sum() + 1)
    recurring = expected >= (1 if beyond_chance else _NEVER_BY_CHANCE)
    seen, doubtful = equal & ~recurring, np.flatnonzero(equal & recurring)
    share = seen.sum() / max(1, (~recurring).sum())
    seen[np.random.default_rng(0).permutation(doubtful)[: math.ceil(share * len(doubtful))]] = True
    return seen


def _by_chance(examples: Examples, digests: Array, trained: int) -> Array:
    """How many training rows would equal each example if it were new. 1 for one far commoner than the rest."""
    if not isinstance(examples.inputs[0], dict):
        return np.zeros(len(digests))
    _, kinds, sizes = np.unique(digests, return_inverse=True, return_counts=True)
    groups = np.arange(len(kinds)) if examples.groups is None else examples.groups
    cases = np.bincount(np.unique(np.c_[kinds, groups], axis=0)[:, 0])
    usual = np.median(cases)
    chance = np.ones(len(kinds))
    for column in map(codes, zip(*(row.values() for row in examples.inputs), strict=True)):
        # Among the other rows, since a copy would vouch for itself.
        chance *= (np.bincount(column)[column] - sizes[kinds]) / len(kinds)
    common = (cases[kinds] >= _COMMONER * usual) | (trained < _FEWEST_NEW and usual >= _COMMONER)
    # Columns that go together make more rows equal than that. The examples' own repeats show how many.
    repeats = np.maximum(cases[kinds] / usual - 1, 0)[~common].sum()
    by_repeats = (repeats - 3 * np.sqrt(repeats)) / len(kinds) ** 2 * (chance > 0)
    return np.where(common, 1, np.maximum(chance, by_repeats) * trained)


def _listed(bundle: Bundle, file: str = FILE) -> Array:
    listed = bundle.further_files.get(file, b"")
    return np.frombuffer(listed, "<u8", len(listed) // 8)


def _digests(examples: Examples) -> Array:
    return np.frombuffer(b"".join(_digest(examples, at) for at in range(len(examples))), "<u8")


def _digest(examples: Examples, at: int) -> bytes:
    given: Any = examples.inputs[at]
    if isinstance(given, Path):
        content = given.read_bytes()
    elif isinstance(given, bytes):
        content = given
    elif isinstance(given, np.ndarray | Image.Image):
        content = given.tobytes()
    else:
        row = sorted(given.items()) if isinstance(given, dict) else given
        content = ascii((row, examples.truths[at])).encode()
    return hashlib.blake2b(content, digest_size=8).digest()
