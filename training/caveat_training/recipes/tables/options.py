"""How a table's network is to be trained. No torch, so that a mistake in the flags is reported at once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from caveat.errors import CaveatError
from caveat_training.losses.methods import REGRESSION_METHODS

LABEL_METHODS = {"wenn": "WENN", "enn": "ENN"}
TABLE_BETA = 0.05


@dataclass(frozen=True)
class TableOptions:
    """With none, the recipe chooses."""

    method: str | None = None
    network: Literal["blend", "ensemble", "light", "mlp"] = "blend"
    evidence_weight: float | None = None
    uncertainty_weight: float | None = None
    beta: float | None = None
    loss: str | None = None
    time: str | None = None
    """The feature that orders the rows."""
    outliers: Path | None = None
    backbone: str | None = None
    max_tokens: int | None = None
    """This and `backbone` are for the texts."""

    def method_for(self, labelled: bool, targets: int) -> str:
        """Refuses a flag that would do nothing."""
        methods = LABEL_METHODS if labelled else REGRESSION_METHODS
        method = self.method or next(iter(methods))
        if method not in methods:
            task = "classification" if labelled else "regression"
            raise CaveatError(f"--method {method} is not for {task}: choose from {', '.join(methods)}")
        meaningless = {
            "--lambda": self.evidence_weight is not None and (labelled or targets > 1 or method == "nll-ern"),
            "--lambda1": self.uncertainty_weight is not None and method != "ur-ern",
            "--beta": self.beta is not None and method != "wenn",
            "--loss": self.loss is not None and not labelled,
        }
        for flag in filter(meaningless.get, meaningless):
            raise CaveatError(f"{flag} has no meaning for {method}{' with several targets' * (targets > 1)}")
        return method
