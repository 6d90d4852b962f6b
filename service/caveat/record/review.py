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
    """Those on lease too. An answer with a doubtful truth is in that queue alone."""
    with record.reading() as connection:
        rows = connection.execute(counts.select().where(counts.c.model == model)).all()
    others = [row for row in rows if not row.doubtful]
    found: dict[Queue, int] = {"doubtful": sum(row.answers for row in rows if row.doubtful)}
    for queue, held in _QUEUES.items():
        found[queue] = sum(row.answers for row in others if (row.verdict, row.audit, row.labelled) in held)
    return found


def lease(
    record: Record,
    model: str,
    reviewer: str,
    count: int,
    seconds: float,
    queue: Queue | None = None,
    skipped: Sequence[str] = (),
) -> list[str]:
    """The ids of answers that nobody holds, this reviewer included.

    Doubtful truths come first and then the audit. In each queue the newest answers come first.
    """
    id, doubtful = answers.c.id, answers.c.doubtful
    turns = [_QUEUES["audit"], _QUEUES["ambiguous"] + _QUEUES["unfamiliar"]]
    if queue:
        turns = [held for name, held in _QUEUES.items() if name == queue]
    free = [id.not_in(sql.select(leases.c.id)), id.not_in(skipped)]
    ids: list[str] = []
    with record.changing() as connection:
        connection.execute(leases.delete().where(leases.c.until < time.time()))
        if queue in (None, "doubtful"):
            query = sql.select(id).where(answers.c.model == model, doubtful, *free)
            ids += connection.scalars(query.order_by(id.desc()).limit(count))
        for turn in turns:
            ids += connection.scalars(
                first_in_buckets(model, turn, count - len(ids), True, [~doubtful, *free])
            )
        _hold(record, connection, ids, reviewer, seconds)
    return ids


def renew(record: Record, ids: Sequence[str], reviewer: str, seconds: float) -> list[str]:
    """Hold these for that long from now; 0 gives them back. Returns those that no other holds or has labelled."""
    others = sql.select(leases.c.id).where(leases.c.reviewer != reviewer, leases.c.until >= time.time())
    query = sql.select(answers.c.id).where(answers.c.id.in_(ids), answers.c.id.not_in(others))
    with record.changing() as connection:
        held = list(connection.scalars(query.where(~answers.c.labelled | answers.c.doubtful)))
        connection.execute(leases.delete().where(leases.c.id.in_(held)))
        if seconds:
            _hold(record, connection, held, reviewer, seconds)
    return held


def _hold(record: Record, connection: sql.Connection, ids: list[str], reviewer: str, seconds: float) -> None:
    record.insert_many(
        connection, leases, leases.c.keys(), [(id, reviewer, time.time() + seconds) for id in ids]
    )
