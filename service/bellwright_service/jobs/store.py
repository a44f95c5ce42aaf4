"""The operations that a caller performs on jobs. Every method blocks."""

import hashlib
import secrets
import time
from typing import NamedTuple

import orjson
import sqlalchemy as sa
from dbos import DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions
from sqlalchemy.dialects import postgresql, sqlite

from bellwright_service.core.problems import ProblemDetailsError, build_limit_error
from bellwright_service.core.settings import Settings
from bellwright_service.core.tasks import Body, Reply, Task, iterate_chunks
from bellwright_service.jobs import tables
from bellwright_service.jobs.attempts import Attempts
from bellwright_service.jobs.bodies import compute_stored_bytes, read_body, write_body
from bellwright_service.jobs.database import Database
from bellwright_service.jobs.deletion import JobDeleter
from bellwright_service.jobs.disk import RESERVE_BYTES
from bellwright_service.jobs.failures import build_unknown_job_error
from bellwright_service.jobs.lookup import look_up_states
from bellwright_service.jobs.records import encode_request
from bellwright_service.jobs.tables import JobRow, jobs
from bellwright_service.schemas.jobs import UNFINISHED, JobStatus

# New jobs may fill this fraction of `max_stored_bytes`. The rest is for the results of jobs already accepted.
ADMISSION_FRACTION = 0.75


class StoredJob(NamedTuple):
    status: JobStatus
    format: str
    """The result format that was requested at submission."""
    stored_bytes: int


class Store:
    """`owner` identifies the caller's API key. A database failure raises DatabaseUnavailableError or DiskFullError."""

    def __init__(self, settings: Settings, database: Database) -> None:
        database.initialize_schema()
        self._settings = settings
        self.database = database
        self.dbos = DBOSClient(
            system_database_engine=database.engine,
            dbos_system_schema=tables.DBOS_SCHEMA,
            application_name=tables.APPLICATION,
            serializer=DBOSPortableJSONSerializer(),
            retry_connection_errors=False,
            lazy=True,
        )
        self.attempts = Attempts(settings, database)
        self.deleter = JobDeleter(database, self.dbos)

    def submit(self, owner: str, key: str | None, task: Task) -> JobStatus:
        """Store and enqueue a job in one transaction, or return the existing job with the idempotency key `key`.

        Raises a ProblemDetailsError: 422 if `key` belongs to another request, 503 at `max_queued_jobs`, and 507 at
        `max_stored_bytes`.
        """
        request = encode_request(task)
        columns = {
            "id": secrets.token_hex(16),
            "owner": owner,
            "key_digest": key and _compute_digest([owner, key]),
            "request_digest": key and _compute_digest(request, task.body),
            "request": request,
            "accepted_format": tables.FORMAT,
            "state": "queued",
            "stored_bytes": compute_stored_bytes(request, task.body),
            "created_at": time.time(),
        }
        insert = postgresql.insert if self._settings.database_url else sqlite.insert
        has_same_key = jobs.c.key_digest == columns["key_digest"]
        with self.database.open_transaction() as connection:
            if key:
                connection.execute(jobs.update().where(has_same_key, _is_expired()).values(key_digest=None))
            job = connection.execute(insert(jobs).values(columns).on_conflict_do_nothing().returning(jobs)).first()
            if job is None:
                job = connection.execute(jobs.select().where(has_same_key)).one()
                if job.request_digest != columns["request_digest"]:
                    detail = "This Idempotency-Key was used with another request. Give each request a key of its own."
                    raise ProblemDetailsError(422, detail, field="Idempotency-Key")
                return _build_status(job)
            self.database.require_free_space(task.body, RESERVE_BYTES)
            max_total_bytes = int(self._settings.max_stored_bytes * ADMISSION_FRACTION)
            write_body(connection, job.id, task.body, job.stored_bytes, max_total_bytes)
            self._enqueue_workflow(connection, job.id)
        return _build_status(job)

    def find(self, owner: str, job_id: str) -> StoredJob:
        """Raises a 404 if the job is unknown, has expired or has another owner."""
        with self.database.open_autocommit() as connection:
            job = connection.execute(jobs.select().where(_is_visible(owner, job_id))).first()
        if job is None:
            raise build_unknown_job_error()
        return StoredJob(_build_status(job), job.request["format"], job.stored_bytes)

    def cancel(self, owner: str, job_id: str, erase: bool) -> JobStatus:
        """Cancel the job if it is unfinished. With `erase`, delete it in any state. Raises a 404 as `find` does."""
        with self.database.open_transaction() as connection:
            is_cancellable = _is_visible(owner, job_id) & jobs.c.state.in_(UNFINISHED)
            self.attempts.set_final_state(connection, is_cancellable, "cancelled")
            update = jobs.update().values(expires_at=time.time() if erase else jobs.c.expires_at)
            job = connection.execute(update.where(_is_visible(owner, job_id)).returning(jobs)).first()
            if job is None:
                raise build_unknown_job_error()
            if erase:
                self.deleter.clear_job(connection, job)
        if erase:
            self.deleter.delete_cleared_job(job_id)
        return _build_status(job)

    def read(self, job_id: str) -> Body:
        """Return the request body of an unfinished job, or the result of one that succeeded. The caller closes it."""
        return read_body(self.database, job_id)

    def look_up_states(self, job_id: str, query: str, format: str) -> Reply | Task | None:
        """Serve a small selection of the result of a job that succeeded. See `lookup.look_up_states`."""
        return look_up_states(self.database, self._settings, job_id, query, format)

    def _enqueue_workflow(self, connection: sa.Connection, job_id: str) -> None:
        limit = self._settings.max_queued_jobs
        if connection.execute(sa.select(sa.func.count()).where(jobs.c.state == "queued")).scalar_one() > limit:
            detail = f"{limit:,} jobs are already queued. Try again later."
            raise build_limit_error("max_queued_jobs", detail, status=503)
        options = EnqueueOptions(
            workflow_id=job_id,
            workflow_name=tables.WORKFLOW,
            queue_name=tables.QUEUE,
            app_version=tables.APPLICATION_VERSION,
        )
        self.dbos.enqueue_in_transaction(connection, options, job_id)


def _is_expired() -> sa.ColumnElement[bool]:
    return jobs.c.expires_at.is_not(None) & (jobs.c.expires_at <= time.time())


def _is_visible(owner: str, job_id: str) -> sa.ColumnElement[bool]:
    return (jobs.c.id == job_id) & (jobs.c.owner == owner) & ~_is_expired()


def _build_status(job: JobRow) -> JobStatus:
    # The columns have the names of the response's fields, and neither may change.
    return JobStatus.model_validate(job._asdict())


def _compute_digest(header: object, body: Body = b"") -> str:
    digest = hashlib.sha256(orjson.dumps(header))
    for content in iterate_chunks(body):
        digest.update(content)
    return digest.hexdigest()
