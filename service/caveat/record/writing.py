"""Answers into the record."""

import hashlib
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sql

from caveat.bundle.manifest import ModelSpec
from caveat.record.database import Record, chunks
from caveat.record.entries import NewAnswer, id_after, id_stamp
from caveat.record.tables import aliases, answers, counts, erasures, inputs, requests, totals, versions

BUCKET = [column.name for column in counts.primary_key]
_ANSWER_COLUMNS = NewAnswer._fields[: NewAnswer._fields.index("input_kind")]
_PRESENT = sql.select(answers.c.id).where(answers.c.id == sql.bindparam("id"))
_ERASED = sql.select(erasures.c.digest, erasures.c.time).where(erasures.c.time >= sql.bindparam("time"))
_GROW = totals.update().values(input_bytes=totals.c.input_bytes + sql.bindparam("size"))
# As text, which both databases take. SQLAlchemy's own ON CONFLICT is for one of them.
_RECOUNT = sql.text(
    f"INSERT INTO {counts.name} ({', '.join(BUCKET)}, answers) VALUES (:{', :'.join(BUCKET)}, :answers) "
    f"ON CONFLICT ({', '.join(BUCKET)}) DO UPDATE SET answers = {counts.name}.answers + excluded.answers"
)


def add_version(record: Record, model: str, version: str, spec: ModelSpec) -> None:
    """What the model takes and gives, so that its record can be read without its bundle."""
    text = spec.model_dump_json(include=set(ModelSpec.model_fields) - {"example"})
    row = {"model": model, "version": version, "time": time.time(), "spec": text}
    with record.changing() as connection:
        insert = record.insert(versions).values(**row, corrections=0)
        connection.execute(insert.on_conflict_do_update(index_elements=["model", "version"], set_=row))


def add_answers(record: Record, new: Sequence[NewAnswer]) -> None:
    """All or none. It may be called again with the same ones, where the fate of a commit is unknown."""
    with record.adding() as connection:
        new = _without_retries(record, connection, _without_erased(connection, new))
        if not new or connection.scalar(_PRESENT, {"id": new[0].id}):
            return
        width = len(_ANSWER_COLUMNS)
        kept = [(a.id, a.audit, a.input_kind, a.size, a.input, a.context) for a in new if a.input is not None]
        record.insert_many(connection, answers, _ANSWER_COLUMNS, [answer[:width] for answer in new])
        record.insert_many(connection, inputs, inputs.c.keys(), kept)
        connection.execute(_GROW, {"size": sum([row[3] for row in kept])})
        buckets = Counter([answer[2:6] for answer in new])
        recount(connection, {(*bucket, False, False): count for bucket, count in buckets.items()})


def recount(connection: sql.Connection, changes: Mapping[tuple[Any, ...], int]) -> None:
    """`changes` is by the key of `counts`."""
    if changes:
        rows = [dict(zip(BUCKET, bucket, strict=True), answers=count) for bucket, count in changes.items()]
        connection.execute(_RECOUNT, rows)


def note_corrections(connection: sql.Connection, rows: Sequence[Any]) -> None:
    for model, version in {(row.model, row.version) for row in rows if row.audit and row.labelled}:
        changed = versions.update().where(versions.c.model == model, versions.c.version == version)
        connection.execute(changed.values(corrections=versions.c.corrections + 1))


def erasure_digest(reference: str, model: str | None) -> str:
    """What the record remembers of an erased reference. With no `model` it is for every model."""
    return hashlib.sha256(repr((reference, model)).encode()).hexdigest()


def _without_erased(connection: sql.Connection, new: Sequence[NewAnswer]) -> Sequence[NewAnswer]:
    """An answer can be erased while a slow server still holds it in its buffer."""
    times = [answer.time for answer in new if answer.reference is not None]
    if not times or not (erased := dict(connection.execute(_ERASED, {"time": min(times)}).all())):
        return new
    return [
        a
        for a in new
        if a.reference is None
        or all(erased.get(erasure_digest(a.reference, model), 0) < a.time for model in (None, a.model))
    ]


def _without_retries(
    record: Record, connection: sql.Connection, new: Sequence[NewAnswer]
) -> Sequence[NewAnswer]:
    """Of the copies of one request the first is recorded, and the ids of the others become aliases of its ids."""
    # Sorted, so that two replicas cannot each wait for a row of the other's.
    if not (sent := sorted({answer.request for answer in new if answer.request})):
        return new
    now = time.time()
    rows = [(digest, now, first_id) for digest, first_id in sent]
    if record.insert_new(connection, requests, rows) == len(rows):
        return new
    first: dict[str, str] = {}
    for some in chunks([digest for digest, _ in sent]):
        found = connection.execute(requests.select().where(requests.c.digest.in_(some)))
        first |= {row.digest: row.outcome for row in found}
    repeats = {
        a.id: id_after(original, id_stamp(a.id) - id_stamp(a.request.first_id))
        for a in new
        if a.request and (original := first.get(a.request.digest)) not in (None, a.request.first_id)
    }
    record.insert_new(connection, aliases, list(repeats.items()))
    return [answer for answer in new if answer.id not in repeats]
