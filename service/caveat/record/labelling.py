"""Truths into the record. An answer has at most one `current` truth, and at most one `doubtful` truth beside it."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sql

from caveat.record.database import Record, chunks
from caveat.record.entries import Label, Receipt
from caveat.record.reading import original_ids
from caveat.record.tables import answers, inputs, leases, requests, totals, truths
from caveat.record.truths import pack_truth
from caveat.record.writing import BUCKET, note_corrections, recount

_ANSWERS = sql.select(*answers.c[("id", "reference", *BUCKET)])
_CONFLICT = "it differs from the truth that a reviewer gave"


class _Change(NamedTuple):
    answer: Any
    truth: tuple[str, bytes | None] | None
    """Packed. None only dismisses the answer's doubtful truth."""
    doubt: str | None = None


def add_truths(
    record: Record,
    model: str,
    labels: Sequence[Label],
    reviewer: str | None = None,
    key_name: str | None = None,
    request: str | None = None,
) -> Receipt:
    """All or none. Of several labels for one answer the last stands.

    A `reviewer` replaces only their own truth, unless they settle a doubtful one. A `request` whose digest the
    record knows changes nothing, and gets its first receipt again.
    """
    packed = [pack_truth(label.truth) for label in labels]
    with record.changing() as connection:
        if earlier := _outcome(connection, request):
            return Receipt(**orjson.loads(earlier))
        found, unknown = _match(connection, model, labels)
        held = [row.id for row, _ in found.values() if row.labelled or row.doubtful]
        standing = {(old.id, old.state): old for old in _truths(connection, held, "current", "doubtful")}
        reviewed = [old.id for old in standing.values() if old.reviewer]
        overruled = {(old.id, old.truth) for old in _truths(connection, reviewed, "replaced")}
        changes, doubtful, conflicts = list[_Change](), set[int](), set[int]()
        for id, (row, at) in found.items():
            current, waiting = standing.get((id, "current")), standing.get((id, "doubtful"))
            text, doubt = packed[at][0], labels[at].doubt
            if current and current.truth == text:
                if waiting:
                    changes.append(_Change(row, packed[at] if reviewer else None))
                continue
            if reviewer:
                if current and current.reviewer != reviewer and not waiting:
                    conflicts.add(at)
                    continue
            elif current and current.reviewer and not labels[at].replace:
                conflicts.add(at)
                if (id, text) in overruled:  # A reviewer has seen it, and chose another.
                    continue
                doubt = _CONFLICT
            elif doubt:
                doubtful.add(at)
            if not (doubt and waiting and waiting.truth == text):
                changes.append(_Change(row, packed[at], doubt))
        if changes:
            _store(record, connection, changes, reviewer, key_name)
        receipt = Receipt(unknown, sorted(doubtful), sorted(conflicts))
        _remember(connection, request, orjson.dumps(asdict(receipt)).decode())
    return receipt


def withdraw_truth(
    record: Record, id: str, reviewer: str, lease_seconds: float = 0, request: str | None = None
) -> bool:
    """Take back that reviewer's own truth, if it is the current one. It stays on record, as withdrawn.

    What it had replaced returns. If the answer then needs a person, the reviewer holds it for `lease_seconds`.
    """
    with record.changing() as connection:
        if _outcome(connection, request):
            return True
        current = (truths.c.id == id) & (truths.c.state == "current") & (truths.c.reviewer == reviewer)
        if not connection.execute(truths.update().where(current).values(state="withdrawn")).rowcount:
            return False
        row = connection.execute(_ANSWERS.where(answers.c.id == id)).one()
        note_corrections(connection, [row])
        past = sorted(_truths(connection, [id], "replaced"), key=lambda old: -old.arrival)
        restored = dict([("current", old) for old in past if not old.doubt][:1])
        if past and past[0].doubt and not row.doubtful:
            restored["doubtful"] = past[0]
        for state, old in restored.items():
            connection.execute(truths.update().where(truths.c.arrival == old.arrival).values(state=state))
        labelled, doubtful = "current" in restored, row.doubtful or "doubtful" in restored
        _move(connection, [row], labelled, doubtful)
        if doubtful or not labelled:
            connection.execute(
                leases.insert().values(id=id, reviewer=reviewer, until=time.time() + lease_seconds)
            )
        _remember(connection, request, "withdrawn")
    return True


def _outcome(connection: sql.Connection, request: str | None) -> str | None:
    return request and connection.scalar(sql.select(requests.c.outcome).where(requests.c.digest == request))


def _remember(connection: sql.Connection, request: str | None, outcome: str) -> None:
    if request:
        connection.execute(requests.insert().values(digest=request, time=time.time(), outcome=outcome))


def _match(
    connection: sql.Connection, model: str, labels: Sequence[Label]
) -> tuple[dict[str, tuple[Any, int]], list[int]]:
    """Each answer by its id, with the place of its last label. And the places of the labels that found none."""
    original = original_ids(connection, [label.id for label in labels if label.id])
    keys = [
        ("reference", label.reference) if label.id is None else ("id", original.get(label.id, label.id))
        for label in labels
    ]
    last, rows = {key: at for at, key in enumerate(keys)}, defaultdict[Any, list[Any]](list)
    for name in ("id", "reference"):
        for some in chunks([key for by, key in last if by == name]):
            # The model is checked here. In the query it would tempt SQLite to read all of its buckets.
            for row in connection.execute(_ANSWERS.where(answers.c[name].in_(some))):
                if row.model == model:
                    rows[name, getattr(row, name)].append(row)
    found = {row.id: (row, at) for at in sorted(last.values()) for row in rows[keys[at]]}
    return found, [at for at, key in enumerate(keys) if not rows[key]]


def _truths(connection: sql.Connection, ids: Sequence[str], *states: str) -> list[Any]:
    query = sql.select(*truths.c["id", "arrival", "state", "truth", "reviewer", "doubt"])
    query = query.where(truths.c.state.in_(states))
    return [row for some in chunks(ids) for row in connection.execute(query.where(truths.c.id.in_(some)))]


def _store(
    record: Record,
    connection: sql.Connection,
    changes: list[_Change],
    reviewer: str | None,
    key_name: str | None,
) -> None:
    corrected = [row for row, truth, doubt in changes if row.labelled and truth and not doubt]
    for state, rows in [("current", corrected), ("doubtful", [row for row, *_ in changes if row.doubtful])]:
        for ids in chunks([row.id for row in rows]):
            old = truths.update().where(truths.c.id.in_(ids), truths.c.state == state)
            connection.execute(old.values(state="replaced"))
    note_corrections(connection, corrected)
    moves = defaultdict[tuple[bool, bool], list[Any]](list)
    for row, _, doubt in changes:
        moves[row.labelled or not doubt, bool(doubt)].append(row)
    for flags, rows in moves.items():
        _move(connection, [row for row in rows if (row.labelled, row.doubtful) != flags], *flags)
    now, last = time.time(), connection.execute(sql.select(totals.c.arrivals)).scalar_one()
    values = [
        (arrival, row.id, row.model, row.version, row.audit, now, state, reviewer, *truth, key_name, doubt)
        for arrival, (row, truth, doubt) in enumerate(changes, last + 1)
        if truth and (state := "doubtful" if doubt else "current")
    ]
    connection.execute(totals.update().values(arrivals=last + len(changes)))
    record.insert_many(connection, truths, truths.c.keys(), values)


def _move(connection: sql.Connection, rows: Sequence[Any], labelled: bool, doubtful: bool) -> None:
    """To another bucket, which also ends any lease."""
    changes = Counter[tuple[Any, ...]]()
    for some in chunks(rows):
        ids, plain = [row.id for row in some], [row.id for row in some if not row.audit]
        moved = answers.update().where(answers.c.id.in_(ids))
        connection.execute(moved.values(labelled=labelled, doubtful=doubtful))
        connection.execute(
            inputs.update().where(inputs.c.id.in_(plain)).values(goes_last=labelled or doubtful)
        )
        connection.execute(leases.delete().where(leases.c.id.in_(ids)))
        for row in some:
            changes[*row[2:6], labelled, doubtful] += 1
            changes[*row[2:]] -= 1
    recount(connection, changes)
