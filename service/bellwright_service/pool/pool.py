"""Connects the scheduler to the event loop: feeds it events, and applies its decisions."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Self, assert_never

from bellwright import Progress
from bellwright.core.parallel import count_available_cores
from bellwright_service.core.problems import ProblemDetailsError
from bellwright_service.core.settings import Settings
from bellwright_service.core.tasks import Reply, Task, close_body, get_body_size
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
from bellwright_service.pool.memory import compute_default_budget
from bellwright_service.pool.messages import Completion, Report, WorkerMessage
from bellwright_service.pool.processes import ForkServer
from bellwright_service.pool.queues import ScheduledTask, WorkerId
from bellwright_service.pool.scheduler import Scheduler, WorkerUsage
from bellwright_service.pool.supervisor import WorkerSupervisor

log = logging.getLogger(__name__)

ProgressCallback = Callable[[Progress], None]

# The resolution of time limits and of memory measurements.
_TICK_SECONDS = 0.1
# A single failure may be a fork server that was killed, whose replacement then starts normally.
_MIN_REPORTED_START_FAILURES = 2


class Pool:
    """An async context manager. The constructor starts the fork server, so that it loads while the caller does."""

    def __init__(self, settings: Settings) -> None:
        core_count = count_available_cores()
        self.max_concurrency = settings.workers or core_count
        """The maximum number of running tasks in each lane."""
        self.memory_budget = settings.max_memory_bytes or compute_default_budget()
        self._scheduler = Scheduler(settings, time.monotonic, self.max_concurrency, core_count, self.memory_budget)
        self.quick = self._scheduler.quick
        self.long = self._scheduler.long
        self.warm = asyncio.Event()
        """Set once the first worker has started."""
        self.worker_exit_count = 0
        """The number of workers that exited unexpectedly."""
        self._futures: dict[ScheduledTask, asyncio.Future[Reply]] = {}
        self._progress_callbacks: dict[ScheduledTask, ProgressCallback] = {}
        self._fork_server = ForkServer(settings, core_count)

    async def __aenter__(self) -> Self:
        log.info("Loading the solver. The first start on a machine compiles it, which takes about a minute.")
        self._loop = asyncio.get_running_loop()
        # One process per slot of both lanes, and one for the request that is admitted beside jobs.
        process_count = 2 * self.max_concurrency + 1
        self._supervisor = WorkerSupervisor(self._fork_server, process_count, self._on_message, self._on_worker_exit)
        self._timer = self._loop.call_later(_TICK_SECONDS, self._on_tick)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._timer.cancel()
        self._supervisor.close()

    @property
    def ready(self) -> bool:
        return self._supervisor.is_open and self._scheduler.has_workers

    def get_start_failure(self) -> ProblemDetailsError | None:
        """Return the error to report while no worker exists and new ones repeatedly fail to start."""
        failure_count = self._supervisor.start_failure_count
        if self.ready or failure_count < _MIN_REPORTED_START_FAILURES:
            return None
        detail = f"The solver's workers failed to start {failure_count} times in a row. The server's log has the cause."
        return ProblemDetailsError(503, detail)

    async def run(self, task: Task, on_progress: ProgressCallback | None = None, is_job: bool = False) -> Reply:
        """Run `task` on a worker and return its reply. Cancelling the call stops the computation.

        An error that would recur on a retry is returned as a reply. Raises WorkerDiedError if the worker exits and,
        unless `is_job`, a ProblemDetailsError with status 503 if the queue is full or no worker becomes available.
        """
        scheduled = ScheduledTask(task, get_body_size(task.body), is_job)
        future: asyncio.Future[Reply] = self._loop.create_future()
        self._futures[scheduled] = future
        if on_progress:
            self._progress_callbacks[scheduled] = on_progress
        try:
            self._apply_decisions(self._scheduler.on_submit(scheduled))
            reply = await future
        except asyncio.CancelledError:
            self._apply_decisions(self._scheduler.on_cancel(scheduled))
            raise
        finally:
            self._futures.pop(scheduled, None)
            self._progress_callbacks.pop(scheduled, None)
        if on_progress and reply.progress:
            on_progress(Progress(*reply.progress))
        return reply

    def _on_message(self, worker: WorkerId, message: WorkerMessage) -> None:
        if isinstance(message, Completion):
            # Measuring memory costs a large part of a tiny task's time, and a quick task retains little.
            is_long = self._scheduler.is_in_long_lane(worker)
            retained_bytes = self._supervisor.workers[worker].measure_memory() if is_long else 0
            self._apply_decisions(self._scheduler.on_completion(worker, message, retained_bytes))
        elif isinstance(message, Report):
            self._apply_decisions(self._scheduler.on_report(worker, message))
        else:
            if not self.warm.is_set():
                self.warm.set()
                log.info("Ready", extra={"workers": self.max_concurrency, "memory_budget": self.memory_budget})
            self._apply_decisions(self._scheduler.on_worker_start(worker))

    def _on_worker_exit(self, worker: WorkerId, has_unread_message: bool) -> None:
        self.worker_exit_count += 1
        log.warning("A worker process ended and will be replaced")
        self._apply_decisions(self._scheduler.on_worker_exit(worker, has_unread_message))

    def _on_tick(self) -> None:
        self._timer = self._loop.call_later(_TICK_SECONDS, self._on_tick)
        self._supervisor.spawn_missing_workers()
        usage = {worker: self._measure_usage(worker) for worker in self._scheduler.assignments}
        self._apply_decisions(self._scheduler.on_tick(usage, self.get_start_failure()))

    def _measure_usage(self, worker: WorkerId) -> WorkerUsage:
        process = self._supervisor.workers[worker]
        return WorkerUsage(process.measure_memory(), process.measure_cpu_seconds())

    def _apply_decisions(self, decisions: list[Decision]) -> None:
        for decision in decisions:
            match decision:
                case SendMessage():
                    self._supervisor.send_message(decision.worker, decision.message)
                case CompleteTask():
                    if future := self._pop_pending_future(decision.scheduled):
                        future.set_result(decision.reply)
                    else:
                        close_body(decision.reply.body)
                case FailTask():
                    if future := self._pop_pending_future(decision.scheduled):
                        future.set_exception(decision.error)
                case ReplaceWorker():
                    self._supervisor.replace_worker(decision.worker)
                case PublishProgress():
                    if on_progress := self._progress_callbacks.get(decision.scheduled):
                        on_progress(decision.progress)
                case LogMemoryRejection():
                    log.warning("A task needs more than max_memory_bytes and was refused", extra=asdict(decision))
                case LogMemoryRestart():
                    message = "A task outgrew its memory reservation and will restart when memory is free"
                    log.warning(message, extra=asdict(decision))
                case _:
                    assert_never(decision)

    def _pop_pending_future(self, scheduled: ScheduledTask) -> asyncio.Future[Reply] | None:
        """Return None if the caller has cancelled the task."""
        future = self._futures.pop(scheduled, None)
        return None if future is None or future.done() else future
