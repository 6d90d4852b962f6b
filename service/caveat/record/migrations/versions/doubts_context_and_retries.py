"""Schema version 2: doubtful truths, key names, context, idempotency keys, erasures and repairs' sources."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Text, text

revision, down_revision = "2", "1"

_Id = Text().with_variant(Text(collation="C"), "postgresql")


def _table(name: str, key: dict[str, Any], /, **others: Any) -> None:
    columns = (
        Column(column, kind, nullable=False, primary_key=column in key)
        for column, kind in (key | others).items()
    )
    op.create_table(f"caveat_{name}", *columns)


def _index(table: str, name: str, columns: list[str], where: str = "") -> None:
    partial = {f"{dialect}_where": text(where) for dialect in ("sqlite", "postgresql") if where}
    op.create_index(f"caveat_{table}_{name}", f"caveat_{table}", columns, **partial)  # type: ignore[arg-type]


def upgrade() -> None:
    postgres = op.get_bind().dialect.name == "postgresql"
    op.execute("ALTER TABLE caveat_writers RENAME COLUMN roll_call TO flushes_done")
    op.execute("ALTER TABLE caveat_totals RENAME COLUMN roll_call TO flushes_asked")
    if postgres:
        op.execute("ALTER INDEX caveat_answers_shelf RENAME TO caveat_answers_bucket")
    else:
        op.drop_index("caveat_answers_shelf")
        _index("answers", "bucket", ["model", "verdict", "audit", "labelled", "id"])

    op.add_column("caveat_answers", Column("doubtful", Boolean, nullable=False, server_default=text("false")))
    _index("answers", "doubtful", ["model", "id"], "doubtful" if postgres else "doubtful = 1")
    op.add_column("caveat_inputs", Column("context", Text))
    op.add_column("caveat_truths", Column("key_name", Text))
    op.add_column("caveat_truths", Column("doubt", Text))
    _index("truths", "reviewer", ["reviewer", "model", "arrival"], "reviewer IS NOT NULL")

    # These were answered before `max_missed` had a default, so the audit must not hold them to it.
    op.execute(
        text(
            "UPDATE caveat_answers SET options = :opening || substr(options, 2) "
            "WHERE audit AND options LIKE :limit AND result LIKE :labels"
        ).bindparams(opening='{"max_missed":1.0,', limit='%"max_error":%', labels='%"prediction_set":%')
    )

    # SQLite cannot change a primary key in place.
    model = {"model": Text, "version": Text}
    op.execute("CREATE TABLE caveat_old_counts AS SELECT * FROM caveat_counts")
    op.drop_table("caveat_counts")
    flags = dict.fromkeys(["audit", "labelled", "doubtful"], Boolean)
    _table("counts", {**model, "verdict": Text, **flags}, answers=BigInteger)
    op.execute(
        "INSERT INTO caveat_counts SELECT model, version, verdict, audit, labelled, false, answers "
        "FROM caveat_old_counts"
    )
    op.drop_table("caveat_old_counts")

    _table("requests", {"digest": _Id}, time=Double, outcome=Text)
    _index("requests", "time", ["time"])
    _table("aliases", {"id": _Id}, original=_Id)
    _index("aliases", "original", ["original"])
    _table("erasures", {"digest": _Id}, time=Double)
    _index("erasures", "time", ["time"])
    _table("sources", model, folder=Text, answers=Text)
