"""The protocol between the pool and a worker. The two sides alternate strictly.

worker: Started
pool:   Assignment
worker: Report       zero or more times, each answered by Resume, unless the pool kills the worker
worker: Completion   followed by the next Assignment
"""

from dataclasses import dataclass

from bellwright import Progress
from bellwright_service.core.tasks import Reply, Task


@dataclass(slots=True)
class Assignment:
    """Run `payload`, then `followers`. The worker's next message ends the batch; the pool requeues the remainder."""

    payload: Task
    followers: list[Task]
    memory_allowance: int
    """The bytes that a task may allocate without a Report."""
    thread_count: int


@dataclass(slots=True)
class Resume:
    """Continue the current task with `thread_count` threads."""

    thread_count: int


@dataclass(slots=True)
class Started:
    process_id: int


@dataclass(slots=True)
class Report:
    """The current task exceeds the quick lane's CPU time or memory. The worker blocks until it receives Resume."""

    earlier_replies: list[Reply]
    """The replies to the tasks of the batch that precede the current one."""
    required_bytes: int | None = None
    progress: Progress | None = None


@dataclass(slots=True)
class Completion:
    """`payload` is the reply to the current task, and the worker is idle."""

    payload: Reply
    earlier_replies: list[Reply]


PoolMessage = Assignment | Resume
WorkerMessage = Started | Report | Completion
Message = PoolMessage | WorkerMessage
