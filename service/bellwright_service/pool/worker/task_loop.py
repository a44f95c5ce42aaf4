"""A worker's main loop: receive an Assignment, execute it, send the Completion."""

import os
import time
from contextlib import suppress

from bellwright.core import parallel
from bellwright_service.core.problems import build_internal_error
from bellwright_service.core.settings import Settings
from bellwright_service.core.tasks import INLINE_BYTES, Reply, Task, close_body, get_body_size
from bellwright_service.execution.tasks import execute_task
from bellwright_service.pool.messages import Assignment, Started
from bellwright_service.pool.worker.reporter import Reporter, WorkerChannel

# Bounds the latency that batching adds. After this long, the rest of a batch returns to the queue.
MAX_BATCH_SECONDS = 0.005


def serve_tasks(channel: WorkerChannel, settings: Settings) -> None:
    """Execute assignments until the pool closes `channel`."""
    with suppress(EOFError, ConnectionError):
        reporter = Reporter(channel)
        channel.send(Started(os.getpid()))
        while True:
            # A call of its own, so that an idle worker holds no reference to a body.
            _serve_assignment(channel, reporter, settings)


def _serve_assignment(channel: WorkerChannel, reporter: Reporter, settings: Settings) -> None:
    assignment = channel.receive()
    assert isinstance(assignment, Assignment)
    parallel.set_threads(assignment.thread_count)
    reporter.reset(assignment.memory_allowance)
    deadline = time.monotonic() + MAX_BATCH_SECONDS
    reply = _run_task(assignment.payload, settings, reporter)
    for task in assignment.followers:
        if reporter.has_reported or get_body_size(reply.body) > INLINE_BYTES or time.monotonic() > deadline:
            break
        reporter.earlier_replies.append(reply)
        reply = _run_task(task, settings, reporter)
    try:
        reporter.send_completion(reply)
    except OSError as error:
        # A large reply needs a temporary file, and the disk may be full.
        reporter.send_completion(build_internal_error(error).to_reply())


def _run_task(task: Task, settings: Settings, reporter: Reporter) -> Reply:
    try:
        return execute_task(task, settings, reporter.report_progress, reporter.reserve_memory, reporter)
    except Exception as error:
        return build_internal_error(error).to_reply()
    finally:
        close_body(task.body)
