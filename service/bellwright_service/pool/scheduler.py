"""Decides which task runs on which worker, with how many threads, and for how long. Performs no I/O.

A small body can be a long solve, so a task starts in the quick lane. Once it exceeds that lane's CPU time or memory,
it is promoted to the long lane without interruption or, if that lane is full, preempted and queued there to restart.

Waking a worker costs as much as a tiny solve, so tiny tasks that are already waiting are dispatched in batches.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from bellwright_service.core.problems import ProblemDetailsError, WorkerDiedError, build_limit_error
from bellwright_service.core.settings import MEBIBYTE, Settings
from bellwright_service.core.tasks import Reply, Task
from bellwright_service.pool.decisions import (
    CompleteTask,
    Decision,
    FailTask,
    LogMemoryRejection,
    LogMemoryRestart,
    PublishProgress,
    ReplaceWorker,
    SendMessage,
)
from bellwright_service.pool.messages import Assignment, Completion, Report, Resume
from bellwright_service.pool.queues import ScheduledTask, TaskQueue, WorkerId

# Parsing a larger body alone exceeds the quick lane's CPU time, so such a task starts in the long lane.
QUICK_BODY_BYTES = 4 * MEBIBYTE
# What any task may allocate without a reservation.
QUICK_MEMORY_BYTES = 64 * MEBIBYTE
# How long a task may stay in the quick lane while the long lane is full and no quick task is waiting.
QUICK_SECONDS = 2.0
# A worker that retains more than this after a task is replaced, which returns the memory to the system.
MAX_RETAINED_BYTES = 128 * MEBIBYTE
# A batch normally ends within milliseconds. After this long, one of its tasks is blocking the others.
BATCH_TIMEOUT_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class WorkerUsage:
    memory_bytes: int = 0
    """Allocated since the worker was forked."""
    cpu_seconds: float = 0.0


class Scheduler:
    """A state machine. Each `on_` method takes one event and returns the decisions that follow from it."""

    def __init__(
        self, settings: Settings, clock: Callable[[], float], max_concurrency: int, core_count: int, memory_budget: int
    ) -> None:
        """`clock` returns monotonic seconds. `max_concurrency` applies to each lane; `memory_budget` is in bytes."""
        self._settings = settings
        self._clock = clock
        self._core_count = core_count
        self._memory_budget = memory_budget
        self._default_allowance = min(QUICK_MEMORY_BYTES, memory_budget)
        self.quick = TaskQueue(max_concurrency, memory_budget)
        self.long = TaskQueue(max_concurrency, memory_budget)
        self.assignments: dict[WorkerId, ScheduledTask] = {}
        # A stack, so that the next task goes to the worker with the warmest CPU caches.
        self._idle_workers: list[WorkerId] = []
        self._has_started = False
        self._decisions: list[Decision] = []

    @property
    def has_workers(self) -> bool:
        return bool(self._idle_workers or self.assignments)

    def is_in_long_lane(self, worker: WorkerId) -> bool:
        return self.assignments[worker].lane is self.long

    def on_submit(self, scheduled: ScheduledTask) -> list[Decision]:
        scheduled.lane = self.quick if scheduled.body_size <= QUICK_BODY_BYTES else self.long
        self._enqueue_task(scheduled)
        return self._flush_decisions()

    def on_cancel(self, scheduled: ScheduledTask) -> list[Decision]:
        """A follower in a batch is not interrupted until it sends a Report, and may still get a CompleteTask."""
        scheduled.is_done = True
        self._remove_task(scheduled)
        return self._finish_event()

    def on_worker_start(self, worker: WorkerId) -> list[Decision]:
        self._has_started = True
        self._idle_workers.insert(0, worker)
        return self._finish_event()

    def on_report(self, worker: WorkerId, report: Report) -> list[Decision]:
        if report.earlier_replies:
            self._start_next_in_batch(worker, report.earlier_replies)
        scheduled = self.assignments[worker]
        self._requeue_tasks(scheduled.followers)
        if scheduled.is_done:
            self._remove_task(scheduled)
        elif self._promote_or_preempt(scheduled, report.required_bytes or scheduled.reserved_bytes):
            self._decisions.append(SendMessage(worker, Resume(self._compute_thread_count(scheduled))))
            if report.progress:
                self._decisions.append(PublishProgress(scheduled, report.progress))
        return self._finish_event()

    def on_completion(self, worker: WorkerId, completion: Completion, retained_bytes: int = 0) -> list[Decision]:
        """`retained_bytes` is the worker's memory after the task."""
        if completion.earlier_replies:
            self._start_next_in_batch(worker, completion.earlier_replies)
        self._finish_task(self._release_worker(worker), completion.payload)
        if retained_bytes > MAX_RETAINED_BYTES:
            self._decisions.append(ReplaceWorker(worker))
        else:
            self._idle_workers.append(worker)
        return self._finish_event()

    def on_worker_exit(self, worker: WorkerId, has_unread_message: bool) -> list[Decision]:
        """If the worker exited before it read its last message, its task is not the cause, and is requeued."""
        scheduled = self.assignments.get(worker)
        if scheduled is None:
            self._idle_workers.remove(worker)
        elif scheduled.followers:
            self._split_batch(scheduled)
        else:
            self._release_worker(worker)
            if has_unread_message:
                self._requeue_tasks([scheduled])
            else:
                self._reject_task(scheduled, WorkerDiedError())
        return self._finish_event()

    def on_tick(
        self, usage: Mapping[WorkerId, WorkerUsage], start_error: ProblemDetailsError | None = None
    ) -> list[Decision]:
        """Enforce the limits on time and memory.

        `usage` has an entry for each key of `assignments`. `start_error`, if given, fails every waiting request.
        """
        for worker, scheduled in list(self.assignments.items()):
            self._check_running_task(scheduled, usage[worker])
        deadline = self._clock() - self._settings.max_seconds
        for scheduled in (*self.quick.waiting, *self.long.waiting):
            if scheduled.is_job:
                continue
            if start_error:
                self._reject_task(scheduled, start_error)
            elif self._has_started and scheduled.start_time < deadline:
                detail = "The server is busy: no worker became available in time. Try again, or submit it to /jobs."
                self._reject_task(scheduled, build_limit_error("max_seconds", detail, status=503))
        return self._finish_event()

    def _finish_event(self) -> list[Decision]:
        self._dispatch_tasks()
        return self._flush_decisions()

    def _flush_decisions(self) -> list[Decision]:
        decisions = self._decisions
        self._decisions = []
        return decisions

    def _enqueue_task(self, scheduled: ScheduledTask) -> None:
        scheduled.start_time = self._clock()
        scheduled.lane.waiting.append(scheduled)
        self._dispatch_tasks()
        is_waiting_request = scheduled.worker is None and not scheduled.is_job
        if is_waiting_request and len(scheduled.lane.waiting) > self._settings.max_queue:
            error = build_limit_error("max_queue", "The server is busy. Try again shortly.", status=503)
            self._reject_task(scheduled, error)

    def _requeue_tasks(self, tasks: list[ScheduledTask]) -> None:
        """Move `tasks` to the head of their queues in order, which empties the list."""
        while tasks:
            if not (scheduled := tasks.pop()).is_done:
                scheduled.lane.waiting.appendleft(scheduled)

    def _dispatch_tasks(self) -> None:
        for lane in (self.quick, self.long):
            while lane.waiting and self._idle_workers and (scheduled := lane.pop_next()):
                worker = self._idle_workers.pop()
                self._assign_worker(worker, scheduled, self._clock())
                if lane.waiting and lane is self.quick and scheduled.is_batchable:
                    scheduled.followers = lane.pop_followers()
                assignment = Assignment(
                    scheduled.task,
                    [follower.task for follower in scheduled.followers],
                    max(scheduled.reserved_bytes, self._default_allowance),
                    self._compute_thread_count(scheduled),
                )
                self._decisions.append(SendMessage(worker, assignment))

    def _compute_thread_count(self, scheduled: ScheduledTask) -> int:
        # Quick tasks are too short to justify taking threads from long ones.
        task_count = len(self.long.running if scheduled.lane is self.long else self.assignments)
        return max(1, self._core_count // task_count)

    def _assign_worker(self, worker: WorkerId, scheduled: ScheduledTask, start_time: float) -> None:
        self.assignments[worker] = scheduled
        scheduled.lane.running.add(scheduled)
        scheduled.worker = worker
        scheduled.start_time = start_time
        scheduled.initial_cpu_seconds = None

    def _release_worker(self, worker: WorkerId) -> ScheduledTask:
        scheduled = self.assignments.pop(worker)
        scheduled.lane.running.remove(scheduled)
        scheduled.worker = None
        self._requeue_tasks(scheduled.followers)
        return scheduled

    def _remove_task(self, scheduled: ScheduledTask) -> None:
        """Remove the task from its lane. Compiled code cannot be interrupted, so a running task's worker is killed."""
        if (worker := scheduled.worker) is not None:
            self._release_worker(worker)
            self._decisions.append(ReplaceWorker(worker))
        elif scheduled in scheduled.lane.waiting:
            scheduled.lane.waiting.remove(scheduled)

    def _finish_task(self, scheduled: ScheduledTask, reply: Reply) -> None:
        scheduled.is_done = True
        self._decisions.append(CompleteTask(scheduled, reply))

    def _reject_task(self, scheduled: ScheduledTask, error: ProblemDetailsError) -> None:
        self._remove_task(scheduled)
        scheduled.is_done = True
        self._decisions.append(FailTask(scheduled, error))

    def _start_next_in_batch(self, worker: WorkerId, replies: list[Reply]) -> None:
        """Complete the first `len(replies)` tasks of the worker's batch, and make the next one its leader."""
        leader = self.assignments[worker]
        batch = [leader, *leader.followers]
        leader.followers = []
        self._release_worker(worker)
        for scheduled, reply in zip(batch, replies, strict=False):
            self._finish_task(scheduled, reply)
        successor = batch[len(replies)]
        successor.followers = batch[len(replies) + 1 :]
        self._assign_worker(worker, successor, leader.start_time)

    def _split_batch(self, leader: ScheduledTask) -> None:
        """Restart each task of the batch separately, since it is unknown which one caused the failure."""
        for scheduled in (leader, *leader.followers):
            scheduled.is_isolated = True
        self._remove_task(leader)
        self._requeue_tasks([leader])

    def _check_running_task(self, scheduled: ScheduledTask, usage: WorkerUsage) -> None:
        elapsed_seconds = self._clock() - scheduled.start_time
        time_limit = getattr(self._settings, scheduled.task.time_setting)
        if scheduled.followers:
            if elapsed_seconds > BATCH_TIMEOUT_SECONDS:
                self._split_batch(scheduled)
        elif elapsed_seconds + scheduled.discarded_seconds > time_limit:
            self._remove_task(scheduled)
            self._finish_task(scheduled, _build_timeout_reply(scheduled.task, time_limit))
        elif scheduled.lane is self.long:
            # A reservation is an estimate, so the measured memory counts too.
            self._promote_or_preempt(scheduled, max(scheduled.reserved_bytes, usage.memory_bytes))
        elif scheduled.initial_cpu_seconds is None:
            scheduled.initial_cpu_seconds = usage.cpu_seconds
        elif usage.cpu_seconds - scheduled.initial_cpu_seconds > QUICK_SECONDS:
            # A worker sends no Report while it parses or renders.
            self._promote_or_preempt(scheduled, 0)

    def _promote_or_preempt(self, scheduled: ScheduledTask, required_bytes: int) -> bool:
        """Move a running task to the long lane with `required_bytes` reserved. Return whether it keeps its worker."""
        if required_bytes > self._memory_budget:
            self._decisions.append(LogMemoryRejection(scheduled.is_job, required_bytes, self._memory_budget))
            self._remove_task(scheduled)
            self._finish_task(scheduled, _build_memory_limit_reply(required_bytes, self._memory_budget))
            return False
        if scheduled.lane is self.quick:
            # Long requests arrive in bursts. A small request behind a burst must not wait until each has been tried.
            self.quick.waiting.rotate()
        if self.long.is_admissible(scheduled, required_bytes):
            scheduled.lane.running.remove(scheduled)
            scheduled.lane = self.long
            scheduled.reserved_bytes = required_bytes
            self.long.running.add(scheduled)
            return True
        if required_bytes == 0 and not self.quick.waiting and self._clock() - scheduled.start_time < QUICK_SECONDS:
            return True
        self._remove_task(scheduled)
        if scheduled.lane is self.long:
            required_bytes = self._record_memory_restart(scheduled, required_bytes)
        scheduled.lane = self.long
        scheduled.reserved_bytes = required_bytes
        self._enqueue_task(scheduled)
        return False

    def _record_memory_restart(self, scheduled: ScheduledTask, required_bytes: int) -> int:
        """Return the next reservation. It doubles, so restarts end at the latest when it equals the budget."""
        next_bytes = min(max(2 * required_bytes, QUICK_MEMORY_BYTES), self._memory_budget)
        scheduled.discarded_seconds += self._clock() - scheduled.start_time
        self._decisions.append(
            LogMemoryRestart(
                is_job=scheduled.is_job,
                reserved_bytes=scheduled.reserved_bytes,
                required_bytes=required_bytes,
                next_reserved_bytes=next_bytes,
                discarded_seconds=round(scheduled.discarded_seconds, 3),
            )
        )
        return next_bytes


def _build_timeout_reply(task: Task, time_limit: float) -> Reply:
    hint = "Submit it to /jobs, or set" if task.time_setting == "max_seconds" else "Set"
    detail = (
        f"The server's time limit of {time_limit:g} s ended the computation. "
        f"{hint} a lower time_limit to get the best values so far."
    )
    return build_limit_error(task.time_setting, detail, status=422).to_reply()


def _build_memory_limit_reply(required_bytes: int, memory_budget: int) -> Reply:
    detail = (
        f"The request needs about {required_bytes // MEBIBYTE + 1:,} MiB of memory, and max_memory_bytes allows "
        f"{memory_budget // MEBIBYTE:,} MiB. Send a smaller model, or request fewer result fields."
    )
    return build_limit_error("max_memory_bytes", detail).to_reply()
