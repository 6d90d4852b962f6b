"""What every `caveat train` command is asked for, whatever its data."""

from dataclasses import dataclass, field
from pathlib import Path

from caveat.bundle.manifest import Coverage, Defaults, Origin

# With more classes than this, few have enough calibration examples for a promise of their own.
MOST_CLASSES_APART = 20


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

    @property
    def checkpoints(self) -> Path:
        """Beside the bundle, with a leading dot so that a server watching that folder passes over it."""
        out = self.out.resolve()
        return out.with_name(f".{out.name}.checkpoints")

    def coverage_for(self, classes: int) -> Coverage:
        return self.coverage or ("per-class" if classes <= MOST_CLASSES_APART else "overall")
