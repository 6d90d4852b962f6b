"""What the record's routes take and give."""

from collections.abc import Callable
from datetime import UTC, datetime
from operator import not_
from typing import Annotated, Any

import numpy as np
import pybase64
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictBool

from caveat.record.entries import Answer, Context, Queue, TruthState, read_reference
from caveat.tasks.results import MapSummary, plain

Reference = Annotated[str, BeforeValidator(read_reference, json_schema_input_type=str | int)]
Reviewer = Annotated[
    str, AfterValidator(read_reference), Field(description="Any name that is this reviewer's own")
]
_TRUTH = (
    'A label, the true answer for a judge, a number, `{target: number}`, or a depth map: `{"image": base64}` of a '
    '16-bit PNG in millimetres, or `{"shape": [height, width], "data": base64}` of float32 metres'
)


class _Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Truth(_Closed):
    truth: Any = Field(None, description=_TRUTH)
    right: StrictBool | None = Field(
        None, description="For a judge, in place of a truth: whether the answer was right"
    )
    foreign: StrictBool = Field(
        False, description="In place of a truth: the model should never have been asked"
    )
    new_label: StrictBool = Field(False, description="The truth may be a label that the model does not have")
    confirm: StrictBool = Field(False, description="A person has checked it, so it is never `doubtful`")


class FeedbackLabel(Truth):
    id: str | None = None
    reference: Reference | None = Field(None, description="In place of `id`: every answer that has it")
    replace: StrictBool = Field(False, description="Replace a truth that a reviewer gave")


class Feedback(_Closed):
    model: str | None = Field(None, description="May be left out where exactly one model is served")
    labels: list[FeedbackLabel] = Field(fail_fast=True)


class Stored(BaseModel):
    stored: int = Field(description="How many labels found their answer, repeats included")
    unknown: list[int] = Field(description="The places of the others")
    doubtful: list[int] = Field(
        [],
        exclude_if=not_,
        description="The places of truths far outside all that the model has known. They wait for a person",
    )
    conflicts: list[int] = Field(
        [],
        exclude_if=not_,
        description="The places of truths that differ from a reviewer's, which stands until a person decides",
    )


class DoubtfulTruth(BaseModel):
    truth: Any
    foreign: bool
    reason: str

    @classmethod
    def of(cls, answer: Answer, shown: Callable[[Any], Any]) -> "DoubtfulTruth | None":
        if (doubt := answer.doubtful) is None:
            return None
        return cls(truth=shown(doubt.truth), foreign=doubt.truth is None, reason=doubt.reason)


class RecordedAnswer(BaseModel):
    id: str
    model: str
    version: str
    time: datetime
    reference: str | None
    audit: bool
    input: dict[str, Any] | None = Field(description="As a request holds it. Null where it is not kept")
    context: Context | None
    options: dict[str, Any]
    result: dict[str, Any] = Field(description="As in the response, but depth maps have no `data`")
    truth: Any = Field(description="Null where there is none yet, or the input is `foreign`")
    foreign: bool
    doubtful: DoubtfulTruth | None = Field(description="A truth that waits for a person")

    @classmethod
    def of(cls, answer: Answer) -> "RecordedAnswer":
        return cls(
            **{name: getattr(answer, name) for name in ("id", "model", "version", "reference", "audit")},
            time=moment(answer.time),
            input=request_input(answer),
            context=answer.context,
            options=answer.options,
            result=answer.result | {"id": answer.id, "audit": answer.audit},
            truth=_whole(answer.truth),
            foreign=answer.foreign,
            doubtful=DoubtfulTruth.of(answer, _whole),
        )


class PastTruth(BaseModel):
    time: datetime
    truth: Any = Field(description="Of a depth map, its shape and hash")
    foreign: bool
    state: TruthState
    reviewer: str | None = Field(description="The name of its key, or else the name given to the review")


class AnswerWithHistory(RecordedAnswer):
    history: list[PastTruth] = Field(description="Every truth that it has had, oldest first")


class AnswerPage(BaseModel):
    answers: list[RecordedAnswer]
    next: str | None = Field(description="Pass it as `before` for the next page. Null on the last")


class NextRequest(_Closed):
    model: str | None = None
    reviewer: Reviewer
    count: int = Field(1, ge=1, le=20)
    queue: Queue | None = Field(None, description="Left out, doubtful truths come first, and then the audit")
    skipped: list[str] = Field([], max_length=1000, fail_fast=True, description="Ids that are not wanted")


class ReviewLabel(Truth):
    id: str
    reviewer: Reviewer


class UndoRequest(_Closed):
    id: str
    reviewer: Reviewer


class HoldRequest(_Closed):
    ids: list[str] = Field(max_length=1000, fail_fast=True)
    reviewer: Reviewer
    release: StrictBool = Field(False, description="Give them back, for others to take")


class Held(BaseModel):
    ids: list[str] = Field(description="Without those that another reviewer has taken, or that have a truth")


class ReviewItem(BaseModel):
    id: str
    time: datetime
    reference: str | None
    queue: Queue
    input: dict[str, Any] | None = Field(
        description="An image is an upright `data:` URI that any browser shows. Null where it is not kept"
    )
    result: dict[str, Any] | None = Field(description="Null in the audit, so that it cannot sway the label")
    context: Context | None
    truth: Any = Field(description="The truth that stands, if any. Of a depth map, a summary")
    foreign: bool
    doubtful: DoubtfulTruth | None


class LabelledItem(ReviewItem):
    labelled_at: datetime


class LabelledPage(BaseModel):
    items: list[LabelledItem]
    next: int | None = Field(description="Pass it as `before` for the next page. Null on the last")


class LabelledQuery(_Closed):
    model: str | None = None
    reviewer: Reviewer
    before: int | None = Field(None, ge=0, lt=2**63, description="The last page's `next`")
    limit: int = Field(20, ge=1, le=100)


class ReviewItems(BaseModel):
    items: list[ReviewItem]
    waiting: dict[Queue, int] = Field(description="In each queue, those that reviewers hold included")
    lease_seconds: float = Field(description="For how long no other reviewer gets these")


class Waiting(BaseModel):
    models: dict[str, dict[Queue, int]]


def _whole(truth: Any) -> Any:
    return plain(truth) if isinstance(truth, np.ndarray) else truth


def summarised(truth: Any) -> Any:
    return plain(MapSummary.of(truth)) if isinstance(truth, np.ndarray) else truth


def moment(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)


def request_input(
    answer: Answer, encode: Callable[[bytes], str] = pybase64.b64encode_as_string
) -> dict[str, Any] | None:
    return {"image": encode(answer.input)} if isinstance(answer.input, bytes) else answer.input
