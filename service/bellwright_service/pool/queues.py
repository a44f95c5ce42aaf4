"""A task's scheduling state, and the queue that admits tasks to one lane."""

from collections import deque
from dataclasses import dataclass, field

from bellwright_service.core.tasks import Task

WorkerId = int

# A whole batch must fit in a channel's buffer, and a larger batch balances the load on the cores worse.
MAX_BATCH_SIZE = 4
MAX_BATCHED_TASK_BYTES = 16 * 1024


@dataclass(eq=False, slots=True)
class ScheduledTask:
    task: Task
    body_size: int
    is_job: bool = False
    """A job is exempt from `max_queue` and from the queue timeout, and may run for hours."""
    lane: "TaskQueue" = field(init=False)
    reserved_bytes: int = 0
    """Its part of the long lane's memory budget."""
    start_time: float = 0.0
    """When it was enqueued or, once it has a worker, dispatched."""
    discarded_seconds: float = 0.0
    """Its run time before memory restarts, which counts towards its time limit."""
    worker: WorkerId | None = None
    initial_cpu_seconds: float | None = None
    """Its worker's CPU time at the first tick after dispatch."""
    followers: list["ScheduledTask"] = field(default_factory=list)
    """The remaining tasks of the batch that it leads."""
    is_isolated: bool = False
    """It was in a batch that stalled or lost its worker, so it is not batched again."""
    is_done: bool = False
    """It was completed, failed or cancelled."""

    @property
    def is_batchable(self) -> bool:
        task = self.task
        if self.is_isolated or self.is_job or self.reserved_bytes or not task.media == task.format == "json":
            return False
        return isinstance(task.body, bytes) and self.body_size + len(task.query) <= MAX_BATCHED_TASK_BYTES


class TaskQueue:
    """One lane: first in, first out, limited by `max_concurrency` and `memory_budget`."""

    def __init__(self, max_concurrency: int, memory_budget: int) -> None:
        self._max_concurrency = max_concurrency
        self._memory_budget = memory_budget
        self.waiting: deque[ScheduledTask] = deque()
        self.running: set[ScheduledTask] = set()

    @property
    def reserved_bytes(self) -> int:
        """The bytes that running tasks have reserved."""
        return sum(scheduled.reserved_bytes for scheduled in self.running)

    def is_admissible(self, scheduled: ScheduledTask, required_bytes: int) -> bool:
        """Whether a task that is already running, in either lane, may continue here with `required_bytes`."""
        if scheduled in self.running:
            return not required_bytes or self._has_free_memory(required_bytes - scheduled.reserved_bytes)
        if required_bytes and not self._has_free_memory(required_bytes):
            return False
        return scheduled is self._select_next(deque([*self.waiting, scheduled]))

    def pop_next(self) -> ScheduledTask | None:
        """Remove and return the waiting task that may start now, if any."""
        scheduled = self._select_next(self.waiting)
        if scheduled is None or (scheduled.reserved_bytes and not self._has_free_memory(scheduled.reserved_bytes)):
            return None
        self.waiting.remove(scheduled)
        return scheduled

    def pop_followers(self) -> list[ScheduledTask]:
        """Remove batchable tasks from the head of the queue, leaving an equal number for each free slot."""
        followers: list[ScheduledTask] = []
        free_slot_count = max(0, self._max_concurrency - len(self.running))
        max_count = min(MAX_BATCH_SIZE - 1, len(self.waiting) // (free_slot_count + 1))
        while len(followers) < max_count and self.waiting[0].is_batchable:
            followers.append(self.waiting.popleft())
        return followers

    def _has_free_memory(self, additional_bytes: int) -> bool:
        return self.reserved_bytes + additional_bytes <= self._memory_budget

    def _select_next(self, candidates: deque[ScheduledTask]) -> ScheduledTask | None:
        if len(self.running) < self._max_concurrency:
            return candidates[0] if candidates else None
        # If all `max_concurrency` slots run jobs, admit one synchronous request above the limit.
        for scheduled in self.running:
            if not scheduled.is_job:
                return None
        return next((scheduled for scheduled in candidates if not scheduled.is_job), None)
