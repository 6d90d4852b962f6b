"""The regression methods by name. No torch, so that the commands can list them."""

from caveat.errors import CaveatError

REGRESSION_METHODS = {"ur-ern": "UR-ERN", "ern": "ERN", "nll-ern": "NLL-ERN"}
PAPER_WEIGHT = 0.01


def regulariser_weights(
    method: str,
    evidence: float | None = None,
    uncertainty: float | None = None,
    default: float = PAPER_WEIGHT,
) -> tuple[float, float]:
    """λ and λ₁ for a method. λ₁ follows λ unless it is given, since a larger one takes the loss's floor away."""
    if uncertainty is not None and method != "ur-ern":
        raise CaveatError(f"--lambda1 has no meaning for {method}: it weighs the term that ur-ern adds")
    if evidence is not None and method == "nll-ern":
        raise CaveatError("--lambda has no meaning for nll-ern, which has no regulariser")
    if method == "nll-ern":
        return 0.0, 0.0
    evidence = default if evidence is None else evidence
    if method == "ern":
        return evidence, 0.0
    return evidence, evidence if uncertainty is None else uncertainty
