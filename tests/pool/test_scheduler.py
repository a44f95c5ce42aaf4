"""The scheduler's policy, with a fake clock and without processes."""

import subprocess
import sys
from itertools import count

import orjson
import pytest

from bellwright import Progress
from bellwright_service.core.problems import ProblemDetailsError, WorkerDiedError
from bellwright_service.core.settings import MEBIBYTE, Settings
from bellwright_service.core.tasks import Reply, Task
from bellwright_service.pool.decisions import (
    CompleteTask,
    FailTask,
    LogMemoryRejection,
    LogMemoryRestart,
    PublishProgress,
    ReplaceWorker,
    SendMessage,
)
from bellwright_service.pool.messages import Assignment, Completion, Report, Resume
from bellwright_service.pool.queues import MAX_BATCH_SIZE, MAX_BATCHED_TASK_BYTES, ScheduledTask
from bellwright_service.pool.scheduler import (
    BATCH_TIMEOUT_SECONDS,
    MAX_RETAINED_BYTES,
    QUICK_BODY_BYTES,
    QUICK_MEMORY_BYTES,
    QUICK_SECONDS,
    Scheduler,
    WorkerUsage,
)

CORE_COUNT = 4
MEMORY_BUDGET = 1000 * MEBIBYTE
LARGE_BODY_BYTES = QUICK_BODY_BYTES + 1


def build_reply(scheduled):
    """Echo the body, which is unique to the task."""
    return Reply(200, "text/plain", scheduled.task.body)


class Simulation:
    """Stands in for the pool: sends events, records outcomes, and starts a worker for each one that is replaced."""

    def __init__(self, max_concurrency=1, is_started=True, **settings):
        self.now = 0.0
        self.scheduler = Scheduler(Settings(**settings), lambda: self.now, max_concurrency, CORE_COUNT, MEMORY_BUDGET)
        self.quick = self.scheduler.quick
        self.long = self.scheduler.long
        self.outcomes = {}
        self.decisions = []
        self.usage = {}
        self._ids = count()
        for _ in range(2 * max_concurrency + 1 if is_started else 0):
            self.start_worker()

    def apply(self, decisions):
        self.decisions += decisions
        for decision in decisions:
            if isinstance(decision, CompleteTask | FailTask):
                assert decision.scheduled not in self.outcomes
                self.outcomes[decision.scheduled] = getattr(decision, "reply", None) or decision.error
            elif isinstance(decision, ReplaceWorker):
                self.start_worker()
        return decisions

    def start_worker(self):
        self.apply(self.scheduler.on_worker_start(next(self._ids)))

    def submit(self, body_size=10, is_job=False, **fields):
        time_setting = "job_time_limit" if is_job else "max_seconds"
        task = Task("solve", b"%d" % next(self._ids), time_setting=time_setting, **fields)
        scheduled = ScheduledTask(task, body_size, is_job)
        self.apply(self.scheduler.on_submit(scheduled))
        return scheduled

    def submit_long(self, is_job=False):
        return self.submit(LARGE_BODY_BYTES, is_job)

    def submit_batch(self, size):
        """Return the tasks of one dispatched batch. Requires max_concurrency=1."""
        blocker = self.submit()
        batch = [self.submit() for _ in range(size)]
        self.finish_tasks(blocker)
        assert batch[0].followers == batch[1:]
        return batch

    def report(self, *tasks, **fields):
        """The last of `tasks` reports, after the others have finished in its batch."""
        report = Report([build_reply(scheduled) for scheduled in tasks[:-1]], **fields)
        return self.apply(self.scheduler.on_report(tasks[0].worker, report))

    def finish_tasks(self, *tasks, retained_bytes=0):
        *earlier_replies, reply = map(build_reply, tasks)
        completion = Completion(reply, earlier_replies)
        return self.apply(self.scheduler.on_completion(tasks[0].worker, completion, retained_bytes))

    def cancel(self, scheduled):
        return self.apply(self.scheduler.on_cancel(scheduled))

    def kill_worker(self, worker, has_unread_message=False):
        self.apply(self.scheduler.on_worker_exit(worker, has_unread_message))

    def run_tick(self, elapsed_seconds=0, start_error=None):
        self.now += elapsed_seconds
        usage = {worker: self.usage.get(worker, WorkerUsage()) for worker in self.scheduler.assignments}
        return self.apply(self.scheduler.on_tick(usage, start_error))

    def get_limit_error(self, scheduled):
        """Return the outcome's type, status and limit."""
        outcome = self.outcomes[scheduled]
        reply = outcome if isinstance(outcome, Reply) else outcome.to_reply()
        return type(outcome), reply.status, orjson.loads(reply.body)["limit"]

    def list_decisions(self, decision_type):
        return [decision for decision in self.decisions if isinstance(decision, decision_type)]

    def get_last_message(self):
        return self.list_decisions(SendMessage)[-1].message


def test_the_scheduler_imports_no_process_management():
    program = "import sys, bellwright_service.pool.scheduler; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    pool_modules = {name.rpartition(".")[2] for name in modules if name.startswith("bellwright_service.pool.")}
    assert pool_modules == {"scheduler", "queues", "decisions", "messages"}


class TestAdmission:
    def test_a_task_is_assigned_at_once_and_gets_its_reply(self):
        pool = Simulation()
        scheduled = pool.submit()
        assert pool.get_last_message() == Assignment(scheduled.task, [], QUICK_MEMORY_BYTES, CORE_COUNT)
        assert pool.finish_tasks(scheduled) == [CompleteTask(scheduled, build_reply(scheduled))]
        assert not pool.quick.running

    def test_the_most_recently_used_worker_is_reused(self):
        pool = Simulation()
        first = pool.submit()
        worker = first.worker
        pool.finish_tasks(first)
        pool.start_worker()
        assert pool.submit().worker == worker

    def test_the_body_size_selects_the_lane_and_each_lane_has_its_own_slots(self):
        pool = Simulation()
        quick = [pool.submit(QUICK_BODY_BYTES) for _ in range(2)]
        long = [pool.submit_long() for _ in range(2)]
        for lane, tasks in ((pool.quick, quick), (pool.long, long)):
            assert (lane.running, list(lane.waiting)) == ({tasks[0]}, tasks[1:])
            pool.finish_tasks(tasks[0])
            assert lane.running == {tasks[1]}

    def test_max_queue_applies_to_each_lane_and_not_to_jobs(self):
        pool = Simulation(max_queue=1)
        *_, rejected = (pool.submit_long() for _ in range(3))
        pool.submit_long(is_job=True)
        pool.submit()
        pool.submit()
        assert list(pool.outcomes) == [rejected]
        assert pool.get_limit_error(rejected) == (ProblemDetailsError, 503, "max_queue")
        assert (len(pool.long.waiting), len(pool.quick.waiting)) == (2, 1)

    def test_max_queue_zero_admits_only_what_starts_at_once(self):
        pool = Simulation(max_queue=0)
        assert pool.submit().worker is not None
        assert pool.get_limit_error(pool.submit()) == (ProblemDetailsError, 503, "max_queue")

    def test_one_request_is_admitted_when_jobs_fill_the_lane(self):
        pool = Simulation()
        jobs = [pool.submit_long(is_job=True) for _ in range(2)]
        requests = [pool.submit_long() for _ in range(2)]
        assert pool.long.running == {jobs[0], requests[0]}

    def test_long_tasks_divide_the_cores_and_ignore_quick_ones(self):
        pool = Simulation(max_concurrency=2)
        first = pool.submit_long()
        pool.submit()
        assert pool.get_last_message().thread_count == CORE_COUNT // 2
        pool.report(first)
        assert pool.get_last_message() == Resume(CORE_COUNT)
        pool.submit_long()
        pool.report(first)
        assert pool.get_last_message() == Resume(CORE_COUNT // 2)


class TestBatching:
    def test_waiting_tasks_share_an_assignment_and_get_their_own_replies(self):
        pool = Simulation()
        blocker, *waiting = (pool.submit() for _ in range(MAX_BATCH_SIZE + 2))
        pool.finish_tasks(blocker)
        batch = waiting[:MAX_BATCH_SIZE]
        assert pool.get_last_message().followers == [scheduled.task for scheduled in batch[1:]]
        pool.finish_tasks(*batch)
        assert [pool.outcomes[scheduled] for scheduled in batch] == [build_reply(scheduled) for scheduled in batch]
        assert pool.quick.running == {waiting[-1]}

    @pytest.mark.parametrize(
        "fields", [{"is_job": True}, {"media": "csv"}, {"format": "png"}, {"body_size": MAX_BATCHED_TASK_BYTES + 1}]
    )
    def test_only_tiny_json_requests_are_batched(self, fields):
        pool = Simulation()
        blocker = pool.submit()
        leader = pool.submit()
        other = pool.submit(**fields)
        pool.finish_tasks(blocker)
        assert (leader.followers, list(pool.quick.waiting)) == ([], [other])

    def test_the_unfinished_part_of_a_batch_is_requeued_in_order(self):
        pool = Simulation()
        batch = pool.submit_batch(4)
        pool.finish_tasks(*batch[:2])
        assert (pool.quick.running, batch[2].followers) == ({batch[2]}, [batch[3]])

    def test_a_long_task_in_a_batch_is_promoted_alone(self):
        pool = Simulation()
        before, long, after = pool.submit_batch(3)
        pool.report(before, long)
        assert pool.outcomes[before] == build_reply(before)
        assert (pool.long.running, pool.quick.running) == ({long}, {after})

    @pytest.mark.parametrize("failure", ["timeout", "worker exit"])
    def test_a_failed_batch_restarts_one_task_at_a_time(self, failure):
        pool = Simulation()
        batch = pool.submit_batch(3)
        assert pool.run_tick(BATCH_TIMEOUT_SECONDS) == []
        if failure == "timeout":
            pool.run_tick(0.1)
        else:
            pool.kill_worker(batch[0].worker)
        for scheduled in batch:
            assert (pool.quick.running, scheduled.followers) == ({scheduled}, [])
            pool.finish_tasks(scheduled)
            assert pool.outcomes[scheduled] == build_reply(scheduled)


class TestPromotion:
    def test_a_report_promotes_the_task_on_its_worker_and_frees_its_quick_slot(self):
        pool = Simulation()
        first = pool.submit()
        second = pool.submit()
        progress = Progress(7, 0.5)
        decisions = pool.report(first, progress=progress)
        assert decisions[:2] == [SendMessage(first.worker, Resume(CORE_COUNT)), PublishProgress(first, progress)]
        assert (pool.long.running, pool.quick.running) == ({first}, {second})

    @pytest.mark.parametrize("cause", ["waiting task", "elapsed time", "memory"])
    def test_a_task_is_preempted_only_if_it_cannot_stay_in_the_quick_lane(self, cause):
        pool = Simulation()
        pool.submit_long()
        scheduled = pool.submit()
        worker = scheduled.worker
        pool.report(scheduled)
        assert pool.quick.running == {scheduled}
        if cause == "waiting task":
            pool.submit()
        elif cause == "elapsed time":
            pool.now += QUICK_SECONDS
        assert ReplaceWorker(worker) in pool.report(scheduled, required_bytes=MEBIBYTE if cause == "memory" else None)
        assert list(pool.long.waiting) == [scheduled]

    def test_a_preempted_task_is_subject_to_max_queue(self):
        pool = Simulation(max_queue=0)
        pool.submit_long()
        scheduled = pool.submit()
        pool.report(scheduled, required_bytes=MEBIBYTE)
        assert pool.get_limit_error(scheduled) == (ProblemDetailsError, 503, "max_queue")

    def test_a_task_that_never_reports_is_promoted_by_its_cpu_time(self):
        pool = Simulation()
        scheduled = pool.submit()
        for cpu_seconds, lane in ((50, pool.quick), (50 + QUICK_SECONDS, pool.quick), (51 + QUICK_SECONDS, pool.long)):
            pool.usage[scheduled.worker] = WorkerUsage(cpu_seconds=cpu_seconds)
            pool.run_tick(5)
            assert lane.running == {scheduled}

    def test_the_newest_request_overtakes_a_burst_of_long_ones(self):
        pool = Simulation()
        first, *_, newest = (pool.submit() for _ in range(20))
        pool.report(first)
        assert pool.quick.running == {newest}


class TestMemory:
    def test_a_reservation_above_the_budget_is_rejected(self):
        pool = Simulation()
        scheduled = pool.submit()
        assert LogMemoryRejection(False, MEMORY_BUDGET + 1, MEMORY_BUDGET) in pool.report(
            scheduled, required_bytes=MEMORY_BUDGET + 1
        )
        assert pool.get_limit_error(scheduled) == (Reply, 413, "max_memory_bytes")

    def test_tasks_that_do_not_fit_together_run_in_sequence(self):
        pool = Simulation(max_concurrency=2)
        first, second = (pool.submit() for _ in range(2))
        for scheduled in (first, second):
            pool.report(scheduled, required_bytes=600 * MEBIBYTE)
        assert (pool.long.running, pool.long.reserved_bytes) == ({first}, 600 * MEBIBYTE)
        pool.finish_tasks(first)
        assert pool.long.running == {second}
        assert pool.get_last_message().memory_allowance == 600 * MEBIBYTE

    def test_a_task_can_grow_its_reservation_to_the_whole_budget(self):
        pool = Simulation()
        scheduled = pool.submit()
        for required_bytes in (600 * MEBIBYTE, MEMORY_BUDGET):
            pool.report(scheduled, required_bytes=required_bytes)
            assert pool.long.reserved_bytes == required_bytes
        assert pool.list_decisions(ReplaceWorker) == []

    @pytest.mark.parametrize(("required_mebibytes", "expected_mebibytes"), [(300, 600), (700, 1000)])
    def test_a_restart_doubles_the_reservation_and_keeps_the_elapsed_time(self, required_mebibytes, expected_mebibytes):
        pool = Simulation(max_concurrency=2, job_time_limit=100)
        other, job = (pool.submit_long(is_job=True) for _ in range(2))
        pool.usage[other.worker] = WorkerUsage(800 * MEBIBYTE)
        pool.usage[job.worker] = WorkerUsage(required_mebibytes * MEBIBYTE)
        pool.run_tick(60)
        expected = LogMemoryRestart(True, 0, required_mebibytes * MEBIBYTE, expected_mebibytes * MEBIBYTE, 60)
        assert pool.list_decisions(LogMemoryRestart) == [expected]
        assert list(pool.long.waiting) == [job]
        pool.run_tick(30)
        pool.cancel(other)
        assert pool.long.reserved_bytes == expected_mebibytes * MEBIBYTE
        assert pool.run_tick(40) == []
        pool.run_tick(1)
        assert pool.get_limit_error(job) == (Reply, 422, "job_time_limit")

    @pytest.mark.parametrize("excess_bytes", [0, 1])
    def test_a_worker_that_retains_too_much_memory_is_replaced(self, excess_bytes):
        pool = Simulation()
        scheduled = pool.submit_long()
        pool.finish_tasks(scheduled, retained_bytes=MAX_RETAINED_BYTES + excess_bytes)
        assert len(pool.list_decisions(ReplaceWorker)) == excess_bytes
        assert pool.outcomes[scheduled] == build_reply(scheduled)


class TestTimeLimits:
    def test_running_and_waiting_requests_time_out_and_waiting_jobs_do_not(self):
        pool = Simulation(max_seconds=10)
        running, waiting = (pool.submit_long() for _ in range(2))
        job = pool.submit_long(is_job=True)
        worker = running.worker
        assert pool.run_tick(10) == []
        assert ReplaceWorker(worker) in pool.run_tick(1)
        assert pool.get_limit_error(running) == (Reply, 422, "max_seconds")
        assert pool.get_limit_error(waiting) == (ProblemDetailsError, 503, "max_seconds")
        assert pool.run_tick(1000) == []
        assert pool.long.running == {job}

    def test_time_in_the_queue_does_not_count_as_run_time(self):
        pool = Simulation(max_seconds=10)
        first = pool.submit_long()
        pool.submit_long()
        pool.run_tick(9)
        pool.finish_tasks(first)
        assert pool.run_tick(9) == []

    def test_a_request_waits_for_the_first_worker_without_a_timeout(self):
        pool = Simulation(is_started=False, max_seconds=10)
        scheduled = pool.submit()
        assert pool.run_tick(1000) == []
        pool.start_worker()
        assert pool.quick.running == {scheduled}


class TestCancellation:
    def test_cancelling_a_running_task_replaces_its_worker_and_starts_the_next(self):
        pool = Simulation()
        running, cancelled, waiting = (pool.submit_long() for _ in range(3))
        worker = running.worker
        assert pool.cancel(cancelled) == []
        assert ReplaceWorker(worker) in pool.cancel(running)
        assert (pool.long.running, pool.outcomes) == ({waiting}, {})

    def test_cancelling_a_finished_task_has_no_effect(self):
        pool = Simulation()
        finished = pool.submit()
        pool.finish_tasks(finished)
        pool.submit()
        assert pool.cancel(finished) == []

    def test_cancelling_a_leader_requeues_the_followers_that_are_not_cancelled(self):
        pool = Simulation()
        leader, cancelled, follower = pool.submit_batch(3)
        assert pool.cancel(cancelled) == []
        pool.cancel(leader)
        assert (pool.quick.running, follower.followers, list(pool.quick.waiting)) == ({follower}, [], [])

    def test_a_cancelled_follower_is_stopped_at_its_first_report(self):
        pool = Simulation()
        leader, cancelled, follower = pool.submit_batch(3)
        worker = leader.worker
        pool.cancel(cancelled)
        assert ReplaceWorker(worker) in pool.report(leader, cancelled)
        assert pool.outcomes[leader] == build_reply(leader)
        assert (pool.quick.running, pool.long.running) == ({follower}, set())


class TestWorkerLoss:
    def test_only_the_task_of_the_lost_worker_fails(self):
        pool = Simulation(max_concurrency=2)
        lost, *others = (pool.submit_long() for _ in range(3))
        pool.kill_worker(lost.worker)
        assert isinstance(pool.outcomes[lost], WorkerDiedError)
        assert pool.long.running == set(others)

    def test_a_task_that_the_worker_never_read_runs_on_another(self):
        pool = Simulation()
        scheduled = pool.submit()
        worker = scheduled.worker
        pool.kill_worker(worker, has_unread_message=True)
        assert scheduled.worker not in (None, worker)
        assert pool.outcomes == {}

    def test_a_lost_idle_worker_gets_no_task(self):
        pool = Simulation()
        for worker in range(3):
            pool.kill_worker(worker)
        assert not pool.scheduler.has_workers
        assert pool.submit().worker is None

    def test_a_start_error_fails_waiting_requests_and_not_jobs(self):
        pool = Simulation(is_started=False)
        request = pool.submit()
        job = pool.submit(is_job=True)
        error = ProblemDetailsError(503, "Workers failed to start.")
        assert pool.run_tick(start_error=error) == [FailTask(request, error)]
        assert list(pool.quick.waiting) == [job]
