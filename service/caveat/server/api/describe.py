"""What `GET /models` says of a model: enough to build a form, a request and a client from."""

from typing import Any

from pydantic import BaseModel, Field

from caveat.bundle.manifest import Camera, Segments, TaskName
from caveat.bundle.manifest import Coverage as CoverageScope
from caveat.bundle.schema import Input
from caveat.engine.predictor import Predictor
from caveat.promises.coverage import Coverage
from caveat.promises.false_alarms import FalseAlarms
from caveat.promises.missed import Missed
from caveat.server.models.example import example_input
from caveat.server.settings import Limits, Settings


class TargetInfo(BaseModel):
    name: str
    unit: str | None


class OptionRange(BaseModel):
    """An option lies strictly between 0 and 1, and within what the calibration set supports."""

    default: float
    minimum: float
    maximum: float


class ErrorRange(BaseModel):
    default: float | dict[str, float] | None
    minimum: float | None = Field(
        description="The lowest limit at which any answer is accepted. For a number, it assumes the default `tolerance`"
    )


class MissedRange(BaseModel):
    default: float | dict[str, float] | None = Field(
        description="The bundle's default. Null means 1 − `confidence` under per-class coverage"
    )
    minimum: dict[str, float] = Field(
        description="The lowest limit that each label's calibration examples support"
    )


class OptionRanges(BaseModel):
    confidence: OptionRange
    false_alarm_rate: OptionRange
    max_error: ErrorRange | None = Field(
        description="The default and the lowest limit. Null if the model cannot make this promise"
    )
    max_missed: MissedRange | None = Field(
        description="The default and the lowest limit. Null if the model cannot make this promise"
    )
    tolerance: float | str | None = Field(description="The bundle's default")
    costs: dict[str, float] | None = Field(description="The bundle's default")


class ModelInfo(BaseModel):
    name: str
    version: str = Field(description="A hash of the bundle's content")
    task: TaskName
    method: str
    provider: str = Field(description="The ONNX Runtime provider that is really in use")
    precision: str = Field(
        "float32", description="The precision of the graph's arithmetic: float32, float16 or int8"
    )
    cuda_graphs: bool = Field(False, description="Whether a GPU replays each batch size as one CUDA graph")
    deviation: float | None = Field(
        None, description="How far a GPU's outputs were from the CPU's at load; at most 0.01. Null on a CPU"
    )
    description: str
    credit: str = Field(description="Whose data the model was trained on")
    input: Input
    labels: list[str]
    targets: list[TargetInfo]
    coverage: CoverageScope = Field(
        description="Whether coverage is promised for each class, or over all classes together"
    )
    example: dict[str, Any] = Field(description="A body that `POST /predict` answers")
    options: OptionRanges
    by: Segments | None = Field(description="The feature within whose values the promises hold")
    camera: Camera | None = Field(
        description="The angles that a depth model knows. Null if the model takes no `field_of_view`"
    )
    metrics: dict[str, Any] = Field(description="The figures that were measured when the bundle was made")
    limits: Limits
    audit_share: float | None = Field(
        description="The share of answers that is audited. Null if the service keeps no record"
    )


class ModelList(BaseModel):
    models: list[ModelInfo]


def describe(predictor: Predictor, settings: Settings) -> ModelInfo:
    bundle, manifest, defaults = predictor.bundle, predictor.manifest, predictor.manifest.defaults
    placement = predictor.network.runtime.placement
    return ModelInfo(
        name=bundle.name,
        version=bundle.version,
        task=manifest.task,
        method=manifest.method,
        provider=placement.provider,
        precision=placement.precision,
        cuda_graphs=placement.cuda_graphs,
        deviation=placement.deviation,
        description=manifest.origin.description,
        credit=manifest.origin.credit,
        input=_public(manifest.input),
        labels=list(manifest.labels),
        targets=[TargetInfo(name=target.name, unit=target.unit) for target in manifest.targets],
        coverage=manifest.calibration.coverage,
        example={"model": bundle.name, "inputs": [example_input(manifest)]},
        options=OptionRanges(
            confidence=OptionRange(
                default=defaults.confidence, minimum=0, maximum=predictor.promises[Coverage].most_confidence
            ),
            false_alarm_rate=OptionRange(
                default=defaults.false_alarm_rate,
                minimum=predictor.promises[FalseAlarms].least_rate,
                maximum=1,
            ),
            max_error=_error_range(predictor),
            max_missed=_missed_range(predictor),
            tolerance=predictor.default_options.tolerance,
            costs=predictor.fitter.defaults.get("costs"),
        ),
        by=manifest.calibration.by,
        camera=manifest.camera,
        metrics=bundle.metrics,
        limits=Limits(**{name: getattr(settings, name) for name in Limits.model_fields}),
        audit_share=settings.audit_share if settings.record else None,
    )


def _error_range(predictor: Predictor) -> ErrorRange | None:
    rule = predictor.default_options.limits.rule
    if predictor.manifest.calibration.scores_only or not (rule or predictor.network.task.tolerance_rule):
        return None
    return ErrorRange(
        default=predictor.fitter.defaults.get("max_error"), minimum=rule and predictor.fitter.least_error()
    )


def _missed_range(predictor: Predictor) -> MissedRange | None:
    if predictor.manifest.calibration.scores_only or not (labels := predictor.manifest.labels):
        return None
    least = dict(zip(labels, predictor.promises[Missed].least_levels().tolist(), strict=True))
    return MissedRange(default=predictor.fitter.defaults.get("max_missed"), minimum=least)


def _public(schema: Input) -> Input:
    """The digest of a short text can be guessed, so those that a repair took from the record are left out."""
    features = [f.model_copy(update={"learned": ()}) if f.type == "category" else f for f in schema.features]
    return schema.model_copy(update={"features": tuple(features)}) if features else schema
