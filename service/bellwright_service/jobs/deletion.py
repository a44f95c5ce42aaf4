"""Deletes expired and erased jobs, with their DBOS workflows. Every method blocks."""

import time

import sqlalchemy as sa
from dbos import DBOSClient

from bellwright_service.jobs.bodies import replace_body
from bellwright_service.jobs.database import Database
from bellwright_service.jobs.scrubber import Scrubber
from bellwright_service.jobs.tables import JobRow, jobs, store_metadata

# Lets the executor of a cancelled job stop before the job's workflow is deleted.
DELETION_DELAY_SECONDS = 2
# Keeps each transaction short, since it blocks other writers.
DELETION_BATCH_SIZE = 200
# An idle executor dequeues a workflow within this time.
DEQUEUE_SECONDS = 0.5
WORKFLOW_POLL_SECONDS = 0.05


class JobDeleter:
    def __init__(self, database: Database, dbos: DBOSClient) -> None:
        self._database = database
        self._dbos = dbos
        self._scrubber = Scrubber(database, database.disk) if database.disk else None

    def delete_expired_jobs(self) -> None:
        """Delete one batch of expired jobs, and run the SQLite file's deferred maintenance."""
        if self._database.disk:
            self._database.disk.run_incremental_vacuum()
        is_due = jobs.c.expires_at < time.time() - DELETION_DELAY_SECONDS
        with self._database.open_autocommit() as connection:
            job_ids = list(connection.scalars(sa.select(jobs.c.id).where(is_due).limit(DELETION_BATCH_SIZE)))
        if job_ids:
            self._delete_jobs(job_ids)
        if self._scrubber:
            self._scrubber.run_deferred_work()

    def clear_job(self, connection: sa.Connection, job: JobRow) -> None:
        """Remove all that the caller sent or that derives from it. The row stays until `delete_cleared_job`."""
        # The total can only shrink, so no limit applies.
        replace_body(connection, job, b"", max_total_bytes=0)
        cleared = dict.fromkeys(("key_digest", "request_digest", "progress", "error"))
        request = {**job.request, "query": ""}
        connection.execute(jobs.update().where(jobs.c.id == job.id).values(request=request, **cleared))
        if self._scrubber:
            self._scrubber.record_erasure(connection)

    def delete_cleared_job(self, job_id: str) -> None:
        self._wait_for_workflow(job_id)
        self._delete_jobs([job_id])
        if self._scrubber:
            self._scrubber.erase_deleted_bytes()

    def _wait_for_workflow(self, job_id: str) -> None:
        """DBOS logs an error if a workflow is deleted while an executor runs it, or is about to."""
        timeouts = {"ENQUEUED": DEQUEUE_SECONDS, "PENDING": DELETION_DELAY_SECONDS}
        start_time = time.monotonic()
        with self._database.translate_errors():
            while workflows := self._dbos.list_workflows(workflow_ids=[job_id], load_input=False, load_output=False):
                if time.monotonic() - start_time >= timeouts.get(workflows[0].status, 0):
                    return
                time.sleep(WORKFLOW_POLL_SECONDS)

    def _delete_jobs(self, job_ids: list[str]) -> None:
        with self._database.open_transaction() as connection:
            self._dbos.delete_workflows(job_ids)
            delete = jobs.delete().where(jobs.c.id.in_(job_ids)).returning(jobs.c.stored_bytes)
            freed_bytes = sum(connection.scalars(delete))
            connection.execute(store_metadata.update().values(stored_bytes=store_metadata.c.stored_bytes - freed_bytes))
