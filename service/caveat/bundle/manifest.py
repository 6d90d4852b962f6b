"""`manifest.json`: everything about a bundle but its weights and arrays."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, JsonValue, NonNegativeInt, PositiveInt, model_validator

from caveat.bundle.schema import Feature, Frozen, Input, require_distinct
from caveat.heads.amounts import UNLIMITED

FORMAT_VERSION = 3

TaskName = Literal["classification", "regression", "multi_regression", "depth", "judge"]
Coverage = Literal["per-class", "overall"]
Share = Annotated[float, Field(gt=0, lt=1)]
Angle = Annotated[float, Field(ge=1e-3, le=179.999)]
FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
# Within these bounds no answer overflows, whatever the graph gives.
Offset = Annotated[float, Field(ge=-1e100, le=1e100)]
Scale = Annotated[float, Field(ge=1e-100, le=1e100)]


class Target(Frozen):
    """The network's output is (value − mean)/scale. For depth the value is the log of metres."""

    name: str
    unit: str | None = None
    mean: Offset
    scale: Scale
    minimum: float | None = Field(None, description="The least that it can be, where intervals are skewed")
    maximum: float | None = None

    @property
    def limits(self) -> tuple[float, float]:
        return (
            -UNLIMITED if self.minimum is None else self.minimum,
            UNLIMITED if self.maximum is None else self.maximum,
        )


class Camera(Frozen):
    """The lenses that a depth model knows, each as the angle across a photo's longer side, in degrees."""

    field_of_view: Angle = Field(
        description="Of the bundle's own camera, for a photo whose lens is not given"
    )
    reference: Angle = Field(description="At which the network's depths need no factor")
    narrowest: Angle
    widest: Angle
    unknown_lens_scale: float = Field(
        0, ge=0, le=1, description="Added to each pixel's scale, in log metres, where the lens is not given"
    )


class Defaults(Frozen):
    """The options of a request that names none. The predictor checks any others than these two."""

    model_config = ConfigDict(extra="allow")

    confidence: Share = 0.9
    false_alarm_rate: Share = 0.05


class Origin(Frozen):
    """Where the model came from."""

    command: str = ""
    seed: int = 0
    credit: str = ""
    description: str = ""


class Tensors(Frozen):
    """The names that the graph gives to the encoded input and to the head's raw outputs."""

    input: str = "input"
    raw: str = "raw"
    alone: bool = Field(False, description="Whether the graph must be given one input at a time")


class ModelSpec(Frozen):
    """A model before calibration: what goes into its graph, and what the outputs mean."""

    task: TaskName
    method: str
    input: Input = Field(discriminator="kind")
    tensors: Tensors = Tensors()
    labels: tuple[str, ...] = ()
    label_column: str = Field("label", description="Where a table keeps the labels")
    evidence: Literal["softplus", "exp", "relu"] = "softplus"
    targets: tuple[Target, ...] = ()
    interval: Literal["student", "skewed"] = Field("student", description="skewed is for `Amounts`")
    imported: bool = Field(
        False, description="Whether the head must leave a prediction just as the graph gives it"
    )
    camera: Camera | None = None
    example: dict[str, JsonValue] | None = Field(None, description="One input, as a request holds it")

    @property
    def has_maps(self) -> bool:
        return self.task == "depth"

    @property
    def judges(self) -> bool:
        """Whether the answers are another model's."""
        return self.task == "judge"

    @model_validator(mode="after")
    def _outputs_suit_task(self) -> Self:
        labels, targets = len(self.labels), len(self.targets)
        answers = [feature.type for feature in self.input.features].count("answer")
        fits, needs = {
            "classification": (labels >= 2 and not targets, "two or more labels and no target"),
            "regression": (targets == 1 and not labels, "one target and no labels"),
            "multi_regression": (targets >= 2 and not labels, "two or more targets and no labels"),
            "depth": (targets == 1 and not labels and self.input.kind == "image", "an image and one target"),
            "judge": (answers == 1 and not targets, "one answer among its features, and no target"),
        }[self.task]
        if not fits:
            raise ValueError(f"a {self.task} model needs {needs}")
        if self.input.kind == "text" and self.task != "classification":
            raise ValueError("a text model must be a classifier")
        if self.interval == "skewed" and self.task not in ("regression", "multi_regression"):
            raise ValueError(f"a {self.task} model cannot have skewed intervals")
        if any(target.limits[0] >= target.limits[1] for target in self.targets):
            raise ValueError("a target's minimum must be below its maximum")
        if self.camera and self.task != "depth":
            raise ValueError("only a depth model has a camera")
        require_distinct(self.labels, "label")
        require_distinct((target.name for target in self.targets), "target")
        return self


class OodPart(Frozen):
    """One term of the OOD score: weight · softplus((value − centre)/spread).

    The value is vacuity's log odds, or a distance measured on `source`: `input`, or an output of the graph.
    For a `range` it is how far the input's numbers lie beyond those that were seen, which is a cause by itself.
    """

    kind: Literal["vacuity", "distance", "range"]
    source: str = ""
    neighbours: PositiveInt = 1
    unit_length: bool = False
    ignored: tuple[NonNegativeInt, ...] = Field((), description="Columns of the source that add no distance")
    centre: Offset = 0
    spread: Scale = 1
    weight: float = Field(1, gt=0, le=1e6)


def segment_values(feature: Feature) -> tuple[str, ...]:
    """Those that can be a segment of their own. A rare category is always pooled."""
    return (
        feature.categories if feature.type == "category" else ("true", "false") * (feature.type == "boolean")
    )


class Segments(Frozen):
    """Each of `values` is a segment, and all other values of the feature are a last one."""

    feature: str
    values: tuple[str, ...] = Field(description='Categories, or "true" and "false"')


class CalibrationSpec(Frozen):
    """How the arrays in `calibration.npz` were made."""

    examples: PositiveInt = Field(description="How many of the examples have a whole truth")
    score: Literal["one-minus-probability", "error-over-student-scale", "error-over-reach"]
    coverage: Coverage = "overall"
    ood_score: Literal["softplus-sum"] = "softplus-sum"
    ood_parts: tuple[OodPart, ...] = Field(min_length=1)
    scores_only: bool = Field(
        False,
        description="Whether only the examples' scores are real, which supports no limit on accepted answers",
    )
    ood_ranking: Literal["plain", "stratified"] = Field("plain", description="How a score becomes a p-value")
    by: Segments | None = None
    repaired_from: str | None = Field(None, description="The version that `caveat repair` made this one from")
    miss_factor: float = Field(
        1,
        gt=0,
        le=1,
        description="Intervals and sets aim at this part of the misses that a confidence allows",
    )
    by_distance: bool = Field(False, description="Whether each band of true depth is calibrated apart")
    leaning_bands: bool = Field(
        False, description="Whether a band of few photos leans on the common threshold"
    )

    @property
    def segment_count(self) -> int:
        return len(self.by.values) + 1 if self.by else 1


class Manifest(ModelSpec):
    format_version: Literal[1, 2, 3] = 3
    calibration: CalibrationSpec
    defaults: Defaults = Defaults()
    origin: Origin = Origin()
    files: dict[FileName, str] = Field({}, description="The SHA-256 of each other file")

    @model_validator(mode="after")
    def _calibration_suits_task(self) -> Self:
        labelled = self.task == "classification"
        if (labelled or self.judges) != (self.calibration.score == "one-minus-probability"):
            raise ValueError(f'a {self.task} model cannot use the score "{self.calibration.score}"')
        if self.calibration.coverage == "per-class" and not labelled:
            raise ValueError("only a classifier can have per-class coverage")
        if self.calibration.by_distance and self.task != "depth":
            raise ValueError("only a depth model can have coverage by distance")
        if by := self.calibration.by:
            own = [segment_values(feature) for feature in self.input.features if feature.name == by.feature]
            if not own or not own[0] or not set(by.values) <= set(own[0]):
                raise ValueError("the segments must be values of a category or boolean feature")
            require_distinct(by.values, "segment")
        return self
