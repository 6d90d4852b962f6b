"""What every `caveat train` command is asked for, whatever its data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from caveat.arrays import Flags
from caveat.bundle import Bundle
from caveat.bundle.manifest import Coverage, Defaults, Origin, TaskName
from caveat.errors import CaveatError
from caveat.inputs.categories import category_key
from caveat.progress import some
from caveat.tasks.fitting import limits_for
from caveat.tasks.options import read_options

# With more classes than this, few have enough calibration examples for a promise of their own.
MOST_CLASSES_APART = 20


@dataclass(frozen=True)
class Known:
    digests: bytes
    """Of the job's examples, and of all that its first weights had seen."""
    seen: Flags
    """The job's examples that those weights had seen."""


@dataclass(frozen=True)
class Job:
    out: Path
    origin: Origin = field(default_factory=Origin)
    defaults: Defaults = field(default_factory=Defaults)
    epochs: int | None = None
    """With none, the recipe chooses."""
    device: str = "auto"
    resume: bool = False
    test: Path | None = None
    """Data for the closing summary. With none, a part of the training data is held out for it."""
    coverage: Coverage | None = None
    by: str | None = None
    """The feature within whose values the promises hold."""
    start: Bundle | None = None
    """The bundle of `--from`."""
    warm: bool = False
    """Whether training starts from its weights."""
    known: Known | None = None
    folds: int = 5
    """For a recipe that cross-fits."""

    @property
    def checkpoints(self) -> Path:
        """Beside the bundle, with a leading dot so that a server watching that folder passes over it."""
        out = self.out.resolve()
        return out.with_name(f".{out.name}.checkpoints")

    def check(
        self, task: TaskName, labels: Sequence[str] = (), features: Mapping[str, str] | None = None
    ) -> None:
        """Refuses, before any training, an option that the model could not take. `features` gives their types."""
        limits_for(task, labels, read_options(dict(self.defaults)))
        if self.by is not None:
            segment_feature(self.by, features or {})

    def coverage_for(self, classes: int) -> Coverage:
        return self.coverage or ("per-class" if classes <= MOST_CLASSES_APART else "overall")


def segment_feature(by: str, features: Mapping[str, str]) -> str:
    """The feature that `--by` names, in any letter case."""
    possible = [name for name, kind in features.items() if kind in ("category", "boolean")]
    if named := [name for name in possible if name == by] or [
        n for n in possible if category_key(n) == category_key(by)
    ]:
        return named[0]
    raise CaveatError(
        f"--by {by} must name a category or boolean feature of the model, which has {some(possible, 20) or 'none'}"
    )
