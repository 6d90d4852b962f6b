"""The queue of answers that wait for a person. A lease keeps each with one reviewer, at any replica."""

import time
from collections.abc import Sequence

import sqlalchemy as sql

from caveat.record.database import Record
from caveat.record.entries import Queue
from caveat.record.reading import Bucket, buckets, first_in_buckets
from caveat.record.tables import answers, counts, leases

# An audited answer is in the audit's queue alone. In another its verdict would show, and would sway which get labels.
_QUEUES: dict[Queue, list[Bucket]] = {
    "audit": buckets(audit=True, labelled=False),
    "ambiguous": buckets("ambiguous", audit=False, labelled=False),
    "unfamiliar": buckets("unfamiliar", audit=False, labelled=False),
}


def waiting(record: Record, model: str) -> dict[Queue, int]:
    """Those on lease too."""
    with record.reading() as connection:
        rows = connection.execute(counts.select().where(counts.c.model == model)).all()
    return {
        queue: sum(row.answers for row in rows if (row.verdict, row.audit, row.labelled) in held)
        for queue, held in _QUEUES.items()
    }


def lease(
    record: Record,
    model: str,
    reviewer: str,
    count: int,
    seconds: float,
    queue: Queue | None = None,
    skipped: Sequence[str] = (),
) -> list[str]:
    """The ids of answers that nobody holds, this reviewer included: the audit's first, and the newest first."""
    turns = [_QUEUES[queue]] if queue else [_QUEUES["audit"], _QUEUES["ambiguous"] + _QUEUES["unfamiliar"]]
    free = [answers.c.id.not_in(sql.select(leases.c.id)), answers.c.id.not_in(skipped)]
    ids: list[str] = []
    with record.changing() as connection:
        connection.execute(leases.delete().where(leases.c.until < time.time()))
        for turn in turns:
            ids += connection.scalars(first_in_buckets(model, turn, count - len(ids), True, free))
        _hold(record, connection, ids, reviewer, seconds)
    return ids


def renew(record: Record, ids: Sequence[str], reviewer: str, seconds: float) -> list[str]:
    """Hold these for that long from now; 0 gives them back. Returns those that no other holds or has labelled."""
    others = sql.select(leases.c.id).where(leases.c.reviewer != reviewer, leases.c.until >= time.time())
    query = sql.select(answers.c.id).where(answers.c.id.in_(ids), answers.c.id.not_in(others))
    with record.changing() as connection:
        held = list(connection.scalars(query.where(~answers.c.labelled)))
        connection.execute(leases.delete().where(leases.c.id.in_(held)))
        if seconds:
            _hold(record, connection, held, reviewer, seconds)
    return held


def _hold(record: Record, connection: sql.Connection, ids: list[str], reviewer: str, seconds: float) -> None:
    record.insert_many(
        connection, leases, leases.c.keys(), [(id, reviewer, time.time() + seconds) for id in ids]
    )
