"""`POST /feedback`."""

from dataclasses import asdict

from fastapi import Request, Response

from caveat.record.entries import ID, Label
from caveat.record.labelling import add_truths
from caveat.record.reading import all_present
from caveat.server.api.record.messages import Feedback, Stored
from caveat.server.api.record.steps import (
    Problem,
    Recording,
    TruthReader,
    find_model,
    new_router,
    posted,
    takes,
)
from caveat.server.api.routes import Keyed, KeyName

router = new_router("record")


@router.post("/feedback", response_model=Stored, **takes(Feedback, idempotent=True))
async def feedback(request: Request, service: Keyed, recorder: Recording, key: KeyName) -> Response:
    """Store truths, all or none. A repeat changes nothing, and a different truth replaces the old one.

    A truth waits for a person if it is far outside all that the model has known, or differs from a reviewer's.
    """

    def store(given: Feedback) -> Stored:
        if len(given.labels) > (most := service.settings.max_rows):
            raise Problem(
                ("body", "labels"), f"holds more than the limit of {most} labels a request", "too_large"
            )
        model, spec = find_model(service, given.model)
        reader, labels = TruthReader(service, model, spec), []
        for index, label in enumerate(given.labels):
            if (label.id is None) == (label.reference is None):
                raise Problem(("body", "labels", index), 'needs either "id" or "reference"')
            # Text that is no id finds nothing, and need not reach the database.
            id = label.id if label.id is None or ID.fullmatch(label.id) else ""
            truth, doubt = reader.read(label, "body", "labels", index)
            labels.append(Label(id, label.reference, truth, doubt, label.replace))
        # A reference may have newer answers than those that the record has so far.
        ids = [label.id for label in labels if label.id]
        if any(label.reference for label in labels) or not all_present(recorder.record, ids):
            recorder.buffer.catch_up()
        receipt = add_truths(recorder.record, model, labels, key_name=key, request=request.state.digest)
        recorder.count_feedback(model, stored := len(labels) - len(receipt.unknown))
        return Stored(stored=stored, **asdict(receipt))

    return await posted(request, Feedback, store)
