"""Keeps a fixed number of worker processes alive, and passes messages to and from them."""

import asyncio
import logging
from collections.abc import Callable
from itertools import count

from bellwright_service.core.backoff import compute_backoff
from bellwright_service.pool.messages import PoolMessage, Started, WorkerMessage
from bellwright_service.pool.processes import ForkServer, WorkerProcess
from bellwright_service.pool.queues import WorkerId

log = logging.getLogger(__name__)

# Each attempt to start reloads the solver, so a broken installation must not be retried in a tight loop.
_FIRST_RESTART_SECONDS = 0.5
_MAX_RESTART_SECONDS = 30


class WorkerSupervisor:
    def __init__(
        self,
        fork_server: ForkServer,
        process_count: int,
        on_message: Callable[[WorkerId, WorkerMessage], None],
        on_exit: Callable[[WorkerId, bool], None],
    ) -> None:
        """`on_exit` is called when a started worker exits unexpectedly, with whether it left a message unread."""
        self._loop = asyncio.get_running_loop()
        self._fork_server = fork_server
        self._process_count = process_count
        self._on_message = on_message
        self._on_exit = on_exit
        self._worker_ids = count()
        self._restart_time = self._loop.time()
        self.workers: dict[WorkerId, WorkerProcess] = {}
        self.is_open = True
        self.start_failure_count = 0
        """Consecutive attempts in which workers failed to start."""
        self.spawn_missing_workers()

    def spawn_missing_workers(self) -> None:
        if not self.is_open or self._loop.time() < self._restart_time:
            return
        try:
            while len(self.workers) < self._process_count:
                worker = next(self._worker_ids)
                process = self._fork_server.fork_worker()
                self.workers[worker] = process
                self._loop.add_reader(process.channel.socket.fileno(), self._receive_message, worker)
        except OSError as error:
            self._record_start_failure(error.strerror or type(error).__name__)

    def send_message(self, worker: WorkerId, message: PoolMessage) -> None:
        try:
            if self.is_open:
                self.workers[worker].channel.send(message)
        except ConnectionError:
            pass  # The worker has exited, which `_receive_message` reports next.

    def replace_worker(self, worker: WorkerId) -> None:
        self._terminate_worker(worker)
        self.spawn_missing_workers()

    def close(self) -> None:
        self.is_open = False
        for worker in list(self.workers):
            self._terminate_worker(worker)
        self._fork_server.close()

    def _terminate_worker(self, worker: WorkerId) -> None:
        if process := self.workers.pop(worker, None):
            self._loop.remove_reader(process.channel.socket.fileno())
            process.kill()

    def _record_start_failure(self, reason: str) -> None:
        # All workers of one attempt fail together, and count once.
        if self._loop.time() >= self._restart_time:
            self.start_failure_count += 1
            seconds = compute_backoff(self.start_failure_count, _FIRST_RESTART_SECONDS, _MAX_RESTART_SECONDS)
            self._restart_time = self._loop.time() + seconds
            fields = {"reason": reason, "failure_count": self.start_failure_count, "retry_seconds": seconds}
            log.error("Workers failed to start", extra=fields)

    def _receive_message(self, worker: WorkerId) -> None:
        process = self.workers[worker]
        try:
            message = process.channel.receive()
        except BlockingIOError:
            return
        except (EOFError, OSError) as error:
            # Replaced at the next tick, so that a fork server that cannot start is not retried in a tight loop.
            self._terminate_worker(worker)
            if process.has_started:
                self._on_exit(worker, isinstance(error, ConnectionResetError))
            else:
                self._record_start_failure("The fork server or the new worker exited")
            return
        if isinstance(message, Started):
            self.start_failure_count = 0
            process.record_start(message.process_id)
        self._on_message(worker, message)
