"""The routes behind the review page."""

import io
import threading
from functools import partial
from typing import Annotated

import pybase64
from fastapi import Query, Request, Response
from PIL import Image

from caveat.bundle.schema import ImageInput
from caveat.inputs import ImageEncoder
from caveat.inputs.pixels import fit_image
from caveat.record import review
from caveat.record.entries import ID, Answer, Label, Queue
from caveat.record.labelling import add_truths, withdraw_truth
from caveat.record.reading import get_answer, labelled_by, past_truths
from caveat.server.api.record.messages import (
    DoubtfulTruth,
    Held,
    HoldRequest,
    LabelledItem,
    LabelledPage,
    LabelledQuery,
    NextRequest,
    RecordedAnswer,
    ReviewItem,
    ReviewItems,
    ReviewLabel,
    UndoRequest,
    Waiting,
    moment,
    request_input,
    summarised,
)
from caveat.server.api.record.steps import (
    Problem,
    Recording,
    TruthReader,
    find_answer,
    find_model,
    new_router,
    posted,
    respond,
    takes,
)
from caveat.server.api.routes import Error, Keyed, KeyName
from caveat.server.recorder import Recorder
from caveat.server.replies import Refusal
from caveat.server.service import Service

LEASE_SECONDS = 300
_PREVIEW_SIDE, _LOSSLESS_SIDE = 1024, 256
_TAKEN = "someone else has labelled this answer in the meantime"
_CONFLICT = {409: {"model": Error, "description": "The answer's truth is not this reviewer's"}}

# A large photo takes hundreds of megabytes while it is decoded.
_decoding = threading.Lock()

router = new_router("review")


@router.get("/review/waiting", response_model=Waiting)
async def waiting(service: Keyed, recorder: Recording) -> Response:
    """How many answers wait in each queue of each model in service."""
    names = sorted(service.registry.models)

    def count() -> Waiting:
        recorder.buffer.catch_up()
        return Waiting(models={name: review.waiting(recorder.record, name) for name in names})

    return await respond(recorder, count)


@router.post("/review/next", response_model=ReviewItems, **takes(NextRequest))
async def next_items(request: Request, service: Keyed, recorder: Recording) -> Response:
    """Lease answers that nobody holds. To skip one, give it back and name it in `skipped`."""

    def lease(asked: NextRequest) -> ReviewItems:
        model, _ = find_model(service, asked.model)
        wanted = asked.count, LEASE_SECONDS, asked.queue, list(filter(ID.fullmatch, asked.skipped))
        take = partial(review.lease, recorder.record, model, asked.reviewer, *wanted)
        if not (ids := take()):
            recorder.buffer.catch_up()
            ids = take()
        return _items(service, recorder, model, ids)

    return await posted(request, NextRequest, lease)


@router.post("/review/label", response_model=RecordedAnswer, **takes(ReviewLabel, _CONFLICT, idempotent=True))
async def label(request: Request, service: Keyed, recorder: Recording, key: KeyName) -> Response:
    """Store a reviewer's truth, and show the answer, without its input.

    It replaces their own truth, or settles a doubtful one. With `confirm` and no truth it confirms that one.
    Without `confirm`, a truth far outside all that the model has known is a 422 of the type `doubtful`.
    """

    def store(given: ReviewLabel) -> RecordedAnswer:
        confirms = given.confirm and given.truth is None and given.right is None and not given.foreign
        answer = find_answer(recorder, given.id, whole=confirms)
        model, spec = find_model(service, answer.model)
        if confirms and (answer.doubtful or answer.arrival):
            if not answer.doubtful and past_truths(recorder.record, answer.id)[-1].reviewer != (
                key or given.reviewer
            ):
                raise Refusal(409, _TAKEN)
            truth, doubt = (answer.doubtful or answer).truth, None
        else:
            truth, doubt = TruthReader(service, model, spec).read(given, "body")
        if doubt:
            raise Problem(("body", "truth"), doubt, "doubtful")
        labels = [Label(answer.id, truth=truth)]
        if add_truths(recorder.record, model, labels, given.reviewer, key, request.state.digest).conflicts:
            raise Refusal(409, _TAKEN)
        recorder.count_feedback(model, 1)
        return RecordedAnswer.of(find_answer(recorder, answer.id, whole=False))

    return await posted(request, ReviewLabel, store)


@router.get("/review/labelled", response_model=LabelledPage)
async def labelled(asked: Annotated[LabelledQuery, Query()], service: Keyed, recorder: Recording) -> Response:
    """The truths that a reviewer gave and that still stand, the latest first. `/review/label` changes any of them."""

    def read() -> LabelledPage:
        model, _ = find_model(service, asked.model, "query")
        found = labelled_by(recorder.record, model, asked.reviewer, asked.limit + 1, asked.before)
        items = [
            LabelledItem(
                **dict(_item(service, answer)) | {"result": answer.result}, labelled_at=moment(row.time)
            )
            for row in found[: asked.limit]
            if (answer := get_answer(recorder.record, row.id))
        ]
        return LabelledPage(items=items, next=found[-2].arrival if len(found) > asked.limit else None)

    return await respond(recorder, read)


@router.post("/review/undo", response_model=ReviewItems, **takes(UndoRequest, _CONFLICT, idempotent=True))
async def undo(request: Request, service: Keyed, recorder: Recording) -> Response:
    """Withdraw this reviewer's last truth for an answer. Unless an earlier one returns, it is theirs to label again."""

    def withdraw(asked: UndoRequest) -> ReviewItems:
        answer = find_answer(recorder, asked.id, whole=False)
        if not withdraw_truth(
            recorder.record, answer.id, asked.reviewer, LEASE_SECONDS, request.state.digest
        ):
            raise Refusal(409, "this answer has no truth from this reviewer")
        return _items(service, recorder, answer.model, [answer.id])

    return await posted(request, UndoRequest, withdraw)


@router.post("/review/hold", response_model=Held, **takes(HoldRequest))
async def hold(request: Request, recorder: Recording) -> Response:
    """Renew leases, or give them back."""

    def renew(asked: HoldRequest) -> Held:
        ids, seconds = list(filter(ID.fullmatch, asked.ids)), 0 if asked.release else LEASE_SECONDS
        return Held(ids=review.renew(recorder.record, ids, asked.reviewer, seconds))

    return await posted(request, HoldRequest, renew)


def _items(service: Service, recorder: Recorder, model: str, ids: list[str]) -> ReviewItems:
    answers = (get_answer(recorder.record, id) for id in ids)
    items = [
        _item(service, answer) for answer in answers if answer and (answer.doubtful or not answer.arrival)
    ]
    return ReviewItems(
        items=items, waiting=review.waiting(recorder.record, model), lease_seconds=LEASE_SECONDS
    )


def _item(service: Service, answer: Answer) -> ReviewItem:
    given = request_input(answer, partial(_preview, service, answer.model))
    schema = find_model(service, answer.model)[1].input
    if given and answer.audit and schema.features:
        # A column of scores is the prediction itself, and a stated confidence would sway a reviewer as much.
        plain = {f.name for f in schema.features if not getattr(f, "score", None) and f.type != "confidence"}
        given = {name: value for name, value in given.items() if name in plain}
    queue: Queue = "audit" if answer.audit or answer.verdict == "accept" else answer.verdict
    return ReviewItem(
        id=answer.id,
        time=moment(answer.time),
        reference=answer.reference,
        queue="doubtful" if answer.doubtful else queue,
        input=given,
        result=None if answer.audit else answer.result,
        context=answer.context,
        truth=summarised(answer.truth),
        foreign=answer.foreign,
        doubtful=DoubtfulTruth.of(answer, summarised),
    )


def _preview(service: Service, model: str, file: bytes) -> str:
    """Browsers show neither HEIC nor TIFF, and a phone should not have to fetch a whole photo."""
    given = find_model(service, model)[1].input
    shades = given.model_dump(include={"sixteen_bit_range"})

    def sized(height: int, width: int) -> ImageInput:
        return ImageInput(height=max(height, 1), width=max(width, 1), channels=3, **shades)

    with _decoding, ImageEncoder(sized(_PREVIEW_SIDE // 2, 1), max_pixels=2**40).open(file) as image:
        _, size = fit_image(image, sized(1, 1))
        pixels, _ = fit_image(
            image, sized(*(side * _PREVIEW_SIDE // max(*size, _PREVIEW_SIDE) for side in size))
        )
    kind, encoded = "png" if max(size) <= _LOSSLESS_SIDE else "jpeg", io.BytesIO()
    Image.fromarray(pixels).save(encoded, kind, quality=88)
    return f"data:image/{kind};base64,{pybase64.b64encode_as_string(encoded.getvalue())}"
