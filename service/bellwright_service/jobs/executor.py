"""Takes jobs from the DBOS queue and computes them in the pool.

A job's state is in its row. Its DBOS workflow only assigns it to an executor, and ends when the job is finished.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import TypeVar

from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer, error

from bellwright import Progress
from bellwright_service.core import tasks
from bellwright_service.core.backoff import compute_backoff
from bellwright_service.core.problems import ProblemDetailsError, WorkerDiedError
from bellwright_service.core.settings import Settings
from bellwright_service.core.tasks import Reply
from bellwright_service.jobs import tables
from bellwright_service.jobs.attempts import Claim
from bellwright_service.jobs.failures import DatabaseUnavailableError, DiskFullError
from bellwright_service.jobs.heartbeat import HEARTBEAT_SECONDS, Heartbeat
from bellwright_service.jobs.records import decode_request
from bellwright_service.jobs.store import Store
from bellwright_service.pool.pool import Pool

log = logging.getLogger(__name__)
T = TypeVar("T")

# How often the queue is polled, and how often a running job records its progress and checks for cancellation.
POLL_SECONDS = 0.25
# DBOS frees a finished workflow's slot some time after its end, and does not poll the queue when it does.
EXTRA_POLL_DELAYS = (0.005, 0.015, 0.04, 0.1)
DISK_FULL_RETRY_SECONDS = 3
# The back-off between attempts, so that a brief memory shortage does not use up `job_tries`.
FIRST_RETRY_SECONDS = 2
MAX_RETRY_SECONDS = 60


class ShutdownRequested(BaseException):
    """Not an Exception, which DBOS would record as the outcome: the workflow must stay pending for recovery."""


class Executor:
    def __init__(
        self, settings: Settings, store: Store, pool: Pool, loop: asyncio.AbstractEventLoop, stopping: threading.Event
    ) -> None:
        self._settings = settings
        self._store = store
        self._attempts = store.attempts
        self._pool = pool
        self._loop = loop
        self._stopping = stopping
        self._heartbeat = Heartbeat(store.database)
        self._is_launched = False

    def run(self) -> None:
        """Compute jobs until `stopping` is set. Blocks."""
        while not self._stopping.is_set():
            try:
                self._run_maintenance()
            except ProblemDetailsError:
                pass  # The database has logged the cause.
            except Exception:
                log.exception("Job maintenance failed")
            self._stopping.wait(HEARTBEAT_SECONDS)
        self._is_launched = False
        # Long enough for every attempt to detect the shutdown, and to free its worker.
        time.sleep(POLL_SECONDS)
        DBOS.destroy(destroy_registry=True)
        with suppress(ProblemDetailsError):
            self._heartbeat.remove_executor()

    def poll_queue(self) -> None:
        """Poll the queue now, ahead of the next interval."""
        # The process may begin to stop in between.
        with suppress(error.DBOSException):
            if self._is_launched:
                DBOS.wake_queue(tables.QUEUE)

    def _run_maintenance(self) -> None:
        self._heartbeat.record_heartbeat()
        if not self._is_launched:
            self._start_dbos()
        if self._heartbeat.recover_orphaned_jobs():
            self.poll_queue()

    def _start_dbos(self) -> None:
        database = self._store.database
        config = DBOSConfig(
            name=tables.APPLICATION,
            application_version=tables.APPLICATION_VERSION,
            executor_id=self._heartbeat.executor_id,
            system_database_engine=database.create_retrying_engine(self._stopping),
            dbos_system_schema=tables.DBOS_SCHEMA,
            serializer=DBOSPortableJSONSerializer(),
            run_migrations=False,
            use_listen_notify=False,
            notification_listener_polling_interval_sec=POLL_SECONDS,
            log_level="WARNING",
        )
        # Resets the state of a launch that failed partway.
        DBOS.destroy(destroy_registry=True)
        # A queue from `register_queue` has one limit for all processes. An internal queue has one per process.
        DBOS(config=config)._registry._register_internal_queue(
            tables.QUEUE,
            worker_concurrency=self._settings.job_concurrency or self._pool.max_concurrency,
            polling_interval_sec=POLL_SECONDS,
        )

        # Recording a step fails in an execution that another executor recovered, so only the current one retries.
        @DBOS.step(name=tables.STEP)
        def run_step(job_id: str) -> bool:
            return self._run_attempt(job_id)

        @DBOS.workflow(name=tables.WORKFLOW, max_recovery_attempts=None)
        def solve_job(job_id: str) -> None:
            self._heartbeat.active_job_ids.append(job_id)
            try:
                # A step that cannot be recorded must not end the workflow in an error, with its job unfinished.
                while not self._retry_on_store_error(lambda: run_checked_step(job_id)):
                    pass
            except (error.DBOSWorkflowConflictIDError, error.DBOSWorkflowCancelledError):
                # DBOS would wait for the other execution's outcome, in a thread that blocks this process's exit.
                raise ShutdownRequested from None
            finally:
                self._heartbeat.active_job_ids.remove(job_id)

        def run_checked_step(job_id: str) -> bool:
            with database.translate_errors():
                return run_step(job_id)

        with database.translate_errors():
            DBOS.launch()
        self._is_launched = True
        log.info("Ready for jobs, as executor %s", self._heartbeat.executor_id)

    def _run_attempt(self, job_id: str) -> bool:
        """Run the job once, and return whether it is finished."""
        claim = None
        is_finished = False
        try:
            claim = self._retry_on_store_error(lambda: self._attempts.claim_job(job_id, self._heartbeat.executor_id))
            is_finished = claim is None or self._solve_and_store(claim)
        except Exception as failure:
            if isinstance(failure, WorkerDiedError):
                log.warning("Job %.8s lost its worker", job_id)
            else:
                self._wait_or_abort(HEARTBEAT_SECONDS)
                log.exception("An attempt of job %.8s failed", job_id)
            if claim and claim.attempt_count < self._settings.job_tries:
                self._wait_before_retry(claim)
        self._check_shutdown()
        for seconds in EXTRA_POLL_DELAYS:
            self._loop.call_soon_threadsafe(self._loop.call_later, seconds, self.poll_queue)
        return is_finished

    def _wait_before_retry(self, claim: Claim) -> None:
        """Requeue the job, and wait for its back-off delay or its cancellation."""
        seconds = compute_backoff(claim.attempt_count, FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS)
        deadline = time.monotonic() + seconds
        self._retry_on_store_error(lambda: self._attempts.requeue_job(claim, is_counted=True))
        fields = {"tries": claim.attempt_count, "retry_seconds": seconds}
        log.info("Job %.8s will be retried", claim.job_id, extra=fields)
        is_queued = partial(self._attempts.is_queued, claim.job_id)
        while time.monotonic() < deadline and self._retry_on_store_error(is_queued):
            self._wait_or_abort(POLL_SECONDS)

    def _solve_and_store(self, claim: Claim) -> bool:
        """Return whether an outcome was stored. If not, the claim was superseded or the job was requeued."""
        progress: Progress | None = None

        def on_progress(latest: Progress) -> None:
            nonlocal progress
            progress = latest

        async def run_task() -> Reply:
            try:
                task = decode_request(claim.request, body, claim.accepted_format)
                return await self._pool.run(task, on_progress, is_job=True)
            finally:
                tasks.close_body(body)

        body = self._retry_on_store_error(lambda: self._store.read(claim.job_id))
        future = asyncio.run_coroutine_threadsafe(run_task(), self._loop)
        try:
            while not futures.wait([future], POLL_SECONDS).done:
                self._check_shutdown()
                # The solve continues during a database outage.
                with suppress(ProblemDetailsError):
                    if not self._attempts.record_progress(claim, progress):
                        return False
        finally:
            future.cancel()
        reply = future.result()
        if reply.status == HTTPStatus.INSUFFICIENT_STORAGE:
            # The disk for temporary files is full, which must not count against the job.
            self._retry_on_store_error(lambda: self._attempts.requeue_job(claim, is_counted=False))
            self._wait_or_abort(DISK_FULL_RETRY_SECONDS)
            return False
        try:
            return self._retry_on_store_error(lambda: self._store_outcome(claim, reply, progress))
        finally:
            tasks.close_body(reply.body)

    def _store_outcome(self, claim: Claim, reply: Reply, progress: Progress | None) -> bool:
        try:
            return self._attempts.record_outcome(claim, reply, progress)
        except DatabaseUnavailableError:
            raise
        except DiskFullError:
            # The result waits for space, unless the job is cancelled meanwhile.
            if not self._attempts.record_progress(claim, progress):
                return False
            raise
        except ProblemDetailsError as limit_error:
            return self._attempts.record_outcome(claim, limit_error.to_reply(), progress)

    def _retry_on_store_error(self, action: Callable[[], T]) -> T:
        """Call `action` until it succeeds, during an outage or while the disk is full."""
        self._check_shutdown()
        while True:
            try:
                return action()
            except ProblemDetailsError as failure:
                self._wait_or_abort(
                    DISK_FULL_RETRY_SECONDS if isinstance(failure, DiskFullError) else HEARTBEAT_SECONDS
                )

    def _wait_or_abort(self, seconds: float) -> None:
        """Sleep for `seconds`. Raises ShutdownRequested as soon as the process is stopping."""
        if self._stopping.wait(seconds):
            raise ShutdownRequested

    def _check_shutdown(self) -> None:
        self._wait_or_abort(0)
