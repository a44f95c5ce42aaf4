"""The stored format. Every later release must open it: to change it, increment FORMAT and add a migration."""

from typing import Any

import sqlalchemy as sa

FORMAT = 2

# Names that DBOS stores with each job. The version is pinned, since DBOS runs only workflows of the same version.
APPLICATION = "bellwright"
APPLICATION_VERSION = "1"
DBOS_SCHEMA = "bellwright_dbos"
QUEUE = "jobs"
WORKFLOW = "solve_job"
STEP = "try_job"

metadata = sa.MetaData()

# Has one row.
store_metadata = sa.Table(
    "bellwright_ledger",
    metadata,
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("stored_bytes", sa.BigInteger, nullable=False),
)

# Times are seconds since 1970.
jobs = sa.Table(
    "bellwright_jobs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("key_digest", sa.Text, unique=True),
    sa.Column("request_digest", sa.Text),
    sa.Column("request", sa.JSON, nullable=False),
    sa.Column("state", sa.Text, nullable=False, index=True),
    sa.Column("tries", sa.Integer, nullable=False, default=0),
    sa.Column("executor", sa.Text),
    sa.Column("progress", sa.JSON(none_as_null=True)),
    sa.Column("error", sa.JSON(none_as_null=True)),
    sa.Column("stored_bytes", sa.BigInteger, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("started_at", sa.Double),
    sa.Column("finished_at", sa.Double),
    sa.Column("expires_at", sa.Double, index=True),
    # The FORMAT of the release that accepted the job. Under 1, a state without rows is terminal.
    sa.Column("accepted_format", sa.Integer, nullable=False, server_default=sa.text("1")),
)

# A job's request body and later its result, in chunks, so that no process needs to hold it in memory.
body_chunks = sa.Table(
    "bellwright_pieces",
    metadata,
    sa.Column("job", sa.ForeignKey(jobs.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

# PostgreSQL's compression would take longer than storing the bytes.
_UNCOMPRESSED = sa.DDL("ALTER TABLE %(table)s ALTER content SET STORAGE EXTERNAL")  # type: ignore[no-untyped-call]
sa.event.listen(body_chunks, "after_create", _UNCOMPRESSED.execute_if(dialect="postgresql"))

# The processes that compute jobs. Each increments its counter at every heartbeat.
executors = sa.Table(
    "bellwright_executors",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("beats", sa.BigInteger, key="heartbeat_count", nullable=False),
)

# Erasures since the SQLite file was last rewritten. Empty on PostgreSQL.
erasures = sa.Table("bellwright_erasures", metadata, sa.Column("erased_at", sa.Double, nullable=False))

JobRow = sa.Row[*tuple[Any, ...]]

REQUEUE = jobs.update().values(state="queued", progress=None)
REQUEUE_UNCOUNTED = REQUEUE.values(tries=jobs.c.tries - 1)


def is_running_on(*executor_ids: str) -> sa.ColumnElement[bool]:
    return (jobs.c.state == "running") & jobs.c.executor.in_(executor_ids)
