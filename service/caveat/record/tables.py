"""The record's tables as they are today. `migrations/` makes them, and a test holds the two together."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, LargeBinary, MetaData, Table, Text, text

SCHEMA_VERSION = 2
VERSION_TABLE = "caveat_schema"

# Ids are compared byte by byte, whatever the database's language.
_Id = Text().with_variant(Text(collation="C"), "postgresql")

metadata = MetaData()

answers = Table(
    "caveat_answers",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("time", Double, nullable=False),
    Column("model", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("audit", Boolean, nullable=False),
    Column("reference", Text),
    Column("options", Text, nullable=False),
    Column("result", Text, nullable=False),
    Column("labelled", Boolean, nullable=False, server_default=text("false")),
    Column("doubtful", Boolean, nullable=False, server_default=text("false")),
    # A bucket is one value of the first four. Every filter is a few buckets, each of them in order of time.
    Index("caveat_answers_bucket", "model", "verdict", "audit", "labelled", "id"),
    Index(
        "caveat_answers_doubtful",
        "model",
        "id",
        sqlite_where=text("doubtful = 1"),
        postgresql_where=text("doubtful"),
    ),
    Index(
        "caveat_answers_reference",
        "reference",
        "model",
        "id",
        sqlite_where=text("reference IS NOT NULL"),
        postgresql_where=text("reference IS NOT NULL"),
    ),
)

inputs = Table(
    "caveat_inputs",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("goes_last", Boolean, nullable=False),
    Column("kind", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Column("context", Text),
    Index("caveat_inputs_order", "goes_last", "id"),
)

truths = Table(
    "caveat_truths",
    metadata,
    Column("arrival", BigInteger, primary_key=True, autoincrement=False),
    Column("id", _Id, nullable=False),
    Column("model", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("audit", Boolean, nullable=False),
    Column("time", Double, nullable=False),
    Column("state", Text, nullable=False),
    # The name given to the review routes. Null for a truth from /feedback.
    Column("reviewer", Text),
    # JSON, where null is a foreign input. For depth it describes `map`.
    Column("truth", Text, nullable=False),
    Column("map", LargeBinary),
    Column("key_name", Text),
    # Why it is, or once was, doubtful.
    Column("doubt", Text),
    Index("caveat_truths_answer", "id"),
    Index(
        "caveat_truths_reviewer",
        "reviewer",
        "model",
        "arrival",
        sqlite_where=text("reviewer IS NOT NULL"),
        postgresql_where=text("reviewer IS NOT NULL"),
    ),
    Index("caveat_truths_arrival", "model", "version", "audit", "arrival"),
)

versions = Table(
    "caveat_versions",
    metadata,
    Column("model", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("time", Double, nullable=False),
    Column("corrections", BigInteger, nullable=False),
    Column("spec", Text, nullable=False),
)

# Kept in step with `answers`, so that nothing has to count those.
counts = Table(
    "caveat_counts",
    metadata,
    Column("model", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("verdict", Text, primary_key=True),
    Column("audit", Boolean, primary_key=True),
    Column("labelled", Boolean, primary_key=True),
    Column("doubtful", Boolean, primary_key=True),
    Column("answers", BigInteger, nullable=False),
)

leases = Table(
    "caveat_leases",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("reviewer", Text, nullable=False),
    Column("until", Double, nullable=False),
)

writers = Table(
    "caveat_writers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("flushes_done", BigInteger, nullable=False),
)

# Requests that came with an Idempotency-Key. The outcome of a prediction is its first id.
requests = Table(
    "caveat_requests",
    metadata,
    Column("digest", _Id, primary_key=True),
    Column("time", Double, nullable=False),
    Column("outcome", Text, nullable=False),
    Index("caveat_requests_time", "time"),
)

# The ids that another process gave to a repeated prediction.
aliases = Table(
    "caveat_aliases",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("original", _Id, nullable=False),
    Index("caveat_aliases_original", "original"),
)

# An answer from before `time`, whose reference has this digest, is not written any more.
erasures = Table(
    "caveat_erasures",
    metadata,
    Column("digest", _Id, primary_key=True),
    Column("time", Double, nullable=False),
    Index("caveat_erasures_time", "time"),
)

# The answers that a repaired version was fitted to, as ids with spaces between them.
sources = Table(
    "caveat_sources",
    metadata,
    Column("model", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("folder", Text, nullable=False),
    Column("answers", Text, nullable=False),
)

# One row, which is also the lock that orders all changes.
totals = Table(
    "caveat_totals",
    metadata,
    Column("arrivals", BigInteger, nullable=False),
    Column("input_bytes", BigInteger, nullable=False),
    Column("flushes_asked", BigInteger, nullable=False),
)
