"""Answers and truths into the record."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sql

from caveat.bundle.manifest import ModelSpec
from caveat.record.database import Record, chunks
from caveat.record.entries import Label, NewAnswer
from caveat.record.tables import answers, counts, inputs, leases, totals, truths, versions
from caveat.record.truths import pack_truth

_ANSWER_COLUMNS = NewAnswer._fields[:-2]
_BUCKET = [column.name for column in counts.primary_key]
_PRESENT = sql.select(answers.c.id).where(answers.c.id == sql.bindparam("id"))
_GROW = totals.update().values(input_bytes=totals.c.input_bytes + sql.bindparam("size"))
# As text, which both databases take. SQLAlchemy's own ON CONFLICT is for one of them.
_RECOUNT = sql.text(
    f"INSERT INTO {counts.name} ({', '.join(_BUCKET)}, answers) VALUES (:{', :'.join(_BUCKET)}, :answers) "
    f"ON CONFLICT ({', '.join(_BUCKET)}) DO UPDATE SET answers = {counts.name}.answers + excluded.answers"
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
    kept = [(a.id, a.audit, a.input_kind, len(a.input), a.input) for a in new if a.input is not None]
    buckets = Counter([answer[2:6] for answer in new])
    # Replicas send their rows side by side, and take the lock only for the sums.
    with record.changing(locked=False) as connection:
        if not new or connection.scalar(_PRESENT, {"id": new[0].id}):
            return
        record.insert_many(connection, answers, _ANSWER_COLUMNS, [answer[:-2] for answer in new])
        record.insert_many(connection, inputs, inputs.c.keys(), kept)
        connection.execute(_GROW, {"size": sum([row[3] for row in kept])})
        recount(connection, {(*bucket, False): count for bucket, count in buckets.items()})


def add_truths(record: Record, model: str, labels: Sequence[Label], reviewer: str | None = None) -> list[int]:
    """All or none. Returns the places of the labels that found no answer.

    Of several labels for one answer the last stands. A reviewer's never replaces a truth from anyone else.
    """
    packed = [pack_truth(label.truth) for label in labels]
    with record.changing() as connection:
        found = _answers_of(connection, model, labels)
        wanted = {row.id: (row, truth) for rows, truth in zip(found, packed, strict=True) for row in rows}
        for ids in chunks(list(wanted)):
            held = sql.select(truths.c.id, truths.c.truth, truths.c.reviewer)
            for old in connection.execute(
                held.where(truths.c.id.in_(ids), truths.c.state == "current")
            ).all():
                if old.truth == wanted[old.id][1][0] or reviewer not in (None, old.reviewer):
                    del wanted[old.id]
        if wanted:
            _store(record, connection, list(wanted.values()), reviewer)
    return [at for at, rows in enumerate(found) if not rows]


def withdraw_truth(record: Record, id: str, reviewer: str, lease_seconds: float = 0) -> bool:
    """Take back that reviewer's own truth, if it is the current one. It stays on record, as withdrawn.

    The truth before it returns. If there was none, the reviewer holds the answer for `lease_seconds`.
    """
    with record.changing() as connection:
        current = (truths.c.id == id) & (truths.c.state == "current") & (truths.c.reviewer == reviewer)
        if not connection.execute(truths.update().where(current).values(state="withdrawn")).rowcount:
            return False
        row = connection.execute(_with_bucket().where(answers.c.id == id)).one()
        note_corrections(connection, [row])
        latest = sql.select(sql.func.max(truths.c.arrival)).where(truths.c.id == id)
        if before := connection.scalar(latest.where(truths.c.state == "replaced")):
            connection.execute(truths.update().where(truths.c.arrival == before).values(state="current"))
        else:
            _move(connection, [row], labelled=False)
            connection.execute(
                leases.insert().values(id=id, reviewer=reviewer, until=time.time() + lease_seconds)
            )
    return True


def recount(connection: sql.Connection, changes: Mapping[tuple[Any, ...], int]) -> None:
    """`changes` is by the key of `counts`."""
    if changes:
        rows = [dict(zip(_BUCKET, bucket, strict=True), answers=count) for bucket, count in changes.items()]
        connection.execute(_RECOUNT, rows)


def note_corrections(connection: sql.Connection, rows: Sequence[Any]) -> None:
    for model, version in {(row.model, row.version) for row in rows if row.audit and row.labelled}:
        changed = versions.update().where(versions.c.model == model, versions.c.version == version)
        connection.execute(changed.values(corrections=versions.c.corrections + 1))


def _with_bucket() -> sql.Select[Any]:
    return sql.select(*answers.c[("id", "reference", *_BUCKET)])


def _answers_of(connection: sql.Connection, model: str, labels: Sequence[Label]) -> list[list[Any]]:
    found = defaultdict[tuple[str, str | None], list[Any]](list)
    keys = [("reference", label.reference) if label.id is None else ("id", label.id) for label in labels]
    for name in ("id", "reference"):
        for some in chunks(list({key for by, key in keys if by == name})):
            # The model is checked here. In the query it would tempt SQLite to read all of its buckets.
            for row in connection.execute(_with_bucket().where(answers.c[name].in_(some))):
                if row.model == model:
                    found[name, getattr(row, name)].append(row)
    return [found[key] for key in keys]


def _store(
    record: Record,
    connection: sql.Connection,
    new: list[tuple[Any, tuple[str, bytes | None]]],
    reviewer: str | None,
) -> None:
    rows, now = [row for row, _ in new], time.time()
    for ids in chunks([row.id for row in rows if row.labelled]):
        old = truths.update().where(truths.c.id.in_(ids), truths.c.state == "current")
        connection.execute(old.values(state="replaced"))
    note_corrections(connection, rows)
    _move(connection, [row for row in rows if not row.labelled], labelled=True)
    last = connection.execute(sql.select(totals.c.arrivals)).scalar_one()
    connection.execute(totals.update().values(arrivals=last + len(new)))
    values = [
        (arrival, row.id, row.model, row.version, row.audit, now, "current", reviewer, *truth)
        for arrival, (row, truth) in enumerate(new, last + 1)
    ]
    record.insert_many(connection, truths, truths.c.keys(), values)


def _move(connection: sql.Connection, rows: Sequence[Any], labelled: bool) -> None:
    """To the other bucket."""
    changes = Counter[tuple[Any, ...]]()
    for some in chunks(rows):
        ids, plain = [row.id for row in some], [row.id for row in some if not row.audit]
        connection.execute(answers.update().where(answers.c.id.in_(ids)).values(labelled=labelled))
        connection.execute(inputs.update().where(inputs.c.id.in_(plain)).values(goes_last=labelled))
        connection.execute(leases.delete().where(leases.c.id.in_(ids)))
        for row in some:
            changes[*row[2:6], labelled] += 1
            changes[*row[2:6], not labelled] -= 1
    recount(connection, changes)
