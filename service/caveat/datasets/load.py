"""How data is read for a model that already exists, and which of its rows can calibrate."""

from dataclasses import dataclass, field

from caveat.bundle.manifest import ModelSpec
from caveat.datasets.examples import Examples
from caveat.errors import CaveatError
from caveat.files import Reading
from caveat.files.depth_maps import MILLIMETRES
from caveat.inputs.cells import quoted
from caveat.progress import some, warn


@dataclass(frozen=True)
class DataOptions:
    reading: Reading = field(default_factory=Reading)
    group: str | None = None
    """The column of a table whose rows with one value are near copies."""
    depth_scale: float = MILLIMETRES
    field_of_view: float | None = None


def rows_without_unexpected_gaps(examples: Examples, spec: ModelSpec) -> list[int]:
    """To calibrate on. A row with a gap that the network cannot be told of stays unfamiliar at any site.

    Counted as familiar, such rows would use up the false-alarm rate, and then nothing could be flagged.
    """
    if not (names := _gapless(spec)):
        return list(range(len(examples)))
    return [at for at, row in enumerate(examples.inputs) if all(row[name] is not None for name in names)]


def without_unexpected_gaps(examples: Examples, spec: ModelSpec) -> Examples:
    kept = rows_without_unexpected_gaps(examples, spec)
    if len(kept) == len(examples):
        return examples
    gaps = [examples.names[at] for at in sorted(set(range(len(examples))) - set(kept))]
    columns = some(
        quoted(name) for name in _gapless(spec) if any(row[name] is None for row in examples.inputs)
    )
    if not kept:
        raise CaveatError(f"every row has a missing value in {columns}, where training saw none")
    warn(
        f"left out {len(gaps):,} row(s) with a missing value in {columns}, where training saw none: {some(gaps)}"
    )
    return examples.take(kept)


def _gapless(spec: ModelSpec) -> list[str]:
    return [feature.name for feature in spec.input.features if not feature.missing]
