"""Whether the conversion changed the model, and whether DATA can judge it."""

import lightgbm
import numpy as np
import scipy

from caveat.arrays import Array, Flags, Floats
from caveat.errors import CaveatError
from caveat.progress import some, warn
from caveat_training.importers.source import ConversionError, Converted

LEAST_AGREEMENT = 0.998
# Two numbers agree within this share of the one's size, or of the spread of all.
_CLOSE = 1e-4
# Two probabilities within this of each other are a tie, which rounding may break either way.
_TIE = 1e-6
_PEER_ROWS, _PEER_OUTPUTS = 6000, 10
_PEER = {"num_leaves": 12, "min_data_in_leaf": 8, "num_threads": 1, "deterministic": True, "verbose": -1}


def close(found: Floats, own: Floats, slack: Floats | float = 0.0) -> Flags:
    """For each row of two (N, W) matrices. NaN agrees with NaN."""
    spread = np.nan_to_num(own, posinf=0, neginf=0).std(axis=0)
    return np.asarray(np.isclose(found, own, _CLOSE, _CLOSE * spread + slack, equal_nan=True).all(axis=1))


def lead(first: Floats, second: Floats, wanted: Floats) -> float:
    """By how many standard errors the first answers are nearer to `wanted`. Numbers can have long tails."""
    power = 1 if wanted.shape[1] == 1 else 2
    gains = (np.abs(second - wanted) ** power - np.abs(first - wanted) ** power).sum(axis=1)
    return float(gains.sum() / (np.linalg.norm(gains) or 1))


def agreement(source: Converted, found: Floats, own: Array) -> str:
    """Says how well (N, K) probabilities or (N, 1) numbers agree with the source's own, or refuses."""
    gap = ""
    if source.labels:
        same = own[np.arange(len(own)), found.argmax(axis=1)] >= own.max(axis=1) - _TIE
        alike = same
        if not source.margins and np.allclose(own.sum(axis=1), 1, atol=1e-3):
            gaps = np.abs(found - own).max(axis=1)
            gap = f"; the largest gap in a probability is {gaps.max():.2g}"
            # Rounding moves a few by a little. This is another model, though it may name the same labels.
            alike = same & (gaps < 0.25)
    else:
        alike = same = close(found, own)
        gap = f"; the largest gap is {np.abs(found - own).max():.2g}"
    if alike.mean() < LEAST_AGREEMENT:
        raise ConversionError(
            f"once converted, {source.step} answers differently for {(~alike).sum():,} of {len(same):,} examples, "
            f"such as {source.examples.names[int(alike.argmin())]}"
        )
    return (
        f"given the same inputs, the converted graph and {source.name} agree on {same.sum():,} of {len(same):,} "
        f"predictions{gap}"
    )


def require_answers(source: Converted, scores: Floats) -> None:
    if len(lacking := np.flatnonzero(~np.isfinite(scores).all(axis=1))):
        raise CaveatError(
            f"the model gives no finite answer for {len(lacking):,} example(s): "
            f"{some(source.examples.names[at] for at in lacking.tolist())}. Fill their missing values, or "
            "leave them out"
        )


def check_unseen(source: Converted, answers: Floats, truths: Array, rows: Floats | None) -> None:
    """Warns where the model probably trained on DATA. `rows` are its encoded columns, without any score."""
    if sign := _sign_of_training(source, answers, truths, rows):
        warn(
            f"the model probably trained on this data: {sign}. If so, the promises will not hold for new inputs. "
            "Import it with examples that it has never seen"
        )


def _sign_of_training(source: Converted, answers: Floats, truths: Array, rows: Floats | None) -> str | None:
    count = len(truths)
    wanted = np.eye(len(source.labels))[truths] if source.labels else truths[:, None]
    losses, constant = np.square(answers - wanted).sum(axis=1), wanted.var(axis=0).sum()
    wrong = int((answers.argmax(axis=1) != truths).sum())
    peer = _peer_loss(rows, wanted) if rows is not None and wanted.shape[1] <= _PEER_OUTPUTS else None
    if peer is not None and peer < 0.02 * constant and losses.mean() > 1e-9 * constant and source.labels:
        return None  # The labels are easy for any model.
    if peer is not None and peer < 0.9 * constant and losses.mean() < 0.4 * peer and peer > 1e-6 * constant:
        return f"its squared error is {losses.mean() / peer:.0%} of that of a plain model on rows that it has not seen"
    if source.labels and wrong <= count // 1000 and count >= 100:
        return f"it is right on {count - wrong:,} of {count:,} examples"
    if source.labels and source.table and not source.margins:
        # On its own training rows a model is right far more often than its probabilities say.
        expected = float((1 - answers.max(axis=1)).sum())
        if wrong < 0.5 * expected and scipy.stats.poisson.cdf(wrong, expected) < 1e-4:
            return f"it makes {wrong:,} mistakes where its own probabilities expect {expected:,.0f}"
    if source.trained_rows == count and (peer is None or losses.mean() < 0.85 * peer):
        return f"it was fitted to {count:,} rows, and DATA has just as many"
    return None


def _peer_loss(rows: Floats, wanted: Floats) -> float:
    """Of the best of a linear model, trees and their mean, on rows left out."""
    order = np.random.default_rng(0).permutation(len(rows))[:_PEER_ROWS]
    inputs, wanted = np.c_[rows[order].clip(-10, 10), np.ones(len(order))], wanted[order]
    losses = np.zeros(3)
    for rest in np.array_split(np.arange(len(order)), 3):
        train = np.delete(np.arange(len(order)), rest)
        own = inputs[train]
        weights = np.linalg.solve(own.T @ own + 0.1 * np.eye(own.shape[1]), own.T @ wanted[train])
        columns = wanted.T[1:] if wanted.shape[1] == 2 else wanted.T
        boosters = [lightgbm.train(_PEER, lightgbm.Dataset(own, column[train]), 60) for column in columns]
        trees = np.array([booster.predict(inputs[rest]) for booster in boosters]).T
        trees = np.c_[1 - trees, trees] if wanted.shape[1] == 2 else trees
        linear = inputs[rest] @ weights
        losses += [np.square(found - wanted[rest]).sum() for found in (linear, trees, (linear + trees) / 2)]
    return float(losses.min() / len(order))
