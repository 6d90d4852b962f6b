"""The calibration of a bundle: what the graph that will be served says of examples that it has not seen."""

from caveat.bundle.answers import LabelledAnswers
from caveat.bundle.calibration import CalibrationArrays
from caveat.bundle.manifest import CalibrationSpec, Coverage
from caveat.datasets.examples import Examples
from caveat.engine.network import Network
from caveat.errors import CaveatError
from caveat.evaluation.observe import labelled_answers, observe
from caveat.heads.amounts import Amounts
from caveat.heads.forecast import Labels, Numbers, Pixels
from caveat.ood.score import OodScore

# Photos differ far more than samples of one photo do, so more pixels would only make the bundle larger.
STORED_PIXELS = 512


def calibration_answers(network: Network, ood_score: OodScore, examples: Examples) -> LabelledAnswers:
    return LabelledAnswers.join(
        [
            labelled_answers(network, chunk, seen, ood_score(seen)).sampled(STORED_PIXELS)
            for chunk, _, seen in observe(network, examples, "calibrating")
        ]
    )


def calibration(
    answers: LabelledAnswers, ood_score: OodScore, coverage: Coverage
) -> tuple[CalibrationSpec, CalibrationArrays]:
    """What a bundle keeps of them."""
    if not answers.complete.any():
        raise CaveatError("no calibration example has a complete truth")
    labelled = isinstance(answers.forecast, Labels)
    by_width = "error-over-reach" if isinstance(answers.forecast, Amounts) else "error-over-student-scale"
    spec = CalibrationSpec(
        examples=int(answers.complete.sum()),
        score=by_width if isinstance(answers.forecast, Numbers) else "one-minus-probability",
        coverage=coverage if labelled else "overall",
        ood_parts=ood_score.parts,
        ood_ranking="stratified",
        by_distance=isinstance(answers.forecast, Pixels),
        leaning_bands=isinstance(answers.forecast, Pixels),
    )
    return spec, CalibrationArrays(answers, ood_score.arrays)
