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
    str, AfterValidator(read_reference), Field(description="A name that identifies the reviewer")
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
        False, description="Set this in place of a truth if the model should never have been asked"
    )
    new_label: StrictBool = Field(False, description="Allow a truth that is not one of the model's labels")
    confirm: StrictBool = Field(
        False, description="A person has checked this truth, so it is not held as `doubtful`"
    )


class FeedbackLabel(Truth):
    id: str | None = None
    reference: Reference | None = Field(
        None, description="Use this in place of `id` to label every answer with this reference"
    )
    replace: StrictBool = Field(False, description="Replace a truth that a reviewer gave")


class Feedback(_Closed):
    model: str | None = Field(
        None, description="The model's name. It can be left out if only one model is served"
    )
    labels: list[FeedbackLabel] = Field(fail_fast=True)


class Stored(BaseModel):
    stored: int = Field(description="How many labels found their answer, repeats included")
    unknown: list[int] = Field(description="The positions of the labels that found no answer")
    doubtful: list[int] = Field(
        [],
        exclude_if=not_,
        description="The positions of truths far outside all that the model has known. They wait for a person",
    )
    conflicts: list[int] = Field(
        [],
        exclude_if=not_,
        description="The positions of truths that differ from a reviewer's, which stands until a person decides",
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
    input: dict[str, Any] | None = Field(description="The input as it was sent. Null if it is not kept")
    context: Context | None
    options: dict[str, Any]
    result: dict[str, Any] = Field(description="The result as in the response, but depth maps have no `data`")
    truth: Any = Field(description="The truth. Null if there is none yet, or the input is `foreign`")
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
    truth: Any = Field(description="The truth. For a depth map, only its shape and hash")
    foreign: bool
    state: TruthState
    reviewer: str | None = Field(
        description="The name of the key that sent the truth, or else the reviewer's name"
    )


class AnswerWithHistory(RecordedAnswer):
    history: list[PastTruth] = Field(description="Every truth that the answer has had, oldest first")


class AnswerPage(BaseModel):
    answers: list[RecordedAnswer]
    next: str | None = Field(description="Pass this as `before` to get the next page. Null on the last page")


class NextRequest(_Closed):
    model: str | None = None
    reviewer: Reviewer
    count: int = Field(1, ge=1, le=20)
    queue: Queue | None = Field(
        None, description="The queue to take from. By default doubtful truths come first, and then the audit"
    )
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
    release: StrictBool = Field(
        False, description="End the leases, so that other reviewers can take these answers"
    )


class Held(BaseModel):
    ids: list[str] = Field(
        description="The answers still held, without those that another reviewer took or that have a truth"
    )


class ReviewItem(BaseModel):
    id: str
    time: datetime
    reference: str | None
    queue: Queue
    input: dict[str, Any] | None = Field(
        description="An image is an upright `data:` URI that any browser shows. Null where it is not kept"
    )
    result: dict[str, Any] | None = Field(
        description="The model's result. Null in the audit, so that it cannot sway the label"
    )
    context: Context | None
    truth: Any = Field(description="The truth that stands, if any. For a depth map, a summary")
    foreign: bool
    doubtful: DoubtfulTruth | None


class LabelledItem(ReviewItem):
    labelled_at: datetime


class LabelledPage(BaseModel):
    items: list[LabelledItem]
    next: int | None = Field(description="Pass this as `before` to get the next page. Null on the last page")


class LabelledQuery(_Closed):
    model: str | None = None
    reviewer: Reviewer
    before: int | None = Field(None, ge=0, lt=2**63, description="The last page's `next`")
    limit: int = Field(20, ge=1, le=100)


class ReviewItems(BaseModel):
    items: list[ReviewItem]
    waiting: dict[Queue, int] = Field(
        description="The number of answers in each queue, including those that reviewers hold"
    )
    lease_seconds: float = Field(description="For how many seconds no other reviewer gets these answers")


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
