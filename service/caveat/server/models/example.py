"""An input that a model answers: for its warm-up, and for its description."""

from typing import Any

from caveat.bundle.manifest import Manifest
from caveat.kinds import kind_of


def example_input(manifest: Manifest) -> dict[str, Any]:
    """The bundle's own, or else a typical row, a greeting or a grey ramp."""
    return kind_of(manifest.input).example() if manifest.example is None else manifest.example
