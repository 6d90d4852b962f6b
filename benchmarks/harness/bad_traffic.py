"""Truths that a repairer must not believe, for any table model. Each function gives (row, truth) pairs."""

import numpy as np


class BadTraffic:
    """`pairs` is a pool of clean (row, truth) pairs, and `number` a numeric feature that training saw no gap in."""

    def __init__(self, model, pairs, number, seed=0):
        self.model, self.pairs, self.number = model, pairs, number
        self.labels, self.random = model.manifest.labels, np.random.default_rng(seed)
        self._order = iter(np.resize(self.random.permutation(len(pairs)), 10**5).tolist())

    def clean(self, count):
        return [self.pairs[next(self._order)] for _ in range(count)]

    def burst(self):
        """One row 60 times, with a truth that its answer just misses."""
        rows = [row for row, _ in self.clean(100)]
        for row, result in zip(rows, self.model.predict(rows), strict=True):
            if not self.labels:
                return [(row, 1.01 * result.interval.upper)] * 60
            if others := sorted(set(self.labels) - set(result.prediction_set)):
                return [(row, others[0])] * 60
        raise ValueError("every set holds every label")

    def jittered_burst(self):
        """The same, where each copy differs a little."""
        return [
            (row | {self.number: row[self.number] + at / 1e4}, t) for at, (row, t) in enumerate(self.burst())
        ]

    def thousandfold(self):
        """30 truths in a wrong unit. A classifier's are coded wrongly."""
        return [(row, self._wrong(truth, 1000)) for row, truth in self.clean(30)]

    def threefold(self):
        """60 in a unit so near that the record takes them."""
        return [(row, self._wrong(truth, 1 / 3)) for row, truth in self.clean(60)]

    def zeros(self):
        return [(row, self.labels[0] if self.labels else 0) for row, _ in self.clean(60)]

    def mixed_up(self):
        rows = [row for row, _ in self.clean(60)]
        return [(row, self.garbage()) for row in rows]

    def junk(self):
        """20 of 60 rows have an absurd value, and a truth."""
        return [(self.absurd(row) if at % 3 == 0 else row, t) for at, (row, t) in enumerate(self.clean(60))]

    def gaps(self):
        """A third of 600 rows lack a number."""
        return [
            (row | {self.number: None} if at % 3 == 0 else row, t)
            for at, (row, t) in enumerate(self.clean(600))
        ]

    def few(self):
        """67 good truths, from which someone asks for a repair."""
        return self.clean(67)

    def in_turn(self):
        return [
            *self.burst(),
            *self.thousandfold(),
            *self.zeros(),
            *self.junk(),
            *self.gaps()[:90],
            *self.few(),
        ]

    def shuffled(self):
        pairs = self.in_turn()
        return [pairs[at] for at in self.random.permutation(len(pairs))]

    def absurd(self, row):
        return row | {self.number: 4000}

    def garbage(self):
        """Any label, or any number in the range of the truths."""
        if self.labels:
            return str(self.random.choice(self.labels))
        truths = [truth for _, truth in self.pairs[:500]]
        return self.random.uniform(min(truths), max(truths))

    def _wrong(self, truth, factor):
        return self.labels[self.labels.index(truth) - 1] if self.labels else factor * truth


CASES = (
    *("burst", "jittered_burst", "thousandfold", "threefold", "zeros", "mixed_up"),
    *("junk", "gaps", "few", "in_turn", "shuffled"),
)


def watched(client, repairer_of, name, pairs, batch=10):
    """Sends the pairs, with the repairer's look after each batch. Yields what it says."""
    repairer = repairer_of()
    for start in range(0, len(pairs), batch):
        rows, truths = zip(*pairs[start : start + batch], strict=True)
        results = client.predict(name, list(rows))
        client.feedback(name, [{"id": r.id, "truth": t} for r, t in zip(results, truths, strict=True)])
        if why := repairer.due():
            yield repairer.repair(why)
        if repairer.outdated:
            repairer = repairer_of()


def quality(model, pairs, junk):
    """On clean pairs, and on junk rows. The score is the interval score, or the mean size of the sets."""
    rows, truths = zip(*pairs, strict=True)
    results, truths = model.predict(list(rows)), np.array(truths)
    predictions = np.array([result.prediction for result in results])
    if model.manifest.labels:
        covered = [truth in result.prediction_set for result, truth in zip(results, truths, strict=True)]
        error, score = np.mean(predictions != truths), np.mean([len(r.prediction_set) for r in results])
    else:
        lower, upper = np.array([(result.interval.lower, result.interval.upper) for result in results]).T
        misses = np.maximum(lower - truths, truths - upper).clip(0)
        covered, score = misses == 0, np.mean(upper - lower + 20 * misses)
        error = np.sqrt(np.mean((predictions - truths) ** 2))
    return {
        "coverage": float(np.mean(covered)),
        "error": float(error),
        "score": float(score),
        "accepted": float(np.mean([result.verdict == "accept" for result in results])),
        "junk flagged": float(np.mean([result.ood for result in model.predict(junk)])),
    }
