"""The routes behind the review page."""

import io
import threading
from functools import partial

import pybase64
from fastapi import Request, Response
from PIL import Image

from caveat.bundle.schema import ImageInput
from caveat.inputs import ImageEncoder
from caveat.inputs.pixels import fit_image
from caveat.record import review
from caveat.record.entries import ID, Answer, Label
from caveat.record.reading import get_answer, past_truths
from caveat.record.writing import add_truths, withdraw_truth
from caveat.server.api.record.messages import (
    Held,
    HoldRequest,
    NextRequest,
    RecordedAnswer,
    ReviewItem,
    ReviewItems,
    ReviewLabel,
    UndoRequest,
    Waiting,
    moment,
    request_input,
)
from caveat.server.api.record.steps import (
    Recording,
    find_answer,
    find_model,
    new_router,
    posted,
    read_truth,
    respond,
    takes,
)
from caveat.server.api.routes import Error, Keyed
from caveat.server.recorder import Recorder
from caveat.server.replies import Refusal
from caveat.server.service import Service
from caveat.truths import truths_of

LEASE_SECONDS = 300
_PREVIEW_SIDE, _LOSSLESS_SIDE = 1024, 256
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


@router.post("/review/label", response_model=RecordedAnswer, **takes(ReviewLabel, _CONFLICT))
async def label(request: Request, service: Keyed, recorder: Recording) -> Response:
    """Store a reviewer's truth, and show the answer, without its input. It never replaces anyone else's."""

    def store(given: ReviewLabel) -> RecordedAnswer:
        model, spec = find_model(service, find_answer(recorder, given.id, whole=False).model)
        truth = read_truth(given, truths_of(spec).request_reader(service.settings.max_map_bytes // 4), "body")
        add_truths(recorder.record, model, [Label(given.id, truth=truth)], given.reviewer)
        current = [past for past in past_truths(recorder.record, given.id) if past.state == "current"]
        if current and current[0].reviewer != given.reviewer:
            raise Refusal(409, "this answer has had its truth from someone else in the meantime")
        recorder.count_feedback(model, 1)
        return RecordedAnswer.of(find_answer(recorder, given.id, whole=False))

    return await posted(request, ReviewLabel, store)


@router.post("/review/undo", response_model=ReviewItems, **takes(UndoRequest, _CONFLICT))
async def undo(request: Request, service: Keyed, recorder: Recording) -> Response:
    """Withdraw this reviewer's last truth for an answer. Unless an earlier one returns, it is theirs to label again."""

    def withdraw(asked: UndoRequest) -> ReviewItems:
        model = find_answer(recorder, asked.id, whole=False).model
        if not withdraw_truth(recorder.record, asked.id, asked.reviewer, LEASE_SECONDS):
            raise Refusal(409, "this answer has no truth from this reviewer")
        return _items(service, recorder, model, [asked.id])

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
    items = [_item(service, answer) for answer in answers if answer and answer.arrival is None]
    return ReviewItems(
        items=items, waiting=review.waiting(recorder.record, model), lease_seconds=LEASE_SECONDS
    )


def _item(service: Service, answer: Answer) -> ReviewItem:
    given = request_input(answer, partial(_preview, service, answer.model))
    schema = find_model(service, answer.model)[1].input
    if given and answer.audit and schema.features:
        # A column of scores is the prediction itself.
        plain = {feature.name for feature in schema.features if not getattr(feature, "score", None)}
        given = {name: value for name, value in given.items() if name in plain}
    return ReviewItem(
        id=answer.id,
        time=moment(answer.time),
        reference=answer.reference,
        queue="audit" if answer.audit or answer.verdict == "accept" else answer.verdict,
        input=given,
        result=None if answer.audit else answer.result,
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
