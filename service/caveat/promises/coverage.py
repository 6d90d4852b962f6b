"""The interval or set holds the truth, at the asked `confidence`."""

import math
from collections.abc import Callable

import numpy as np

from caveat.arrays import Floats
from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.manifest import Manifest
from caveat.heads.forecast import BANDS
from caveat.heads.regions import NoRegion
from caveat.promises import conformal
from caveat.promises.base import (
    NO_PART,
    Answers,
    Decisions,
    Limits,
    Outcomes,
    Promise,
    TruthArrays,
    unsupported,
)
from caveat.promises.distances import Bands


class Coverage(Promise[Floats]):
    """Its thresholds are (segments, 1), or have a column for each label or band of distance."""

    name = title = "coverage"
    finding = "the {region} held the truth for {observed} of {examples}, where {promised} is promised"
    counts_hits = by_segment = True

    def __init__(self, manifest: Manifest, answers: LabelledAnswers) -> None:
        super().__init__(manifest, answers)
        calibration, known = manifest.calibration, answers[answers.complete]
        self._segments = (
            [known[own[answers.complete]] for own in self.segments()] if calibration.by else [known]
        )
        self._scores = [np.sort(own.forecast.scores(own.truths), axis=None) for own in self._segments]
        self._bands = Bands.fit(known) if calibration.by_distance else None
        scores = known.forecast.scores(known.truths) if calibration.coverage == "per-class" else None
        self.by_class = [
            np.sort(scores[known.truths == at]) for at in range(len(manifest.labels)) if scores is not None
        ]
        """Each label's scores, where each has a promise of its own."""
        fewest = min(map(len, self._segments))
        self.most_confidence = fewest / (fewest + 1)

    def fit(self, limits: Limits, so_far: Callable[[], Decisions]) -> Floats:
        return self.thresholds(limits.confidence)

    def apply(self, fitted: Floats, limits: Limits, answers: Answers, decisions: Decisions) -> None:
        decisions.thresholds = fitted[answers.segments]
        decisions.region = answers.forecast.region(decisions.thresholds, decisions.prediction)

    def outcomes(self, limits: Limits, decisions: Decisions, truths: TruthArrays) -> Outcomes:
        labels = np.where(truths.familiar, truths.values, NO_PART) if self.by_class else NO_PART
        misses = 1 - decisions.region.hold(truths.values)
        promised = np.nan if isinstance(decisions.region, NoRegion) else 1 - limits.confidence
        return Outcomes.of(misses, ~truths.foreign, promised, True, labels)

    def require_support(self, limits: Limits) -> None:
        if limits.confidence > self.most_confidence:
            raise unsupported("confidence", f"at most {math.floor(self.most_confidence * 1e6) / 1e6:.6g}")

    def thresholds(self, confidence: float) -> Floats:
        """Infinite where the examples are too few."""
        return np.array(
            [
                self._within(own, scores, confidence)
                for own, scores in zip(self._segments, self._scores, strict=True)
            ]
        )

    def _within(self, segment: LabelledAnswers, scores: Floats, confidence: float) -> Floats:
        """Each class keeps its threshold over all segments: within one, few would have enough examples."""
        examples = len(segment)
        aim = self._aim(confidence, examples)
        if self._bands:
            if examples < conformal.examples_needed(confidence):
                return np.full(BANDS, np.inf)
            if self.manifest.calibration.leaning_bands:
                return self._bands.leaning(aim, examples, conformal.threshold(scores, aim, examples))
            return self._bands.thresholds(aim, examples)
        if not self.by_class:
            return np.array([conformal.threshold(scores, aim, examples)])
        each = np.array([conformal.threshold(own, self._aim(confidence, len(own))) for own in self.by_class])
        if not self.manifest.calibration.by:
            return each
        # The segment must be covered too, where the classes' thresholds fall short in it.
        forecast, truths = segment.forecast, segment.truths
        missed = np.where(forecast.region(each, forecast.prediction).hold(truths), 0, forecast.scores(truths))
        return each.clip(conformal.threshold(np.sort(missed), aim))

    def _aim(self, confidence: float, examples: int) -> float:
        """A repair may aim higher to make up for earlier misses, but short of the worst example: a wrong label."""
        wanted = confidence + (1 - confidence) * (1 - self.manifest.calibration.miss_factor)
        return max(confidence, min(wanted, (examples - 1) / (examples + 1)))
