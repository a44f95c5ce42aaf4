"""The scheduler's output. The pool applies decisions in order."""

from dataclasses import dataclass

from bellwright import Progress
from bellwright_service.core.problems import ProblemDetailsError
from bellwright_service.core.tasks import Reply
from bellwright_service.pool.messages import PoolMessage
from bellwright_service.pool.queues import ScheduledTask, WorkerId


@dataclass(slots=True)
class SendMessage:
    worker: WorkerId
    message: PoolMessage


@dataclass(slots=True)
class ReplaceWorker:
    """Kill the worker and fork another."""

    worker: WorkerId


@dataclass(slots=True)
class CompleteTask:
    """Return `reply` to the caller. An error that would recur on a retry is a reply too."""

    scheduled: ScheduledTask
    reply: Reply


@dataclass(slots=True)
class FailTask:
    """Raise a transient error in the caller."""

    scheduled: ScheduledTask
    error: ProblemDetailsError


@dataclass(slots=True)
class PublishProgress:
    scheduled: ScheduledTask
    progress: Progress


@dataclass(slots=True)
class LogMemoryRejection:
    """The attribute names are the fields of the log entry."""

    is_job: bool
    required_bytes: int
    memory_budget: int


@dataclass(slots=True)
class LogMemoryRestart:
    """The attribute names are the fields of the log entry."""

    is_job: bool
    reserved_bytes: int
    required_bytes: int
    next_reserved_bytes: int
    discarded_seconds: float


Decision = (
    SendMessage | ReplaceWorker | CompleteTask | FailTask | PublishProgress | LogMemoryRejection | LogMemoryRestart
)
