"""What leaves the record: by age, by size, and on request.

All of it is done in SQL. A full record sheds rows as fast as it takes them, beside a busy server.
"""

import time
from typing import Any

import sqlalchemy as sql

from caveat.record.database import Record
from caveat.record.entries import Retention, first_id
from caveat.record.reading import buckets, first_in_buckets
from caveat.record.tables import answers, counts, inputs, totals, truths
from caveat.record.writing import note_corrections, recount

# One step holds the lock for no more than these.
_STEP_ROWS, _STEP_BYTES = 5000, 2**25
_HELD = sql.select(totals.c.input_bytes, sql.select(sql.func.sum(counts.c.answers)).scalar_subquery())
_OLDEST = sql.select(sql.func.min(answers.c.id))


def trim(record: Record, keep: Retention) -> bool:
    """One short step towards the limits. Returns whether there was anything to do."""
    cutoff = first_id(time.time() - 86400 * keep.days)
    with record.reading() as connection:
        any_old = (connection.scalar(_OLDEST) or cutoff) < cutoff
        if not any_old and max(_excess(connection, keep)) <= 0:
            return False
    with record.changing() as connection:
        extra_bytes, extra_answers = _excess(connection, keep)
        if any_old:
            # The inputs first, since they can be large.
            if _remove_inputs(connection, _STEP_BYTES, inputs.c.id < cutoff) < _STEP_BYTES / 2:
                old = sql.select(answers.c.id).where(answers.c.id < cutoff).order_by(answers.c.id)
                _remove(connection, old.limit(_STEP_ROWS))
        elif extra_bytes > 0:
            step = min(extra_bytes, _STEP_BYTES)
            if not _remove_inputs(connection, step, inputs.c.goes_last == sql.false()):
                _remove_inputs(connection, step, inputs.c.goes_last == sql.true())
        if not any_old and extra_answers > 0:
            _remove(connection, _least_wanted(connection, min(extra_answers, _STEP_ROWS)))
    return True


def erase(record: Record, reference: str, model: str | None = None) -> int:
    """Every answer with that reference, its input and its truths. Returns how many answers there were."""
    ids = sql.select(answers.c.id).where(answers.c.reference == reference)
    with record.changing() as connection:
        removed = _remove(connection, ids if model is None else ids.where(answers.c.model == model))
        note_corrections(connection, removed)
    record.scrub()
    return sum(bucket.answers for bucket in removed)


def _excess(connection: sql.Connection, keep: Retention) -> tuple[int, int]:
    size, count = connection.execute(_HELD).one()
    return size - keep.input_bytes, int(count or 0) - keep.answers


def _least_wanted(connection: sql.Connection, count: int) -> sql.Select[Any]:
    """The oldest of the model that has most, so that a busy model does not push a quiet one out."""
    fullest = sql.select(counts.c.model).where(counts.c.answers > 0).group_by(counts.c.model)
    fullest = fullest.order_by(sql.func.sum(counts.c.answers).desc())
    if model := connection.scalar(fullest.where(~counts.c.audit, ~counts.c.labelled)):
        return first_in_buckets(model, buckets(audit=False, labelled=False), count, newest_first=False)
    return first_in_buckets(connection.scalars(fullest).first() or "", buckets(), count, newest_first=False)


def _remove_inputs(connection: sql.Connection, size: int, where: Any) -> int:
    """The oldest, until about `size` bytes are gone. Returns how many bytes were."""
    oldest = (
        sql.select(inputs.c.id, inputs.c.size).where(where).order_by(inputs.c.id).limit(_STEP_ROWS).subquery()
    )
    before = sql.func.sum(oldest.c.size).over(order_by=oldest.c.id) - oldest.c.size
    running = sql.select(oldest.c.id, before.label("before")).subquery()
    edge = connection.scalar(sql.select(sql.func.max(running.c.id)).where(running.c.before < size))
    return 0 if edge is None else _drop_inputs(connection, where & (inputs.c.id <= edge))


def _drop_inputs(connection: sql.Connection, where: Any) -> int:
    size = int(connection.scalar(sql.select(sql.func.sum(inputs.c.size)).where(where)) or 0)
    connection.execute(inputs.delete().where(where))
    connection.execute(totals.update().values(input_bytes=totals.c.input_bytes - size))
    return size


def _remove(connection: sql.Connection, ids: sql.Select[Any]) -> list[Any]:
    """Returns what was taken from each row of `counts`."""
    bucket, ids = [answers.c[column.name] for column in counts.primary_key], ids.correlate(None)
    tally = (
        sql.select(*bucket, sql.func.count().label("answers")).where(answers.c.id.in_(ids)).group_by(*bucket)
    )
    removed = list(connection.execute(tally))
    recount(connection, {tuple(row[:-1]): -row.answers for row in removed})
    _drop_inputs(connection, inputs.c.id.in_(ids))
    connection.execute(truths.delete().where(truths.c.id.in_(ids)))
    connection.execute(answers.delete().where(answers.c.id.in_(ids)))
    return removed
