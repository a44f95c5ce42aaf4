"""Sends the pool a worker's reports and replies."""

import signal

from bellwright import Progress
from bellwright.core import parallel
from bellwright_service.core.tasks import Reply
from bellwright_service.pool.channel import Channel
from bellwright_service.pool.messages import Completion, PoolMessage, Report, WorkerMessage

WorkerChannel = Channel[WorkerMessage, PoolMessage]

# Both are CPU time, so that a loaded machine does not make a quick task look long.
FIRST_REPORT_SECONDS = 0.05
REPORT_INTERVAL_SECONDS = 0.2


class Reporter:
    """As a context manager it reports on a timer, which also covers the stages of a solve that count no iterations."""

    def __init__(self, channel: WorkerChannel) -> None:
        self._channel = channel
        self._is_solving = False
        self._is_reporting = False
        self.reset(0)
        signal.signal(signal.SIGVTALRM, lambda *_: self._send_report() if self._is_solving else None)

    def reset(self, memory_allowance: int) -> None:
        self._memory_allowance = memory_allowance
        self.has_reported = False
        self.earlier_replies: list[Reply] = []
        """The replies to the batch's finished tasks, which are sent with the next message."""

    def __enter__(self) -> None:
        self._is_solving = True
        signal.setitimer(signal.ITIMER_VIRTUAL, FIRST_REPORT_SECONDS, REPORT_INTERVAL_SECONDS)

    def __exit__(self, *_: object) -> None:
        self._is_solving = False
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    def reserve_memory(self, required_bytes: int) -> None:
        if required_bytes > self._memory_allowance:
            self._memory_allowance = required_bytes
            self._send_report(required_bytes=required_bytes)

    def report_progress(self, progress: Progress) -> None:
        # A Report moves the task to the long lane, which progress alone must not do.
        if self.has_reported:
            self._send_report(progress=progress)

    def send_completion(self, reply: Reply) -> None:
        self._channel.send(Completion(reply, self.earlier_replies))

    def _send_report(self, required_bytes: int | None = None, progress: Progress | None = None) -> None:
        # The timer's signal handler may interrupt another report.
        if self._is_reporting:
            return
        self._is_reporting = True
        self._channel.send(Report(self.earlier_replies, required_bytes, progress))
        self.earlier_replies = []
        self.has_reported = True
        parallel.set_threads(self._channel.receive().thread_count)
        self._is_reporting = False
