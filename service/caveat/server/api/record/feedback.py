"""`POST /feedback`."""

from fastapi import Request, Response

from caveat.record.entries import ID, Label
from caveat.record.reading import all_present
from caveat.record.writing import add_truths
from caveat.server.api.record.messages import Feedback, Stored
from caveat.server.api.record.steps import (
    Problem,
    Recording,
    find_model,
    new_router,
    posted,
    read_truth,
    takes,
)
from caveat.server.api.routes import Keyed
from caveat.truths import truths_of

router = new_router("record")


@router.post("/feedback", response_model=Stored, **takes(Feedback))
async def feedback(request: Request, service: Keyed, recorder: Recording) -> Response:
    """Store truths, all or none. A repeat changes nothing. A different truth replaces the old one."""

    def store(given: Feedback) -> Stored:
        if len(given.labels) > (most := service.settings.max_rows):
            raise Problem(("body", "labels"), f"holds more than the limit of {most} labels a request", True)
        model, spec = find_model(service, given.model)
        read, labels = truths_of(spec).request_reader(service.settings.max_map_bytes // 4), []
        for index, label in enumerate(given.labels):
            if (label.id is None) == (label.reference is None):
                raise Problem(("body", "labels", index), 'needs either "id" or "reference"')
            # Text that is no id finds nothing, and need not reach the database.
            id = label.id if label.id is None or ID.fullmatch(label.id) else ""
            labels.append(Label(id, label.reference, read_truth(label, read, "body", "labels", index)))
        # A reference may have newer answers than those that the record has so far.
        ids = [label.id for label in labels if label.id]
        if any(label.reference for label in labels) or not all_present(recorder.record, ids):
            recorder.buffer.catch_up()
        unknown = add_truths(recorder.record, model, labels)
        recorder.count_feedback(model, len(labels) - len(unknown))
        return Stored(stored=len(labels) - len(unknown), unknown=unknown)

    return await posted(request, Feedback, store)
