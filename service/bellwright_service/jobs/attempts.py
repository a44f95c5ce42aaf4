"""The state transitions of a job after its submission. Every method blocks."""

import time
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import orjson
import sqlalchemy as sa

from bellwright import Progress
from bellwright_service.core.problems import build_limit_error
from bellwright_service.core.settings import Settings
from bellwright_service.core.tasks import Body, Reply, iterate_chunks
from bellwright_service.jobs.bodies import replace_body
from bellwright_service.jobs.database import Database
from bellwright_service.jobs.disk import RESERVE_BYTES
from bellwright_service.jobs.records import StoredRequest, encode_progress
from bellwright_service.jobs.tables import REQUEUE, REQUEUE_UNCOUNTED, is_running_on, jobs
from bellwright_service.schemas.jobs import UNFINISHED, State

# A result may use half of the reserve, so that accepted jobs can finish on a disk that is too full for new ones.
RESULT_RESERVE_BYTES = RESERVE_BYTES // 2


@dataclass(frozen=True, kw_only=True)
class Claim:
    """A fencing token for one attempt. After a cancellation or a later claim, writes under it have no effect."""

    job_id: str
    executor_id: str
    attempt_count: int
    request: StoredRequest
    accepted_format: int

    @property
    def is_current(self) -> sa.ColumnElement[bool]:
        return (jobs.c.id == self.job_id) & is_running_on(self.executor_id) & (jobs.c.tries == self.attempt_count)


class Attempts:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database

    def claim_job(self, job_id: str, executor_id: str) -> Claim | None:
        """Start the next attempt. Return None if the job is finished, or has just failed by reaching `job_tries`."""
        is_unfinished = (jobs.c.id == job_id) & jobs.c.state.in_(UNFINISHED)
        max_attempts = self._settings.job_tries
        start = (
            jobs.update()
            .where(is_unfinished, jobs.c.tries < max_attempts)
            .values(
                state="running", executor=executor_id, tries=jobs.c.tries + 1, started_at=time.time(), progress=None
            )
        )
        with self._database.open_autocommit() as connection:
            if job := connection.execute(start.returning(jobs)).one_or_none():
                return Claim(
                    job_id=job_id,
                    executor_id=executor_id,
                    attempt_count=job.tries,
                    request=job.request,
                    accepted_format=job.accepted_format,
                )
        detail = (
            f"The job's worker exited in each of {max_attempts} attempts, which usually means that memory ran out. "
            "Send a smaller model, or give the workers more memory."
        )
        error = _parse_problem(build_limit_error("job_tries", detail, status=422).to_reply())
        with self._database.open_transaction() as connection:
            self.set_final_state(connection, is_unfinished, "failed", error=error)
        return None

    def record_progress(self, claim: Claim, progress: Progress | None) -> bool:
        """Return whether the claim is still current."""
        with self._database.open_autocommit() as connection:
            update = jobs.update().where(claim.is_current).values(progress=encode_progress(progress))
            return connection.execute(update).rowcount == 1

    def requeue_job(self, claim: Claim, *, is_counted: bool) -> None:
        """End the attempt without an outcome. `is_counted` says whether it counts towards `job_tries`."""
        with self._database.open_autocommit() as connection:
            connection.execute((REQUEUE if is_counted else REQUEUE_UNCOUNTED).where(claim.is_current))

    def is_queued(self, job_id: str) -> bool:
        with self._database.open_autocommit() as connection:
            return bool(connection.scalar(sa.select(jobs.c.state == "queued").where(jobs.c.id == job_id)))

    def record_outcome(self, claim: Claim, reply: Reply, progress: Progress | None) -> bool:
        """Store the result or the error in `reply`. Return whether the claim was still current."""
        stored_progress = encode_progress(progress)
        self._database.require_free_space(reply.body, RESULT_RESERVE_BYTES)
        with self._database.open_transaction() as connection:
            if reply.status == HTTPStatus.OK:
                return self.set_final_state(
                    connection, claim.is_current, "succeeded", reply.body, progress=stored_progress
                )
            error = _parse_problem(reply)
            return self.set_final_state(connection, claim.is_current, "failed", progress=stored_progress, error=error)

    def set_final_state(
        self,
        connection: sa.Connection,
        condition: sa.ColumnElement[bool],
        state: State,
        result: Body = b"",
        **columns: Any,
    ) -> bool:
        """Finish the job that `condition` selects, and return whether there is one. `result` replaces its body."""
        now = time.time()
        columns.update(state=state, finished_at=now, expires_at=now + self._settings.job_retention)
        job = connection.execute(jobs.update().where(condition).values(columns).returning(jobs)).first()
        if job is not None:
            replace_body(connection, job, result, self._settings.max_stored_bytes)
        return job is not None


def _parse_problem(reply: Reply) -> Any:
    return orjson.loads(b"".join(iterate_chunks(reply.body)))
