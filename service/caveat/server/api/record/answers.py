"""`GET /answers` and `GET /answers/{id}`."""

from dataclasses import asdict
from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel, ConfigDict, Field

from caveat.record.entries import ID
from caveat.record.reading import PAGE, find_answers, past_truths
from caveat.server.api.record.messages import (
    AnswerPage,
    AnswerWithHistory,
    PastTruth,
    RecordedAnswer,
    Reference,
    moment,
)
from caveat.server.api.record.steps import Recording, find_answer, find_model, new_router, respond
from caveat.server.api.routes import Keyed
from caveat.tasks.results import Verdict

# A page ends early once its images and depth maps pass this.
_PAGE_BYTES = 2**23

router = new_router("record")


class Filters(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str | None = Field(
        None, description="The model's name. It can be left out if only one model is served"
    )
    verdict: Verdict | None = None
    audit: bool | None = None
    labelled: bool | None = Field(None, description="Whether the answer has a truth, or is marked foreign")
    doubtful: bool | None = Field(None, description="Whether the answer has a truth that waits for a person")
    reference: Reference | None = None
    before: str | None = Field(None, pattern=f"^{ID.pattern}$", description="The last page's `next`")
    limit: int = Field(50, ge=1, le=PAGE)


@router.get("/answers", response_model=AnswerPage)
async def list_answers(filters: Annotated[Filters, Query()], service: Keyed, recorder: Recording) -> Response:
    """Newest first."""

    def read() -> AnswerPage:
        model, _ = find_model(service, filters.model, "query")
        if filters.before is None:
            recorder.buffer.catch_up()
        chosen = filters.model_dump(include={"verdict", "audit", "labelled", "doubtful", "reference"})
        page, size = AnswerPage(answers=[], next=None), 0
        for answer in find_answers(
            recorder.record, model, **chosen, newest_first=True, after=filters.before, page=filters.limit + 1
        ):
            if len(page.answers) == filters.limit or size > _PAGE_BYTES:
                page.next = page.answers[-1].id
                break
            page.answers.append(RecordedAnswer.of(answer))
            size += answer.size + sum(
                getattr(truth, "nbytes", 0)
                for truth in (answer.truth, answer.doubtful and answer.doubtful.truth)
            )
        return page

    return await respond(recorder, read)


@router.get("/answers/{id}", response_model=AnswerWithHistory)
async def read_answer(id: str, recorder: Recording) -> Response:
    def read() -> AnswerWithHistory:
        answer = RecordedAnswer.of(find_answer(recorder, id))
        history = [
            PastTruth(**asdict(past) | {"time": moment(past.time)})
            for past in past_truths(recorder.record, answer.id)
        ]
        return AnswerWithHistory(**dict(answer), history=history)

    return await respond(recorder, read)
