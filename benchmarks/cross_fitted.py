"""The third promise under cross-fitting, where theory does not quite give it.

Each draw is a new table whose true probabilities are known. A cheap learner goes through the product's own folds
and promise, its folds answer together as in a served graph, and the error among the accepted is then exact but
for the 10,000 new rows that it is averaged over.
"""

import io
from contextlib import redirect_stderr
from pathlib import Path

import lightgbm
import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from caveat.bundle.manifest import Origin
from caveat.datasets.splits import cross_fit
from caveat.heads.forecast import Labels
from caveat.job import Job
from caveat.promises.accepted_error import most_doubt

LEVELS = (0.05, 0.1)


def linear(rows, labels):
    return LogisticRegression().fit(rows, labels).decision_function


def trees(rows, labels):
    settings = {
        "objective": "binary",
        "learning_rate": 0.25,
        "num_leaves": 8,
        "num_threads": 1,
        "verbose": -1,
    }
    booster = lightgbm.train(settings, lightgbm.Dataset(rows, labels), 20)
    return lambda new: booster.predict(new, raw_score=True, num_threads=1)


def table(count, random):
    rows = random.normal(size=(count, 10))
    return rows, expit(2 * rows[:, 0] - rows[:, 1] + rows[:, 2] * rows[:, 3] - 0.8)


def forecast(logits):
    return Labels(expit(np.c_[-logits, logits]))


def draw(learn, count, seed):
    """For each level: the share of new rows that is accepted, and the true error among those."""
    random = np.random.default_rng(seed)
    rows, chances = table(count, random)
    labels, logits, models = (random.random(count) < chances).astype(int), np.zeros(count), []
    with redirect_stderr(io.StringIO()):
        folds = cross_fit(count, Job(Path(), Origin(seed=seed)), labels.astype(str))
    for fold in folds:
        models.append(learn(rows[fold.train], labels[fold.train]))
        logits[fold.calibration] = models[-1](rows[fold.calibration])
    said = forecast(logits)
    doubts, wrong = said.scores(said.prediction), 1.0 * (said.prediction != labels)
    limits = [most_doubt(doubts, wrong, np.arange(count), level) for level in LEVELS]

    rows, chances = table(10_000, random)
    served = forecast(np.mean([model(rows) for model in models], axis=0))
    errors = np.where(served.prediction, 1 - chances, chances)
    accepted = [served.scores(served.prediction) <= limit for limit in limits]
    return [(taken.mean(), errors[taken].mean() if taken.any() else 0) for taken in accepted]


def simulate(cases=((linear, 300), (linear, 3000), (trees, 1000)), draws=200):
    found = {}
    for learn, count in cases:
        shares, errors = np.array([draw(learn, count, seed) for seed in range(draws)]).T
        for level, share, error in zip(LEVELS, shares, errors, strict=True):
            name = f"{learn.__name__}, {count:,} rows, max_error {level}"
            found[name] = {"broken": np.mean(error > level), "accepted": share.mean()}
    return found
