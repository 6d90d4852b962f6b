"""What leaves the record: by age, by size, and on request.

All of it is done in SQL. A full record sheds rows as fast as it takes them, beside a busy server.
"""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sql

from caveat.record.database import Record
from caveat.record.entries import Retention, first_id
from caveat.record.reading import buckets, first_in_buckets
from caveat.record.tables import aliases, answers, counts, erasures, inputs, leases, requests, totals, truths
from caveat.record.writing import erasure_digest, note_corrections, recount

DAY = 86400
# One step holds the lock for no more than these.
_STEP_ROWS, _STEP_BYTES = 5000, 2**25
_HELD = sql.select(totals.c.input_bytes, sql.select(sql.func.sum(counts.c.answers)).scalar_subquery())
_OLDEST = sql.select(sql.func.min(answers.c.id))
_UNLABELLED = [counts.c.answers > 0, ~counts.c.labelled, ~counts.c.doubtful]
_DAYS_REMEMBERED = {requests: 1, erasures: 30}

Removed = Counter[tuple[str, str]]
"""By what went ("inputs", "answers" or "labelled_answers"), and by the limit ("age" or "size")."""


def trim(record: Record, keep: Retention, removed: Removed | None = None) -> bool:
    """One short step towards the limits, which is added to `removed`. Returns whether there was anything to do."""
    now, step = time.time(), Removed()
    with record.reading() as connection:
        old = _too_old(connection, keep, now)
        expired = [
            (table, sql.select(table.c.digest).where(table.c.time < now - DAY * days).limit(_STEP_ROWS))
            for table, days in _DAYS_REMEMBERED.items()
            if (connection.scalar(sql.select(sql.func.min(table.c.time))) or now) < now - DAY * days
        ]
        if old is None and not expired and max(_excess(connection, keep)) <= 0:
            return False
    with record.changing() as connection:
        for table, digests in expired:
            connection.execute(table.delete().where(table.c.digest.in_(digests.correlate(None))))
        extra_bytes, extra_answers = _excess(connection, keep)
        if old is not None:
            # The inputs first, since they can be large.
            if _remove_inputs(connection, _STEP_BYTES, inputs.c.id.in_(old))[1] < _STEP_BYTES / 2:
                _tally(step, _remove(connection, old), "age")
        elif extra_bytes > 0:
            size = min(extra_bytes, _STEP_BYTES)
            gone = (_remove_inputs(connection, size, inputs.c.goes_last == last)[0] for last in (False, True))
            step["inputs", "size"] = next(filter(None, gone), 0)
        if old is None and extra_answers > 0:
            _tally(
                step, _remove(connection, _least_wanted(connection, min(extra_answers, _STEP_ROWS))), "size"
            )
    if removed is not None:
        removed.update(step)
    return True


def erase(record: Record, references: Sequence[str], model: str | None = None) -> dict[str, list[str]]:
    """Delete every answer with one of the references, its input and its truths. Returns their ids, by reference.

    One that a server still holds in its buffer is never written. `Record.scrub` then overwrites the bytes.
    """
    with record.adding(alone=True) as connection:
        for digest in {erasure_digest(reference, model) for reference in references}:
            connection.execute(erasures.delete().where(erasures.c.digest == digest))
            connection.execute(erasures.insert().values(digest=digest, time=time.time()))
    erased = {}
    for reference in dict.fromkeys(references):
        ids = sql.select(answers.c.id).where(answers.c.reference == reference)
        ids = ids if model is None else ids.where(answers.c.model == model)
        with record.changing() as connection:
            erased[reference] = list(connection.scalars(ids))
            note_corrections(connection, _remove(connection, ids))
    return erased


def _too_old(connection: sql.Connection, keep: Retention, now: float) -> sql.Select[Any] | None:
    """One step's ids. An answer with a truth, also a doubtful one, has its own limit or none."""
    id, oldest = answers.c.id, connection.scalar(_OLDEST)
    if oldest and keep.labelled_days and oldest < (cutoff := first_id(now - DAY * keep.labelled_days)):
        return sql.select(id).where(id < cutoff).order_by(id).limit(_STEP_ROWS)
    if oldest and oldest < (cutoff := first_id(now - DAY * keep.days)):
        for model in connection.scalars(sql.select(counts.c.model).where(*_UNLABELLED).distinct()).all():
            where = [id < cutoff, ~answers.c.doubtful]
            if connection.scalar(
                ids := first_in_buckets(model, buckets(labelled=False), _STEP_ROWS, False, where)
            ):
                return ids
    return None


def _tally(removed: Removed, rows: list[Any], limit: str) -> None:
    for row in rows:
        removed["labelled_answers" if row.labelled or row.doubtful else "answers", limit] += row.answers


def _excess(connection: sql.Connection, keep: Retention) -> tuple[int, int]:
    size, count = connection.execute(_HELD).one()
    return size - keep.input_bytes, int(count or 0) - keep.answers


def _least_wanted(connection: sql.Connection, count: int) -> sql.Select[Any]:
    """The oldest of the model that has most, so that a busy model does not push a quiet one out."""
    fullest = sql.select(counts.c.model).where(counts.c.answers > 0).group_by(counts.c.model)
    fullest = fullest.order_by(sql.func.sum(counts.c.answers).desc())
    if model := connection.scalar(fullest.where(~counts.c.audit, *_UNLABELLED)):
        plain = buckets(audit=False, labelled=False)
        return first_in_buckets(model, plain, count, newest_first=False, where=[~answers.c.doubtful])
    return first_in_buckets(connection.scalars(fullest).first() or "", buckets(), count, newest_first=False)


def _remove_inputs(connection: sql.Connection, size: int, where: Any) -> tuple[int, int]:
    """The oldest, until about `size` bytes are gone. Returns how many inputs were, and how many bytes."""
    oldest = (
        sql.select(inputs.c.id, inputs.c.size).where(where).order_by(inputs.c.id).limit(_STEP_ROWS).subquery()
    )
    before = sql.func.sum(oldest.c.size).over(order_by=oldest.c.id) - oldest.c.size
    running = sql.select(oldest.c.id, before.label("before")).subquery()
    edge = connection.scalar(sql.select(sql.func.max(running.c.id)).where(running.c.before < size))
    return (0, 0) if edge is None else _drop_inputs(connection, where & (inputs.c.id <= edge))


def _drop_inputs(connection: sql.Connection, where: Any) -> tuple[int, int]:
    size = int(connection.scalar(sql.select(sql.func.sum(inputs.c.size)).where(where)) or 0)
    count = connection.execute(inputs.delete().where(where)).rowcount
    connection.execute(totals.update().values(input_bytes=totals.c.input_bytes - size))
    return count, size


def _remove(connection: sql.Connection, ids: sql.Select[Any]) -> list[Any]:
    """Returns what was taken from each row of `counts`."""
    bucket, ids = [answers.c[column.name] for column in counts.primary_key], ids.correlate(None)
    tally = (
        sql.select(*bucket, sql.func.count().label("answers")).where(answers.c.id.in_(ids)).group_by(*bucket)
    )
    removed = list(connection.execute(tally))
    recount(connection, {tuple(row[:-1]): -row.answers for row in removed})
    _drop_inputs(connection, inputs.c.id.in_(ids))
    for column in (truths.c.id, leases.c.id, aliases.c.original, answers.c.id):
        connection.execute(column.table.delete().where(column.in_(ids)))
    return removed
