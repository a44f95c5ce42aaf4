"""Records this executor's heartbeats, and requeues the jobs of executors that have failed."""

import logging
import secrets
from collections import Counter
from typing import NamedTuple

from dbos import DBOS, WorkflowStatus

from bellwright_service.jobs.database import Database
from bellwright_service.jobs.tables import REQUEUE, REQUEUE_UNCOUNTED, executors, is_running_on

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 1
# A false positive restarts a job, so a short stall must not count as a failure.
MISSED_HEARTBEAT_LIMIT = 5


class _Observation(NamedTuple):
    remote_count: int
    local_count: int
    """This executor's heartbeat count when `remote_count` was first read."""


class Heartbeat:
    """An executor is considered failed when its counter is unchanged for MISSED_HEARTBEAT_LIMIT local heartbeats.

    This is independent of clock skew and of database outages.
    """

    def __init__(self, database: Database) -> None:
        self.executor_id = secrets.token_hex(8)
        self.active_job_ids: list[str] = []
        """The jobs whose workflows run in this process."""
        self._database = database
        self._heartbeat_count = 0
        self._observations: dict[str, _Observation] = {}
        self._inactive_counts: Counter[str] = Counter()

    def record_heartbeat(self) -> None:
        next_count = self._heartbeat_count + 1
        with self._database.open_autocommit() as connection:
            update = executors.update().where(executors.c.id == self.executor_id).values(heartbeat_count=next_count)
            if not connection.execute(update).rowcount:
                connection.execute(executors.insert().values(id=self.executor_id, heartbeat_count=next_count))
        self._heartbeat_count = next_count

    def recover_orphaned_jobs(self) -> bool:
        """Requeue the jobs of failed or unregistered executors, and return whether there were any."""
        with self._database.translate_errors():
            # Listed first: an executor registers before it dequeues, so each live owner is in the later query.
            pending = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
            self._requeue_dropped_workflows(pending)
            owner_ids = {workflow.executor_id for workflow in pending if workflow.executor_id}
            failed_ids = owner_ids - self._find_live_executors()
            if not failed_ids:
                return False
            with self._database.open_autocommit() as connection:
                connection.execute(REQUEUE.where(is_running_on(*failed_ids)))
            log.info("Recovered %d jobs of executors that stopped", len(DBOS.recover_workflows(list(failed_ids))))
        return True

    def remove_executor(self) -> None:
        """Unregister, so that other executors recover this one's jobs at once. Interrupted attempts do not count."""
        with self._database.open_transaction() as connection:
            connection.execute(REQUEUE_UNCOUNTED.where(is_running_on(self.executor_id)))
            connection.execute(executors.delete().where(executors.c.id == self.executor_id))

    def _requeue_dropped_workflows(self, pending: list[WorkflowStatus]) -> None:
        """DBOS drops a workflow whose start or end it fails to record, as on a full disk, and leaves it pending."""
        owned_ids = {workflow.workflow_id for workflow in pending if workflow.executor_id == self.executor_id}
        inactive_ids = owned_ids.difference(self.active_job_ids)
        self._inactive_counts = Counter({job_id: self._inactive_counts[job_id] + 1 for job_id in inactive_ids})
        for job_id, heartbeat_count in self._inactive_counts.items():
            if heartbeat_count >= MISSED_HEARTBEAT_LIMIT:
                DBOS.resume_workflow(job_id)

    def _find_live_executors(self) -> set[str]:
        """Return the IDs of live executors, and delete the rows of failed ones."""
        with self._database.open_autocommit() as connection:
            previous = self._observations
            self._observations = {}
            failed_ids = set()
            for executor_id, remote_count in connection.execute(executors.select()).all():
                observation = previous.get(executor_id)
                if observation is None or observation.remote_count != remote_count:
                    observation = _Observation(remote_count, self._heartbeat_count)
                elif self._heartbeat_count - observation.local_count >= MISSED_HEARTBEAT_LIMIT:
                    failed_ids.add(executor_id)
                self._observations[executor_id] = observation
            if failed_ids:
                connection.execute(executors.delete().where(executors.c.id.in_(failed_ids)))
        return self._observations.keys() - failed_ids
